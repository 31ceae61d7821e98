//! Plugins' background jobs, which outlive runs.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::{
    Fault, Hook,
    isolate::{Isolated, Task},
    lock,
};

struct Job {
    /// Tells this job from an earlier one with the same name.
    generation: u64,
    work: Task<()>,
    /// Taken by the one sweep that runs it.
    cleanup: Option<Hook>,
}

#[derive(Default)]
struct Table {
    generations: u64,
    jobs: BTreeMap<String, Job>,
    /// Cleanups that are due, with the name and generation of their job.
    due: Vec<(String, u64, Hook)>,
}

/// Named jobs. Clones share them, and dropping the last clone stops them.
#[derive(Clone, Default)]
pub struct Scheduler(Arc<Mutex<Table>>);

impl Scheduler {
    /// Starts `work`, and stops any job that had this name.
    ///
    /// `cleanup` runs at most once, in the first sweep after the job has finished or been replaced.
    pub fn schedule(
        &self,
        name: &str,
        work: impl Future<Output = ()> + Send + 'static,
        cleanup: Hook,
    ) {
        let mut table = lock(&self.0);
        table.generations += 1;
        let job = Job {
            generation: table.generations,
            work: Task::spawn(work),
            cleanup: Some(cleanup),
        };
        if let Some(Job {
            generation,
            cleanup: Some(cleanup),
            ..
        }) = table.jobs.insert(name.to_owned(), job)
        {
            table.due.push((name.to_owned(), generation, cleanup));
        }
    }

    /// The names of the jobs that are live, or whose cleanup has not ended.
    pub fn jobs(&self) -> Vec<String> {
        lock(&self.0).jobs.keys().cloned().collect()
    }

    /// Cleans up after the jobs that are no longer live, each within `limit`, and names those that
    /// went wrong.
    pub(crate) async fn sweep(&self, limit: Duration) -> Vec<(String, Fault)> {
        let start = |(name, generation, cleanup)| {
            (
                Removal {
                    scheduler: self,
                    name,
                    generation,
                },
                Isolated::start(limit, cleanup),
            )
        };
        let started: Vec<_> = self.take_due().into_iter().map(start).collect();
        let mut faults = Vec::new();
        for (removal, cleanup) in started {
            faults.extend(
                cleanup
                    .settled()
                    .await
                    .err()
                    .map(|fault| (removal.name.clone(), fault)),
            );
        }
        faults
    }

    fn take_due(&self) -> Vec<(String, u64, Hook)> {
        let Table { jobs, due, .. } = &mut *lock(&self.0);
        for (name, job) in jobs.iter_mut().filter(|(_, job)| job.work.is_finished()) {
            due.extend(
                job.cleanup
                    .take()
                    .map(|cleanup| (name.clone(), job.generation, cleanup)),
            );
        }
        std::mem::take(due)
    }
}

/// Forgets a job when its cleanup ends, also if the sweep is dropped.
struct Removal<'a> {
    scheduler: &'a Scheduler,
    name: String,
    generation: u64,
}

impl Drop for Removal<'_> {
    fn drop(&mut self) {
        let mut table = lock(&self.scheduler.0);
        // The name may have passed to a new job while the cleanup ran.
        if table
            .jobs
            .get(&self.name)
            .is_some_and(|job| job.generation == self.generation)
        {
            table.jobs.remove(&self.name);
        }
    }
}
