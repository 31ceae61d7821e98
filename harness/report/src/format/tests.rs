//! Format 1 stays what earlier builds wrote.

use std::fs;
use std::path::Path;

use atmostonce_model::{Claim, Stop, TrialVerdict, Verdict};
use serde_json::{Value, json};

use super::Stored;
use crate::Folder;

#[test]
fn stored_details_are_written_again_byte_for_byte_with_their_report_and_replay_files() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/stored/685ff2a");
    for (run, replay) in [
        ("whole", "flawed-1"),
        ("random", "flawed-1"),
        ("stopped", "flawed-1"),
        ("pinned", "sh-1"),
    ] {
        let old = stored.join(run);
        let new = tempfile::tempdir().unwrap();
        let records = Folder::read(&old).unwrap();
        let folder = Folder::prepare(new.path()).unwrap();
        folder.write(&records).unwrap();
        let replay = format!("replays/{replay}.json");
        let text = |folder: &Path, name: &str| fs::read_to_string(folder.join(name)).unwrap();
        for name in ["details.json", &replay] {
            assert_eq!(text(new.path(), name), text(&old, name), "{run}/{name}");
        }
        let report =
            |folder: &Path| serde_json::from_str::<Value>(&text(folder, "report.json")).unwrap();
        let mut written = report(new.path());
        for scenario in written["scenarios"].as_array_mut().unwrap() {
            // Those builds had no such fields.
            let fields = scenario.as_object_mut().unwrap();
            fields.retain(|key, _| !["notes", "unjudged"].contains(&key.as_str()));
        }
        assert_eq!(written, report(&old), "{run}");
    }
}

#[test]
fn the_words_that_those_runs_lack_are_kept_too() {
    fn word(value: impl Stored) -> Value {
        json!(value.store())
    }
    assert_eq!(word(Stop::Budget), "budget");
    assert_eq!(word(Stop::Interrupted), "interrupted");
    assert_eq!(word(Verdict::Holds), "holds");
    assert_eq!(word(Verdict::Inconclusive), "inconclusive");
    assert_eq!(word(TrialVerdict::Error), "error");
    assert_eq!(word(Claim::Failed), "failed");
    assert_eq!(word(Claim::Unknown), "unknown");
}
