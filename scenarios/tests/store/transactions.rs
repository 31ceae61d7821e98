use std::time::Duration;

use subject_store::{Dialect, Error, Schema, Store, params};
use tokio::{sync::oneshot, task::JoinSet};

const SCHEMA: Schema = Schema {
    name: "notes",
    steps: &[
        "CREATE TABLE notes (id {key} PRIMARY KEY, number BIGINT, words {text}, bytes {blob})",
    ],
};

async fn add(store: &Store, id: &'static str) -> Result<bool, Error> {
    let sql = "INSERT INTO notes (id, number) VALUES (?, 0)";
    store
        .transaction("add", move |tx| async move {
            tx.insert_if_absent(sql, params![id]).await
        })
        .await
}

async fn number(store: &Store, sql: &'static str) -> i64 {
    store
        .read("number", move |tx| async move {
            tx.one(sql, params![]).await?.get(0)
        })
        .await
        .unwrap()
}

pub async fn values_read_back_as_they_were_written(url: &str) {
    let store = Store::open(url, &SCHEMA).await.unwrap();
    let bytes = Vec::from_iter(0..=u8::MAX).repeat(80 * 1024);
    for written in [
        (None, None, None),
        (
            Some(i64::MIN),
            Some("'?' {key} 🧾\r\n".to_owned()),
            Some(bytes),
        ),
    ] {
        let (number, words, bytes) = written.clone();
        let read = store.transaction("round trip", move |tx| async move {
            tx.execute("DELETE FROM notes", params![]).await?;
            tx.execute(
                "INSERT INTO notes VALUES ('a', ?, ?, ?)",
                params![number, words, bytes],
            )
            .await?;
            let row = tx
                .one("SELECT number, words, bytes FROM notes", params![])
                .await?;
            Ok((row.get(0)?, row.get(1)?, row.get(2)?))
        });
        assert!(read.await.unwrap() == written);
    }
    assert_eq!(
        number(&store, "SELECT length(bytes) FROM notes").await,
        20 * 1024 * 1024
    );
    assert_eq!(
        number(&store, "SELECT CAST(SUM(number) AS {integer}) FROM notes").await,
        i64::MIN
    );
}

pub async fn keys_that_differ_in_case_accent_or_spacing_are_different(url: &str) {
    let store = Store::open(url, &SCHEMA).await.unwrap();
    for id in ["a", "A", "á", "a "] {
        assert_eq!(
            [add(&store, id).await, add(&store, id).await],
            [Ok(true), Ok(false)],
            "{id:?}"
        );
    }
    assert!(matches!(
        add(&store, "a\0").await,
        Err(Error::NotCommitted(_))
    ));
}

pub async fn rivals_insert_once_and_lose_no_update(url: &str) {
    let mut rivals = JoinSet::new();
    for _ in 0..6 {
        let store = Store::open(url, &SCHEMA).await.unwrap();
        rivals.spawn(async move {
            let first = add(&store, "a").await.unwrap();
            for _ in 0..5 {
                let increment = store.transaction("increment", |tx| async move {
                    let row = tx
                        .lock("SELECT number FROM notes WHERE id = 'a'", params![])
                        .await?
                        .unwrap();
                    tx.execute(
                        "UPDATE notes SET number = ?",
                        params![row.get::<i64>(0)? + 1],
                    )
                    .await
                });
                assert_eq!(increment.await, Ok(1));
            }
            first
        });
    }
    assert_eq!(
        rivals
            .join_all()
            .await
            .into_iter()
            .filter(|first| *first)
            .count(),
        1
    );
    assert_eq!(
        number(
            &Store::open(url, &SCHEMA).await.unwrap(),
            "SELECT number FROM notes"
        )
        .await,
        30
    );
}

pub async fn nothing_is_committed_after_an_error_even_an_ignored_one(url: &str) {
    let store = Store::open(url, &SCHEMA).await.unwrap();
    let insert = "INSERT INTO notes (id) VALUES ('a')";
    let ignored = store.transaction("ignore", move |tx| async move {
        tx.execute(insert, params![]).await?;
        Ok(tx.execute(insert, params![]).await.is_err())
    });
    assert!(matches!(ignored.await, Err(Error::NotCommitted(_))));
    let returned = store.transaction("return", move |tx| async move {
        tx.execute(insert, params![]).await?;
        tx.one("SELECT id FROM notes WHERE id = 'b'", params![])
            .await
            .map(drop)
    });
    assert!(matches!(returned.await, Err(Error::NotCommitted(_))));
    let in_a_read = store.read("write", move |tx| async move {
        tx.execute(insert, params![]).await
    });
    assert!(matches!(in_a_read.await, Err(Error::NotCommitted(_))));
    assert_eq!(number(&store, "SELECT COUNT(*) FROM notes").await, 0);
}

pub async fn a_dropped_or_timed_out_transaction_frees_its_locks(url: &str) {
    let store = Store::open(url, &SCHEMA).await.unwrap();
    let (written, has_written) = oneshot::channel();
    let stuck = store.transaction("stuck", |tx| async move {
        tx.execute("INSERT INTO notes (id) VALUES ('a')", params![])
            .await?;
        written.send(()).unwrap();
        std::future::pending::<Result<(), Error>>().await
    });
    tokio::select! {
        ended = stuck => panic!("{ended:?}"),
        _ = has_written => {}
    }
    let impatient = store.with_timeout(Duration::from_millis(20));
    let slow = impatient.transaction("slow", |_| std::future::pending::<Result<(), Error>>());
    assert!(matches!(slow.await, Err(Error::NotCommitted(_))));
    assert_eq!(add(&store, "a").await, Ok(true));
}

pub async fn a_connection_that_the_server_closed_while_idle_is_replaced(url: &str) {
    let store = Store::open(url, &SCHEMA).await.unwrap();
    let admin = Store::open(url, &SCHEMA).await.unwrap();
    let kill = match store.dialect() {
        Dialect::Postgres => {
            format!(
                "SELECT pg_terminate_backend({}, 30000)",
                number(&store, "SELECT pg_backend_pid()").await
            )
        }
        _ => format!(
            "KILL {}",
            number(&store, "SELECT CAST(CONNECTION_ID() AS {integer})").await
        ),
    };
    admin
        .transaction(
            "kill",
            |tx| async move { tx.execute(&kill, params![]).await },
        )
        .await
        .unwrap();
    assert_eq!(add(&store, "a").await, Ok(true));
}
