//! Guards files as people write them.

use super::*;

#[test]
fn a_bom_and_crlf_change_nothing() {
    let project = shop("");
    let guard = "[[guard]]\nname = 'both'\nfile = 't'\nfind = '''\na\nb'''\n\
                 replace = 'c'\ntest = 'grep -q b t'\n";
    project
        .write(
            "shop/g.toml",
            format!("\u{feff}{}", guard.replace('\n', "\r\n")),
        )
        .write("shop/t", "a\r\nb\r\n");
    audit(&project, &["shop/g.toml"]).exits(0);
}

#[test]
fn a_mistake_is_shown_at_its_line() {
    let mistakes = [
        (
            NO_RETRY.replace("replace =", "replaec ="),
            "guards.toml:7: unknown key `replaec`; did you mean `replace`?",
        ),
        (
            NO_RETRY.replace("scenarios = ['pay.toml']", ""),
            "guards.toml:4: nothing could notice",
        ),
        (
            NO_RETRY.replace("'pay.sh'", "'../pay.sh'"),
            "guards.toml:5: this is outside `root`",
        ),
        (
            NO_RETRY.repeat(2),
            "guards.toml:11: each guard needs a name of its own",
        ),
        (
            format!("timeout = 'soon'{NO_RETRY}"),
            "guards.toml:2: \"soon\" is not a duration",
        ),
        (
            format!("inputs = ['tsets']{NO_RETRY}"),
            "guards.toml:2: there is no such file",
        ),
        (
            format!("threshold = 0.95{NO_RETRY}"),
            "guards.toml:2: this is a percentage",
        ),
        (format!("format = 2{NO_RETRY}"), "upgrade atmostonce"),
        (String::new(), "has no [[guard]]"),
    ];
    for (guards, error) in mistakes {
        audit(&shop(&guards), &[]).exits(2).says(error);
    }
    Project::new()
        .run(&["audit"])
        .exits(2)
        .says("there is no mutants/guards.toml here");
}

#[test]
fn check_runs_nothing_and_fails_for_a_guard_that_no_longer_applies() {
    let project = shop(&format!("build = 'false'\n{NO_RETRY}{LOGGED}"));
    audit(&project, &["--check"])
        .exits(0)
        .says("2 can be taken out");
    project.write("shop/pay.sh", format!("{SCRIPT}exit 1\n"));
    audit(&project, &["--check"])
        .exits(2)
        .says("INVALID  no retry")
        .says("on lines 3 and 4");
    project
        .write("shop/pay.sh", SCRIPT)
        .write("shop/pay.toml", "dept = 1");
    audit(&project, &["--check"])
        .exits(2)
        .says("did you mean `depth`?");
    assert!(!project.path("reports").exists());
}

#[test]
fn a_flag_that_would_do_nothing_in_an_audit_is_refused() {
    let project = shop(&tested(
        "logged",
        "pay.sh",
        ["charging", ""],
        "grep -q charging pay.sh",
    ));
    audit(&project, &["--check", "--budget", "1m"])
        .exits(2)
        .says("--budget does nothing with --check");
    audit(&project, &["--timeout", "1m"])
        .exits(2)
        .says("--timeout does nothing in an audit of tests alone");
    audit(&project, &["--only", ""])
        .exits(2)
        .says("--only names no guard");
}

#[test]
fn credentials_reach_no_report_of_an_audit() {
    let test = "echo \"with $DEPLOY_TOKEN\"; grep -q charging pay.sh # --password Qm81xxTr";
    let project = shop(&(tested("logged", "pay.sh", ["charging", ""], test) + NO_RETRY));
    project.write(
        "shop/pay.sh",
        SCRIPT.replace("set -e", "echo \"$DEPLOY_TOKEN\" | base64"),
    );
    let ran = project.finish(command(&project, &[]).env("DEPLOY_TOKEN", "Zk39dLq7abc"));
    let files = ["audit.json", "junit.xml", "index.html"]
        .map(|name| project.read(&format!("reports/latest/{name}")));
    let all = files.concat() + &ran.exits(0).text;
    assert!(all.contains("with [redacted]"), "{all}");
    assert!(
        ["Zk39dLq7", "WmszOWRMcTdh", "Qm81xxTr"]
            .iter()
            .all(|secret| !all.contains(secret)),
        "{all}"
    );
}
