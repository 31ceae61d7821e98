use atmostonce_model::Point;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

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

#[test]
fn a_statement_is_named_for_its_verb_and_what_it_touches() {
    let mut heading = "";
    for line in include_str!("names.txt").lines() {
        if line.starts_with('[') {
            heading = line;
        } else if !line.is_empty() && !line.starts_with('#') {
            let (text, name) = line.rsplit_once(" => ").unwrap();
            let expected = (name != "none").then(|| (name.to_owned(), heading.contains("write")));
            let dialects = [("postgres", POSTGRES), ("mysql", MYSQL)];
            assert!(dialects.iter().any(|(name, _)| heading.contains(name)));
            for (_, dialect) in dialects.iter().filter(|(name, _)| heading.contains(name)) {
                let point = run(&mut session(dialect), text);
                assert_eq!(point.map(|it| (it.name, it.write)), expected, "{text}");
            }
        }
    }
}

#[test]
fn a_byte_order_mark_and_comments_may_come_first() {
    let text = "\u{feff}\r\n /* app: x */ -- why\r\n delete from orders where id = 1;";
    for dialect in [POSTGRES, MYSQL] {
        let point = run(&mut session(dialect), text).unwrap();
        assert_eq!((&*point.name, point.write), ("DELETE orders", true));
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
    assert!(statement.replica == Replica::Decides);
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
        let moments: Vec<_> = unit.aborts.iter().map(|it| it.moment).collect();
        assert_eq!(moments, [Moment::AfterImplicitCommit], "{text}");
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
        create function translate(o int) returns int language sql
            as 'insert into payments values (o) returning o';
        create or replace function next(o int) returns int language plpgsql
            as $$ begin return translate(o); end $$;
        create function length(o int) returns int language sql
            begin atomic select replace('a', 'b', 'c'); end;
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
    let two = "if a then delete from a; end if; set b = case when c then replace(d, 1, 2) end; \
        delete from b;";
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
            "create function is_paid() returns int return 1; create temporary table scratch (a \
             int)",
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

const PIECES: &str = "select with as from into copy to explain analyze prepare execute update \
    create table set xa commit temp temporary procedure begin function operator view if end call \
    lock @ t f . , ; ( ) ' \" ` \\ $ $a$ $1 -- /* /*! */ # e' \u{85} é 1";

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_text_gets_a_name_that_a_plan_can_hold(
        pieces in vec((select(Vec::from_iter(PIECES.split(' '))), " ?"), 0..12),
        tail in vec(any::<u8>(), 0..6),
        whole in prop::bool::weighted(0.75),
        dialect in select(vec![POSTGRES, MYSQL]),
    ) {
        let pieces = pieces.iter().flat_map(|(piece, gap)| piece.bytes().chain(gap.bytes()));
        let text: Vec<u8> = pieces.chain(tail).collect();
        let mut session = session(dialect);
        for statement in session.parser.parse(&text, (!whole).then_some(0)) {
            session.execute(&statement, &Values::default(), ());
        }
        if let Some(Unit { described, .. }) = session.end_unit() {
            let point: Point = format!("db {} #1", described.name).parse().unwrap();
            prop_assert_eq!(point.operation, described.name);
        }
    }
}

#[test]
fn only_what_a_closed_connection_undoes_is_less_than_lasting() {
    use atmostonce_model::Footprint::*;
    let postgres = [
        ("select * from orders", Nothing),
        ("select * from orders for update", Locks),
        ("begin", Nothing),
        ("select * from orders", Locks),
        ("savepoint a", Nothing),
        ("update orders set paid = true", Session),
        ("rollback to a", Locks),
        ("release a", Nothing),
        ("select pg_terminate_backend(7)", Lasting),
        ("call pay(42)", Lasting),
        ("insert into payments values (1); commit", Lasting),
        ("begin; delete from orders", Session),
        ("rollback", Locks),
        ("insert into payments values (1)", Lasting),
    ];
    let mysql = [
        ("select * from orders", Locks),
        ("update orders set paid = true", Lasting),
        ("begin", Lasting),
    ];
    for (dialect, statements) in [(POSTGRES, &postgres[..]), (MYSQL, &mysql)] {
        let mut session = session(dialect);
        for (text, footprint) in statements {
            let described = run(&mut session, text).unwrap();
            assert_eq!(described.footprint, *footprint, "{text}");
        }
    }
}

#[test]
fn a_standby_grants_only_the_three_weakest_locks() {
    for (mode, is_granted) in [
        ("access share", true),
        ("row exclusive", true),
        ("access exclusive", false),
    ] {
        let lock = unit(
            &mut session(POSTGRES),
            &format!("lock table t in {mode} mode"),
        );
        assert_eq!(lock.unwrap().on_replica.is_empty(), is_granted, "{mode}");
    }
}

#[test]
fn a_string_in_a_mysql_function_is_no_code() {
    let mut session = session(MYSQL);
    run(
        &mut session,
        "create function verb() returns text return 'delete from a'",
    );
    assert!(!session.parser.parse_one(b"select verb()", None).stores);
}

#[test]
fn a_commit_of_xa_is_named_so_and_a_table_with_no_name_adds_nothing() {
    assert_eq!(
        name(&mut session(MYSQL), "xa commit 'a'").unwrap(),
        "XA COMMIT"
    );
    assert_eq!(
        name(&mut session(POSTGRES), "delete from \"\"").unwrap(),
        "DELETE"
    );
}

#[test]
fn what_a_copy_runs_is_its_query_without_its_options() {
    let tokens = |text: &'static str| {
        Vec::from_iter(atmostonce_sql::Lexer::new(text.as_bytes(), POSTGRES.syntax))
    };
    let copy = tokens("copy (select a from t) to stdout with (format csv)");
    assert!(naming::unwrapped(&copy) == tokens("select a from t"));
}

#[test]
fn a_procedure_can_be_written_again_with_other_code_at_one_write() {
    let text = "create procedure pay() begin delete from a; delete from b; commit";
    let procedure = Procedure::read(text.as_bytes(), MYSQL).unwrap();
    assert_eq!(procedure.definition(), &text["create procedure ".len()..]);
    assert_eq!(
        procedure.copy_with("other", 1, "fail"),
        "other() begin delete from a; fail; commit"
    );
}
