//! The databases that release 607c7df made open whole. Its peers were at 127.0.0.1:1, where nothing
//! listens.

use std::{
    path::PathBuf,
    time::{Duration, UNIX_EPOCH},
};

use scenarios::Database;
use subject_ledger::{CallId, Endpoint, Error, Ledger, Request, SCHEMA, State};
use subject_runs::{
    Assignment, Batch, Change, Client, Clock, Failure, Id, JOURNAL_SCHEMA, Journal, Key, Owner,
    Remote, STORE_SCHEMA, Turn, Worker, WriteError, prune, store_service,
};
use subject_store::{Dialect, Store};

const YEAR: Duration = Duration::from_hours(365 * 24);
/// Since 1970: long after every row was made.
const NOW: Duration = YEAR.saturating_mul(100);

fn restored(dialect: Dialect, subject: &str, sqlite_file: &str) -> Database {
    let file = match dialect {
        Dialect::Sqlite => sqlite_file,
        Dialect::Postgres => "postgres.sql",
        Dialect::MySql => "mysql.sql",
    };
    let stored = PathBuf::from_iter([
        env!("CARGO_MANIFEST_DIR"),
        "../fixtures/stored/607c7df",
        subject,
        file,
    ]);
    Database::restored(dialect, &stored)
}

async fn a_ledger_opens_whole(dialect: Dialect) {
    let database = restored(dialect, "ledger", "ledger.db");
    let store = Store::open_existing(database.url(), &SCHEMA).await.unwrap();
    let ledger = Ledger::new(store, subject_http::Client::tcp()).with_clock(|| UNIX_EPOCH + NOW);
    let id = |id| CallId::new(id).unwrap();
    let at = |path: &str| Endpoint::new(&format!("http://127.0.0.1:{path}")).unwrap();
    let post = |path, body: &'static str| Request::http(at(path), "POST", body).unwrap();
    let tool = |name, arguments| Request::tool(at("1/mcp"), name, arguments).unwrap();
    let arguments = r#"{"b": [1.50, 1e3, -0, 0.1, 18446744073709551615, 1e300], "a": {"é": "\u00e9\n", "Z": null}}"#;
    let note = br#"{"contents":[{"uri":"note://1","text":"hello"}]}"#;
    let calls: [(_, _, _, &[u8]); 11] = [
        (
            "done",
            post("1/pay", "{}"),
            State::Done,
            r#"{"paid":"注文"}"#.as_bytes(),
        ),
        ("bytes", post("1/bytes", ""), State::Done, b"\x00\xff\r\n"),
        (
            "tool",
            tool("pay", arguments),
            State::Done,
            br#"{"content":[],"isError":false}"#,
        ),
        (
            "errored",
            tool("break", "{}"),
            State::Errored,
            br#"{"content":[],"isError":true}"#,
        ),
        (
            "resource",
            Request::resource(at("1/mcp"), "note://1"),
            State::Done,
            note,
        ),
        (
            "reconciled",
            post("1/busy", ""),
            State::Done,
            br#"{"order":42}"#,
        ),
        ("resolved done", post("1/busy", ""), State::Done, b""),
        ("resolved failed", post("1/busy", ""), State::Failed, b""),
        ("unknown", post("1/busy", ""), State::Unknown, b""),
        ("killed", post("1/hang", ""), State::Unknown, b""),
        ("refused", post("2/", ""), State::Unknown, b""),
    ];
    for (name, request, state, result) in &calls {
        let record = ledger.call(&id(name), request).await.expect(name).record;
        assert_eq!(
            (record.state, &record.result.unwrap_or_default()[..]),
            (*state, *result),
            "{name}"
        );
    }
    assert_eq!(
        ledger
            .get(&id("resolved failed"))
            .await
            .unwrap()
            .resolution
            .unwrap()
            .evidence,
        "the export"
    );
    assert_eq!(ledger.get(&id("rounded")).await.unwrap().state, State::Done);
    let rounded = ledger
        .call(
            &id("rounded"),
            &tool("pay", r#"{"amount": 20000000000000000001}"#),
        )
        .await;
    assert_eq!(rounded, Err(Error::Rounded));
    let other = tool("pay", r#"{"amount": 1}"#);
    assert_eq!(
        ledger.call(&id("rounded"), &other).await,
        Err(Error::Conflict)
    );

    assert_eq!(
        [ledger.prune(NOW).await, ledger.prune(YEAR).await],
        [Ok(0), Ok(7)]
    );
    for (name, request, state, _) in &calls {
        let record = ledger.call(&id(name), request).await.expect(name).record;
        assert_eq!((record.state, record.result), (*state, None), "{name}");
    }
    let unknown = ledger.unknown(None, 10).await.unwrap();
    assert_eq!(
        Vec::from_iter(unknown.iter().map(|call| call.id.as_str())),
        ["killed", "refused", "unknown"]
    );
    assert_eq!(
        ledger.unknown(Some(&id("killed")), 1).await.unwrap(),
        unknown[1..2]
    );

    let new = ledger.call(&id("new"), &post("1/pay", "{}")).await;
    assert!(matches!(new, Err(Error::NotSent(_))), "{new:?}");
}

async fn a_run_store_and_its_journal_open_whole(dialect: Dialect) {
    let database = restored(dialect, "runs", "runs.db");
    let apart = (dialect == Dialect::Sqlite).then(|| restored(dialect, "runs", "runs-journal.db"));
    let store = Store::open_existing(database.url(), &STORE_SCHEMA)
        .await
        .unwrap();
    let journal = Store::open_existing(apart.as_ref().unwrap_or(&database).url(), &JOURNAL_SCHEMA)
        .await
        .unwrap();
    let journal = Journal::new(journal);
    let clock = Clock::new(|| NOW);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, store_service(store.clone(), clock.clone())).into_future());
    let http = subject_http::Client::tcp();
    let remote = Remote::new(http.clone(), url.parse().unwrap());
    let client = Client::new(remote.clone(), journal.clone(), clock.clone());
    let id = |text: &str| text.parse::<Id>().unwrap();
    let log = async |run| {
        Vec::from_iter(
            remote
                .entries(&id(run), 0)
                .await
                .unwrap()
                .into_iter()
                .map(|it| it.content),
        )
    };

    assert_eq!(log("answered").await, [r#"{"paid":"注文"}"#; 2]);
    let stuck = remote.stuck().await.unwrap();
    assert_eq!(
        Vec::from_iter(stuck.into_iter().map(|stuck| stuck.run)),
        [id("in_doubt"), id("open")]
    );
    let unknown = journal.unknown(None).await.unwrap();
    assert_eq!(
        Vec::from_iter(unknown.into_iter().map(|write| write.request)),
        [id("unknown")]
    );

    client.close_all(None).await.unwrap();
    let owner = Owner {
        run: id("open"),
        generation: 1,
    };
    let append = async |request| {
        let row = Change::Append(Batch {
            rows: vec!["row".into()],
            attachments: Vec::new(),
        });
        client.write(&owner, &id(request), row).await
    };
    assert_eq!(
        [append("done").await, append("new").await],
        [Ok(()), Ok(())]
    );
    for request in ["failed", "barred", "unknown"] {
        assert_eq!(
            append(request).await,
            Err(WriteError::Failed(Failure::Earlier)),
            "{request}"
        );
    }

    assert_eq!(
        [
            prune(&store, &clock, NOW).await,
            prune(&store, &clock, YEAR).await
        ],
        [Ok(0), Ok(1)]
    );
    assert_eq!(
        [log("answered").await, log("open").await],
        [vec![], vec!["row"; 2]]
    );
    let gate = "http://127.0.0.1:1".parse().unwrap();
    let worker = Worker {
        client,
        http,
        gate,
        key: Key::new(&[7; 16]).unwrap(),
        name: id("me"),
        instance: 1,
    };
    for ending in
        "answered provider_refused in_doubt resolved revoked unreachable deadline lease_lost"
            .split(' ')
    {
        let source = id(if ending == "revoked" {
            "outbox"
        } else {
            "inbox"
        });
        let turns = vec![Turn {
            context: "1".into(),
            effects: Batch::default(),
        }];
        let job = Assignment {
            run: id(ending),
            source,
            turns,
            lease: YEAR,
            deadline: YEAR,
        };
        assert_eq!(
            worker
                .work(&job, std::future::pending())
                .await
                .unwrap()
                .to_string(),
            ending
        );
    }
}

async fn all_open_whole(dialect: Dialect) {
    a_ledger_opens_whole(dialect).await;
    a_run_store_and_its_journal_open_whole(dialect).await;
}

#[tokio::test]
async fn the_first_release_s_databases_open_whole_on_sqlite() {
    all_open_whole(Dialect::Sqlite).await;
}

#[tokio::test]
async fn the_first_release_s_databases_open_whole_on_postgres() {
    all_open_whole(Dialect::Postgres).await;
}

#[tokio::test]
async fn the_first_release_s_databases_open_whole_on_mysql() {
    all_open_whole(Dialect::MySql).await;
}
