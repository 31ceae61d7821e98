//! What the machine concludes from a spool that has no worker.

use std::fs;
use std::io;
use std::path::Path;
use std::process::Command;

use subject_broker::{Ending, Host, Machine, Outcome};

use crate::rig::{execution, in_time};

async fn outcome_after(change: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<Outcome> {
    let root = tempfile::tempdir()?;
    let id = execution("t");
    let host = Host::open(root.path(), env!("CARGO_BIN_EXE_broker").into())?;
    host.reserve(&id, &"w".parse().unwrap()).await?;
    change(&root.path().join("spool").join(id.as_str())).unwrap();
    in_time(host.wait(&id))
        .await
        .map(|Ending { outcome, .. }| outcome)
}

#[tokio::test]
async fn a_spool_in_which_nothing_began_proves_that_the_command_did_not_start() {
    assert!(matches!(
        outcome_after(|_| Ok(())).await,
        Ok(Outcome::NotStarted { .. })
    ));
}

#[tokio::test]
async fn a_copy_of_that_spool_proves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let open = |root| {
        Host::open(
            &folder.path().join(root),
            env!("CARGO_BIN_EXE_broker").into(),
        )
        .unwrap()
    };
    let id = execution("t");
    let original = open("original");
    original.reserve(&id, &"w".parse().unwrap()).await.unwrap();
    let copying = Command::new("cp")
        .args(["-a", "original", "copy"])
        .current_dir(&folder)
        .status();
    assert!(copying.unwrap().success());
    let copy = open("copy");
    assert_ne!(copy.root_id(), original.root_id());
    assert_eq!(
        in_time(copy.wait(&id)).await.unwrap().outcome,
        Outcome::Unknown
    );

    let root_id = original.root_id().to_owned();
    drop(original);
    fs::rename(folder.path().join("original"), folder.path().join("moved")).unwrap();
    assert_eq!(open("moved").root_id(), root_id);
}

#[tokio::test]
async fn an_ending_that_cannot_be_read_is_an_error_and_no_outcome() {
    assert!(
        outcome_after(|spool| fs::create_dir(spool.join("ending")))
            .await
            .is_err()
    );
    let newer = outcome_after(|spool| fs::write(spool.join("ending"), "[2, null]")).await;
    assert!(newer.unwrap_err().to_string().contains("has format 2"));
}

#[tokio::test]
async fn a_copy_keeps_each_spool_that_began_or_ended() {
    for file in ["began", "ending"] {
        let root = tempfile::tempdir().unwrap();
        let spool = root.path().join("spool").join(execution("t").as_str());
        fs::create_dir_all(&spool).unwrap();
        fs::write(spool.join(file), "").unwrap();
        let of_the_original = r#"{"id": "original", "folder": [0, null]}"#;
        fs::write(root.path().join("root.json"), of_the_original).unwrap();
        let host = Host::open(root.path(), env!("CARGO_BIN_EXE_broker").into()).unwrap();
        assert_eq!(host.reserved().await.unwrap(), [execution("t")], "{file}");
    }
}

#[tokio::test]
async fn a_first_process_that_cannot_be_looked_at_is_not_taken_to_have_ended() {
    let outcome = outcome_after(|spool| {
        let init = serde_json::json!({
            "boot": fs::read_to_string("/proc/sys/kernel/random/boot_id")?,
            "seen_from": fs::read_link("/proc/self/ns/pid")?,
            "pid": "self/stat",
            "start_time": "0",
        });
        fs::write(spool.join("began"), "")?;
        fs::write(spool.join("namespace"), format!("[1, {init}]"))
    });
    let error = outcome.await.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::NotADirectory);
}
