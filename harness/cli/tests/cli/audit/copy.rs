//! The copy, and the build output that outlives it.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::*;

fn wait_until(what: &str, happened: impl Fn() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed().as_secs() < 120, "{what} never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn names(project: &Project, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(project.path(folder)).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names = Vec::from_iter(names);
    names.sort();
    names
}

#[test]
fn after_sigkill_the_project_is_as_it_was_and_the_copy_is_gone() {
    let change = ["true", "touch litter \"$CHANGED\"; sleep 600"];
    let project = shop(&tested("hangs", "t.sh", change, "sh t.sh"));
    project.write("shop/t.sh", "true\n");
    let mut command = command(&project, &[]);
    command.env("CHANGED", project.path("changed"));
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    wait_until("the change", || project.path("changed").exists());
    assert!(!names(&project, "tmp").is_empty());
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until("the copy's removal", || names(&project, "tmp").is_empty());
    assert_eq!(project.read("shop/t.sh"), "true\n");
    assert_eq!(names(&project, "shop"), ["pay.sh", "pay.toml", "t.sh"]);
}

#[test]
fn no_link_takes_a_change_or_a_write_out_of_the_copy() {
    let test = "touch alias/litter; grep -q safe alias/a && grep -q safe shared/b";
    let guards = ["alias/a", "shared/b"].map(|file| tested(file, file, ["safe", "x"], test));
    let project = shop(&guards.concat());
    project.write("shop/src/a", "safe");
    project.write("elsewhere/b", "safe");
    symlink(project.path("shop/src"), project.path("shop/alias")).unwrap();
    symlink("../elsewhere", project.path("shop/shared")).unwrap();
    let written = |file| project.path(file).metadata().unwrap().modified().unwrap();
    let before = ["shop/src/a", "elsewhere/b"].map(written);
    audit(&project, &[]).exits(0);
    assert_eq!(["shop/src/a", "elsewhere/b"].map(written), before);
    assert_eq!(names(&project, "shop/src"), ["a"]);
    assert!(names(&project, "tmp").is_empty());
}

#[test]
fn search_paths_into_the_project_lead_into_the_copy() {
    let test = "python3 -c 'import limit; assert limit.N == 1'";
    let project = shop(&tested("limit", "lib/limit.py", ["1", "2"], test));
    project.write("shop/lib/limit.py", "N = 1\n");
    audit_with(&project, &[], "PYTHONPATH", "shop/lib").exits(0);
    assert_eq!(names(&project, "shop/lib"), ["limit.py"]);
}

#[test]
fn build_output_is_reused_and_never_hides_a_change_or_its_undoing() {
    let build = "for f in pay.sh other; do \
                 [ out/$f -nt $f ] || { cp $f out/; echo $f >>\"$BUILT\"; }; done";
    let project = shop(&format!("cache = ['out']\nbuild = {build:?}\n{NO_RETRY}"));
    project.write("shop/pay.toml", SCENARIO.replace("pay.sh", "out/pay.sh"));
    project.write("shop/other", "1");
    project.write("shop/out/pay.sh", "exit 9");
    let built = || {
        project.write("built", "");
        audit_with(&project, &[], "BUILT", "built").exits(0);
        project.read("built").matches("other").count()
    };
    // A build in the same tick as the copy may be made twice.
    assert!(built() > 0);
    assert_eq!(built(), 0);
    project.write("shop/other", "2");
    assert!(built() > 0);
    assert_eq!(project.read("shop/out/pay.sh"), "exit 9");
}

#[test]
fn a_folder_looks_changed_only_if_a_file_has_come_or_gone() {
    let build = "mkdir -p out; stat -c %y assets >\"$SEEN\"";
    let project = shop(&format!("cache = ['out']\nbuild = {build:?}\n{NO_RETRY}"));
    project.write("shop/assets/a", "");
    project.write("shop/assets/b", "");
    let seen = || {
        audit_with(&project, &[], "SEEN", "seen").exits(0);
        project.read("seen")
    };
    let first = seen();
    assert_eq!(seen(), first);
    std::fs::remove_file(project.path("shop/assets/b")).unwrap();
    assert_ne!(seen(), first);
}

#[test]
fn an_editable_install_of_the_project_leads_into_the_copy() {
    let test = "python3 -c 'import till; assert till.order'";
    let project = shop(&tested("right", "src/till.py", ["42", "0"], test));
    project.write("shop/src/till.py", "order = 42\n");
    let install = "python3 -m venv --without-pip env && \
                   cd env/lib/python*/site-packages && echo \"$OLDPWD/shop/src\" >till.pth";
    project.finish(&mut project.shell(install)).exits(0);
    let usual = std::env::var("PATH").unwrap();
    audit_with(&project, &[], "PATH", &format!("env/bin:{usual}")).exits(0);
    assert_eq!(each(&project, "verdict"), ["caught"]);
}
