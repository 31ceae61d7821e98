//! A verdict stands only while all that it rests on is the same.

use super::*;

/// Audits, and returns whether the one guard's verdict came from the cache.
fn is_cached(project: &Project, more: &[&str], code: i32) -> bool {
    let args = [&["--out", "shop/out"], more].concat();
    audit(project, &args).exits(code);
    guards_in(project, "shop/out")[0]["cached"] == true
}

fn cached_shop(settings: &str) -> Project {
    let guard = logged("sh tests/t.sh");
    let project = shop(&format!("verdict_cache = 'verdicts'\n{settings}\n{guard}"));
    project.write("shop/tests/t.sh", "grep -q charging pay.sh");
    project
}

#[test]
fn a_catch_is_reused_until_a_file_changes_and_a_survivor_never_is() {
    let project = cached_shop("");
    assert!(!is_cached(&project, &[], 0));
    assert!(is_cached(&project, &[], 0));
    let page = project.read("shop/out/audit.md");
    assert!(page.contains("| `logged` | a test | `sh tests/t.sh` |"));
    assert!(!is_cached(&project, &["--fresh"], 0));
    project.write("shop/tests/t.sh", "true");
    assert!(!is_cached(&project, &[], 1));
    assert!(!project.read("shop/verdicts/guards.json").contains("logged"));
}

#[test]
fn with_inputs_only_they_what_they_link_to_and_the_changed_file_count() {
    let project = cached_shop("inputs = ['tests']");
    project.write("shop/data/a", "1");
    std::os::unix::fs::symlink("../data", project.path("shop/tests/data")).unwrap();
    assert!(!is_cached(&project, &[], 0));
    project.write("shop/data/a", "2");
    assert!(!is_cached(&project, &[], 0));
    project.write("shop/notes", "unrelated");
    assert!(is_cached(&project, &[], 0));
    project.write("shop/tests/new.sh", "");
    assert!(!is_cached(&project, &[], 0));
    project.write("shop/pay.sh", format!("{SCRIPT}# more\n"));
    assert!(!is_cached(&project, &[], 0));
}
