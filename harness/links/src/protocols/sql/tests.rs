use proptest::prelude::*;

use super::*;
use crate::core::relay::testing::seeded;
use crate::core::relay::{Described, Values};
use crate::protocols::mysql::dialect::DIALECT as MYSQL;
use crate::protocols::postgres::dialect::DIALECT as POSTGRES;

fn session(dialect: &'static Dialect) -> Session<()> {
    Session::new(dialect, Catalog::default())
}

fn unit(session: &mut Session<()>, text: &str) -> Option<Unit<()>> {
    for statement in session.parser.parse(text.as_bytes(), None) {
        session.execute(&statement, &Values::default(), ());
    }
    session.end_unit()
}

fn run(session: &mut Session<()>, text: &str) -> Option<Described> {
    unit(session, text).map(|unit| unit.described)
}

fn name(session: &mut Session<()>, text: &str) -> Option<String> {
    run(session, text).map(|point| point.name)
}

#[track_caller]
fn assert_named(dialect: &'static Dialect, write: bool, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let point = run(&mut session(dialect), text).map(|point| (point.name, point.write));
        assert_eq!(point, Some((expected.to_string(), write)), "{text}");
    }
}

#[test]
fn a_write_is_named_for_its_verb_and_table() {
    let both = [
        (
            "insert into payments (order_id) values (42)",
            "INSERT payments",
        ),
        ("UPDATE shop.orders SET state = 'paid'", "UPDATE orders"),
        (
            "\u{feff}\r\n /* app: x */ -- why\r\n delete from orders where id = 1;",
            "DELETE orders",
        ),
        ("truncate table orders", "TRUNCATE orders"),
        ("call pay(42)", "CALL pay"),
        (
            "create table if not exists заказы (id int)",
            "CREATE TABLE заказы",
        ),
        ("create unique index i on orders (id)", "CREATE INDEX"),
        (
            "select * from orders; update orders set a = 1; delete from payments",
            "UPDATE orders",
        ),
        (
            "begin; insert into payments values (1); commit",
            "INSERT payments",
        ),
        ("explain analyze update orders set a = 1", "UPDATE orders"),
        (
            "with due as (select id from orders for update) update jobs set a = 1",
            "UPDATE jobs",
        ),
        ("insert into tmp_48213 values (1)", "INSERT tmp_{id}"),
        ("update tables set seats = 4", "UPDATE tables"),
        ("frobnicate", "FROBNICATE"),
    ];
    assert_named(POSTGRES, true, &both);
    assert_named(MYSQL, true, &both);
    let postgres = [
        ("UPDATE ONLY Orders SET a = 1", "UPDATE orders"),
        (
            r#"insert into "public"."Order Items; #1" values (1)"#,
            "INSERT Order_Items___1",
        ),
        (
            "with gone as (delete from jobs returning *) select * from gone",
            "DELETE jobs",
        ),
        (
            "merge into stock s using delivery d on true when matched then delete",
            "MERGE stock",
        ),
        ("copy payments (order_id) from stdin", "COPY payments"),
        (
            "copy (delete from jobs returning id) to stdout",
            "DELETE jobs",
        ),
        (
            "select * into temp table copied from orders",
            "SELECT copied",
        ),
        ("do $$ begin perform 1; end $$", "DO"),
        ("notify jobs_123", "NOTIFY"),
    ];
    assert_named(POSTGRES, true, &postgres);
    let mysql = [
        (
            "insert low_priority ignore `Payments` set a = 1",
            "INSERT Payments",
        ),
        (
            "replace into t_9f3a1c77.payments values (1)",
            "REPLACE payments",
        ),
        ("delete o from orders o join x using (id)", "DELETE orders"),
        (
            "load data local infile 'a' into table payments",
            "LOAD payments",
        ),
        ("/*!40000 update orders set a = 1 */", "UPDATE orders"),
        ("set @id = next_ticket()", "SELECT next_ticket"),
    ];
    assert_named(MYSQL, true, &mysql);
}

#[test]
fn a_select_that_calls_a_function_of_the_users_is_a_write_named_for_it() {
    let cases = [
        ("select charge(42)", "SELECT charge"),
        (
            "SELECT id FROM procrastinate_fetch_job_v2($1::varchar[], $2)",
            "SELECT procrastinate_fetch_job_v2",
        ),
        ("select unnest(queue.defer($1)) as id", "SELECT defer"),
        (
            "select id from orders where coalesce(settle(id), false)",
            "SELECT settle",
        ),
        (
            "select distinct on (id) settle(id) from orders",
            "SELECT settle",
        ),
        (
            "select * from orders o, lateral settle(o.id) s(done)",
            "SELECT settle",
        ),
        ("select app.length('x')", "SELECT length"),
        ("select nextval('ids')", "SELECT nextval"),
        (
            "select pg_catalog.pg_try_advisory_lock(1)",
            "SELECT pg_try_advisory_lock",
        ),
    ];
    assert_named(POSTGRES, true, &cases);
    assert_named(
        MYSQL,
        true,
        &[
            ("select get_lock('a', 1)", "SELECT get_lock"),
            ("do pay(1)", "SELECT pay"),
        ],
    );
}

#[test]
fn any_other_select_is_a_read_named_for_its_table() {
    let both = [
        (
            "select 1 from orders where id in (1, 2) and not (state = 'new') for update",
            "SELECT orders",
        ),
        (
            "select count(*), extract(year from day), cast(a as decimal(9, 2)) from shop.orders",
            "SELECT orders",
        ),
        (
            "select (select max(id) from payments), a from orders join items using (id)",
            "SELECT orders",
        ),
        ("select exists (select 1 from orders)", "SELECT orders"),
        (
            "(select a from orders) union (select a from payments)",
            "SELECT orders",
        ),
        (
            "with recursive up (id) as (select id from orders) select * from up",
            "SELECT orders",
        ),
        (
            "select rank() over (partition by a order by b) from (select * from orders) o (a, b)",
            "SELECT orders",
        ),
        (
            "select 'x; delete from t', 'it''s' /* ; drop table t */ from orders",
            "SELECT orders",
        ),
        ("select * from member m where zone = 1", "SELECT member"),
        ("explain update orders set a = 1", "EXPLAIN"),
        ("begin; select * from orders", "SELECT orders"),
        ("start transaction", "BEGIN"),
        ("rollback to savepoint s_1", "ROLLBACK TO"),
        ("commit", "COMMIT"),
    ];
    assert_named(POSTGRES, false, &both);
    assert_named(MYSQL, false, &both);
    let postgres = [
        (
            r"select $a$ ; update t $$ $a$, e'\'; update t', '\' /* /* */ ; update t */ from orders",
            "SELECT orders",
        ),
        (
            "select a is distinct from b, c::varchar(3), d::character varying(3) from only orders",
            "SELECT orders",
        ),
        (
            "select * from generate_series(1, 3) g(n), pg_jobs",
            "SELECT pg_jobs",
        ),
        ("copy orders to stdout", "COPY orders"),
        ("table orders", "SELECT orders"),
        ("select pg_sleep(1)", "SELECT pg_sleep"),
    ];
    assert_named(POSTGRES, false, &postgres);
    let mysql = [
        (
            "select '\\'; update t', \"\\\"; update t\", 5--1 from orders # ; update t",
            "SELECT orders",
        ),
        (
            "select a from orders force index (i) where match (a) against ('x') into @a",
            "SELECT orders",
        ),
        ("select last_insert_id()", "SELECT last_insert_id"),
    ];
    assert_named(MYSQL, false, &mysql);
}

#[test]
fn pings_and_setup_are_not_points() {
    let both = [
        "",
        ";",
        "-- ping",
        "/* ping */ SELECT 1",
        "select version()",
        "show tables",
        "rollback",
    ];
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
    for (dialect, own) in [(POSTGRES, &postgres[..]), (MYSQL, &mysql[..])] {
        for text in both.iter().chain(own) {
            assert_eq!(run(&mut session(dialect), text), None, "{text}");
        }
    }
}

#[test]
fn a_commit_is_named_for_the_first_write_of_the_transaction_that_the_server_says_is_open() {
    let mut session = session(MYSQL);
    for text in [
        "select * from stock",
        "insert into payments values (1)",
        "update orders set a = 1",
    ] {
        run(&mut session, text);
        session.set_open(true);
    }
    assert_eq!(
        name(&mut session, "commit").unwrap(),
        "COMMIT (INSERT payments)"
    );

    run(&mut session, "update orders set a = 1");
    session.set_open(false);
    assert_eq!(name(&mut session, "commit").unwrap(), "COMMIT");
}

#[test]
fn only_what_a_conflict_could_fail_can_be_aborted() {
    let abortable = |open, text| {
        let mut session = session(MYSQL);
        session.set_open(open);
        run(&mut session, text).unwrap().abortable
    };
    assert!(
        abortable(true, "commit")
            && abortable(false, "delete from jobs")
            && abortable(true, "select * from jobs")
    );
    assert!(
        !abortable(false, "commit") && !abortable(false, "begin") && !abortable(true, "rollback")
    );
}

#[test]
fn in_mysql_begin_and_turning_autocommit_on_commit_too() {
    for text in ["BEGIN", "SET @@session.autocommit = ON"] {
        let mut session = session(MYSQL);
        run(&mut session, "update orders set a = 1");
        session.set_open(true);
        assert_eq!(name(&mut session, text).unwrap(), "COMMIT (UPDATE orders)");
    }
}

#[test]
fn execute_is_named_for_what_was_prepared() {
    let prepares = [
        (POSTGRES, "prepare p (int) as delete from jobs"),
        (MYSQL, "prepare p from 'delete from jobs'"),
    ];
    for (dialect, prepare) in prepares {
        let mut session = session(dialect);
        assert_eq!(name(&mut session, prepare), None);
        assert_eq!(name(&mut session, "EXECUTE P").unwrap(), "DELETE jobs");
        assert!(run(&mut session, "execute other").unwrap().write);
    }
}

#[test]
fn values_are_kept_apart_from_the_shape() {
    let [a, again, b, other] = [
        "a = 'x', b = 1",
        "a = 'x', b = 1 /* try 2 */",
        "a = 'y', b = -2",
        "c = 'x', b = 1",
    ]
    .map(|values| run(&mut session(MYSQL), &format!("update orders set {values}")).unwrap());
    assert_eq!(a, again);
    assert!(a.shape == b.shape && a.values.words != b.values.words);
    assert_ne!(a.shape, other.shape);
}

#[test]
fn text_that_is_too_long_to_read_whole_may_write() {
    let mut session = session(POSTGRES);
    let statement = session
        .parser
        .parse_one(b"select * from orders where a = 'xx", Some(0));
    session.execute(&statement, &Values::default(), ());
    assert!(session.end_unit().unwrap().described.write);
}

#[test]
fn a_variable_or_a_schema_that_was_set_earlier_is_among_a_statements_values() {
    let cases = [
        (MYSQL, "set @id = ?", "insert into payments values (@id)"),
        (POSTGRES, "set search_path to tenant?", "delete from jobs"),
        (
            POSTGRES,
            "select set_config('app.tenant', '?', false)",
            "delete from jobs",
        ),
    ];
    for (dialect, set, statement) in cases {
        let mut session = session(dialect);
        let [a, b, again] = ["1", "2", "1"].map(|value| {
            run(&mut session, &set.replace('?', value));
            run(&mut session, statement).unwrap().values.words
        });
        assert!(a != b && a == again, "{set}");
    }
}

/// A MySQL session whose open transaction has made a payment.
fn paying() -> Session<()> {
    let mut session = session(MYSQL);
    run(&mut session, "insert into payments values (1)");
    session
}

#[test]
fn in_mysql_a_definition_or_a_lock_commits_before_it_can_be_aborted() {
    let cases = [
        ("truncate staging", "TRUNCATE staging"),
        ("create table t (a int)", "CREATE TABLE t"),
        ("alter table t add b int", "ALTER TABLE t"),
        ("drop index i on t", "DROP INDEX"),
        ("rename table a to b", "RENAME"),
        ("lock tables t read", "LOCK t"),
        ("analyze table t", "ANALYZE"),
        ("grant select on t to u", "GRANT"),
        (
            "create procedure p() begin if a then delete from t; end if; commit; end",
            "CREATE PROCEDURE",
        ),
    ];
    for (text, expected) in cases {
        let mut session = paying();
        let unit = unit(&mut session, text).unwrap();
        assert_eq!(
            unit.described.name,
            format!("{expected} (commits INSERT payments)")
        );
        assert!(
            matches!(
                unit.aborts[..],
                [Target {
                    moment: Moment::AfterImplicitCommit,
                    ..
                }]
            ),
            "{text}"
        );
        assert_eq!(name(&mut session, "commit").unwrap(), "COMMIT");
    }
    for text in [
        "create temporary table t (a int)",
        "drop temporary table t",
        "unlock tables",
    ] {
        let mut session = paying();
        run(&mut session, text);
        assert_eq!(
            name(&mut session, "commit").unwrap(),
            "COMMIT (INSERT payments)",
            "{text}"
        );
    }
    let mut session = session(MYSQL);
    run(&mut session, "lock tables t write; delete from t");
    assert_eq!(
        name(&mut session, "unlock tables").unwrap(),
        "UNLOCK (commits DELETE t)"
    );
}

#[test]
fn no_abort_is_planned_where_no_server_has_one() {
    let postgres = [
        "commit prepared 'a'",
        "rollback prepared 'a'",
        "select pg_advisory_unlock(1)",
        "notify jobs",
    ];
    let mysql = [
        "xa commit 'a'",
        "xa rollback 'a'",
        "xa start 'a'",
        "select get_lock('a', 1)",
        "select last_insert_id()",
    ];
    for (dialect, texts) in [(POSTGRES, &postgres[..]), (MYSQL, &mysql[..])] {
        for text in texts {
            let mut session = session(dialect);
            let statement = session.parser.parse_one(text.as_bytes(), None);
            session.execute(&statement, &Values::default(), ());
            session.commit_implicit(());
            assert!(!session.end_unit().unwrap().described.abortable, "{text}");
        }
    }
    for text in ["xa prepare 'a'", "xa commit 'a' one phase"] {
        assert!(run(&mut session(MYSQL), text).unwrap().abortable, "{text}");
    }
    assert!(
        run(&mut session(POSTGRES), "select pg_advisory_lock(1)")
            .unwrap()
            .abortable
    );
}

#[test]
fn each_transaction_of_a_unit_can_be_aborted() {
    let later = |dialect: &'static Dialect, text| {
        let mut session = session(dialect);
        session.autocommit = dialect.implicit_transactions;
        run(&mut session, text).unwrap().later_aborts
    };
    let two = "delete from a; select * from b; delete from c";
    assert_eq!(
        (later(POSTGRES, two).len(), later(MYSQL, two)),
        (0, vec!["then DELETE c".to_owned()])
    );
    for dialect in [POSTGRES, MYSQL] {
        assert_eq!(
            later(
                dialect,
                "begin; delete from a; delete from b; commit; delete from c"
            ),
            ["then DELETE c"]
        );
    }
    assert_eq!(
        later(
            MYSQL,
            "set autocommit = 0; delete from a; delete from b; truncate c"
        ),
        ["then TRUNCATE c (commits DELETE a)"]
    );
}

#[test]
fn a_function_a_view_or_an_operator_writes_if_its_definition_does() {
    let mut session = session(POSTGRES);
    let definitions = "
        create function translate(o int) returns int language sql as 'insert into payments values (o) returning o';
        create or replace function next(o int) returns int language plpgsql as $$ begin return translate(o); end $$;
        create function length(o int) returns int language sql begin atomic select replace('a', 'b', 'c'); end;
        create view paying as select next(id) from orders;
        create view outer_view as select * from paying;
        create view reading as select length(id) from orders;
        create operator ### (function = translate, rightarg = int)";
    run(&mut session, definitions);
    let cases = [
        ("select translate(1)", "SELECT translate", true),
        ("select next(1)", "SELECT next", true),
        ("select * from outer_view", "SELECT outer_view", true),
        ("select ### 1", "SELECT translate", true),
        ("select length(1) from reading", "SELECT reading", false),
        (
            "select pg_catalog.translate(a, 'b', 'c') from orders",
            "SELECT orders",
            false,
        ),
    ];
    for (text, name, write) in cases {
        let point = run(&mut session, text).unwrap();
        assert_eq!((&*point.name, point.write), (name, write), "{text}");
    }
}

#[test]
fn a_procedures_writes_are_aborted_one_by_one_only_where_a_commit_comes_between_them() {
    let later = |body: &str, autocommit| {
        let mut session = session(MYSQL);
        run(
            &mut session,
            &format!("create procedure p() begin {body} end"),
        );
        session.autocommit = autocommit;
        run(&mut session, "call p()")
            .unwrap()
            .later_aborts
            .join(", ")
    };
    let two = "if a then delete from a; end if; set b = case when c then replace(d, 1, 2) end; delete from b;";
    assert_eq!(later(two, true), "after a commit, at DELETE b");
    assert_eq!(later(two, false), "after a commit");
    assert_eq!(
        later(
            &format!("start transaction; {two} commit; truncate c;"),
            true
        ),
        "after a commit, at TRUNCATE c"
    );
    assert_eq!(later("delete from a;", true), "");
}

#[test]
fn a_replica_refuses_the_commit_only_of_what_was_stored() {
    let is_refused = |text| {
        let mut session = session(MYSQL);
        run(
            &mut session,
            "create function is_paid() returns int return 1; create temporary table scratch (a int)",
        );
        run(&mut session, text);
        !unit(&mut session, "commit").unwrap().on_replica.is_empty()
    };
    assert!(is_refused("delete from jobs") && is_refused("select unknown()"));
    assert!(
        ![
            "select get_lock('a', 1)",
            "select is_paid()",
            "delete from scratch"
        ]
        .into_iter()
        .any(is_refused)
    );
}

const PIECES: &str = "select with as from into copy to explain analyze prepare execute update create table set xa \
    commit temp temporary procedure begin function operator view if end call lock @ t f . , ; ( ) ' \" ` \\ $ $a$ $1 -- /* /*! */ # e' \u{85} é 1";

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_text_gets_a_name_that_a_plan_can_hold(
        pieces in prop::collection::vec((prop::sample::select(PIECES.split(' ').collect::<Vec<_>>()), " ?"), 0..12),
        tail in prop::collection::vec(any::<u8>(), 0..6),
        whole in prop::bool::weighted(0.75),
        dialect in prop::sample::select(vec![POSTGRES, MYSQL]),
    ) {
        let mut text: Vec<u8> = pieces.iter().flat_map(|(piece, gap)| piece.bytes().chain(gap.bytes())).collect();
        text.extend(tail);
        let mut session = session(dialect);
        for statement in session.parser.parse(&text, (!whole).then_some(0)) {
            session.execute(&statement, &Values::default(), ());
        }
        if let Some(Unit { described, .. }) = session.end_unit() {
            let point: atmostonce_model::Point = format!("db {} #1", described.name).parse().unwrap();
            prop_assert_eq!(point.operation, described.name);
        }
    }
}
