//! Nothing passes from one trial to the next.

use crate::{Client, SQL, alone, ask, assert_fails, name_of, native, spec_of, try_template};

const POSTGRES_SHOP: &str = include_str!("postgres_shop.sql");
const MYSQL_SHOP: &str = include_str!("mysql_shop.sql");

const EVERYTHING: &str =
    "select * from orders; select * from payments; select * from log; select total()";
const ITEMS: &str =
    "create table items (id int primary key, n int); insert into items values (1, 0)";

#[test]
fn a_used_database_has_its_seeded_rows_sequences_triggers_and_foreign_keys_back() {
    let shared = native();
    for (engine, schema) in [("postgres", POSTGRES_SHOP), ("mysql", MYSQL_SHOP)] {
        let template = shared.template(engine, schema);
        let trial = |change: &str| {
            let database = template.checkout().unwrap();
            let before = ask(&database, EVERYTHING);
            ask(&database, change);
            (name_of(&database), before, ask(&database, EVERYTHING))
        };
        let work = "insert into orders (state) values ('new'); insert into payments (order_id) \
            values (3); delete from orders where id = 1";
        let first = trial(work);
        let (_, before, after) = &first;
        assert!(before.contains("it's \"é\" \\ \n"), "{before}");
        assert!(before.ends_with(";1,1;1,INSERT;2,INSERT;1"), "{before}");
        let end = ";2,3;1,INSERT;2,INSERT;3,INSERT;4,DELETE;1";
        assert!(after.ends_with(end), "{after}");
        for change in [
            "update orders set f = 0.1000001 where id = 1",
            "update orders set t = '' where id = 2",
            "delete from payments",
            "begin; insert into orders (state) values ('new'); rollback",
            "create temporary table scratch (a int); drop table scratch",
        ] {
            assert_eq!(trial(change).1, first.1, "{engine}, before {change}");
            assert_eq!(trial(work), first, "{engine}, after {change}");
        }
    }
}

#[test]
fn what_a_trial_creates_alters_or_drops_is_undone() {
    let shared = native();
    for engine in SQL {
        let schema = format!("{ITEMS}; create view seen as select 1 as a");
        let template = shared.template(engine, &schema);
        let (routine, trigger) = match engine {
            "postgres" => (
                "create procedure p() language sql as ''",
                "create rule r as on update to items do instead nothing",
            ),
            _ => (
                "create procedure p() do 1",
                "create trigger t before update on items for each row set new.n = 9",
            ),
        };
        // Each of the first five fails if it is still there from last time.
        for change in [
            "create table more (a int)",
            "alter table items add extra int",
            "create index by_n on items (n)",
            routine,
            trigger,
            "create or replace view seen as select 2 as a",
            "drop table items",
            "truncate items",
        ] {
            for _ in 0..2 {
                let database = template.checkout().unwrap();
                let found = ask(&database, "select * from items, seen");
                assert_eq!(found, "1,0,1", "{engine}, after {change}");
                ask(&database, change);
            }
        }
    }
}

#[test]
fn sessions_with_their_locks_and_open_transactions_end_with_the_trial() {
    let shared = native();
    let advisory = "select pg_try_advisory_lock(7)::int";
    let named = "select get_lock('seven', 0)";
    for (engine, lock, is_free) in [
        ("postgres", "select pg_advisory_lock(7)", advisory),
        ("mysql", named, named),
    ] {
        let template = shared.template(engine, ITEMS);
        let first = template.checkout().unwrap();
        let mut client = Client::connect(&first.url());
        client
            .run(&format!("{lock}; begin; update items set n = 1"))
            .unwrap();
        assert_eq!(ask(&first, is_free), "0");
        drop(first);

        let second = template.checkout().unwrap();
        assert!(client.run("commit").is_err());
        let both = format!("{is_free}; select n from items for update nowait");
        assert_eq!(ask(&second, &both), "1;0");
    }
}

#[test]
fn trials_that_use_the_whole_server_take_turns_and_leave_nothing_on_it() {
    let shared = native();
    let prepared = "begin; update items set n = 1; prepare transaction 'x'";
    let xa = "xa start 'x'; update items set n = 1; xa end 'x'; xa prepare 'x'";
    for (engine, create, prepare) in [
        ("postgres", "create role clerk", prepared),
        ("mysql", "create user clerk", xa),
    ] {
        let template = shared.template(engine, ITEMS);
        let unaware = template.checkout().unwrap();
        assert!(!unaware.was_disturbed());
        unaware.watcher().read(prepare.as_bytes());
        assert!(unaware.was_disturbed());
        ask(&unaware, create);
        drop(unaware);

        for _ in 0..2 {
            let database = template.checkout().unwrap();
            assert!(!database.was_disturbed());
            assert_eq!(ask(&database, "select n from items for update nowait"), "0");
            let mut client = Client::connect(&database.url());
            client.run(create).unwrap();
            client.run(prepare).unwrap();
        }
        drop(alone(&template));
    }
}

#[test]
fn a_named_lock_in_a_stored_routine_makes_trials_take_turns() {
    let shared = native();
    let template = shared.template("mysql", "create procedure p() do GET_LOCK('a', 1)");
    assert_eq!(template.server_wide_use(), Some("GET_LOCK"));
}

#[test]
fn a_mysql_schema_may_not_make_a_database_that_trials_would_share() {
    let shared = native();
    let schema = "create database shop; create table shop.t (a int)";
    let made = try_template(&shared.servers, spec_of("mysql"), schema);
    assert_fails(made, "a second database, `shop`");
}

#[test]
fn thirty_two_trials_at_once_each_see_only_their_own_rows() {
    let shared = native();
    for engine in SQL {
        let template = shared.template(engine, ITEMS);
        let all_there = std::sync::Barrier::new(32);
        std::thread::scope(|scope| {
            for n in 0..32 {
                let template = &template;
                let all_there = &all_there;
                scope.spawn(move || {
                    let ready = template.checkout().map(|database| {
                        let written = database.query(&format!("update items set n = n + {n}"));
                        (database, written)
                    });
                    all_there.wait();
                    let (database, written) = ready.unwrap();
                    written.unwrap();
                    assert_eq!(ask(&database, "select n from items"), n.to_string());
                });
            }
        });
    }
}

#[test]
fn roles_and_settings_that_a_schema_makes_reach_its_trials_and_not_the_next_scenario() {
    let shared = native();
    let schema = r#"create role clerk; create schema "A b"; create table "A b".t (a int);
        grant all on "A b".t to clerk;
        do $$ begin execute format('alter database %I set search_path = "A b", public',
                                   current_database()); end $$"#;
    for _ in 0..2 {
        let template = shared.template("postgres", schema);
        let database = alone(&template);
        let sql = "select count(*), has_table_privilege('clerk', 't', 'insert') from t";
        assert_eq!(ask(&database, sql), "0,t");
    }
}
