use proptest::prelude::*;

use super::Dialect::{Mysql, Postgres};
use super::*;
use crate::relay::Described;
use crate::relay::testing::seeded;

fn run(session: &mut Session<()>, text: &str) -> Option<Described> {
    for statement in session.parse(text.as_bytes(), true) {
        session.execute(&statement, 0, ());
    }
    session.end_unit().map(|unit| unit.described)
}

fn name(session: &mut Session<()>, text: &str) -> Option<String> {
    run(session, text).map(|point| point.name)
}

#[track_caller]
fn assert_named(dialect: Dialect, write: bool, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let point = run(&mut Session::new(dialect), text).map(|point| (point.name, point.write));
        assert_eq!(point, Some((expected.to_string(), write)), "{text}");
    }
}

#[test]
fn a_write_is_named_for_its_verb_and_table() {
    let both = [
        ("insert into payments (order_id) values (42)", "INSERT payments"),
        ("UPDATE shop.orders SET state = 'paid'", "UPDATE orders"),
        ("\u{feff}\r\n /* app: x */ -- why\r\n delete from orders where id = 1;", "DELETE orders"),
        ("truncate table orders", "TRUNCATE orders"),
        ("call pay(42)", "CALL pay"),
        ("create table if not exists заказы (id int)", "CREATE TABLE заказы"),
        ("create unique index i on orders (id)", "CREATE INDEX"),
        ("select * from orders; update orders set a = 1; delete from payments", "UPDATE orders"),
        ("begin; insert into payments values (1); commit", "INSERT payments"),
        ("explain analyze update orders set a = 1", "UPDATE orders"),
        ("with due as (select id from orders for update) update jobs set a = 1", "UPDATE jobs"),
        ("insert into tmp_48213 values (1)", "INSERT tmp_{id}"),
        ("update tables set seats = 4", "UPDATE tables"),
        ("frobnicate", "FROBNICATE"),
    ];
    assert_named(Postgres, true, &both);
    assert_named(Mysql, true, &both);
    let postgres = [
        ("UPDATE ONLY Orders SET a = 1", "UPDATE orders"),
        (r#"insert into "public"."Order Items; #1" values (1)"#, "INSERT Order_Items___1"),
        ("with gone as (delete from jobs returning *) select * from gone", "DELETE jobs"),
        ("merge into stock s using delivery d on true when matched then delete", "MERGE stock"),
        ("copy payments (order_id) from stdin", "COPY payments"),
        ("copy (delete from jobs returning id) to stdout", "DELETE jobs"),
        ("select * into temp table copied from orders", "SELECT copied"),
        ("do $$ begin perform 1; end $$", "DO"),
        ("notify jobs_123", "NOTIFY"),
    ];
    assert_named(Postgres, true, &postgres);
    let mysql = [
        ("insert low_priority ignore `Payments` set a = 1", "INSERT Payments"),
        ("replace into t_9f3a1c77.payments values (1)", "REPLACE payments"),
        ("delete o from orders o join x using (id)", "DELETE orders"),
        ("load data local infile 'a' into table payments", "LOAD payments"),
        ("/*!40000 update orders set a = 1 */", "UPDATE orders"),
        ("set @id = next_ticket()", "SELECT next_ticket"),
    ];
    assert_named(Mysql, true, &mysql);
}

#[test]
fn a_select_that_calls_a_function_of_the_users_is_a_write_named_for_it() {
    let cases = [
        ("select charge(42)", "SELECT charge"),
        ("SELECT id FROM procrastinate_fetch_job_v2($1::varchar[], $2)", "SELECT procrastinate_fetch_job_v2"),
        ("select unnest(queue.defer($1)) as id", "SELECT defer"),
        ("select id from orders where coalesce(settle(id), false)", "SELECT settle"),
        ("select distinct on (id) settle(id) from orders", "SELECT settle"),
        ("select * from orders o, lateral settle(o.id) s(done)", "SELECT settle"),
        ("select app.length('x')", "SELECT length"),
        ("select nextval('ids')", "SELECT nextval"),
        ("select pg_catalog.pg_try_advisory_lock(1)", "SELECT pg_try_advisory_lock"),
    ];
    assert_named(Postgres, true, &cases);
    assert_named(Mysql, true, &[("select get_lock('a', 1)", "SELECT get_lock"), ("do pay(1)", "SELECT pay")]);
}

#[test]
fn any_other_select_is_a_read_named_for_its_table() {
    let both = [
        ("select 1 from orders where id in (1, 2) and not (state = 'new') for update", "SELECT orders"),
        ("select count(*), extract(year from day), cast(a as decimal(9, 2)) from shop.orders", "SELECT orders"),
        ("select (select max(id) from payments), a from orders join items using (id)", "SELECT orders"),
        ("select exists (select 1 from orders)", "SELECT orders"),
        ("(select a from orders) union (select a from payments)", "SELECT orders"),
        ("with recursive up (id) as (select id from orders) select * from up", "SELECT orders"),
        ("select rank() over (partition by a order by b) from (select * from orders) o (a, b)", "SELECT orders"),
        ("select 'x; delete from t', 'it''s' /* ; drop table t */ from orders", "SELECT orders"),
        ("select * from member m where zone = 1", "SELECT member"),
        ("explain update orders set a = 1", "EXPLAIN"),
        ("begin; select * from orders", "SELECT orders"),
        ("start transaction", "BEGIN"),
        ("rollback to savepoint s_1", "ROLLBACK TO"),
        ("commit", "COMMIT"),
    ];
    assert_named(Postgres, false, &both);
    assert_named(Mysql, false, &both);
    let postgres = [
        (r"select $a$ ; update t $$ $a$, e'\'; update t', '\' /* /* */ ; update t */ from orders", "SELECT orders"),
        ("select a is distinct from b, c::varchar(3), d::character varying(3) from only orders", "SELECT orders"),
        ("select * from generate_series(1, 3) g(n), pg_jobs", "SELECT pg_jobs"),
        ("copy orders to stdout", "COPY orders"),
        ("table orders", "SELECT orders"),
        ("select pg_sleep(1)", "SELECT pg_sleep"),
    ];
    assert_named(Postgres, false, &postgres);
    let mysql = [
        ("select '\\'; update t', \"\\\"; update t\", 5--1 from orders # ; update t", "SELECT orders"),
        ("select a from orders force index (i) where match (a) against ('x') into @a", "SELECT orders"),
        ("select last_insert_id()", "SELECT last_insert_id"),
    ];
    assert_named(Mysql, false, &mysql);
}

#[test]
fn pings_and_setup_are_not_points() {
    let both = ["", ";", "-- ping", "/* ping */ SELECT 1", "select version()", "show tables", "rollback"];
    let postgres = [
        "SET application_name = 'x'",
        "select set_config('jit', 'off', false), current_setting('jit'), current_schema(), pg_backend_pid()",
        "SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;",
        "discard all",
        "deallocate all",
        "listen jobs",
        "select t.oid, format_type(t.oid, null) from pg_type t join pg_catalog.pg_range r on t.oid = to_regtype($1)",
        "with recursive tree(oid) as (select oid from pg_type union all select oid from tree) select * from tree",
        "select n.nspname from (select s.r from generate_series(1, 2) as s(r)) as r, information_schema.schemata n",
    ];
    let mysql = [
        "SET NAMES utf8mb4",
        "SET AUTOCOMMIT = 0",
        "set autocommit=1",
        "SET sql_mode=(SELECT CONCAT(@@sql_mode, ',PIPES_AS_CONCAT')),time_zone='+00:00'",
        "select @@version_comment limit 1",
        "select $$",
        "select database() from dual",
        "do 1",
        "use shop",
        "select * from performance_schema.session_variables",
    ];
    for (dialect, own) in [(Postgres, &postgres[..]), (Mysql, &mysql[..])] {
        for text in both.iter().chain(own) {
            assert_eq!(run(&mut Session::new(dialect), text), None, "{text}");
        }
    }
}

#[test]
fn a_commit_is_named_for_the_first_write_of_the_transaction_that_the_server_says_is_open() {
    let mut session = Session::new(Mysql);
    for text in ["select * from stock", "insert into payments values (1)", "update orders set a = 1"] {
        run(&mut session, text);
        session.set_open(true);
    }
    assert_eq!(name(&mut session, "commit").unwrap(), "COMMIT (INSERT payments)");

    run(&mut session, "update orders set a = 1");
    session.set_open(false);
    assert_eq!(name(&mut session, "commit").unwrap(), "COMMIT");
}

#[test]
fn only_what_a_conflict_could_fail_can_be_aborted() {
    let abortable = |open, text| {
        let mut session = Session::new(Mysql);
        session.set_open(open);
        run(&mut session, text).unwrap().abortable
    };
    assert!(abortable(true, "commit") && abortable(false, "delete from jobs") && abortable(true, "select * from jobs"));
    assert!(!abortable(false, "commit") && !abortable(false, "begin") && !abortable(true, "rollback"));
}

#[test]
fn in_mysql_begin_and_turning_autocommit_on_commit_too() {
    for text in ["BEGIN", "SET @@session.autocommit = ON"] {
        let mut session = Session::new(Mysql);
        run(&mut session, "update orders set a = 1");
        session.set_open(true);
        assert_eq!(name(&mut session, text).unwrap(), "COMMIT (UPDATE orders)");
    }
}

#[test]
fn execute_is_named_for_what_was_prepared() {
    let prepares = [(Postgres, "prepare p (int) as delete from jobs"), (Mysql, "prepare p from 'delete from jobs'")];
    for (dialect, prepare) in prepares {
        let mut session = Session::new(dialect);
        assert_eq!(name(&mut session, prepare), None);
        assert_eq!(name(&mut session, "EXECUTE P").unwrap(), "DELETE jobs");
        assert!(run(&mut session, "execute other").unwrap().write);
    }
}

#[test]
fn values_change_the_content_and_not_the_shape() {
    let [a, again, b, other] = ["a = 'x', b = 1", "a = 'x', b = 1 /* try 2 */", "a = 'y', b = -2", "c = 'x', b = 1"]
        .map(|values| run(&mut Session::new(Mysql), &format!("update orders set {values}")).unwrap());
    assert_eq!(a, again);
    assert!(a.shape == b.shape && a.content != b.content);
    assert_ne!(a.shape, other.shape);
}

#[test]
fn text_that_is_too_long_to_read_whole_may_write() {
    let mut session = Session::new(Postgres);
    let statement = session.parse_one(b"select * from orders where a = 'xx", false);
    session.execute(&statement, 0, ());
    assert!(session.end_unit().unwrap().described.write);
}

const PIECES: &str = "select with as from into copy to explain analyze prepare execute update create table set xa \
    commit temp t f . , ; ( ) ' \" ` \\ $ $a$ $1 -- /* /*! */ # e' \u{85} é 1";

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_text_gets_a_name_that_a_plan_can_hold(
        pieces in prop::collection::vec((prop::sample::select(PIECES.split(' ').collect::<Vec<_>>()), " ?"), 0..12),
        tail in prop::collection::vec(any::<u8>(), 0..6),
        whole in prop::bool::weighted(0.75),
        dialect in prop::sample::select(&[Postgres, Mysql]),
    ) {
        let mut text: Vec<u8> = pieces.iter().flat_map(|(piece, gap)| piece.bytes().chain(gap.bytes())).collect();
        text.extend(tail);
        let mut session = Session::new(dialect);
        for statement in session.parse(&text, whole) {
            session.execute(&statement, 0, ());
        }
        if let Some(Unit { described, .. }) = session.end_unit() {
            let point: atmostonce_model::Point = format!("db {} #1", described.name).parse().unwrap();
            prop_assert_eq!(point.operation, described.name);
        }
    }
}
