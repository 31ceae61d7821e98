use subject_runs::{Attachment, Batch, Change, Failure, Owner, Refusal, Remote, WriteError};

use crate::{client, id, real_store};

pub fn owner(generation: i64) -> Owner {
    Owner { run: id("бег 1/2"), generation }
}

pub fn claim() -> Change {
    Change::Claim { owner: id("worker"), source: id("inbox"), lease_ms: 600_000 }
}

fn rows(rows: &[&str]) -> Change {
    Change::Append(Batch { rows: rows.iter().map(|row| row.to_string()).collect(), attachments: Vec::new() })
}

fn refused(reason: Refusal) -> Result<(), WriteError> {
    Err(WriteError::Failed(Failure::Refused(reason)))
}

/// Each write comes from a client with a journal of its own, so only the store can notice a repeat.
async fn write(store: &Remote, generation: i64, request: &str, change: Change) -> Result<(), WriteError> {
    client(store).await.write(&owner(generation), &id(request), change).await
}

async fn claimed() -> Remote {
    let store = real_store().await;
    write(&store, 1, "claim", claim()).await.unwrap();
    store
}

async fn log(store: &Remote) -> Vec<String> {
    store.entries(&owner(1).run, 0).await.unwrap().into_iter().map(|entry| entry.content).collect()
}

#[tokio::test]
async fn rows_and_attachments_read_back_as_written() {
    let store = claimed().await;
    let attachments = vec![Attachment { name: id("a.txt"), content: "\0'; --".into() }];
    write(&store, 1, "a", Change::Append(Batch { rows: vec!["一".into()], attachments })).await.unwrap();
    client(&store).await.checkpoint(&owner(1), &id("b")).await.unwrap();
    assert_eq!(log(&store).await, ["一", "\0'; --"]);
    assert_eq!(store.state(&owner(1).run).await.unwrap().unwrap().checkpoint, 2);
}

#[tokio::test]
async fn a_receipt_answers_only_the_very_write_that_made_it() {
    let store = claimed().await;
    assert_eq!(write(&store, 1, "a", rows(&["x"])).await, Ok(()));
    assert_eq!(write(&store, 1, "a", rows(&["x"])).await, Ok(()));
    assert_eq!(write(&store, 1, "a", rows(&["y"])).await, refused(Refusal::Reused));
    assert_eq!(write(&store, 1, "a", Change::Checkpoint).await, refused(Refusal::Reused));
    write(&store, 2, "claim again", claim()).await.unwrap();
    assert_eq!(write(&store, 2, "a", rows(&["x"])).await, refused(Refusal::Reused));
    assert_eq!(log(&store).await, ["x"]);
}

#[tokio::test]
async fn an_oversized_batch_is_refused_whole() {
    let store = claimed().await;
    assert_eq!(write(&store, 1, "many", rows(&["x"; 1001])).await, refused(Refusal::TooLarge));
    assert_eq!(log(&store).await, [""; 0]);
}
