use std::{future::pending, panic::resume_unwind, time::Duration};

use atmostonce_sim::Exit;
use subject_lifecycle::{Hook, Host, Plugin};
use tokio::{sync::oneshot, time::sleep};

use crate::{World, act, acts, sim};

const SECOND: Duration = Duration::from_secs(1);

struct Releases(World, &'static str);

impl Plugin for Releases {
    fn cleanup(&self, _run: String) -> Hook {
        Box::pin(act(self.0.clone(), self.1, self.1))
    }
}

struct Panics;

impl Plugin for Panics {
    fn cleanup(&self, _run: String) -> Hook {
        // Unlike `panic!`, this prints nothing in each of the trials.
        resume_unwind(Box::new(()))
    }
}

#[test]
fn a_cleanup_hook_that_hangs_or_panics_does_not_hold_up_the_others() {
    sim("cleanup-hooks")
        .stub("lease", acts())
        .stub("sandbox", acts())
        .job("host", |world| async move {
            let host = Host::new()
                .plugin("panics", Panics)
                .plugin("lease", Releases(world.clone(), "lease"));
            let host = host.plugin("sandbox", Releases(world, "sandbox"));
            host.run("run", |_| async { Ok(String::new()) })
                .await
                .into()
        })
        .deadline(SECOND * 6)
        .verify(async |_, trial| {
            let may_miss = |link: &str| {
                let stops = |fault: &String| {
                    fault.contains(link)
                        || fault.starts_with("crash")
                        || fault.starts_with("cancel")
                };
                trial.faults().iter().any(stops)
            };
            let missed = ["lease", "sandbox"]
                .into_iter()
                .find(|link| trial.count(link) == 0 && !may_miss(link));
            missed.map_or(Ok(()), |link| Err(format!("the {link} was not released")))
        })
        .check();
}

#[test]
fn a_sweep_keeps_live_jobs_and_a_stale_cleanup_spares_the_job_that_replaced_its_own() {
    sim("scheduler")
        .stub("storage", acts())
        .job("host", |world| async move {
            let host = Host::new();
            let scheduler = host.scheduler();
            let (cleaning, has_begun) = oneshot::channel();
            let release = |name| -> Hook { Box::pin(act(world.clone(), "storage", name)) };
            let release_old = release("release old sync");
            let stale = Box::pin(async {
                cleaning.send(()).unwrap();
                release_old.await
            });
            scheduler.schedule("sync", async {}, stale);
            scheduler.schedule("finished", async {}, release("release finished"));
            scheduler.schedule("live", pending(), release("release live"));

            let replace = async {
                has_begun.await.unwrap();
                scheduler.schedule("sync", pending(), release("release new sync"));
            };
            let agent = |_| async {
                sleep(SECOND).await;
                Ok(String::new())
            };
            tokio::join!(host.run("run", agent), replace).0.unwrap();
            world.state().expect(
                "jobs after the sweep",
                scheduler.jobs(),
                vec!["live".into(), "sync".into()],
            );
            Exit::done()
        })
        .verify(async |_, trial| {
            let early = ["release live", "release new sync"]
                .into_iter()
                .find(|name| trial.count(name) > 0);
            early.map_or(Ok(()), |name| {
                Err(format!("{name:?} happened while its job was live"))
            })
        })
        .check();
}
