//! Builds the copy and runs suites on it: unchanged, to prove that they hold, and then changed,
//! until a witness catches the change twice.

use std::cmp::{Reverse, max_by_key};
use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use atmostonce_model::Plan;
use atmostonce_report::audit::{Change, Judgement, Verdict};
use atmostonce_report::terminal::{Tone, status};
use atmostonce_scenario::{Loader, find_scenarios};

use crate::command::{LONGEST, Running, STOPPED, in_shell};
use crate::context::Context;
use crate::edit::Edit;
use crate::file::{NamedGuard, Suite};
use crate::scenario::{self, Task};
use crate::test;
use crate::test_command::{Test, quoted};

/// Changed code gets ten times as long as the unchanged took, and at least this.
const SHORTEST_LIMIT: Duration = Duration::from_secs(120);

/// The least that a test gets on the unchanged copy, where it may have everything still to compile.
const SHORTEST_FIRST_LIMIT: Duration = Duration::from_mins(30);

/// After so many single tests have hung, the rest are not waited for.
const MOST_HANGS: usize = 3;

/// When so many single tests are slow, the change probably makes all of them wait. A test with a
/// deadline of its own then fails sooner than the rest can be hurried through.
const MANY_SLOW: usize = 4;

/// One thing that may notice a change.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Witness {
    Scenario(PathBuf),
    Test(Test),
}

impl Witness {
    fn label(&self) -> String {
        match self {
            Witness::Scenario(path) => path.display().to_string(),
            Witness::Test(test) => test.label(),
        }
    }

    fn build(&self) -> Option<&str> {
        match self {
            Witness::Scenario(_) => None,
            Witness::Test(test) => test.build.as_deref(),
        }
    }

    fn is_single_test(&self) -> bool {
        matches!(self, Witness::Test(test) if test.part_of.is_some())
    }
}

/// A build, and a witness to run after it. `None` stands for the build itself.
type Question = (Option<String>, Option<Witness>);

/// How long it took, or why it does not hold.
type Proof = Result<Duration, Box<Judgement>>;

/// The digest of the scenario that caught a change before, and the plan.
type LastTime<'a> = Option<&'a (String, Plan)>;

/// Is told of each test that has held on the unchanged copy.
pub type AfterTest<'a> = &'a mut dyn FnMut(&Test) -> io::Result<()>;

pub struct Runner<'a> {
    pub context: &'a Context<'a>,
    /// What is known of the unchanged copy.
    proofs: HashMap<Question, Proof>,
    /// The builds of tests that have been run on the copy as it is now.
    built: HashSet<String>,
    /// The build whose output still has a change in it.
    tainted: Option<String>,
    last_ran: SystemTime,
    /// Where each witness has caught mutants, the latest last.
    catches: HashMap<Witness, Vec<(usize, Change)>>,
    judged: usize,
}

impl<'a> Runner<'a> {
    pub fn new(context: &'a Context<'a>) -> Runner<'a> {
        Runner {
            context,
            proofs: HashMap::new(),
            built: HashSet::new(),
            tainted: None,
            last_ran: SystemTime::now(),
            catches: HashMap::new(),
            judged: 0,
        }
    }

    /// Runs on the unchanged copy what has not been run on it yet. Returns why it does not hold, if
    /// it does not.
    pub fn prove(&mut self, suite: &Suite, after: AfterTest) -> io::Result<Option<Judgement>> {
        let witnesses = match self.witnesses(suite) {
            Ok(witnesses) => witnesses,
            Err(why) => return Ok(Some(Judgement::new(Verdict::Invalid, why))),
        };
        self.forget_builds();
        let mut announced = None;
        for witness in [None].into_iter().chain(witnesses.into_iter().map(Some)) {
            let key = (suite.build.clone(), witness);
            if !self.proofs.contains_key(&key) {
                let of_build = || suite.build.as_deref().map(quoted);
                let label = key.1.as_ref().map(Witness::label).or_else(of_build);
                if let Some(label) = label.as_ref().filter(|_| label != announced) {
                    self.context.print(&status(Tone::Plain, "Unchanged", label));
                }
                announced = label;
                let proof = self.prove_one(suite, key.1.as_ref())?;
                self.has_run();
                self.proofs.insert(key.clone(), proof);
            }
            if let Err(why) = &self.proofs[&key] {
                return Ok(Some(self.blame_unchanged(why)));
            }
            if let Some(Witness::Test(test)) = &key.1 {
                after(test)?;
            }
        }
        Ok(None)
    }

    fn prove_one(&mut self, suite: &Suite, witness: Option<&Witness>) -> io::Result<Proof> {
        let failure = match witness {
            None => self.build(suite.build.as_deref())?,
            Some(witness) => self.build_for(witness)?,
        };
        if let Some(failure) = failure {
            return Ok(Err(failure.into()));
        }
        let Some(witness) = witness else {
            return Ok(Ok(Duration::ZERO));
        };
        let started = Instant::now();
        let limit = suite.timeout.unwrap_or(LONGEST).max(SHORTEST_FIRST_LIMIT);
        let judgement = self.run(witness, Task::Prove, limit)?;
        Ok(match judgement.verdict {
            Verdict::Survived => Ok(started.elapsed()),
            _ => Err(judgement.into()),
        })
    }

    fn blame_unchanged(&self, why: &Judgement) -> Judgement {
        if self.context.is_stopped() {
            return Judgement::new(Verdict::Inconclusive, STOPPED);
        }
        let lead = "the unchanged copy does not hold, so a failure would prove nothing";
        let check = why.check.as_ref().filter(|check| *check != "test");
        let finding = check.map(|check| format!("{check} with {}", why.faults));
        let mut parts = vec![lead, finding.as_deref().unwrap_or_default(), &why.message];
        parts.retain(|part| !part.is_empty());
        Judgement {
            witness: why.witness.clone(),
            story: why.story.clone(),
            ..Judgement::new(Verdict::Invalid, parts.join(": "))
        }
    }

    fn witnesses(&self, suite: &Suite) -> Result<Vec<Witness>, String> {
        let copy = &self.context.copy;
        let mut all = Vec::new();
        for place in &suite.scenarios {
            let found = find_scenarios(&copy.dir.join(place));
            let found = found.map_err(|why| copy.without_path(&why.to_string()))?;
            for path in found.iter().flat_map(|path| path.strip_prefix(&copy.dir)) {
                if !copy.holds(path.parent().unwrap_or(path)) {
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
        let ran = Running::start(self.context, in_shell(command), &[], LONGEST)?.finish()?;
        Ok(ran.failed_build(command))
    }

    /// Single tests share a build, which is run when the first of them has its turn.
    fn build_for(&mut self, witness: &Witness) -> io::Result<Option<Judgement>> {
        let is_due =
            |build: &&str| self.built.insert(build.to_string()) || !witness.is_single_test();
        let build = witness.build().filter(is_due);
        self.build(build)
    }

    /// To be called when something may have read the copy's files.
    pub fn has_run(&mut self) {
        self.last_ran = SystemTime::now();
    }

    /// Has `prove` run again what other suites have run.
    pub fn forget_proofs(&mut self) {
        self.proofs.clear();
    }

    /// To be called when the copy's files have changed.
    pub fn forget_builds(&mut self) {
        self.built.clear();
    }

    pub fn rewrite(&mut self, file: &Path, contents: &[u8]) -> io::Result<()> {
        self.forget_builds();
        self.context.copy.rewrite(file, contents, self.last_ran)
    }

    /// To be called before a change is made. Another build need not replace all that the last one
    /// made of the last change, so that one is run again first. Returns why it failed, if it did.
    pub fn clear_for(&mut self, suite: &Suite) -> io::Result<Option<Judgement>> {
        let tainted = std::mem::replace(&mut self.tainted, suite.build.clone());
        if tainted.is_none() || tainted == suite.build {
            return Ok(None);
        }
        let failure = self.build(tainted.as_deref())?;
        self.has_run();
        Ok(failure.map(|why| self.blame_unchanged(&why)))
    }

    /// Takes a guard out, runs its suite, and puts it back. The suite has been proved.
    pub fn audit(&mut self, guard: &NamedGuard, last_time: LastTime) -> io::Result<Judgement> {
        if let Some(failure) = self.clear_for(&guard.suite)? {
            return Ok(failure);
        }
        let copy = &self.context.copy;
        let edit = if copy.holds(&guard.file) {
            Edit::of(guard, &copy.dir)
        } else {
            Err(leaves_the_copy(&guard.file))
        };
        let edit = match edit {
            Ok(edit) => edit,
            Err(why) => return Ok(Judgement::new(Verdict::Invalid, why)),
        };
        self.rewrite(&guard.file, &edit.after)?;
        let judgement = match self.build(guard.suite.build.as_deref())? {
            Some(failure) => failure,
            None => self.judge(&guard.suite, last_time, None)?,
        };
        self.has_run();
        self.rewrite(&guard.file, &edit.before)?;
        Ok(judgement)
    }

    /// Runs a suite on the copy as it is, changed and built, until something catches the change.
    /// `mutant` is that change, unless it is a named guard's.
    pub fn judge(
        &mut self,
        suite: &Suite,
        last_time: LastTime,
        mutant: Option<&Change>,
    ) -> io::Result<Judgement> {
        let mut witnesses = match self.witnesses(suite) {
            Ok(witnesses) => witnesses,
            Err(why) => return Ok(Judgement::new(Verdict::Invalid, why)),
        };
        // A named guard's scenarios come first, since the report says whether they are enough.
        witnesses.sort_by_cached_key(|witness| {
            let nearness = mutant.map(|mutant| Reverse(self.nearest_catch(witness, mutant)));
            let took = mutant.map(|_| self.took(suite, witness));
            (!self.caught_last_time(witness, last_time), nearness, took)
        });
        self.judged += 1;
        // A single test that is slow at its first turn goes to the back, for its whole limit: one
        // that hangs must not keep another from failing.
        let mut turns = VecDeque::from_iter(witnesses.iter().map(|it| (it, it.is_single_test())));
        let mut worst = Judgement::new(Verdict::Survived, "");
        let mut missed_by = Vec::new();
        let (mut slow, mut hangs) = (0, 0);
        while let Some((witness, is_hurried)) = turns.pop_front() {
            // A test would fail too, and only because the program is broken.
            let is_broken = mutant.is_none() && worst.verdict == Verdict::Invalid;
            if hangs == MOST_HANGS || (is_broken && matches!(witness, Witness::Test(_))) {
                break;
            }
            if let Some(failure) = self.build_for(witness)? {
                worst = max_by_key(worst, failure, |each| each.verdict);
                if witness.is_single_test() {
                    break;
                }
                continue;
            }
            let took = self.took(suite, witness);
            let usual = Duration::from_secs(10 * took.as_secs()).max(SHORTEST_LIMIT);
            let limit = suite.timeout.unwrap_or(usual);
            let patience = limit.min(Duration::from_secs(1) + 3 * took);
            let first_limit = if is_hurried { patience } else { limit };
            let mut judgement = self.run(witness, Task::Search(last_time), first_limit)?;
            match judgement.verdict {
                Verdict::Caught => judgement = self.confirm(witness, limit, judgement)?,
                Verdict::Timeout if is_hurried => {
                    slow += 1;
                    let place = if slow == MANY_SLOW { 0 } else { turns.len() };
                    turns.insert(place, (witness, false));
                    continue;
                }
                Verdict::Timeout => hangs += usize::from(witness.is_single_test()),
                _ => {}
            }
            if judgement.verdict == Verdict::Inconclusive && self.context.is_stopped() {
                return Ok(judgement);
            }
            let news = judgement.missed_by.pop();
            missed_by.extend(news.filter(|label| !missed_by.contains(label)));
            worst = max_by_key(worst, judgement, |each| each.verdict);
            if worst.verdict == Verdict::Caught {
                let catches = self.catches.entry(witness.clone()).or_default();
                catches.extend(mutant.map(|mutant| (self.judged, mutant.clone())));
                break;
            }
        }
        Ok(Judgement { missed_by, ..worst })
    }

    fn run(&self, witness: &Witness, task: Task, limit: Duration) -> io::Result<Judgement> {
        let judgement = match witness {
            Witness::Scenario(path) => scenario::judge(self.context, path, task, limit),
            Witness::Test(test) => test::judge(self.context, test, limit)?,
        };
        tracing::debug!(witness = %witness.label(), verdict = %judgement.verdict, "ran");
        Ok(judgement)
    }

    /// A witness that fails now and then would catch every change sooner or later.
    fn confirm(&self, by: &Witness, limit: Duration, catch: Judgement) -> io::Result<Judgement> {
        if self.run(by, Task::Repeat(&catch), limit)?.verdict == Verdict::Caught {
            return Ok(catch);
        }
        let why = "it failed once, but not when it was run again";
        Ok(Judgement {
            witness: catch.witness,
            story: catch.story,
            ..Judgement::new(Verdict::Inconclusive, why)
        })
    }

    /// How long it took on the unchanged copy.
    fn took(&self, suite: &Suite, witness: &Witness) -> Duration {
        let question = (suite.build.clone(), Some(witness.clone()));
        match self.proofs.get(&question) {
            Some(Ok(took)) => *took,
            _ => Duration::ZERO,
        }
    }

    /// Mutants that lie close together are mostly caught by the same witness. This is greater the
    /// nearer its nearest catch is, and then the later. A single test is too narrow for a catch in
    /// another file to say anything.
    fn nearest_catch(&self, witness: &Witness, mutant: &Change) -> Option<impl Ord + use<>> {
        let closeness = |(turn, caught): &(usize, Change)| {
            let lines = caught.line.zip(mutant.line);
            let distance = lines.map(|(a, b)| Reverse(a.abs_diff(b)));
            (distance.filter(|_| caught.file == mutant.file), *turn)
        };
        let nearest = self.catches.get(witness)?.iter().map(closeness).max();
        nearest.filter(|(distance, _)| distance.is_some() || !witness.is_single_test())
    }

    fn caught_last_time(&self, witness: &Witness, last_time: LastTime) -> bool {
        let (Witness::Scenario(path), Some((digest, _))) = (witness, last_time) else {
            return false;
        };
        let path = self.context.copy.dir.join(path);
        let scenario = Loader::new(self.context.options.allow_remote).file(&path);
        scenario.is_ok_and(|scenario| scenario.digest == *digest)
    }
}

fn leaves_the_copy(path: &Path) -> String {
    let path = path.display();
    format!("a symbolic link takes {path} out of the copy; make `root` a folder that holds it")
}
