//! The shared SQL code, with each dialect's declarations.

use crate::sql::dialect::Dialect;
use crate::sql::statements::{Client, Statement, split};
use crate::watcher::Sighting;

static POSTGRES: &Dialect = &super::postgres::ENGINE;
static MYSQL: &Dialect = &super::mysql::ENGINE;
static PSQL: &Client = &POSTGRES.client;
static MYSQL_CLIENT: &Client = &MYSQL.client;

#[test]
fn an_old_server_or_another_product_is_refused_by_name() {
    for (dialect, text, name) in [
        (MYSQL, "10.11.6-MariaDB-0+deb12u1", "MariaDB"),
        (MYSQL, "8.0.11-TiDB-v7.5.0", "TiDB"),
        (
            MYSQL,
            "/opt/my 9/mysqld  Ver 5.7.44 for Linux",
            "MySQL 5.7.44",
        ),
        (POSTGRES, "postgres (PostgreSQL) 12.20", "Postgres 12.20"),
        (POSTGRES, "PostgreSQL 9.6.24 on x86_64", "Postgres 9.6.24"),
    ] {
        let error = dialect.product.check_version(text).unwrap_err();
        assert_eq!(error.message, format!("{name} is not supported"));
    }
    for (dialect, text) in [
        (MYSQL, "/opt/not-mariadb/mysqld  Ver 8.0.33 for Linux"),
        (POSTGRES, "PostgreSQL 13.1 on x86_64"),
        (POSTGRES, "postgres (PostgreSQL) 18beta1"),
    ] {
        dialect.product.check_version(text).unwrap();
    }
}

/// Each of `statements` must come out whole when they are joined by semicolons.
fn assert_kept_whole(client: &Client, statements: &[&str]) {
    let found = split(client, &statements.join(";\n")).unwrap().statements;
    assert_eq!(
        found
            .iter()
            .map(|statement| &statement.sql)
            .collect::<Vec<_>>(),
        statements
    );
}

#[test]
fn a_semicolon_inside_anything_does_not_end_a_postgres_statement() {
    assert_kept_whole(
        PSQL,
        &[
            r#"select ';', 'a\', e'\';', 'it''s;', ";" /* ; /* ; */ ; */, a$b$, $1"#,
            "create function f() returns int as $ü$ begin; $$; end $ü$ language plpgsql",
            "create function g() returns int begin atomic \
             select case when true then 1 end; select 2; end",
            "create rule r as on insert to t do (select 1; select 2)",
            "begin",
            "select 1 -- ;\n + 1",
        ],
    );
}

#[test]
fn a_semicolon_inside_anything_does_not_end_a_mysql_statement() {
    assert_kept_whole(
        MYSQL_CLIENT,
        &[
            r#"select '\';', "\";", `a\`, `;`, 1--1"#,
            "/*!40101 set names utf8mb4 */",
            "create procedure p() begin if 1 then do 1; end if; \
             case when 1 then do t.end; end case; begin end; end",
            "create table event (begin int, `end` int)",
            "select 1 # ;\n + 1",
        ],
    );
}

#[test]
fn dumps_keep_their_rows_delimiters_and_line_numbers() {
    let dump =
        "\\restrict key\n-- rows\ncopy t (a) from stdin;\nx;'\n\\.\n\nselect 1;;\n-- the end";
    let copy = Statement {
        line: 3,
        sql: "copy t (a) from stdin".into(),
        data: Some("x;'\n".into()),
        ..Statement::default()
    };
    assert_eq!(
        split(PSQL, dump).unwrap().statements,
        [
            copy,
            Statement {
                line: 7,
                sql: "select 1".into(),
                ..Statement::default()
            }
        ]
    );

    let found = split(
        MYSQL_CLIENT,
        "DELIMITER $$\nif a then b; end if$$\ndelimiter ;\ndo 1;",
    )
    .unwrap()
    .statements;
    assert_eq!(
        found.iter().map(|s| (s.line, &*s.sql)).collect::<Vec<_>>(),
        [(2, "if a then b; end if"), (4, "do 1")]
    );
}

#[test]
fn the_database_that_a_dump_chooses_is_read_however_it_is_quoted() {
    for (client, script, name) in [
        (MYSQL_CLIENT, "USE `my ``shop`; do 1", "my `shop"),
        (MYSQL_CLIENT, "use Shop\ndo 1", "Shop"),
        (PSQL, "\\c shop;\n\\c - clerk\nselect 1", "shop"),
        (PSQL, "\\connect \"Shop\"\nselect 1", "Shop"),
        (
            PSQL,
            "\\connect -reuse-previous=on \"dbname='my-shop'\"\nselect 1",
            "my-shop",
        ),
    ] {
        let script = split(client, script).unwrap();
        assert_eq!(
            (script.database.as_deref(), script.statements.len()),
            (Some(name), 1)
        );
    }
}

#[test]
fn a_second_database_or_a_command_of_the_client_is_an_error_with_its_line() {
    for (client, script) in [
        (MYSQL_CLIENT, "use a;\nUSE shop;"),
        (PSQL, "\\c a\n\\c shop"),
        (PSQL, "\n\\i a"),
    ] {
        assert_eq!(split(client, script).unwrap_err().0, 2, "{script}");
    }
}

#[test]
fn no_part_of_a_script_makes_the_reader_panic() {
    let script = "é$é e'\\é' $é$ /*é*/ `é` \"é\\é --é\n#é\n\
                  use é\n\\c \"é\ndelimiter é\ncopy t from stdin;é\n\\.";
    let cuts: Vec<_> = script
        .char_indices()
        .map(|(at, _)| at)
        .chain([script.len()])
        .collect();
    for (from, to) in cuts
        .iter()
        .flat_map(|from| cuts.iter().map(move |to| (*from, *to)))
        .filter(|(f, t)| f <= t)
    {
        for client in [PSQL, MYSQL_CLIENT] {
            let found = split(client, &script[from..to])
                .unwrap_or_default()
                .statements;
            assert!(
                found
                    .iter()
                    .all(|statement| script.contains(&statement.sql))
            );
        }
    }
}

fn sighted(dialect: &Dialect, pieces: &[&[u8]]) -> Option<String> {
    let sighting = Sighting::default();
    let mut watcher = dialect.watcher("own", &sighting);
    pieces.iter().for_each(|piece| watcher.read(piece));
    sighting.get().cloned()
}

#[test]
fn words_are_seen_in_any_case_and_spacing_wherever_the_bytes_are_split() {
    let sent = b"Q\0\0\0\xffPREPARE \r\n\t Transaction 'a'\0";
    for at in 0..sent.len() {
        assert_eq!(
            sighted(POSTGRES, &[&sent[..at], &sent[at..]]),
            Some("PREPARE TRANSACTION".into())
        );
    }
}

#[test]
fn a_login_to_another_database_is_seen_wherever_the_bytes_are_split() {
    for (database, is_other) in [("own", false), ("two", true)] {
        let sent = format!("\0\0\0\x1d\0\x03\0\0user\0u\0database\0{database}\0\0").into_bytes();
        for at in 0..sent.len() {
            assert_eq!(
                sighted(POSTGRES, &[&sent[..at], &sent[at..]]).is_some(),
                is_other
            );
        }
    }
}

#[test]
fn ordinary_statements_are_no_sighting() {
    assert_eq!(
        sighted(
            MYSQL,
            &[b"create table users (id int); select * from locks for update"]
        ),
        None
    );
}
