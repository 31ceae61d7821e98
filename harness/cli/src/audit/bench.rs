//! Builds the copy and runs suites on it, unchanged and changed.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use atmostonce_live::Session;
use atmostonce_model::Plan;
use atmostonce_report::audit::{Judgement, Verdict};
use atmostonce_report::terminal::{Tone, status};
use atmostonce_scenario::{Loader, find_scenarios};

use super::args::AuditArgs;
use super::command::{LONGEST, Running, in_shell, quoted};
use super::copy::Copy;
use super::edit::Edit;
use super::file::{NamedGuard, Project, Suite};
use super::scenario::{self, Code};
use super::test;
use crate::args::TrialArgs;
use crate::exit::Failure;
use crate::printer::print;
use crate::run::start_session;

/// Changed code gets ten times as long as the unchanged took, and at least this.
const SHORTEST_LIMIT: Duration = Duration::from_secs(120);

/// The least that a test gets on the unchanged copy, where it may have everything still to compile.
const SHORTEST_FIRST_LIMIT: Duration = Duration::from_mins(30);

/// One thing that may notice a change.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Witness {
    Scenario(PathBuf),
    Test(String),
}

/// Where a change comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Scenarios come first, since the report says whether they are enough.
    Named,
    /// There are many, so the witness that caught the last one comes first, and then the quickest.
    Generated,
}

/// A build, and a witness to run after it. `None` stands for the build itself.
type Question = (Option<String>, Option<Witness>);

/// How long it took, or why it does not hold.
type Proof = Result<Duration, Box<Judgement>>;

pub struct Bench<'a> {
    // Servers and trials end before the folder that they run in is taken apart.
    pub session: Arc<Session>,
    pub copy: Copy,
    pub env: Vec<(OsString, OsString)>,
    pub root: &'a Path,
    pub trial: &'a TrialArgs,
    /// What is known of the unchanged copy.
    proofs: RefCell<HashMap<Question, Proof>>,
    /// The build whose output still has a change in it.
    tainted: RefCell<Option<String>>,
    last_ran: Cell<SystemTime>,
    last_catcher: RefCell<Option<Witness>>,
}

impl<'a> Bench<'a> {
    /// `None` if the audit was stopped in the meantime.
    pub fn set_up(project: &'a Project, args: &'a AuditArgs) -> Result<Option<Bench<'a>>, Failure> {
        let mut session = start_session(&args.trial)?;
        let copy = match Copy::make(project, &|| session.stop().is_some()) {
            Ok(copy) => copy,
            Err(_) if session.stop().is_some() => return Ok(None),
            Err(why) => {
                return Err(Failure(format!(
                    "cannot copy the project: {why}. List what is not needed in `exclude`"
                )));
            }
        };
        let env = copy.env(project)?;
        Arc::get_mut(&mut session)
            .expect("nothing shares the session yet")
            .add_env(&env)?;
        let (proofs, tainted, last_catcher) = Default::default();
        let (root, trial, last_ran) = (&project.root, &args.trial, Cell::new(SystemTime::now()));
        Ok(Some(Bench {
            session,
            copy,
            env,
            root,
            trial,
            proofs,
            tainted,
            last_ran,
            last_catcher,
        }))
    }

    /// Runs on the unchanged copy what has not been run on it yet. Returns why it does not hold, if
    /// it does not.
    pub fn prove(&self, suite: &Suite) -> io::Result<Option<Judgement>> {
        let witnesses = match self.witnesses(suite) {
            Ok(witnesses) => witnesses,
            Err(why) => return Ok(Some(Judgement::new(Verdict::Invalid, why))),
        };
        for witness in [None].into_iter().chain(witnesses.into_iter().map(Some)) {
            let key = (suite.build.clone(), witness);
            if !self.proofs.borrow().contains_key(&key) {
                let proof = self.prove_one(suite, key.1.as_ref())?;
                self.last_ran.set(SystemTime::now());
                self.proofs.borrow_mut().insert(key.clone(), proof);
            }
            if let Err(why) = &self.proofs.borrow()[&key] {
                return Ok(Some(self.blame_unchanged(why)));
            }
        }
        Ok(None)
    }

    fn prove_one(&self, suite: &Suite, witness: Option<&Witness>) -> io::Result<Proof> {
        let (build, name) = match witness {
            None => (suite.build.clone(), suite.build.as_deref().map(quoted)),
            Some(Witness::Test(command)) => (test::build_of(command), Some(quoted(command))),
            Some(Witness::Scenario(path)) => (None, Some(path.display().to_string())),
        };
        name.iter()
            .for_each(|name| print(&status(Tone::Plain, "Unchanged", name)));
        if let Some(failure) = self.build(build.as_deref())? {
            return Ok(Err(failure.into()));
        }
        let started = Instant::now();
        let judgement = match witness {
            None => return Ok(Ok(Duration::ZERO)),
            Some(Witness::Scenario(path)) => scenario::judge(self, path, Code::Unchanged),
            Some(Witness::Test(command)) => test::judge(
                self,
                command,
                suite.timeout.unwrap_or(LONGEST).max(SHORTEST_FIRST_LIMIT),
            )?,
        };
        Ok(if judgement.verdict == Verdict::Survived {
            Ok(started.elapsed())
        } else {
            Err(judgement.into())
        })
    }

    fn blame_unchanged(&self, why: &Judgement) -> Judgement {
        if self.session.stop().is_some() {
            return Judgement::new(Verdict::Inconclusive, "the audit was stopped");
        }
        let finding = why
            .check
            .as_ref()
            .filter(|check| *check != "test")
            .map(|check| format!("{check} with {}", why.faults));
        let lead = "the unchanged copy does not hold, so a failure would prove nothing".to_owned();
        let parts = [lead]
            .into_iter()
            .chain(finding)
            .chain([why.message.clone()])
            .filter(|part| !part.is_empty());
        let message = parts.collect::<Vec<_>>().join(": ");
        Judgement {
            witness: why.witness.clone(),
            story: why.story.clone(),
            ..Judgement::new(Verdict::Invalid, message)
        }
    }

    fn witnesses(&self, suite: &Suite) -> Result<Vec<Witness>, String> {
        let mut all = Vec::new();
        for place in &suite.scenarios {
            let found = find_scenarios(&self.copy.dir.join(place))
                .map_err(|why| self.copy.without_path(&why.to_string()))?;
            for path in found
                .iter()
                .filter_map(|path| path.strip_prefix(&self.copy.dir).ok())
            {
                if !self.copy.holds(path.parent().unwrap_or(path)) {
                    return Err(leaves_the_copy(path));
                }
                all.push(Witness::Scenario(path.to_owned()));
            }
        }
        all.extend(suite.tests.iter().cloned().map(Witness::Test));
        Ok(all)
    }

    /// Returns why it failed, if it did.
    fn build(&self, command: Option<&str>) -> io::Result<Option<Judgement>> {
        let Some(command) = command else {
            return Ok(None);
        };
        Ok(Running::start(self, in_shell(command), &[], LONGEST)?
            .finish()?
            .failed_build(command))
    }

    /// To be called before a change is made. Another build need not replace all that the last one
    /// made of the last change, so that one is run again first. Returns why it failed, if it did.
    pub fn clear_for(&self, suite: &Suite) -> io::Result<Option<Judgement>> {
        let tainted = self
            .tainted
            .replace(suite.build.clone())
            .filter(|build| Some(build) != suite.build.as_ref());
        let failure = self.build(tainted.as_deref())?;
        if tainted.is_some() {
            self.last_ran.set(SystemTime::now());
        }
        Ok(failure.map(|why| self.blame_unchanged(&why)))
    }

    /// Takes a guard out, runs its suite, and puts it back. The suite has been proved.
    pub fn audit(
        &self,
        guard: &NamedGuard,
        last_time: Option<&(String, Plan)>,
    ) -> io::Result<Judgement> {
        if let Some(failure) = self.clear_for(&guard.suite)? {
            return Ok(failure);
        }
        let edit = if self.copy.holds(&guard.file) {
            Edit::of(guard, &self.copy.dir)
        } else {
            Err(leaves_the_copy(&guard.file))
        };
        let edit = match edit {
            Ok(edit) => edit,
            Err(why) => return Ok(Judgement::new(Verdict::Invalid, why)),
        };
        self.copy
            .rewrite(&guard.file, &edit.after, self.last_ran.get())?;
        let judgement = match self.build(guard.suite.build.as_deref())? {
            Some(failure) => failure,
            None => self.judge(&guard.suite, last_time, Origin::Named)?,
        };
        self.last_ran.set(SystemTime::now());
        self.copy
            .rewrite(&guard.file, &edit.before, self.last_ran.get())?;
        Ok(judgement)
    }

    /// Runs a suite on the copy as it is, changed and built, until something catches the change.
    pub fn judge(
        &self,
        suite: &Suite,
        last_time: Option<&(String, Plan)>,
        origin: Origin,
    ) -> io::Result<Judgement> {
        let took = |witness: &Witness| {
            let proofs = self.proofs.borrow();
            proofs
                .get(&(suite.build.clone(), Some(witness.clone())))
                .and_then(|proof| proof.as_ref().ok().copied())
        };
        let mut witnesses = match self.witnesses(suite) {
            Ok(witnesses) => witnesses,
            Err(why) => return Ok(Judgement::new(Verdict::Invalid, why)),
        };
        witnesses.sort_by_cached_key(|witness| {
            let guess = (
                self.last_catcher.borrow().as_ref() != Some(witness),
                took(witness),
            );
            (
                !self.caught_last_time(witness, last_time),
                (origin == Origin::Generated).then_some(guess),
            )
        });
        let (mut worst, mut missed_by) = (Judgement::new(Verdict::Survived, ""), Vec::new());
        for witness in &witnesses {
            let usual = Duration::from_secs(10 * took(witness).unwrap_or_default().as_secs())
                .max(SHORTEST_LIMIT);
            let limit = suite.timeout.unwrap_or(usual);
            let mut judgement = match witness {
                Witness::Scenario(path) => {
                    scenario::judge(self, path, Code::Changed { limit, last_time })
                }
                // A test would fail too, and only because the program is broken.
                Witness::Test(_)
                    if origin == Origin::Named && worst.verdict == Verdict::Invalid =>
                {
                    break;
                }
                Witness::Test(command) => match self.build(test::build_of(command).as_deref())? {
                    Some(failure) => failure,
                    None => test::judge(self, command, limit)?,
                },
            };
            missed_by.append(&mut judgement.missed_by);
            worst = std::cmp::max_by_key(worst, judgement, |each| each.verdict);
            if worst.verdict == Verdict::Caught {
                self.last_catcher.replace(Some(witness.clone()));
                break;
            }
        }
        Ok(Judgement { missed_by, ..worst })
    }

    fn caught_last_time(&self, witness: &Witness, last_time: Option<&(String, Plan)>) -> bool {
        let (Witness::Scenario(path), Some((digest, _))) = (witness, last_time) else {
            return false;
        };
        let scenario = Loader::new(self.trial.allow_remote).file(&self.copy.dir.join(path));
        scenario.is_ok_and(|scenario| scenario.digest == *digest)
    }
}

fn leaves_the_copy(path: &Path) -> String {
    format!(
        "a symbolic link takes {} out of the copy; make `root` a folder that holds it",
        path.display()
    )
}
