//! No credential reaches any output, and hiding one changes no verdict.

use serde_json::{Value, json};

use crate::project::{API, Project, Ran};

const SECRET: &str = "Zk39dLq7+w/Tn";
const LOST_REPLY: &str = "drop-reply at api POST /v1/charges #1";
const REPLAY: &str = "reports/latest/replays/sh-1.json";

/// Runs with the secret in this variable. Neither the terminal nor any file that the run writes may
/// have its start.
#[track_caller]
fn run_with(project: &Project, variable: &str, args: &[&str]) -> Ran {
    let mut command = project.command(args);
    let ran = project.finish(
        command
            .env(variable, SECRET)
            .env("GITHUB_STEP_SUMMARY", project.path("summary.md")),
    );
    let written = project
        .finish(&mut project.shell("find reports scenarios summary.md -type f -exec cat {} +"));
    let all = ran.text.clone() + &written.text;
    // As it is, in base 64, and in hex.
    for form in ["Zk39dLq7", "WmszOWRMcTc", "5a6b3339644c7137"] {
        assert!(
            !all.contains(form),
            "{form} is in:\n{}",
            all.lines().find(|line| line.contains(form)).unwrap()
        );
    }
    ran
}

fn scenario(text: &str) -> Project {
    let project = Project::new();
    project.write("pay.toml", text);
    project
}

#[test]
fn what_a_later_trial_shows_to_be_a_credential_is_hidden_in_the_baseline_too() {
    let job = r#"
        echo "with $T"; printf %s "$T" | base64; printf %s "$T" | od -An -tx1 | tr -d ' '
        curl -fs -d order=42 $API_URL/v1/charges || curl -fs -u "me:$T" -d order=42 $API_URL/v1/charges"#;
    let project = scenario(&format!("[job.pay]\ncommand = '''{job}'''{API}"));
    run_with(&project, "T", &["run", "pay.toml", "--fault", LOST_REPLY])
        .finds("at-most-once", LOST_REPLY);
    assert!(
        project
            .read("reports/latest/details.json")
            .contains("with [redacted]")
    );
    assert_eq!(
        run_with(
            &project,
            "T",
            &["replay", "reports/latest/replays/pay-1.json"]
        )
        .code,
        1
    );
}

#[test]
fn what_a_later_scenario_shows_is_hidden_in_the_reports_of_an_earlier_one() {
    let project = scenario("[job.a]\ncommand = 'echo \"with $T\"; atmostonce effect a'");
    let job = r#"curl -fs -H "Authorization: Bearer $T" -d order=42 $API_URL/v1/charges"#;
    project.write("later.toml", format!("[job.a]\ncommand = '{job}'{API}"));
    run_with(
        &project,
        "T",
        &["run", "pay.toml", "later.toml", "--faults", "crash"],
    )
    .exits(0);
}

#[test]
fn a_declared_secret_that_is_printed_encoded_fails_the_check() {
    let job = r#"atmostonce effect a || printf 'me:%s' "$T" | base64"#;
    let project = scenario(&format!("secrets = ['T']\n[job.a]\ncommand = '''{job}'''"));
    let plan = "drop-reply at script effect a #1";
    run_with(&project, "T", &["run", "pay.toml", "--fault", plan]).finds("no-secrets", plan);
    let replay: Value =
        serde_json::from_str(&project.read("reports/latest/replays/pay-1.json")).unwrap();
    assert_eq!(replay["variables"], json!(["T"]));
}

#[test]
fn names_that_differ_only_in_a_credential_stay_two_and_their_plans_replay() {
    let job = r#"
        atmostonce effect "grant $A_TOKEN" && atmostonce claim "grant $A_TOKEN" done
        atmostonce effect "grant $B_TOKEN" || atmostonce effect "grant $B_TOKEN""#;
    let text = format!(
        "faults = ['drop-reply']\n[job.a]\nenv = {{ A_TOKEN = 'Aa11bb22cc' }}\ncommand = '''{job}\n'''\n"
    );
    let project = scenario(&text);
    let plan = "drop-reply at script effect grant [redacted 2] #1";
    let ran = run_with(&project, "B_TOKEN", &["run", "pay.toml"]);
    ran.finds("at-most-once", plan)
        .holds("drop-reply at script effect grant [redacted] #1");
    assert_eq!(
        ran.trial("")["effects"],
        json!({ "grant [redacted]": 1, "grant [redacted 2]": 1 })
    );
    run_with(&project, "B_TOKEN", &["points", "pay.toml"])
        .exits(0)
        .says("effect grant [redacted 2] #1");

    // Another machine has another token.
    let mut replay = project.command(&["replay", "reports/latest/replays/pay-1.json"]);
    project
        .finish(replay.env("B_TOKEN", "Another1token"))
        .exits(1)
        .says(plan);

    let case = format!(
        "[[case]]\nname = 'twice'\nfaults = ['{plan}']\neffects = {{ 'grant [redacted 2]' = 2 }}\n"
    );
    let accept =
        "[[accept]]\ncheck = 'at-most-once'\nreason = 'known'\nfaults = '*grant [redacted 2]*'\n";
    run_with(
        project.write("pay.toml", text + &case + accept),
        "B_TOKEN",
        &["run", "pay.toml"],
    )
    .exits(0)
    .says("Accepted");
}

#[test]
fn a_hidden_point_that_only_a_fault_brings_about_replays() {
    let job = r#"atmostonce point start || atmostonce effect "b $MY_TOKEN" || atmostonce effect "b $MY_TOKEN"; atmostonce effect a"#;
    let project = scenario(&format!("[job.a]\ncommand = '{job}'"));
    let plan = "drop-reply at script point start #1; drop-reply at script effect b [redacted] #1";
    run_with(&project, "MY_TOKEN", &["run", "pay.toml", "--fault", plan])
        .finds("at-most-once", plan);
}

#[test]
fn a_replay_file_names_the_variable_for_a_credential_in_its_command() {
    let project = Project::new();
    // It gives up on a key of another length.
    project
        .write("pay", "[ ${#2} = 13 ] && n=2 || n=1; for _ in $(seq $n); do atmostonce effect a && exit; done; exit 1");
    let run = [
        "run",
        "--faults",
        "drop-reply",
        "--",
        "sh",
        "pay",
        "--api-key",
        SECRET,
    ];
    run_with(&project, "SHOP_KEY", &run).exits(1);
    assert!(project.read(REPLAY).contains("[redacted $SHOP_KEY]"));
    run_with(&project, "SHOP_KEY", &["replay", REPLAY]).exits(1);
    project
        .run(&["replay", REPLAY])
        .exits(2)
        .says("proves nothing; set SHOP_KEY");

    project.run(&run).exits(1);
    run_with(&project, "ATMOSTONCE_SECRET_1", &["replay", REPLAY]).exits(1);
}

#[test]
fn init_writes_a_variable_in_place_of_a_credential() {
    let project = Project::new();
    project.write(
        "pay.sh",
        r#"[ ${#1} = 24 ] && [ "$2" = "it's" ] && atmostonce effect a"#,
    );
    let init = [
        "init",
        "--",
        "sh",
        "pay.sh",
        &format!("--password={SECRET}"),
        "it's",
    ];
    run_with(&project, "DB_PASSWORD", &init)
        .exits(0)
        .says("Set DB_PASSWORD");
    let run = ["run", "--faults", "crash"];
    assert_eq!(
        run_with(&project, "DB_PASSWORD", &run).exits(0).scenario()["name"],
        "pay"
    );
    project.run(&run).exits(2).says("DB_PASSWORD");
}

#[test]
fn errors_quote_no_credential() {
    for text in [
        format!("[job.a]\ncommand = 'true'\nenv = {{ API_KEY = '{SECRET}', }} oops"),
        format!("[job.a]\ncommand = ['pay', '--password', '{SECRET}', []]"),
        format!(
            "setup = 'echo {SECRET} >&2; false'\n[job.a]\ncommand = 'true'\nenv = {{ PW = '{SECRET}' }}"
        ),
    ] {
        run_with(&scenario(&text), "UNUSED", &["run", "pay.toml"])
            .exits(2)
            .says("[redacted]");
    }
    run_with(&Project::new(), "MY_TOKEN", &["run", "--depth", SECRET])
        .exits(2)
        .says("[redacted]");
}

#[test]
fn ordinary_settings_are_not_hidden() {
    let project = scenario(
        "[job.a]\ncommand = 'echo postgres payments false 100 /run/agent.1234; atmostonce effect a; exit 1'",
    );
    let mut command = project.command(&["run", "pay.toml"]);
    command
        .env("PGPASSWORD", "postgres")
        .env("TOKENIZERS_PARALLELISM", "false")
        .env("MAX_TOKENS", "100");
    command
        .env("MYSQL_USER", "payments")
        .env("MYSQL_PASSWORD", "payments");
    project
        .finish(command.env("SSH_AUTH_SOCK", "/run/agent.1234"))
        .says("postgres payments false 100 /run/agent.1234");
}

#[test]
fn the_log_goes_to_standard_error_only_when_asked_for_and_has_no_credential() {
    let project = Project::new();
    project.write("Zk39dLq7abc.toml", "[job.pay]\ncommand = 'true'");
    let log = |flags: &[&str]| {
        let mut command = project.command(&["run", "Zk39dLq7abc.toml"]);
        let output = command
            .args(flags)
            .env("DEPLOY_TOKEN", "Zk39dLq7abc")
            .output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    assert_eq!(log(&[]), "");
    let log = log(&["-v"]);
    assert!(
        log.contains("exploring scenario=[redacted]") && !log.contains("Zk39"),
        "{log}"
    );
}

#[test]
fn the_password_that_a_client_gives_to_redis_is_hidden() {
    let job = r#"echo "with $T"; redis-cli --no-auth-warning -u $URL -a "$T" ping; exit 1"#;
    let args = ["run", "--redis", "URL", "--", "sh", "-c", job];
    run_with(&Project::new(), "T", &args)
        .exits(2)
        .says("| with ");
}
