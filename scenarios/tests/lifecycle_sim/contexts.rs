use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use atmostonce_sim::Exit;
use subject_lifecycle::{Attempt, Context, Ending, Failed, Fault, Hook, Host, Plugin};
use tokio::time::sleep;

use crate::{World, act, acts, sim};

const SECOND: Duration = Duration::from_secs(1);

type Values = BTreeMap<String, String>;

/// Writes to the context this many seconds after the attempt "first", and after its request if it
/// has a world.
struct Indexer(u32, Option<World>);

impl Plugin for Indexer {
    fn attempted(&self, context: Context, output: String) -> Hook {
        let seconds = self.0;
        let world = self.1.clone();
        Box::pin(async move {
            if output != "first" {
                return Ok(());
            }
            if let Some(world) = world {
                let _indexed = act(world, "index", "index").await;
            }
            sleep(SECOND * seconds).await;
            context.set("late", "write").map_err(|_| Failed)
        })
    }
}

/// Takes two seconds and a request to archive a run, and keeps what it then reads of the context.
#[derive(Clone)]
struct Archiver(World, Arc<Mutex<Vec<Option<Values>>>>);

impl Plugin for Archiver {
    fn ended(&self, context: Context, ending: Ending) -> Hook {
        let Self(world, archive) = self.clone();
        Box::pin(async move {
            let Ending::Finished { output } = ending else {
                return Err(Failed);
            };
            let _archived = act(world, "archive", &format!("archive {output}")).await;
            sleep(SECOND * 2).await;
            let _written = context.set("archived", "yes");
            archive.lock().unwrap().push(context.values().ok());
            Ok(())
        })
    }
}

/// Makes a run, and checks that its subscriber was cut off or read just what the run and the
/// subscriber had written.
async fn run(host: &Host, archiver: &Archiver, output: &str, length: Duration) {
    let agent = |Attempt { context, .. }| async move {
        context.set("output", output).unwrap();
        sleep(length).await;
        Ok(output.to_owned())
    };
    let Ok(report) = host.run("run", agent).await else {
        return archiver.0.state().expect("the run", "refused", "started");
    };
    let was_cut_off = report
        .problems
        .iter()
        .any(|problem| problem.fault == Fault::TimedOut);
    let expected = Values::from([
        ("output".into(), output.into()),
        ("archived".into(), "yes".into()),
    ]);
    let read = archiver.1.lock().unwrap().pop();
    archiver.0.state().expect(
        "what the subscriber read",
        read,
        (!was_cut_off).then_some(Some(expected)),
    );
}

#[test]
fn a_context_is_readable_until_its_subscribers_have_settled_within_a_bound() {
    sim("terminal-subscribers")
        .stub("archive", acts())
        .job("host", |world| async move {
            let archiver = Archiver(world, Arc::default());
            let host = Host::new().plugin("archiver", archiver.clone());
            for output in ["first", "second"] {
                run(&host, &archiver, output, Duration::ZERO).await;
                archiver
                    .0
                    .state()
                    .expect("runs with a context", host.open_runs(), Vec::new());
            }
            Exit::done()
        })
        .deadline(SECOND * 11)
        .check();
}

/// The incident: late handlers brought a closed run back to life.
#[test]
fn late_handlers_do_not_revive_a_closed_run() {
    sim("late-handlers")
        .stub("index", acts())
        .stub("archive", acts())
        .job("host", |world| async move {
            let archiver = Archiver(world.clone(), Arc::default());
            let host = Host::new()
                .plugin("archiver", archiver.clone())
                .plugin("while the run ends", Indexer(1, Some(world)))
                .plugin("after the run", Indexer(6, None))
                .plugin("in the next run with its id", Indexer(15, None));
            run(&host, &archiver, "first", Duration::ZERO).await;
            sleep(SECOND * 6).await;
            archiver
                .0
                .state()
                .expect("runs with a context", host.open_runs(), Vec::new());
            run(&host, &archiver, "second", SECOND * 10).await;
            Exit::done()
        })
        .stall(SECOND * 7)
        .check();
}
