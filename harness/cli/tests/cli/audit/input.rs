//! Guards files as people write them.

use super::*;

#[test]
fn a_bom_and_crlf_change_nothing() {
    let project = shop("");
    let guard = "[[guard]]\nname = 'both'\nfile = 't'\nfind = '''\na\nb'''\n\
                 replace = 'c'\ntest = 'grep -q b t'\n";
    let guard = guard.replace('\n', "\r\n");
    project.write("shop/g.toml", format!("\u{feff}{guard}"));
    project.write("shop/t", "a\r\nb\r\n");
    audit(&project, &["shop/g.toml"]).exits(0);
}

#[test]
fn a_mistake_is_shown_at_its_line() {
    let refused = |guards: String, error: &str| _ = audit(&shop(&guards), &[]).exits(2).says(error);
    let misspelt = "guards.toml:7: unknown key `replaec`; did you mean `replace`?";
    refused(NO_RETRY.replace("replace =", "replaec ="), misspelt);
    for (old, new, error) in [
        ("scenarios = ['pay.toml']", "", "4: nothing could notice"),
        ("'pay.sh'", "'../pay.sh'", "5: this is outside `root`"),
    ] {
        refused(NO_RETRY.replace(old, new), &format!("guards.toml:{error}"));
    }
    for (key, error) in [
        ("timeout = 'soon'", "\"soon\" is not a duration"),
        ("inputs = ['tsets']", "there is no such file"),
        ("threshold = 0.95", "this is a percentage"),
    ] {
        let error = format!("guards.toml:2: {error}");
        refused(format!("{key}{NO_RETRY}"), &error);
    }
    let repeated = "guards.toml:11: each guard needs a name of its own";
    refused(NO_RETRY.repeat(2), repeated);
    refused(format!("format = 2{NO_RETRY}"), "upgrade atmostonce");
    refused(String::new(), "has no [[guard]]");
    let missing = "there is no mutants/guards.toml here";
    Project::new().run(&["audit"]).exits(2).says(missing);
}

#[test]
fn check_runs_nothing_and_fails_for_a_guard_that_no_longer_applies() {
    let project = shop(&format!("build = 'false'\n{NO_RETRY}{LOGGED}"));
    let check = || audit(&project, &["--check"]);
    check().exits(0).says("2 can be taken out");
    project.write("shop/pay.sh", format!("{SCRIPT}exit 1\n"));
    let ran = check();
    ran.exits(2)
        .says("INVALID  no retry")
        .says("on lines 3 and 4");
    project.write("shop/pay.sh", SCRIPT);
    project.write("shop/pay.toml", "dept = 1");
    check().exits(2).says("did you mean `depth`?");
    assert!(!project.path("reports").exists());
}

#[test]
fn a_flag_that_would_do_nothing_in_an_audit_is_refused() {
    let project = shop(&logged("grep -q charging pay.sh"));
    let refused = |args: &[&str], why| _ = audit(&project, args).exits(2).says(why);
    let idle = "--budget does nothing with --check";
    refused(&["--check", "--budget", "1m"], idle);
    let idle = "--timeout does nothing in an audit of tests alone";
    refused(&["--timeout", "1m"], idle);
    refused(&["--only", ""], "--only names no guard");
}

#[test]
fn credentials_reach_no_report_of_an_audit() {
    let test = "echo \"with $DEPLOY_TOKEN\"; grep -q charging pay.sh # --password Qm81xxTr";
    let project = shop(&(logged(test) + NO_RETRY));
    let script = SCRIPT.replace("set -e", "echo \"$DEPLOY_TOKEN\" | base64");
    project.write("shop/pay.sh", script);
    let ran = project.finish(command(&project, &[]).env("DEPLOY_TOKEN", "Zk39dLq7abc"));
    let files = ["audit.json", "junit.xml", "index.html"]
        .map(|name| project.read(&format!("reports/latest/{name}")));
    let all = files.concat() + &ran.exits(0).text;
    assert!(all.contains("with [redacted]"), "{all}");
    for secret in ["Zk39dLq7", "WmszOWRMcTdh", "Qm81xxTr"] {
        assert!(!all.contains(secret), "{all}");
    }
}
