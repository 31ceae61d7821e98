//! Guards files as people write them.

use super::*;

#[test]
fn a_bom_and_crlf_change_nothing() {
    let project = shop("");
    let guard = "[[guard]]\nname = 'both'\nfile = 't'\nfind = '''\na\nb'''\nreplace = 'c'\ntest = 'grep -q b t'\n";
    project.write("shop/g.toml", format!("\u{feff}{}", guard.replace('\n', "\r\n"))).write("shop/t", "a\r\nb\r\n");
    audit(&project, &["shop/g.toml"]).exits(0);
}

#[test]
fn a_mistake_is_shown_at_its_line() {
    let mistakes = [
        (NO_RETRY.replace("replace =", "replaec ="), "guards.toml:7: unknown key `replaec`; did you mean `replace`?"),
        (NO_RETRY.replace("scenarios = ['pay.toml']", ""), "guards.toml:4: nothing could notice"),
        (NO_RETRY.replace("'pay.sh'", "'../pay.sh'"), "guards.toml:5: this is outside `root`"),
        (NO_RETRY.repeat(2), "guards.toml:11: each guard needs a name of its own"),
        (format!("timeout = 'soon'{NO_RETRY}"), "guards.toml:2: \"soon\" is not a duration"),
        (format!("format = 2{NO_RETRY}"), "upgrade atmostonce"),
        (String::new(), "has no [[guard]]"),
    ];
    for (guards, error) in mistakes {
        audit(&shop(&guards), &[]).exits(2).says(error);
    }
    Project::new().run(&["audit"]).exits(2).says("there is no mutants/guards.toml here");
}

#[test]
fn check_runs_nothing_and_fails_for_a_guard_that_no_longer_applies() {
    let project = shop(&format!("build = 'false'\n{NO_RETRY}{LOGGED}"));
    audit(&project, &["--check"]).exits(0).says("2 can be taken out");
    project.write("shop/pay.sh", format!("{SCRIPT}exit 1\n"));
    audit(&project, &["--check"]).exits(2).says("INVALID  no retry").says("on lines 3 and 4");
    project.write("shop/pay.sh", SCRIPT).write("shop/pay.toml", "dept = 1");
    audit(&project, &["--check"]).exits(2).says("did you mean `depth`?");
    assert!(!project.path("reports").exists());
}
