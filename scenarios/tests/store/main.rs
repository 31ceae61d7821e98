//! The subjects' store behaves the same on SQLite, Postgres and MySQL.

mod migrations;
mod opening;
mod stored;
#[allow(dead_code, reason = "the servers speak TLS themselves")]
#[path = "../../../subjects/http/tests/support/tls.rs"]
mod tls;
mod transactions;

/// Makes one test for each database from a function that takes a URL.
macro_rules! on {
    ($dialects:tt: $($module:ident::$test:ident),+ $(,)?) => {
        $(mod $test { on!(@each $dialects $module::$test); })+
    };
    (@each [$($name:ident = $dialect:ident),+] $module:ident::$test:ident) => {$(
        #[tokio::test]
        async fn $name() {
            let database = scenarios::Database::new(subject_store::Dialect::$dialect);
            crate::$module::$test(database.url()).await;
        }
    )+};
}

on!([sqlite = Sqlite, postgres = Postgres, mysql = MySql]:
    migrations::programs_that_start_together_apply_each_step_once,
    migrations::an_older_schema_is_upgraded_and_a_newer_one_is_refused,
    migrations::a_migration_that_stopped_halfway_is_finished_by_the_next_start,
    migrations::the_table_of_another_program_is_never_adopted,
    transactions::values_read_back_as_they_were_written,
    transactions::keys_that_differ_in_case_accent_or_spacing_are_different,
    transactions::rivals_insert_once_and_lose_no_update,
    transactions::nothing_is_committed_after_an_error_even_an_ignored_one,
    transactions::a_dropped_or_timed_out_transaction_frees_its_locks,
);
on!([postgres = Postgres, mysql = MySql]:
    transactions::a_connection_that_the_server_closed_while_idle_is_replaced);
on!([mysql = MySql]: migrations::a_step_that_a_crash_left_done_and_unrecorded_is_accepted);
