//! Starting, restarting and asking the harness's own servers.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use atmostonce_servers::{Error, Mode, Servers, Spec};

use crate::{
    Client, Connection, SQL, alone, ask, assert_fails, in_image, local_image, native, spec_of,
    try_template,
};

fn assert_restart_keeps_only_what_was_committed(servers: &Servers, spec: Spec) {
    let template = try_template(servers, spec, "create table items (id int)").unwrap();
    assert_fails(template.checkout().unwrap().restart(), "other trials");

    let database = alone(&template);
    for (id, kept) in [(1, "1"), (2, "1;2")] {
        let mut client = Client::connect(&database.url());
        client
            .run(&format!("insert into items values ({id})"))
            .unwrap();
        client.run("begin; insert into items values (0)").unwrap();
        database.restart().unwrap();
        assert!(client.run("commit").is_err());
        assert_eq!(ask(&database, "select id from items order by 1"), kept);
    }
    drop(database);
    let next = template.checkout().unwrap();
    assert_eq!(ask(&next, "select count(*) from items"), "0");
}

#[test]
fn a_native_restart_keeps_what_was_committed_and_nothing_else() {
    let shared = native();
    for engine in SQL {
        assert_restart_keeps_only_what_was_committed(&shared.servers, spec_of(engine));
    }
}

#[test]
fn a_container_listens_on_loopback_keeps_commits_over_a_restart_and_goes_at_the_end() {
    let ports = || {
        let filter = format!("label=atmostonce.pid={}", std::process::id());
        let mut list = std::process::Command::new("docker");
        list.args(["ps", "--all", "--filter", &filter]);
        list.args(["--format", "{{.Image}} {{.Ports}}"]);
        let list = String::from_utf8(list.output().unwrap().stdout).unwrap();
        list.lines()
            .filter(|line| !line.contains("redis"))
            .collect::<String>()
    };
    for engine in SQL {
        let servers = Servers::new(Mode::Container);
        assert_restart_keeps_only_what_was_committed(&servers, local_image(engine));
        let listed = ports();
        let counts = ["->", "127.0.0.1:"].map(|it| listed.matches(it).count());
        assert_eq!(counts, [1, 1], "{listed}");
        drop(servers);
        assert_eq!(ports(), "");
    }
}

#[test]
fn an_image_that_cannot_be_pulled_is_named_in_the_error() {
    let registry = TcpListener::bind("127.0.0.1:0").unwrap();
    let image = format!("{}/postgres:none", registry.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in registry.incoming().flatten().take(20) {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(
                b"HTTP/1.1 404 Not Found\r\nconnection: close\r\ncontent-length: 0\r\n\r\n",
            );
        }
    });
    let made = Servers::new(Mode::Container).template(&in_image("postgres", &image));
    let error = assert_fails(made, &format!("{image} is not on this machine"));
    assert!(error.contains("--db native"), "{error}");
}

#[test]
fn mysql_takes_a_login_without_rsa_after_a_restart() {
    let shared = native();
    let template = shared.template("mysql", "");
    let database = alone(&template);
    database.restart().unwrap();
    // This client neither uses TLS nor asks for the server's key, so it gets in only by the cache.
    let url = url::Url::parse(&database.url()).unwrap();
    let server = spec_of("mysql").engine.native_version().unwrap();
    let mysqld = std::path::Path::new(server.split_once(" at ").unwrap().1);
    let home = mysqld.ancestors().nth(2).unwrap();
    let output = std::process::Command::new(home.join("bin/mysql"))
        .args("--no-defaults --ssl-mode=disabled -h127.0.0.1 -uroot".split(' '))
        .args(["-Ne", "select 6 * 7"])
        .arg(format!("-P{}", url.port().unwrap()))
        .arg(format!("-p{}", url.password().unwrap()))
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"42\n", "{output:?}");
}

#[test]
fn a_query_gives_text_for_any_type_and_gives_up_in_time() {
    let shared = native();
    for (engine, schema, sql, text, sleep) in [
        (
            "postgres",
            "create type mood as enum ('glad')",
            r#"select 1.50, null, 'glad'::mood, '{"a": 1}'::jsonb, array[1], '\xff'::bytea,
               date '2020-01-02', 'é', true"#,
            r#"1.50,NULL,glad,{"a": 1},{1},\xff,2020-01-02,é,t"#,
            "select pg_sleep(600)",
        ),
        (
            "mysql",
            "",
            "select 1.50, null, json_object('a', 1), x'ff', date '2020-01-02', 'é', true, time \
             '-01:00:00'",
            r#"1.50,NULL,{"a": 1},0xff,2020-01-02,é,1,-01:00:00"#,
            "select sleep(600)",
        ),
    ] {
        let database = shared.database(engine, schema);
        let late = database
            .query_within(sleep, Duration::from_millis(100))
            .unwrap_err();
        assert_eq!(late.message, "no answer in 0.1 s");
        assert_fails(database.query("select * from nowhere"), "nowhere");
        assert_eq!(ask(&database, sql), text);
    }
}

#[test]
fn a_database_is_stuck_while_a_session_waits_for_a_lock_and_not_while_it_is_only_slow() {
    let shared = native();
    for (engine, sleep, table_lock) in [
        ("postgres", "select pg_sleep(0.3)", "begin; lock table t"),
        ("mysql", "select sleep(0.3)", "lock tables t write"),
    ] {
        let template = shared.template(engine, "create table t (a int); insert into t values (1)");
        let database = template.checkout().unwrap();
        let other = template.checkout().unwrap();
        std::thread::scope(|scope| {
            let slow = scope.spawn(|| ask(&database, sleep));
            while !slow.is_finished() {
                assert!(!database.is_stuck().unwrap());
            }
            for lock in ["begin; update t set a = 2", table_lock] {
                let mut holder = Client::connect(&database.url());
                holder.run(lock).unwrap();
                let waiter = scope.spawn(|| ask(&database, "update t set a = 3"));
                while !database.is_stuck().unwrap() {
                    assert!(!waiter.is_finished(), "{engine}: never stuck behind {lock}");
                }
                assert!(!other.is_stuck().unwrap());
                drop(holder);
                waiter.join().unwrap();
            }
        });
    }
}

#[test]
fn a_database_is_stuck_behind_a_copy_that_waits_for_its_rows() {
    let shared = native();
    let database = shared.database("postgres", "create table t (a int)");
    let Client(runtime, Connection::Postgres(mut holder)) = Client::connect(&database.url()) else {
        unreachable!()
    };
    let copy = runtime
        .block_on(holder.copy_in_raw("copy t from stdin"))
        .unwrap();
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| ask(&database, "truncate t"));
        while !database.is_stuck().unwrap() {
            assert!(!waiter.is_finished(), "it was never stuck");
        }
        runtime.block_on(copy.finish()).unwrap();
    });
}

#[test]
fn a_schema_may_have_a_bom_and_crlf_and_its_errors_name_the_file_the_line_and_the_cause() {
    let shared = native();
    for engine in SQL {
        let schema = "\u{feff}create table t (a text);\r\ninsert into t values ('x\r\ny');\r\n";
        let database = shared.database(engine, schema);
        assert_eq!(ask(&database, "select a from t"), "x\ny");

        let wrong = format!("{schema}\r\ninsert into nowhere values (1);");
        let made = try_template(&shared.servers, spec_of(engine), &wrong);
        assert!(assert_fails(made, "my schema.sql, line 5: ").contains("nowhere"));
    }
}

#[test]
fn a_migration_runs_once_and_its_failure_is_the_error() {
    let shared = native();
    for engine in SQL {
        let mut left_open = None;
        let template = shared.servers.migrated_template(&spec_of(engine), |url| {
            let client = left_open.insert(Client::connect(url));
            client.run("create table made (a int)").map_err(Error::new)
        });
        let database = template.unwrap().checkout().unwrap();
        assert_eq!(ask(&database, "select count(*) from made"), "0");

        let failed = shared
            .servers
            .migrated_template(&spec_of(engine), |_| Err(Error::new("it broke")));
        assert_eq!(failed.err().unwrap().message, "it broke");
    }
}

#[test]
fn a_server_can_be_used_and_dropped_inside_an_async_task_and_then_is_gone() {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let address = runtime.unwrap().block_on(async {
        let template = try_template(&Servers::new(Mode::Native), spec_of("postgres"), "");
        let database = template.unwrap().checkout().unwrap();
        assert_eq!(ask(&database, "select 1"), "1");
        database.address()
    });
    assert!(TcpStream::connect(address).is_err());
}
