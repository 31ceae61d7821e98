//! A protocol needs nothing of the harness but a place in the registry. This has its own `main`,
//! because supervisors are this executable.

mod pager;

use std::sync::Arc;

use atmostonce_live::{Live, Options, Progress, Session};
use atmostonce_model::{Outcome, TrialVerdict, Verdict};
use atmostonce_scenario::Loader;
use libtest_mimic::{Arguments, Failed, Trial};

fn main() {
    atmostonce_sandbox::serve_if_supervisor();
    let test = Trial::test("a_protocol_from_outside_is_explored", is_explored);
    libtest_mimic::run(&Arguments::from_args(), vec![test]).exit();
}

fn is_explored() -> Result<(), Failed> {
    let retrying = explore("page || page")?;
    let verdict = |plan: &str| {
        let mut trials = retrying.trials.iter();
        Some(trials.find(|trial| trial.plan.to_string() == plan)?.verdict)
    };
    assert_eq!(
        verdict("drop-reply at oncall PAGE #1"),
        Some(TrialVerdict::Failed)
    );
    assert_eq!(
        verdict("drop-request at oncall PAGE #1"),
        Some(TrialVerdict::Held)
    );
    // It declares that it has a server, and not that it has error replies.
    assert_eq!(
        verdict("outage at oncall PAGE #1"),
        Some(TrialVerdict::Held)
    );
    assert_eq!(verdict("503 at oncall PAGE #1"), None);
    let twice = [("paged ada".to_owned(), 2)];
    assert!(retrying.trials.iter().any(|trial| trial.effects == twice));

    assert_eq!(explore("page")?.verdict(), Verdict::Holds);
    Ok(())
}

fn explore(calls: &str) -> Result<Outcome, Failed> {
    let mut loader = Loader::new(false);
    loader.registry.0.push(&pager::Pager);
    let scenario = loader.text(&format!(
        r#"
        [job.alert]
        command = ["bash", "-c", '''
            page() (exec 3<>/dev/tcp/127.0.0.1/${{PAGER##*:}}; echo PAGE ada >&3; read -r <&3)
            {calls}
        ''']

        [pager.oncall]
        env = "PAGER"
        effect = "paged {{body}}"
        "#
    ))?;
    let session = Arc::new(Session::start(Options::default(), Arc::default())?);
    let mut progress = Unwatched;
    let prepared = Live::prepare(&session, scenario, &mut progress);
    let (live, baseline) = prepared.map_err(|outcome| format!("{:?}", outcome.problem))?;
    Ok(live.explore(&baseline))
}

struct Unwatched;

impl Progress for Unwatched {
    fn planned(&mut self, _: usize) {}

    fn finished(&mut self) {}
}
