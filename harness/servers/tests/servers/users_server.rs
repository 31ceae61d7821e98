//! A server given by its URL. Here it is one that the tests started.

use atmostonce_servers::{Mode, Servers};

use crate::{alone, ask, assert_fails, at_url, native, try_template};

#[test]
fn only_the_harnesss_own_databases_are_made_and_dropped_there_and_it_is_never_restarted() {
    let shared = native();
    for (engine, list) in [
        ("postgres", "select datname from pg_database order by 1"),
        ("mysql", "show databases"),
    ] {
        let schema = "create table precious (a int); insert into precious values (1)";
        let users = shared.template(engine, schema);
        let users = users.checkout().unwrap();
        let before = ask(&users, list);
        {
            let spec = at_url(engine, users.url().replace("127.0.0.1", "localhost"));
            let template = try_template(
                &Servers::new(Mode::Container),
                spec,
                "create table t (a int)",
            )
            .unwrap();
            for _ in 0..2 {
                let database = alone(&template);
                let sql = "insert into t values (1); select count(*) from t";
                assert_eq!(ask(&database, sql), "1");
                assert_fails(database.restart(), "cannot be restarted");
            }
            assert_ne!(ask(&users, list), before);
        }
        assert_eq!(ask(&users, list), before);
        assert_eq!(ask(&users, "select a from precious"), "1");
    }
}

#[test]
fn a_user_who_may_only_create_databases_and_roles_gets_clean_ones_too() {
    let shared = native();
    let users = shared.template(
        "postgres",
        "set password_encryption = md5; create role dev login createdb createrole password 'p@ss'",
    );
    let address = users.checkout().unwrap().address();
    let spec = |password| at_url("postgres", format!("postgres://dev:{password}@{address}"));

    let made = Servers::new(Mode::Auto).template(&spec("hunter2"));
    let error = assert_fails(made, "password authentication failed");
    assert!(!error.contains("hunter2"), "{error}");

    let schema = "create table t (id serial)";
    let template = try_template(&Servers::new(Mode::Auto), spec("p%40ss"), schema).unwrap();
    for _ in 0..2 {
        let sql = "insert into t default values; select id from t";
        assert_eq!(ask(&template.checkout().unwrap(), sql), "1");
    }
}

#[test]
fn a_host_that_is_not_known_to_be_loopback_is_refused_before_any_connection() {
    // Any resolver would make 127.0.0.1 of this name, so a broken guard reaches only this listener.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let spec = |engine| at_url(engine, format!("{engine}://127.1:{port}"));
    let servers = Servers::new(Mode::Auto);
    for engine in atmostonce_servers::engines() {
        assert_fails(servers.template(&spec(engine.name())), "--allow-remote");
    }
    assert!(listener.accept().is_err());

    let mut allowed = spec("redis");
    allowed.allow_remote = true;
    servers.template(&allowed).unwrap();
    assert!(listener.accept().is_ok());
}
