//! What a command, and another user of the machine, can see.

use crate::namespace::UNPRIVILEGED;
use crate::rig::{AWAIT_GO, Rig, TOKEN, expect_exit};

const SECRETS: [&str; 4] = [
    "env",
    "CLOUD_KEY=hunter2",
    "PGPASSWORD=hunter2",
    "MODEL_TOKEN=hunter2",
];

#[tokio::test]
async fn a_command_gets_only_the_variables_that_are_named_for_it() {
    let launcher = [
        "env",
        "CLOUD_KEY=hunter2",
        "TMPDIR=/tmp",
        "WANTED=yes",
        "HOME=/home",
        "LANG=C",
        "TZ=UTC",
    ];
    for options in [
        &["--env", "WANTED,UNSET"][..],
        &["--env", "WANTED", "--no-namespace"],
    ] {
        let rig = Rig::launched_by(&launcher, options).await;
        rig.shell(
            "t",
            r"tr '\0' '\n' </proc/$$/environ | sed 's/^PATH=.*/PATH/' | sort >seen",
        )
        .await;
        assert_eq!(
            rig.read("seen"),
            "HOME=/home\nLANG=C\nPATH\nTZ=UTC\nWANTED=yes\n"
        );
    }
}

#[tokio::test]
async fn a_command_sees_no_process_outside_its_namespace() {
    for launcher in [&[][..], &UNPRIVILEGED] {
        let rig = Rig::launched_by(launcher, &[]).await;
        let result = rig.shell("t", "echo /proc/[0-9]*").await;
        assert_eq!(
            result["text"],
            "[exit code 0]\n[stdout]\n/proc/1 /proc/2 /proc/3\n"
        );
    }
}

#[tokio::test]
async fn proc_shows_no_secret_of_the_service_or_the_client() {
    let rig = Rig::launched_by(&SECRETS, &["--no-namespace"]).await;
    let model = format!("{}/?key=hunter2", rig.model_url);
    let command = format!("echo $$ >shell; {AWAIT_GO} # no URL?");
    let turn = rig
        .command(&["turn", "w", "t", "-c", &command, "--model", &model])
        .args(["--broker", &rig.url])
        .spawn()
        .unwrap();
    rig.pid("shell").await;
    let [service, client] =
        [rig.broker.as_ref().unwrap(), &turn].map(|process| process.id().unwrap());
    let look =
        format!("for id in {service} {client}; do cat /proc/$id/environ /proc/$id/cmdline; done");
    let shown = rig.script(&look).await;
    rig.go();
    expect_exit(turn, 0).await;
    for harmless in ["PATH=", "\0serve\0", "\0--model\0", &command, &rig.url] {
        assert!(shown.contains(harmless), "{harmless}");
    }
    assert_eq!(
        ["hunter2", TOKEN, "sqlite:"].map(|secret| shown.contains(secret)),
        [false; 3]
    );
}

#[tokio::test]
async fn all_that_the_broker_makes_is_for_its_owner() {
    let mut rig = Rig::with_broker_at(String::new()).await;
    rig.launcher = vec!["sh", "-c", "umask 022; exec \"$@\"", "sh"];
    rig.script("mkdir -m 755 workspaces").await;
    rig.start_broker(&[]).await;
    let _other = rig.serve("new/root", &[]).await;
    let result = rig
        .shell(
            "t",
            "cd ../..; find db* root.json new spool workspaces -perm /077",
        )
        .await;
    assert_eq!(result["text"], "[exit code 0]");
}

#[tokio::test]
async fn a_root_that_a_group_shares_is_closed_to_others_and_a_chosen_mode_stays() {
    let mut rig = Rig::with_broker_at(String::new()).await;
    rig.script("mkdir -m 775 workspaces; mkdir -m 751 spool")
        .await;
    rig.start_broker(&[]).await;
    let modes = rig.script("stat -c %a workspaces spool").await;
    assert_eq!(modes, "770\n751\n");
}

#[tokio::test]
async fn a_commands_proc_is_mounted_with_the_usual_restrictions() {
    let rig = Rig::new(&[]).await;
    let result = rig
        .shell("t", "grep ' /proc ' /proc/mounts | tail -1")
        .await;
    let text = result["text"].as_str().unwrap();
    assert!(text.contains("nosuid,nodev,noexec"), "{text}");
}
