//! `index.html`, in a real browser.

use serde_json::{Value, json};

use super::browser::Browser;
use super::{MARKUP, marked_up};
use crate::project::Project;

const PAGE: &str = "reports/latest/index.html";
const FOCUSED: &str = "document.activeElement.ariaLabel";

/// The exit code of the command that the open dialog shows, pasted into a shell.
fn paste(browser: &mut Browser, project: &Project) -> Option<i32> {
    project
        .shell(&browser.text("dialog .command"))
        .output()
        .unwrap()
        .status
        .code()
}

#[test]
fn a_run_can_be_read_by_keyboard_and_markup_stays_text() {
    let project = marked_up();
    project
        .run(&["run", "pay.toml", "--depth", "2", "--no-prune"])
        .exits(1);
    let mut browser = Browser::open(&project.path(PAGE));
    assert!(browser.text("h2").contains(MARKUP));
    assert_eq!(
        browser.text("tbody"),
        "script point start #1▼▼api POST /<i> #1✓✕"
    );

    let reached = (0..20).any(|_| {
        browser.press("Tab");
        browser.eval("document.activeElement.tagName") == "TD"
    });
    assert!(reached);
    browser.press("ArrowDown");
    assert_eq!(
        browser.eval(FOCUSED),
        "drop-request at api POST /<i> #1: held"
    );
    browser.press("Enter");
    assert_eq!(paste(&mut browser, &project), Some(0));
    browser.press("Escape");
    assert_eq!(browser.count("dialog[open]"), 0);
    assert_eq!(
        browser.eval(FOCUSED),
        "drop-request at api POST /<i> #1: held"
    );

    browser.click("main td.bad");
    assert!(
        browser
            .text("dialog p")
            .contains(&format!("\"charge {MARKUP}\" happened 2 times"))
    );
    assert!(
        browser
            .text("dialog pre")
            .starts_with(&format!("{MARKUP}\\u{{1b}}[2J"))
    );
    assert_eq!(
        (
            browser.count("dialog .call"),
            browser.text("dialog .struck").as_str()
        ),
        (3, "FAULT: effect 1, reply dropped")
    );
    assert_eq!(paste(&mut browser, &project), Some(1));

    browser.click("main td.deep");
    browser.click("dialog td.bad");
    assert!(
        browser
            .text("dialog h2")
            .ends_with("start #1; drop-reply at api POST /<i> #1")
    );
    assert_eq!(paste(&mut browser, &project), Some(1));
    assert_eq!((browser.count("img, i"), browser.count("script")), (0, 2));

    let grounds = ["light", "dark"].map(|value| {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": value }] }),
        );
        browser.eval("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(grounds[0], grounds[1]);
    browser.stayed_quiet();
}

#[test]
fn an_audit_a_one_line_run_and_a_broken_baseline_each_get_a_page() {
    let project = marked_up();
    project.run(&["audit", "guards.toml"]).exits(1);
    let mut browser = Browser::open(&project.path(PAGE));
    assert!(
        browser
            .text("tbody tr")
            .starts_with(&format!("✕ survivedmissed {MARKUP}"))
    );
    browser.click("tbody tr:last-child button");
    assert_eq!(browser.text("dialog pre"), format!("- <b>\n+ {MARKUP}"));
    assert_eq!(
        (browser.count("img, i, b"), paste(&mut browser, &project)),
        (0, Some(0))
    );

    let script = "atmostonce effect \"it's\" || atmostonce effect \"it's\"";
    project
        .run(&[
            "run",
            "--out",
            "line",
            "--faults",
            "drop-request",
            "--",
            "sh",
            "-c",
            script,
        ])
        .exits(0);
    browser.go(&project.path("line/index.html"), "#0-1");
    assert_eq!(
        browser.text("dialog h2"),
        "✓ held drop-request at script effect it's #1"
    );
    assert_eq!(paste(&mut browser, &project), Some(0));

    project
        .run(&[
            "run",
            "--out",
            "broken",
            "--http",
            "API_URL",
            "--",
            "sh",
            "-c",
            "echo oops; exit 7",
        ])
        .exits(2);
    browser.go(&project.path("broken/index.html"), "");
    assert_eq!(browser.text("main pre"), "oops");
    browser.stayed_quiet();
}

/// A real report, with a trial that held added for each status at each of so many points.
fn enlarged(points: u32, statuses: std::ops::Range<u16>) -> Project {
    let project = marked_up();
    project
        .run(&["run", "pay.toml", "--shard", "1/1", "--out", "shard"])
        .exits(1);
    let mut details: Value = serde_json::from_str(&project.read("shard/details.json")).unwrap();
    let trials = details["records"][0]["outcome"]["trials"]
        .as_array_mut()
        .unwrap();
    let held = trials[0].clone();
    for (number, kind) in
        (1..=points).flat_map(|number| statuses.clone().map(move |kind| (number, kind)))
    {
        let mut trial = held.clone();
        trial["plan"] = json!([format!("{kind} at api GET /poll #{number}")]);
        trials.push(trial);
    }
    let all = trials.len();
    project
        .write("shard/details.json", details.to_string())
        .run(&["merge", "shard"])
        .exits(1);
    assert!(project.read(PAGE).len() < 400 * all);
    project
}

#[test]
fn a_grid_wider_than_the_window_keeps_its_names_and_draws_few_cells() {
    let project = enlarged(50, 400..600);
    let mut browser = Browser::open(&project.path(PAGE));
    assert!(browser.count("td") < 2500);
    let name = "document.querySelector('tbody tr:last-child th')";
    let height = browser.eval(&format!("{name}.offsetHeight"));
    assert!(height.as_u64().unwrap() < 40, "{height} pixels");
    browser.stayed_quiet();
}

#[test]
fn the_one_failure_in_ten_thousand_trials_can_be_found() {
    let project = enlarged(1000, 500..510);
    let mut browser = Browser::open(&project.path(PAGE));
    assert!(browser.text("h1").ends_with("10,005 trials"));
    assert_eq!(browser.count(".finding details[open] .struck"), 1);
    assert_eq!(
        browser.text(".group[open] summary"),
        "✕ failed api 1,001 points, 10,002 trials, 1 not held"
    );
    assert_eq!(
        (browser.count(".group"), browser.count("tbody tr")),
        (2, 167)
    );
    browser.click("input[type=checkbox]");
    assert_eq!((browser.count("tbody tr"), browser.count("td.bad")), (1, 1));
    browser.stayed_quiet();
}
