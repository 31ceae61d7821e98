//! Takes one task from wherever its journal stands to the release of its claim. Every step can be
//! repeated.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::claim::{Claim, Entry};
use crate::fingerprint::Fingerprint;
use crate::folders::{
    PRIVATE, Places, create_file, create_folder, exists, failed, list, move_durably,
    move_to_free_name, move_unless_in_use, open_regular, sync_folder_of, unless_missing,
    write_durably,
};
use crate::handler::{Handler, Run};
use crate::outcome::{Decision, FORMAT, Header, Outcome};

/// The waits before a failed step is tried again. After the last, the claim stays on disk for a
/// later pass.
const RETRIES: [Duration; 3] = [
    Duration::from_millis(5),
    Duration::from_millis(50),
    Duration::from_millis(500),
];
const MAX_RUNS: u32 = 10_000;

pub(crate) enum Progress {
    Settled,
    ClaimedElsewhere,
}

struct Task<'a> {
    name: &'a OsStr,
    places: Places,
    handler: &'a Handler,
    result_mode: u32,
    claim: Claim,
    handling: Handling,
    /// A journal entry whose sync failed may be on disk all the same, so the draft that it promises
    /// is never rewritten.
    drafted: bool,
}

/// What this process knows of the handler, beyond the journal.
enum Handling {
    Unseen,
    /// The journal says `Started`, but this process wrote that and has not started the handler.
    Due,
    Ended(Run),
}

pub(crate) fn settle(
    name: &OsStr,
    places: Places,
    handler: &Handler,
    result_mode: u32,
) -> io::Result<Progress> {
    let Some(claim) = with_retries(|| Claim::acquire(&places.claim))? else {
        return Ok(Progress::ClaimedElsewhere);
    };
    let mut task = Task {
        name,
        places,
        handler,
        result_mode,
        claim,
        handling: Handling::Unseen,
        drafted: false,
    };
    let settled = with_retries(|| task.advance());
    if settled.is_err() && matches!(task.handling, Handling::Due) {
        // The handler provably never started, so the task can wait in the inbox rather than become
        // unknown.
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
        if matches!(self.handling, Handling::Due) {
            sync_folder_of(&self.places.claim)?;
            let Some(task) = self.open()? else {
                return self.close();
            };
            self.handling = Handling::Ended(self.run_unless_in_doubt(task)?);
        }
        if let Some(&Entry::Started { run, .. }) = self.claim.last() {
            self.finish(run)?;
        }
        if let Some(&Entry::Finished { run, outcome }) = self.claim.last() {
            let decision = outcome.decide(self.take()?);
            self.claim.record(Entry::Decided {
                run,
                outcome,
                decision,
            })?;
        }
        if let Some(&Entry::Decided {
            run,
            outcome,
            decision,
        }) = self.claim.last()
        {
            self.carry_out(decision, Header::new(outcome, run))?;
        }
        self.close()
    }

    fn begin(&mut self) -> io::Result<()> {
        let Some(task) = Fingerprint::of(&self.places.inbox)? else {
            return Ok(());
        };
        if exists(&self.places.result)? || exists(&self.places.taken)? {
            return move_to_free_name(&self.places.inbox, &self.places.duplicate);
        }
        let run = self.next_run()?;
        create_file(&self.places.hold)?;
        self.claim.record(Entry::Started {
            format: FORMAT,
            run,
            task: Some(task),
        })?;
        self.handling = Handling::Due;
        Ok(())
    }

    /// Only a run that yielded can be followed by another, and each of those left a receipt.
    fn next_run(&self) -> io::Result<u32> {
        for run in 1..=MAX_RUNS {
            if !exists(&self.receipt(run))? {
                return Ok(run);
            }
        }
        Err(io::Error::other(format!(
            "the task came back {MAX_RUNS} times; give it a new name"
        )))
    }

    fn receipt(&self, run: u32) -> PathBuf {
        self.places.receipts.join(run.to_string())
    }

    /// `None` if the file that the journal names has left the inbox.
    fn open(&self) -> io::Result<Option<File>> {
        let (Some(task), Some(file)) = (self.claim.task(), open_regular(&self.places.inbox)?)
        else {
            return Ok(None);
        };
        Ok(task.is_open_as(&file)?.then_some(file))
    }

    /// A task that comes back after a run that nobody saw end may already have had its effects.
    fn run_unless_in_doubt(&self, task: File) -> io::Result<Run> {
        for receipt in unless_missing(list(&self.places.receipts))?.unwrap_or_default() {
            let Some(earlier) = Header::read(&receipt.path())? else {
                continue;
            };
            let same_task = earlier
                .task
                .as_ref()
                .zip(self.claim.task())
                .is_none_or(|(then, now)| then.may_be(now));
            if earlier.outcome == Outcome::Unknown && same_task {
                return Ok(Run {
                    outcome: Outcome::Unknown,
                    output: None,
                });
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
            self.draft(&Header::new(outcome, run), output)?;
            sync_folder_of(&self.places.draft)?;
            self.drafted = true;
        }
        self.claim.record(Entry::Finished { run, outcome })
    }

    fn draft(&self, header: &Header, output: Option<&File>) -> io::Result<()> {
        let line = header.line()?;
        // A private task never gets a public answer.
        let mode = PRIVATE | (self.result_mode & self.claim.task().map_or(0, |task| task.mode));
        let Some(mut output) = output else {
            return write_durably(&self.places.draft, line.as_bytes(), mode);
        };
        output.rewind()?;
        write_durably(&self.places.draft, line.as_bytes().chain(output), mode)
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        self.claim
            .task()
            .map_or_else(|| exists(path), |task| task.is_at(path))
    }

    /// Whether the task is ours. Looking and then publishing would leave a gap for a move; of two
    /// renames, one wins.
    fn take(&self) -> io::Result<bool> {
        let Places {
            inbox,
            taken,
            duplicate,
            ..
        } = &self.places;
        if exists(taken)? {
            sync_folder_of(taken)?;
        } else if self.is_at(inbox)? {
            move_durably(inbox, taken)?;
        }
        let ours = self.is_at(taken)?;
        // Another task took the name between the look and the rename. It goes back, to wait for a
        // run of its own.
        if !ours && exists(taken)? && !move_unless_in_use(taken, inbox)? {
            move_to_free_name(taken, duplicate)?;
        }
        Ok(ours)
    }

    fn carry_out(&self, decision: Decision, header: Header) -> io::Result<()> {
        match decision {
            Decision::Publish => self.publish(),
            Decision::FallThrough => {
                move_to_free_name(&self.places.taken, &self.places.fallthrough)
            }
            Decision::Yield => self.leave_receipt(header),
        }
    }

    fn publish(&self) -> io::Result<()> {
        move_durably(&self.places.draft, &self.places.result)?;
        // What was written over the task in mid-run has had no run, and must not lie among the
        // tasks that have.
        if self
            .claim
            .task()
            .map_or(Ok(false), |task| task.was_rewritten_at(&self.places.taken))?
        {
            move_to_free_name(&self.places.taken, &self.places.duplicate)?;
        }
        Ok(())
    }

    fn leave_receipt(&self, mut header: Header) -> io::Result<()> {
        if header.outcome == Outcome::Unknown {
            header.task = self.claim.task().cloned();
        }
        create_folder(&self.places.receipts)?;
        sync_folder_of(&self.places.receipts)?;
        self.draft(&header, None)?;
        move_durably(&self.places.draft, &self.receipt(header.run))
    }

    /// The claim outlasts the hold, so a hold is never left with nobody to withdraw it.
    fn close(&mut self) -> io::Result<()> {
        let withdrawn = unless_missing(fs::remove_file(&self.places.hold));
        if let Err(error) = withdrawn.map_err(failed("withdraw the hold", &self.places.hold)) {
            if !matches!(self.claim.last(), Some(Entry::HoldStuck { .. })) {
                self.claim.record(Entry::HoldStuck {
                    error: error.to_string(),
                })?;
                self.handling = Handling::Unseen;
            }
            return Err(error);
        }
        self.claim.release()
    }
}
