//! Trials that move the clock each get a server of their own, and all those servers are alike.

use std::collections::BTreeSet;
use std::sync::Mutex;

use atmostonce_servers::{Company, Database, Mode, Servers, Spec, Template};

use crate::{Client, ask, spec_of, try_template};

fn template(engine: &str, schema: &str) -> Template {
    let spec = Spec {
        skips: true,
        ..spec_of(engine)
    };
    let template = try_template(&Servers::new(Mode::Native), spec, schema).unwrap();
    assert!(template.follows_clock());
    template
}

fn with_own_clock(template: &Template) -> Database {
    let all = Template::checkout_all(&[template], Company::OwnClock);
    all.unwrap().remove(0)
}

#[test]
fn a_second_server_has_the_rows_accounts_and_settings_of_the_first_and_nothing_of_a_trials() {
    for (engine, of_schema, of_trial, setting) in [
        (
            "postgres",
            "alter system set extra_float_digits = 2",
            "alter role all set extra_float_digits = 3",
            "select current_setting('extra_float_digits'), pg_sleep(0.1) is null",
        ),
        (
            "mysql",
            "set global div_precision_increment = 2",
            "set global div_precision_increment = 3",
            "select @@global.div_precision_increment, sleep(0.1)",
        ),
    ] {
        let rows = "create table t (a int); insert into t values (7); create user clerk";
        let template = template(engine, &format!("{rows}; {of_schema}"));
        let addresses = Mutex::new(BTreeSet::new());
        let run_trials = || {
            for trial in (0..).take_while(|_| addresses.lock().unwrap().len() < 2) {
                assert!(trial < 200, "{engine} got no second server");
                let database = with_own_clock(&template);
                addresses.lock().unwrap().insert(database.address());
                assert!(database.clock().is_some());
                assert!(ask(&database, setting).starts_with("2,"));
                assert_eq!(ask(&database, "select a from t"), "7");
                let mut client = Client::connect(&database.url());
                for change in ["update t set a = 8", "drop user clerk", of_trial] {
                    client.run(change).unwrap();
                }
                assert!(!database.was_disturbed());
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(run_trials);
            run_trials();
        });
    }
}

#[test]
fn a_trial_that_shares_its_server_cannot_move_its_clock() {
    let template = template("postgres", "");
    let [first, second] = [(); 2].map(|()| template.checkout().unwrap());
    assert_eq!(first.address(), second.address());
    assert!(first.clock().is_none());
}
