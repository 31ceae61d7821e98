//! Rust's database clients through the links. Each test runs itself as the job, which saves
//! building a program.

use sqlx::{Connection, MySqlConnection, PgConnection};
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, NoTls};

use crate::clients::operations;
use crate::project::{explore, fixture};

const INSERT: &str = "INSERT payments";
const COMMIT: &str = "COMMIT (INSERT payments)";

/// `pay` must store payment 1, and try again after an abort.
fn through_a_link(test: &str, kind: &str, expected: &[&str], pay: impl AsyncFnOnce(&str)) {
    if let Ok(url) = std::env::var("LINKED_URL") {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        return runtime.enable_all().build().unwrap().block_on(pay(&url));
    }
    let program = std::env::current_exe().unwrap();
    let schema = fixture(&format!("clients/{kind}/schema.sql"));
    let mut scenario = format!(
        "depth = 0
         job.pay.command = [{program:?}, '--exact', 'rust_clients::{test}']
         {kind}.db = {{ env = 'LINKED_URL', schema = {schema:?} }}
         effects.sql = \"select 'payment' from payments where id = 1\"\n"
    );
    for point in [INSERT, COMMIT] {
        let fault = format!("abort at db {point} #1");
        scenario +=
            &format!("[[case]]\nname = '{fault}'\nfaults = ['{fault}']\neffects.payment = 1\n");
    }
    let ran = explore(&scenario, "");
    assert_eq!(operations(ran.exits(0), "pay", 2), expected);
}

/// The two drivers share their method names, and no type short of a page of bounds.
macro_rules! pay_with_sqlx {
    ($connection:ty, $insert:literal) => {
        async |url: &str| {
            let (scheme, _) = url.split_once(':').unwrap();
            let address = url.rsplit(['@', '/']).nth(1).unwrap();
            let settings = format!("{scheme}://shop:from-settings@{address}/shop");
            let mut db = <$connection>::connect(&settings).await.unwrap();
            let mut pay = async || {
                db.ping().await?;
                let mut transaction = db.begin().await?;
                sqlx::query($insert)
                    .bind(1)
                    .execute(&mut *transaction)
                    .await?;
                let ids: Vec<i32> = sqlx::query_scalar("select id from payments")
                    .fetch_all(&mut *transaction)
                    .await?;
                assert_eq!(ids, [1]);
                transaction.commit().await
            };
            if let Err(error) = pay().await {
                let code = error.as_database_error().and_then(|error| error.code());
                assert_eq!(code.as_deref(), Some("40001"));
                pay().await.unwrap();
            }
        }
    };
}

const SQLX: [&str; 5] = ["connect", "BEGIN", INSERT, "SELECT payments", COMMIT];

#[test]
fn sqlx_recovers_from_a_postgres_abort() {
    let pay = pay_with_sqlx!(PgConnection, "insert into payments values ($1)");
    let test = "sqlx_recovers_from_a_postgres_abort";
    through_a_link(test, "postgres", &SQLX, pay);
}

#[test]
fn sqlx_recovers_from_a_mysql_abort() {
    let pay = pay_with_sqlx!(MySqlConnection, "insert into payments (id) values (?)");
    through_a_link("sqlx_recovers_from_a_mysql_abort", "mysql", &SQLX, pay);
}

#[test]
fn tokio_postgres_pipelines_copies_and_recovers_from_an_abort() {
    let test = "tokio_postgres_pipelines_copies_and_recovers_from_an_abort";
    let expected = ["connect", "BEGIN", INSERT, "COPY payments", COMMIT];
    through_a_link(test, "postgres", &expected, async |url| {
        let (mut db, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
        tokio::spawn(connection);
        if let Err(error) = pipeline_and_copy(&mut db).await {
            assert_eq!(error.code(), Some(&SqlState::T_R_SERIALIZATION_FAILURE));
            pipeline_and_copy(&mut db).await.unwrap();
        }
    });
}

async fn pipeline_and_copy(db: &mut Client) -> Result<(), tokio_postgres::Error> {
    let transaction = db.transaction().await?;
    let insert = transaction
        .prepare("insert into payments values ($1)")
        .await?;
    let first = transaction.execute(&insert, &[&1]);
    let second = transaction.execute(&insert, &[&2]);
    let (first, second) = tokio::join!(biased; first, second);
    assert_eq!((first?, second?), (1, 1));

    let sink = transaction
        .copy_in("copy payments (id) from stdin binary")
        .await?;
    let mut rows = std::pin::pin!(BinaryCopyInWriter::new(sink, &[Type::INT4]));
    rows.as_mut().write(&[&3]).await?;
    assert_eq!(rows.finish().await?, 1);
    transaction.commit().await
}
