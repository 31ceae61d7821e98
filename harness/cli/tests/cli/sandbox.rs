//! A trial reaches nothing that its scenario does not name, and what it writes stays in the trial.
//! The sandbox's own tests try each system call; these try what a user does.

use serde_json::json;

use crate::project::{BINARY, Project, Ran, fixture};

pub const CHARGE: &str = "curl -fsS --retry 1 --retry-all-errors -d order=42";
pub const LOST: &str = "drop-reply at pay.example.test POST /v1/charges #1";

/// Runs a script beside a real server on port 4566, which notes its requests in `seen`.
pub fn beside_a_server(project: &Project, script: &str) -> Ran {
    let counter = fixture("sandbox/counter.py");
    project.offline_script(&format!(
        r#"python3 '{counter}' 4566 seen & trap "kill $!" EXIT
        until [ -e seen ]; do sleep 0.02; done
        {script}"#
    ))
}

#[test]
fn a_server_of_this_machine_sees_nothing_from_any_command_or_through_a_proxy() {
    let call = "curl -fsS -d x http://localhost:4566/v1/charges";
    let scenario = format!(
        r#"setup = "{call}"
        faults = ["drop-reply", "meddle"]
        job.pay.command = """{CHARGE} http://127.0.0.1:4566/v1/charges || exit
            https_proxy=http://localhost:4566 curl -fsS https://pay.example.test/ || :"""
        service.poller.command = "setsid env -i /usr/bin/curl -s localhost:4566 & exec sleep 1000"
        action.meddle.command = "{call}"
        claims.command = "{call} >/dev/null"
        claims.done_exit = [0]
        checks.command = "{call}""#
    );
    let project = Project::with("pay.toml", scenario);
    let lost = "drop-reply at pay:localhost-4566 POST /v1/charges #1";
    beside_a_server(&project, "atmostonce run pay.toml")
        .finds("at-most-once", lost)
        .holds("drop-reply at pay:pay.example.test GET / #1");
    assert_eq!(project.read("seen"), "");
}

#[test]
fn what_is_allowed_is_real_and_unseen_and_another_machine_needs_leave() {
    let project = Project::new();
    let job = "sh -c 'curl -fsS -d x localhost:4566/log && atmostonce effect sent'";
    let script = format!("atmostonce run --faults crash --allow localhost:4566 -- {job}");
    let ran = beside_a_server(&project, &script);
    ran.exits(0)
        .says("localhost:4566 was real, and was not seen");
    assert_eq!(ran.scenario()["points"], json!(["script effect sent #1"]));
    assert!(project.read("seen").starts_with("POST /log"));

    project
        .run_offline("run --allow pay.example.test -- true")
        .exits(2)
        .says("--allow-remote");
}

#[test]
fn with_no_sandbox_the_summary_says_so_and_no_named_host_is_reached() {
    let project = Project::with(
        "a.toml",
        "job.a.command = 'true'\nhttp.pay.host = 'pay.test'",
    );
    project
        .run("run --no-sandbox --faults crash -- atmostonce effect a")
        .exits(0)
        .says("There was no sandbox");
    project
        .run_offline("run a.toml --no-sandbox")
        .exits(2)
        .says("would really reach pay.test");
}

#[test]
fn each_trial_starts_from_the_same_files_and_leaves_the_users_alone() {
    let project = Project::with("app/history", "start\n");
    let job = r#"[ -e target/paid ] && exit
        curl -fsS -d order=42 https://pay.example.test/v1/charges || exit
        mkdir target && touch target/paid "$STATE/paid" && echo paid >>history"#;
    let scenario = "faults = ['crash-after']
        [job.pay]
        command = 'sh pay.sh'
        recover = 'sh pay.sh'
        cwd = '../app'
        env.STATE = '$TRIAL_DIR'";
    project
        .write("app/pay.sh", job)
        .write("scenarios/pay.toml", scenario);
    let crash = "crash-after at pay.example.test POST /v1/charges #1";
    project
        .run_offline("run --jobs 3")
        .finds("at-most-once", crash);
    assert_eq!(project.read("app/history"), "start\n");
    assert!(!project.path("app/target").exists());
}

#[test]
fn a_cwd_that_is_not_there_is_named() {
    let project = Project::with("a.toml", "[job.a]\ncommand = 'true'\ncwd = 'gone'");
    project.refuses("run a.toml", "its `cwd`, gone, is no folder");
}

/// The binary and a script that charges twice, where any user can read them.
fn open_project() -> Project {
    let script = format!("{CHARGE} https://pay.example.test/v1/charges && touch paid");
    let project = Project::with("pay.sh", script);
    std::fs::copy(BINARY, project.path("atmostonce")).unwrap();
    project
        .finish(&mut project.shell("chmod -R a+rwX ."))
        .exits(0);
    project
}

const RUN: &str = "./atmostonce run --faults drop-reply -- sh pay.sh";

#[test]
fn it_needs_no_privilege() {
    let project = open_project();
    let nobody = "setpriv --reuid nobody --regid nogroup --clear-groups env PATH=/usr/bin";
    project
        .offline_script(&format!("{nobody} {RUN}"))
        .finds("at-most-once", LOST);
    assert!(!project.path("paid").exists());
}

#[test]
fn it_works_in_a_container_with_dockers_default_profile() {
    let project = open_project();
    // Any image will do, since the programs come from this machine.
    let script = format!(
        r#"docker run --rm --network none --user 65534 --workdir /project --entrypoint sh \
           -v /usr:/usr:ro -v /etc/ssl:/etc/ssl:ro -v "$PWD:/project" \
           "${{ATMOSTONCE_POSTGRES_IMAGE:?scripts/test sets it}}" -c '{RUN}'"#
    );
    project
        .finish(&mut project.shell(&script))
        .finds("at-most-once", LOST);
    assert!(!project.path("paid").exists());
}

#[test]
fn where_it_cannot_be_set_up_the_run_is_refused_and_doctor_says_why() {
    // A process has one tracer at most, so a harness that is traced cannot trace.
    let inner = "atmostonce doctor | grep -A3 Sandbox; atmostonce run -- true; exit 1";
    let ran = Project::new().run(&["run", "--clock", "real", "--", "sh", "-c", inner]);
    ran.says("the sandbox cannot be set up here")
        .says("Only --no-sandbox can run here");
}

#[test]
fn an_allowed_proxy_takes_no_other_host_out() {
    let project = Project::new();
    let run = format!("run --faults drop-reply --allow localhost -- {CHARGE}");
    let script =
        format!("http_proxy=http://localhost:4566 atmostonce {run} pay.example.test/v1/charges");
    beside_a_server(&project, &script).finds("at-most-once", LOST);
    assert_eq!(project.read("seen"), "");
}

#[test]
fn a_project_in_the_temporary_folder_is_private_with_its_repository_and_its_links() {
    let outside = Project::with("data", "mine");
    let project = Project::with(".git/HEAD", "mine");
    project.write(
        "app/job.sh",
        "echo x >../.git/HEAD && echo x >data && atmostonce effect a",
    );
    std::os::unix::fs::symlink(outside.path("data"), project.path("app/data")).unwrap();
    project
        .finish(&mut project.shell("cd app && atmostonce points -- sh job.sh"))
        .exits(0);
    assert_eq!(
        [project.read(".git/HEAD"), outside.read("data")],
        ["mine"; 2]
    );
}
