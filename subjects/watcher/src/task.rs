//! Takes one task from wherever its journal stands to the release of its claim. Every step can be repeated.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::time::Duration;

use crate::claim::{Claim, Entry};
use crate::folders::{Places, exists, failed, move_durably, sync_folder_of, unless_missing, write_durably};
use crate::handler::{Handler, Run};
use crate::outcome::{Decision, FORMAT, Header, Outcome};

/// The waits before a failed step is tried again. After the last, the claim stays on disk for a later pass.
const RETRIES: [Duration; 3] = [Duration::from_millis(5), Duration::from_millis(50), Duration::from_millis(500)];
const MAX_RUNS: u32 = 10_000;

pub(crate) enum Progress {
    Settled,
    ClaimedElsewhere,
}

struct Task<'a> {
    name: &'a OsStr,
    places: Places,
    handler: &'a Handler,
    claim: Claim,
    handling: Handling,
    /// A journal entry whose sync failed may be on disk all the same, so the draft that it promises is never rewritten.
    drafted: bool,
}

/// What this process knows of the handler, beyond the journal.
enum Handling {
    Unseen,
    /// The journal says `Started`, but this process wrote that and has not started the handler.
    Due(u32),
    Ended(Run),
}

pub(crate) fn settle(name: &OsStr, places: Places, handler: &Handler) -> io::Result<Progress> {
    let Some(claim) = with_retries(|| Claim::acquire(&places.claim))? else { return Ok(Progress::ClaimedElsewhere) };
    let mut task = Task { name, places, handler, claim, handling: Handling::Unseen, drafted: false };
    let settled = with_retries(|| task.advance());
    if settled.is_err() && matches!(task.handling, Handling::Due(_)) {
        // The handler provably never started, so the task can wait in the inbox rather than become unknown.
        task.close()?;
    }
    settled.map(|()| Progress::Settled)
}

fn with_retries<T>(mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for wait in RETRIES {
        match step() {
            Ok(value) => return Ok(value),
            Err(_) => std::thread::sleep(wait),
        }
    }
    step()
}

impl Task<'_> {
    fn advance(&mut self) -> io::Result<()> {
        if self.claim.last().is_none() {
            self.begin()?;
        }
        if let Handling::Due(run) = self.handling {
            sync_folder_of(&self.places.claim)?;
            let task = unless_missing(File::open(&self.places.inbox)).map_err(failed("open", &self.places.inbox))?;
            let Some(task) = task else { return self.close() };
            self.handling = Handling::Ended(self.run_unless_in_doubt(run, task)?);
        }
        if let Some(&Entry::Started { run, .. }) = self.claim.last() {
            self.finish(run)?;
        }
        if let Some(&Entry::Finished { run, outcome }) = self.claim.last() {
            let decision = outcome.decide(self.take()?);
            self.claim.record(Entry::Decided { run, outcome, decision })?;
        }
        if let Some(&Entry::Decided { run, outcome, decision }) = self.claim.last() {
            self.carry_out(decision, Header { format: FORMAT, outcome, run })?;
        }
        self.close()
    }

    fn begin(&mut self) -> io::Result<()> {
        if !exists(&self.places.inbox)? {
            return Ok(());
        }
        if exists(&self.places.result)? || exists(&self.places.taken)? {
            return move_durably(&self.places.inbox, &self.places.duplicate);
        }
        let run = self.next_run()?;
        File::create(&self.places.hold).map_err(failed("create", &self.places.hold))?;
        self.claim.record(Entry::Started { format: FORMAT, run })?;
        self.handling = Handling::Due(run);
        Ok(())
    }

    /// Only a run that yielded can be followed by another, and each of those left a receipt.
    fn next_run(&self) -> io::Result<u32> {
        for run in 1..=MAX_RUNS {
            if !exists(&self.receipt(run))? {
                return Ok(run);
            }
        }
        Err(io::Error::other(format!("the task came back {MAX_RUNS} times; give it a new name")))
    }

    fn receipt(&self, run: u32) -> PathBuf {
        self.places.receipts.join(run.to_string())
    }

    /// A task that comes back after a run that nobody saw end may already have had its effects.
    fn run_unless_in_doubt(&self, run: u32, task: File) -> io::Result<Run> {
        let path = self.receipt(run - 1);
        if let Some(receipt) = unless_missing(fs::read(&path)).map_err(failed("read", &path))? {
            let earlier: Header = serde_json::from_slice(&receipt).map_err(|e| failed("read", &path)(e.into()))?;
            if earlier.outcome == Outcome::Unknown {
                return Ok(Run { outcome: Outcome::Unknown, output: None });
            }
        }
        self.handler.run(self.name, task)
    }

    /// Drafts the result before the journal promises it.
    fn finish(&mut self, run: u32) -> io::Result<()> {
        let (outcome, output) = match &self.handling {
            Handling::Ended(ended) => (ended.outcome, ended.output.as_ref()),
            _ => (Outcome::Unknown, None),
        };
        if outcome != Outcome::Declined && !self.drafted {
            self.draft(&Header { format: FORMAT, outcome, run }, output)?;
            sync_folder_of(&self.places.draft)?;
            self.drafted = true;
        }
        self.claim.record(Entry::Finished { run, outcome })
    }

    fn draft(&self, header: &Header, output: Option<&File>) -> io::Result<()> {
        let line = serde_json::to_string(header)? + "\n";
        let Some(mut output) = output else { return write_durably(&self.places.draft, line.as_bytes()) };
        output.rewind()?;
        write_durably(&self.places.draft, line.as_bytes().chain(output))
    }

    /// Whether the task is ours. Looking and then publishing would leave a gap for a move; of two renames, one wins.
    fn take(&self) -> io::Result<bool> {
        move_durably(&self.places.inbox, &self.places.taken)?;
        exists(&self.places.taken)
    }

    fn carry_out(&self, decision: Decision, header: Header) -> io::Result<()> {
        match decision {
            Decision::Publish => move_durably(&self.places.draft, &self.places.result),
            Decision::FallThrough => move_durably(&self.places.taken, &self.places.fallthrough),
            Decision::Yield => self.leave_receipt(&header),
        }
    }

    fn leave_receipt(&self, header: &Header) -> io::Result<()> {
        fs::create_dir_all(&self.places.receipts).map_err(failed("create the folder", &self.places.receipts))?;
        sync_folder_of(&self.places.receipts)?;
        self.draft(header, None)?;
        move_durably(&self.places.draft, &self.receipt(header.run))
    }

    /// The claim outlasts the hold, so a hold is never left with nobody to withdraw it.
    fn close(&mut self) -> io::Result<()> {
        let withdrawn = unless_missing(fs::remove_file(&self.places.hold));
        if let Err(error) = withdrawn.map_err(failed("withdraw the hold", &self.places.hold)) {
            if !matches!(self.claim.last(), Some(Entry::HoldStuck { .. })) {
                self.claim.record(Entry::HoldStuck { error: error.to_string() })?;
                self.handling = Handling::Unseen;
            }
            return Err(error);
        }
        self.claim.release()
    }
}
