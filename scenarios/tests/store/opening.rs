//! What opening a database makes, and whom it trusts.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, chown},
    time::Duration,
};

use scenarios::Database;
use subject_store::{Dialect, OpenError, Schema, Store, params};

use crate::tls::Authority;

const SCHEMA: Schema = Schema {
    name: "notes",
    steps: &["CREATE TABLE notes (id {key} PRIMARY KEY)"],
};
/// Who runs Postgres when the tests run as root.
const NOBODY: u32 = 65534;

async fn opening_an_existing_database_makes_nothing_where_there_is_none(url: &str) {
    let is_missing = async || {
        matches!(
            Store::open_existing(url, &SCHEMA).await,
            Err(OpenError::Missing { .. })
        )
    };
    assert!(is_missing().await);
    Store::open(
        url,
        &Schema {
            name: "another program",
            steps: &[],
        },
    )
    .await
    .unwrap();
    assert!(is_missing().await);
    Store::open(
        url,
        &Schema {
            steps: &[],
            ..SCHEMA
        },
    )
    .await
    .unwrap();
    let store = Store::open_existing(url, &SCHEMA).await.unwrap();
    store
        .read("migrated", |tx| async move {
            tx.all("SELECT id FROM notes", params![]).await
        })
        .await
        .unwrap();
}

async fn is_encrypted(store: &Store) -> bool {
    let sql = match store.dialect() {
        Dialect::MySql => "SHOW SESSION STATUS LIKE 'Ssl_cipher'",
        _ => "SELECT pid, COALESCE(cipher, '') FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
    };
    let cipher = store.read("cipher", move |tx| async move {
        tx.one(sql, params![]).await?.get::<String>(1)
    });
    !cipher.await.unwrap().is_empty()
}

async fn tls_needs_a_trusted_certificate_with_the_right_name(
    database: &Database,
    dialect: Dialect,
) {
    let authority = Authority::new();
    let stranger = Authority::new();
    let open = async |host: &str, trusted: &Authority, mode: &str| {
        let url = database
            .url()
            .split('?')
            .next()
            .unwrap()
            .replace("127.0.0.1", host);
        Store::open(
            &format!("{url}?ssl-ca={}{mode}", trusted.certificate().display()),
            &SCHEMA,
        )
        .await
    };
    assert!(
        matches!(
            open("localhost", &authority, "").await,
            Err(OpenError::Tls(_))
        ),
        "it fell back to plain text"
    );

    let [certificate, key] =
        ["server.pem", "server.key"].map(|name| authority.file(name).display().to_string());
    fs::set_permissions(authority.file(""), Permissions::from_mode(0o755)).unwrap();
    let _unless_root = [&certificate, &key].map(|file| chown(file, Some(NOBODY), None));
    let (require, settings) = match dialect {
        Dialect::MySql => (
            "&sslmode=required",
            format!(
                "SET GLOBAL ssl_ca = '{}'; SET GLOBAL ssl_cert = '{certificate}'; \
                 SET GLOBAL ssl_key = '{key}'; ALTER INSTANCE RELOAD TLS",
                authority.certificate().display()
            ),
        ),
        _ => (
            "&sslmode=require",
            format!(
                "ALTER SYSTEM SET ssl_cert_file = '{certificate}'; \
                 ALTER SYSTEM SET ssl_key_file = '{key}'; \
                 ALTER SYSTEM SET ssl = on; SELECT pg_reload_conf()"
            ),
        ),
    };
    settings
        .split("; ")
        .for_each(|statement| database.execute(statement));
    // Postgres reads its settings again after it has answered.
    let reloaded = async {
        loop {
            match open("localhost", &authority, "").await {
                Ok(store) => return store,
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    let store = tokio::time::timeout(Duration::from_secs(30), reloaded)
        .await
        .expect("the server never spoke TLS");
    assert!(is_encrypted(&store).await);

    for (host, trusted, mode) in [
        ("localhost", &stranger, ""),
        ("localhost", &stranger, require),
        ("127.0.0.1", &authority, ""),
    ] {
        let refusal = open(host, trusted, mode).await.err();
        assert!(
            matches!(refusal, Some(OpenError::Tls(_))),
            "{host}{mode}: {refusal:?}"
        );
    }
}

/// Both in one test, since each test starts a server.
async fn on_a_server(dialect: Dialect) {
    let database = Database::new(dialect);
    opening_an_existing_database_makes_nothing_where_there_is_none(database.url()).await;
    tls_needs_a_trusted_certificate_with_the_right_name(&database, dialect).await;
}

#[tokio::test]
async fn a_reader_makes_nothing_on_sqlite() {
    opening_an_existing_database_makes_nothing_where_there_is_none(
        Database::new(Dialect::Sqlite).url(),
    )
    .await;
}

#[tokio::test]
async fn a_reader_makes_nothing_and_tls_is_checked_on_postgres() {
    on_a_server(Dialect::Postgres).await;
}

#[tokio::test]
async fn a_reader_makes_nothing_and_tls_is_checked_on_mysql() {
    on_a_server(Dialect::MySql).await;
}
