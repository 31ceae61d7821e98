//! What belongs to the whole server passes neither to another trial nor to another scenario.

use crate::{Client, alone, ask, assert_fails, native, spec_of, with_schema};

/// A program's statements, each on a new connection.
fn run(url: &str, statements: &[&str]) {
    for statement in statements {
        Client::connect(url)
            .run(statement)
            .unwrap_or_else(|error| panic!("{statement}: {error}"));
    }
}

/// The URL of another database on the same server.
fn url_of(url: &str, other: &str) -> String {
    format!("{}/{other}", url.rsplit_once('/').unwrap().0)
}

/// Fails unless a new connection finds the condition true.
fn assert_finds(url: &str, condition: &str) {
    let check = match url.starts_with("mysql") {
        true => format!("set @check = if({condition}, 'do 0', 'untrue'); prepare it from @check"),
        false => format!("do $$ begin assert {condition}; end $$"),
    };
    run(url, &[&check]);
}

#[test]
fn postgres_is_put_back_as_the_schema_left_it_for_a_trial_and_as_it_began_for_the_next_scenario() {
    let shared = native();
    let schema = r#"create role clerk; grant pg_monitor to clerk; alter system set work_mem = '5MB';
                    alter role postgres set search_path = "A b", public; create database second"#;
    let (spec, _folder) = with_schema(spec_of("postgres"), schema);
    let first = shared.servers.migrated_template(&spec, |url| {
        run(&url_of(url, "second"), &["create table t as select 1 as a"]);
        Ok(())
    });
    let first = first.unwrap();
    let address = alone(&first).address();
    for _ in 0..2 {
        let database = alone(&first);
        let url = database.url();
        assert_finds(
            &url,
            r#"current_setting('work_mem') = '5MB'
               and current_setting('search_path') = '"A b", public'
               and current_setting('lock_timeout') = '0'
               and pg_has_role('clerk', 'pg_monitor', 'member')
               and not (select rolsuper from pg_roles where rolname = 'clerk')"#,
        );
        assert_finds(&url_of(&url, "second"), "(select sum(a) from t) = 1");
        // Each of these fails if it is still there from last time.
        for other in ["postgres", "template1"] {
            run(&url_of(&url, other), &["create table mine (a int)"]);
        }
        run(&url_of(&url, "second"), &["update t set a = 2"]);
        run(
            &url,
            &[
                "create database third",
                "create role helper; create table owned (a int); alter table owned owner to helper",
                "select pg_create_physical_replication_slot('slot')",
                "alter system set work_mem = '7MB'",
                "alter system set lock_timeout = '7s'",
                "select pg_reload_conf()",
                "alter role clerk superuser; revoke pg_monitor from clerk; alter role postgres \
                 reset all",
                "alter role postgres password 'other'; alter role all set \
                 default_transaction_read_only = on",
            ],
        );
    }
    let untouched = "current_setting('work_mem') = '4MB' and to_regrole('clerk') is null and \
        to_regclass('mine') is null and not exists (select from pg_database where datname = \
        'second')";
    drop(first);
    let next = shared.template("postgres", "");
    assert_finds(&next.checkout().unwrap().url(), untouched);
    assert_eq!(next.checkout().unwrap().address(), address);
}

#[test]
fn a_template_that_changed_its_server_keeps_it_to_itself() {
    let shared = native();
    let first = shared.template("postgres", "create role clerk");
    let second = shared.template("postgres", "");
    let clerks = "select count(*) from pg_roles where rolname = 'clerk'";
    assert_eq!(ask(&alone(&first), clerks), "1");
    assert_eq!(ask(&alone(&second), clerks), "0");
}

#[test]
fn a_change_that_no_link_could_see_disturbs_the_trials_beside_it() {
    let shared = native();
    let template = shared.template("postgres", "");
    let changing = template.checkout().unwrap();
    let beside = template.checkout().unwrap();
    assert!(!beside.was_disturbed());
    let hidden = "do $$ begin execute 'alter' || ' role postgres set work_mem = 77'; end $$";
    ask(&changing, hidden);
    assert!(beside.was_disturbed() && changing.was_disturbed());
    let change = "a change to the setting work_mem";
    assert_eq!(template.server_wide_use(), Some(change));
    drop((changing, beside));
    let next = template.checkout().unwrap();
    assert_finds(&next.url(), "current_setting('work_mem') = '4MB'");
}

#[test]
fn mysql_is_put_back_likewise_and_knows_named_time_zones() {
    let shared = native();
    let schema =
        "create user clerk; grant process on *.* to clerk; set global time_zone = 'Asia/Tokyo'";
    let first = shared.template("mysql", schema);
    let beside = first.checkout().unwrap();
    assert!(!beside.was_disturbed());
    run(&beside.url(), &["set global max_connections = 99"]);
    assert!(beside.was_disturbed());
    drop(beside);
    for _ in 0..2 {
        let database = first.checkout().unwrap();
        assert_finds(
            &database.url(),
            "@@global.time_zone = 'Asia/Tokyo' and @@max_connections = 800 and @@long_query_time \
             = 10 and not @@read_only and (select process_priv from mysql.user where user = \
             'clerk') = 'Y' and not exists (select 1 from \
             performance_schema.persisted_variables)",
        );
        run(
            &database.url(),
            &[
                "create database second; create table mysql.mine (a int); create role helper; \
                 grant helper to clerk",
                "drop user clerk; set persist long_query_time = 0.5; set global time_zone = \
                 '+01:00'",
                "alter user root identified by 'other'; set global super_read_only = on, \
                 autocommit = off",
            ],
        );
    }
    drop(first);
    let next = shared.database("mysql", "");
    assert_finds(
        &next.url(),
        "@@global.time_zone = 'SYSTEM' and not exists (select 1 from mysql.user where user = \
         'clerk')",
    );

    let converts = |zone: &str, utc: &str, local: &str| {
        let there = format!(
            "select convert_tz('{utc}', 'UTC', '{zone}'), convert_tz('{local}', '{zone}', 'UTC')"
        );
        assert_eq!(ask(&next, &there), format!("{local},{utc}"));
    };
    converts("Europe/Paris", "2024-03-31 00:59:59", "2024-03-31 01:59:59");
    converts("Europe/Paris", "2024-03-31 01:00:00", "2024-03-31 03:00:00");
    converts(
        "Australia/Sydney",
        "2037-01-01 00:00:00",
        "2037-01-01 11:00:00",
    );
    converts("US/Eastern", "1970-01-02 00:00:00", "1970-01-01 19:00:00");
    converts(
        "Asia/Kathmandu",
        "2024-01-01 00:00:00",
        "2024-01-01 05:45:00",
    );
    let unusable =
        "select name from mysql.time_zone_name where convert_tz('2024-01-01', 'UTC', name) is null";
    assert_eq!(ask(&next, unusable), "");
    assert_fails(next.query("select 'payment ' || 7"), "concat()");
}
