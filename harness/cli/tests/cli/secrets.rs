//! No credential reaches any output, and hiding one changes no verdict.

use serde_json::json;

use crate::project::{API, Project, Ran};

const SECRET: &str = "Zk39dLq7+w/Tn";
const LOST_REPLY: &str = "drop-reply at api POST /v1/charges #1";
const REPLAY: &str = "reports/latest/replays/sh-1.json";

/// Runs with the secret in this variable. Neither the terminal nor any file that the run writes may
/// have its start.
#[track_caller]
fn run_with(project: &Project, variable: &str, args: &str) -> Ran {
    let mut command = project.command(args);
    command.env("GITHUB_STEP_SUMMARY", project.path("summary.md"));
    let ran = project.finish(command.env(variable, SECRET));
    let show = "find reports scenarios summary.md -type f -exec cat {} +";
    let written = project.finish(&mut project.shell(show));
    let all = ran.text.clone() + &written.text;
    // As it is, in base 64, and in hex.
    for form in ["Zk39dLq7", "WmszOWRMcTc", "5a6b3339644c7137"] {
        assert_eq!(all.lines().find(|line| line.contains(form)), None);
    }
    ran
}

fn scenario(text: &str) -> Project {
    Project::with("pay.toml", text)
}

#[test]
fn what_a_later_trial_shows_to_be_a_credential_is_hidden_in_the_baseline_too() {
    let job = r#"
        echo "with $T"; printf %s "$T" | base64; printf %s "$T" | od -An -tx1 | tr -d ' '
        curl -fs -d order=42 $API_URL/v1/charges ||
            curl -fs -u "me:$T" -d order=42 $API_URL/v1/charges"#;
    let project = scenario(&format!("[job.pay]\ncommand = '''{job}'''{API}"));
    let command = format!("run pay.toml --fault '{LOST_REPLY}'");
    run_with(&project, "T", &command).finds("at-most-once", LOST_REPLY);
    let details = project.read("reports/latest/details.json");
    assert!(details.contains("with [redacted]"));
    run_with(&project, "T", "replay reports/latest/replays/pay-1.json").exits(1);
}

#[test]
fn what_a_later_scenario_shows_is_hidden_in_the_reports_of_an_earlier_one() {
    let project = scenario("[job.a]\ncommand = 'echo \"with $T\"; atmostonce effect a'");
    let job = r#"curl -fs -H "Authorization: Bearer $T" -d order=42 $API_URL/v1/charges"#;
    project.write("later.toml", format!("[job.a]\ncommand = '{job}'{API}"));
    run_with(&project, "T", "run pay.toml later.toml --faults crash").exits(0);
}

#[test]
fn a_declared_secret_that_is_printed_encoded_fails_the_check() {
    let job = r#"atmostonce effect a || printf 'me:%s' "$T" | base64"#;
    let project = scenario(&format!("secrets = ['T']\n[job.a]\ncommand = '''{job}'''"));
    let plan = "drop-reply at script effect a #1";
    let command = format!("run pay.toml --fault '{plan}'");
    run_with(&project, "T", &command).finds("no-secrets", plan);
    let replay = project.json("reports/latest/replays/pay-1.json");
    assert_eq!(replay["variables"], json!(["T"]));
}

#[test]
fn names_that_differ_only_in_a_credential_stay_two_and_their_plans_replay() {
    let job = r#"
        atmostonce effect "grant $A_TOKEN" && atmostonce claim "grant $A_TOKEN" done
        atmostonce effect "grant $B_TOKEN" || atmostonce effect "grant $B_TOKEN""#;
    let text = format!(
        "faults = ['drop-reply']\n[job.a]\nenv = {{ A_TOKEN = 'Aa11bb22cc' }}\ncommand = '''{job}\n\
         '''\n"
    );
    let project = scenario(&text);
    let plan = "drop-reply at script effect grant [redacted 2] #1";
    let ran = run_with(&project, "B_TOKEN", "run pay.toml");
    ran.finds("at-most-once", plan)
        .holds("drop-reply at script effect grant [redacted] #1");
    ran.leaves(
        "",
        json!({ "grant [redacted]": 1, "grant [redacted 2]": 1 }),
    );
    run_with(&project, "B_TOKEN", "points pay.toml")
        .exits(0)
        .says("effect grant [redacted 2] #1");

    // Another machine has another token.
    let replay = "replay reports/latest/replays/pay-1.json";
    let ran = project.run_with_env(replay, "B_TOKEN", "Another1token");
    ran.exits(1).says(plan);

    let case = format!(
        "[[case]]\nname = 'twice'\nfaults = ['{plan}']\neffects = {{ 'grant [redacted 2]' = 2 }}\n"
    );
    let accept =
        "[[accept]]\ncheck = 'at-most-once'\nreason = 'known'\nfaults = '*grant [redacted 2]*'\n";
    project.write("pay.toml", text + &case + accept);
    run_with(&project, "B_TOKEN", "run pay.toml")
        .exits(0)
        .says("Accepted");
}

#[test]
fn a_hidden_point_that_only_a_fault_brings_about_replays() {
    let effect = r#"atmostonce effect "b $MY_TOKEN""#;
    let job = format!("atmostonce point start || {effect} || {effect}; atmostonce effect a");
    let project = scenario(&format!("[job.a]\ncommand = '{job}'"));
    let plan = "drop-reply at script point start #1; drop-reply at script effect b [redacted] #1";
    let command = format!("run pay.toml --fault '{plan}'");
    run_with(&project, "MY_TOKEN", &command).finds("at-most-once", plan);
}

#[test]
fn a_replay_file_names_the_variable_for_a_credential_in_its_command() {
    // It gives up on a key of another length.
    let script = "[ ${#2} = 13 ] && n=2 || n=1
        for _ in $(seq $n); do atmostonce effect a && exit; done; exit 1";
    let project = Project::with("pay", script);
    let run = format!("run --faults drop-reply -- sh pay --api-key {SECRET}");
    let replay = format!("replay {REPLAY}");
    run_with(&project, "SHOP_KEY", &run).exits(1);
    assert!(project.read(REPLAY).contains("[redacted $SHOP_KEY]"));
    run_with(&project, "SHOP_KEY", &replay).exits(1);
    project.refuses(&replay, "proves nothing; set SHOP_KEY");

    project.run(&run).exits(1);
    run_with(&project, "ATMOSTONCE_SECRET_1", &replay).exits(1);
}

#[test]
fn init_writes_a_variable_in_place_of_a_credential() {
    let script = r#"[ ${#1} = 24 ] && [ "$2" = "it's" ] && atmostonce effect a"#;
    let project = Project::with("pay.sh", script);
    let init = format!(r#"init -- sh pay.sh --password={SECRET} "it's""#);
    run_with(&project, "DB_PASSWORD", &init)
        .exits(0)
        .says("Set DB_PASSWORD");
    let ran = run_with(&project, "DB_PASSWORD", "run --faults crash");
    assert_eq!(ran.exits(0).scenario()["name"], "pay");
    project.refuses("run --faults crash", "DB_PASSWORD");
}

#[test]
fn errors_quote_no_credential() {
    for text in [
        format!("[job.a]\ncommand = 'true'\nenv = {{ API_KEY = '{SECRET}', }} oops"),
        format!("[job.a]\ncommand = ['pay', '--password', '{SECRET}', []]"),
        format!(
            "setup = 'echo {SECRET} >&2; false'\n[job.a]\ncommand = 'true'\n\
             env = {{ PW = '{SECRET}' }}"
        ),
    ] {
        run_with(&scenario(&text), "UNUSED", "run pay.toml")
            .exits(2)
            .says("[redacted]");
    }
    run_with(
        &Project::new(),
        "MY_TOKEN",
        &format!("run --depth {SECRET}"),
    )
    .exits(2)
    .says("[redacted]");
}

#[test]
fn ordinary_settings_are_not_hidden() {
    let project = scenario(
        "[job.a]\ncommand = 'echo postgres payments false 100 /run/agent.1234; \
         atmostonce effect a; exit 1'",
    );
    let mut command = project.command("run pay.toml");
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
    let project = Project::with("Zk39dLq7abc.toml", "[job.pay]\ncommand = 'true'");
    let log = |flags: &str| {
        let mut command = project.command(&format!("run Zk39dLq7abc.toml {flags}"));
        let output = command.env("DEPLOY_TOKEN", "Zk39dLq7abc").output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    assert_eq!(log(""), "");
    let log = log("-v");
    assert!(log.contains("exploring scenario=[redacted]"), "{log}");
    assert!(!log.contains("Zk39"), "{log}");
}

#[test]
fn the_password_that_a_client_gives_to_redis_is_hidden() {
    let job = r#"echo "with $T"; redis-cli --no-auth-warning -u $URL -a "$T" ping; exit 1"#;
    let project = Project::new();
    project.write("job.sh", job);
    let ran = run_with(&project, "T", "run --redis URL -- sh job.sh");
    ran.exits(2).says("| with ").says("| PONG");
}
