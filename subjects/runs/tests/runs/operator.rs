//! The command as an operator uses it: finding its databases, keeping them, and keeping others out.

use std::{
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::{Arc, Mutex},
};

use axum::{Router, http::StatusCode};
use serde_json::Value;
use subject_runs::STORE_SCHEMA;
use subject_store::{Store, sqlite_url};
use tempfile::TempDir;

use crate::{
    closed_port,
    command::{Process, outcome, runs, start},
    serve,
    tls::Authority,
};

const STORE: &str = "store --database sqlite:runs.db";

/// A store, a gate, and a provider that echoes each turn but answers `503` with that status.
struct Site {
    folder: TempDir,
    store: String,
    gate: String,
    asked: Arc<Mutex<Vec<String>>>,
    _services: [Process; 2],
}

async fn provider(asked: Arc<Mutex<Vec<String>>>) -> String {
    let echo = async move |body: String| {
        asked.lock().unwrap().push(body.clone());
        (
            if body == "503" {
                StatusCode::SERVICE_UNAVAILABLE
            } else {
                StatusCode::OK
            },
            body,
        )
    };
    serve(Router::new().fallback(echo)).await
}

impl Site {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let asked = Arc::<Mutex<Vec<String>>>::default();
        let provider = provider(asked.clone()).await;
        let (store_service, store) = start(runs(folder.path(), STORE));
        let (gate_service, gate) = start(runs(
            folder.path(),
            &format!("gate --store {store} --provider {provider}"),
        ));
        let site = Self {
            folder,
            store,
            gate,
            asked,
            _services: [store_service, gate_service],
        };
        assert_eq!(site.run("allow inbox").0, 0);
        site
    }

    fn run(&self, arguments: &str) -> (i32, String) {
        outcome(
            runs(self.folder.path(), arguments)
                .env("STORE_URL", &self.store)
                .env("GATE_URL", &self.gate),
        )
    }

    fn work(&self, run: &str, turn: &str) -> i32 {
        self.run(&format!(
            "work {run} --source inbox --owner me --turn {turn}"
        ))
        .0
    }

    async fn execute(&self, file: &str, sql: &'static str) {
        let store = Store::open(&sqlite_url(&self.folder.path().join(file)), &STORE_SCHEMA)
            .await
            .unwrap();
        store
            .transaction(
                "test",
                move |tx| async move { tx.execute(sql, vec![]).await },
            )
            .await
            .unwrap();
    }

    fn attention(&self, options: &str) -> Vec<String> {
        let (code, listed) = self.run(&format!("attention{options}"));
        assert_eq!(code, 0, "{listed}");
        let brief = |line| {
            let line: Value = serde_json::from_str(line).unwrap();
            format!(
                "{} {}",
                line["run"].as_str().unwrap(),
                line["why"].as_str().unwrap()
            )
        };
        listed.lines().map(brief).collect()
    }
}

fn is_private(path: &Path) -> bool {
    let inside = path
        .read_dir()
        .into_iter()
        .flatten()
        .all(|entry| is_private(&entry.unwrap().path()));
    inside && path.metadata().unwrap().permissions().mode() & 0o077 == 0
}

#[test]
fn a_store_needs_its_database_named_and_points_out_the_one_in_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap().join("runs.db");
    std::fs::write(&path, "").unwrap();
    let (code, said) = outcome(&mut runs(folder.path(), "store --port 0"));
    assert!(code == 2 && said.contains(&sqlite_url(&path)), "{said}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_default_journal_is_private_and_the_same_from_every_folder() {
    let folder = tempfile::tempdir().unwrap();
    let elsewhere = tempfile::tempdir().unwrap();
    let mute = serve(Router::new().fallback(async |_: String| "null")).await;
    let from = |here: &Path, arguments| {
        outcome(
            runs(folder.path(), arguments)
                .current_dir(here)
                .env("STORE_URL", &mute),
        )
    };
    assert_eq!(
        from(folder.path(), "append a row --generation 1 --request first").0,
        3
    );
    let (code, said) = from(
        elsewhere.path(),
        "append a row --generation 1 --request second",
    );
    assert!(code == 3 && said.contains("the run is held"), "{said}");
    assert!(is_private(&folder.path().join(".local")));

    from(
        elsewhere.path(),
        "append a row --generation 1 --request local --journal sqlite:runs-journal.db",
    );
    let (code, said) = from(elsewhere.path(), "close");
    assert!(code == 3 && said.contains("write `local`"), "{said}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_mistyped_path_is_not_taken_for_a_database_with_nothing_in_it() {
    let site = Site::new().await;
    for (command, code) in [
        ("close --journal", 2),
        ("attention --journal", 2),
        ("preflight --journal", 1),
        ("prune --older-than 1d --database", 2),
    ] {
        assert_eq!(
            site.run(&format!("{command} sqlite:typo.db")).0,
            code,
            "{command}"
        );
    }
    assert_eq!(
        site.run("preflight --allow-empty --journal sqlite:typo.db")
            .0,
        0
    );
    assert!(!site.folder.path().join("typo.db").exists());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_turn_passes_exactly_and_other_turns_under_the_same_run_are_refused() {
    const TURN: &str = "{\"z\": 20000000000000000001,\r\n\"a\": [1e400, 1.50]}";
    let site = Site::new().await;
    std::fs::write(site.folder.path().join("turn"), TURN).unwrap();
    assert_eq!(
        [
            site.work("a", "@turn"),
            site.work("a", "@turn"),
            site.work("a", "2")
        ],
        [0, 0, 2]
    );
    assert_eq!(
        site.run("work a --source other --owner me --turn @turn").0,
        2
    );
    assert_eq!(*site.asked.lock().unwrap(), [TURN]);
    assert_eq!(
        serde_json::from_str::<Value>(&site.run("log a").1).unwrap()["content"],
        TURN
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn what_needs_a_person_is_listed_and_a_damaged_row_hides_nothing() {
    let site = Site::new().await;
    assert_eq!(
        [
            site.work("answered", "1"),
            site.work("broken", "1"),
            site.work("doubted", "503")
        ],
        [0, 0, 3]
    );
    site.run("claim alive --source inbox --owner me --lease 1day");
    site.run("claim left --source inbox --owner me --lease 0s");
    let mute = serve(Router::new().fallback(async |_: String| "null")).await;
    for run in ["x", "y", "z"] {
        site.run(&format!(
            "append {run} row --generation 1 --request a --store {mute} --journal sqlite:j.db"
        ));
    }
    site.execute(
        "runs.db",
        "UPDATE runs SET ending = 'nonsense' WHERE id = 'broken'",
    )
    .await;
    site.execute(
        "j.db",
        "UPDATE run_writes SET generation = 'one' WHERE run = 'x'",
    )
    .await;
    site.execute(
        "j.db",
        "UPDATE run_writes SET state = 'unknwon' WHERE run = 'y'",
    )
    .await;

    let stuck = ["broken damaged_run", "doubted in_doubt", "left abandoned"];
    let damaged = ["x damaged_write", "y damaged_write"];
    assert_eq!(
        site.attention(" --journal sqlite:j.db"),
        [&["z unknown_write"][..], &damaged, &stuck].concat()
    );
    let (_, said) = site.run("preflight --journal sqlite:j.db");
    assert!(
        ["`broken`", "`x`", "`y`", "`z`"]
            .iter()
            .all(|run| said.contains(run)),
        "{said}"
    );
    assert_eq!(site.run("close --journal sqlite:j.db").0, 3);
    assert_eq!(
        site.attention(" --journal sqlite:j.db"),
        [&damaged[..], &stuck].concat()
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_damaged_entry_is_marked_and_the_rest_of_its_log_is_printed() {
    let site = Site::new().await;
    site.work("a", "1 --turn 2 --turn 3");
    site.execute(
        "runs.db",
        "UPDATE run_entries SET content = X'FF' WHERE position = 2",
    )
    .await;
    let (code, said) = site.run("log a");
    let marked = Vec::from_iter(
        said.lines()
            .take(3)
            .map(|line| line.contains(r#""damaged":true"#)),
    );
    assert_eq!((code, marked), (1, vec![false, true, false]), "{said}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn pruning_deletes_the_logs_of_old_settled_runs_and_sends_nothing_again() {
    let site = Site::new().await;
    assert_eq!(
        [site.work("old", "1"), site.work("doubted", "2 --turn 503")],
        [0, 3]
    );
    site.execute("runs.db", "UPDATE runs SET ended_ms = 0")
        .await;
    site.work("recent", "3");
    assert_eq!(
        site.run("prune --older-than 30d --database sqlite:runs.db"),
        (0, "{\"pruned\":1}\n".into())
    );
    let (code, said) = site.run("log old");
    assert!(code == 1 && said.contains("has been pruned"), "{said}");
    assert_eq!(
        [
            site.run("log doubted").0,
            site.run("log recent").0,
            site.work("old", "1")
        ],
        [0, 0, 0]
    );
    assert_eq!(*site.asked.lock().unwrap(), ["1", "2", "503", "3"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn two_stores_on_one_database_apply_a_write_once() {
    let site = Site::new().await;
    site.run("claim a --source inbox --owner me");
    let (_second, second) = start(runs(site.folder.path(), STORE));
    for store in [&site.store, &second] {
        let append = format!(
            "append a row --generation 1 --request first --journal sqlite::memory: --store {store}"
        );
        assert_eq!(site.run(&append).0, 0);
    }
    assert_eq!(site.run("log a").1.lines().count(), 1);
}

#[test]
fn a_grant_that_was_not_sent_has_failed_and_is_not_unknown() {
    let folder = tempfile::tempdir().unwrap();
    let (_port, store) = closed_port();
    assert_eq!(
        outcome(&mut runs(
            folder.path(),
            &format!("revoke inbox --store {store}")
        ))
        .0,
        1
    );
}

#[test]
fn a_store_with_a_token_serves_only_those_who_have_it() {
    const TOKEN: &str = "sixteen bytes or more";
    let folder = tempfile::tempdir().unwrap();
    let mut command = runs(folder.path(), STORE);
    command.env("STORE_TOKEN", TOKEN);
    let (_store, store) = start(command);
    let allow = || runs(folder.path(), &format!("allow inbox --store {store}"));
    assert_ne!(outcome(&mut allow()).0, 0);
    assert_ne!(
        outcome(allow().env("STORE_TOKEN", "sixteen other bytes")).0,
        0
    );
    assert_eq!(outcome(allow().env("STORE_TOKEN", TOKEN)).0, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_store_the_gate_and_the_provider_are_reached_over_tls_only_if_they_are_trusted() {
    let site = Site::new().await;
    let authority = Authority::new();
    let stranger = Authority::new();
    let secure = |by: &Authority, url: &str| {
        format!(
            "https://localhost:{}",
            by.front(url.rsplit(':').next().unwrap().parse().unwrap())
        )
    };
    let store = secure(&authority, &site.store);
    let command = |arguments: &str| {
        let mut command = runs(site.folder.path(), arguments);
        command
            .env("SSL_CERT_FILE", authority.certificate())
            .env("STORE_URL", &store);
        command
    };
    let provider = provider(site.asked.clone()).await;
    for (run, signer, ending) in [
        ("a", &stranger, "\"unreachable\""),
        ("b", &authority, "\"answered\""),
    ] {
        let (_gate, gate) = start(command(&format!(
            "gate --provider {}",
            secure(signer, &provider)
        )));
        let work = format!(
            "work {run} --source inbox --owner me --turn 1 --gate {}",
            secure(&authority, &gate)
        );
        let (_, said) = outcome(&mut command(&work));
        assert!(said.starts_with(ending), "{said}");
    }
    assert_eq!(*site.asked.lock().unwrap(), ["1"]);
}

#[test]
fn a_turn_that_would_leave_the_gate_no_room_for_its_envelope_is_refused() {
    const LONGEST: usize = (16 << 20) - 4096 - 2;
    let folder = tempfile::tempdir().unwrap();
    for (length, is_refused) in [(LONGEST, false), (LONGEST + 1, true), (LONGEST + 9, true)] {
        std::fs::write(folder.path().join("turn"), "1".repeat(length)).unwrap();
        let (_, said) = outcome(&mut runs(folder.path(), "work a --turn @turn"));
        assert_eq!(said.contains("under 16 MiB"), is_refused, "{said}");
    }
}
