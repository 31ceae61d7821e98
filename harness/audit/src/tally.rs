//! Chooses what to audit, and gathers the results.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use atmostonce_links::{fingerprint, redactor};
use atmostonce_model::{Plan, Shard, words};
use atmostonce_report::Folder;
use atmostonce_report::audit::{
    self, Audit, Change, Guard, Judgement, Memory, Policy, Verdict, terminal,
};

use crate::context::Context;
use crate::error::Error;
use crate::file::{Project, Suite};
use crate::options::Options;
use crate::verdict_cache::VerdictCache;

/// How much of an audit's work is lost if it is killed. The verdict cache is written whole, which
/// takes longer than many a mutant.
const UNSAVED: Duration = Duration::from_secs(5);

/// A named guard or a mutant, before it has a verdict.
pub struct Candidate {
    /// Its place among all of them.
    pub index: usize,
    pub name: String,
    pub change: Change,
}

/// The indexes of the names that `--only` and `--shard` choose.
pub fn choose(names: &[&str], options: &Options) -> Result<Vec<usize>, Error> {
    let mut named = BTreeSet::new();
    for only in options.only {
        if only.trim().is_empty() {
            return Err(Error::Other(
                "--only names no guard; is a variable unset?".into(),
            ));
        }
        let is_whole = names.contains(&only.as_str());
        let matches = |name: &str| name == only || (!is_whole && name.contains(only));
        if !names.iter().any(|name| matches(name)) {
            let fix = words::suggest(only, names);
            return Err(format!("--only: no name has `{only}` in it; {fix}").into());
        }
        named.extend((0..names.len()).filter(|at| matches(names[*at])));
    }
    if options.only.is_empty() {
        named.extend(0..names.len());
    }
    let Shard { index, of } = options.shard.unwrap_or(Shard { index: 1, of: 1 });
    let share = named.into_iter().skip(index as usize - 1);
    Ok(share.step_by(of as usize).collect())
}

pub struct Tally<'a> {
    project: &'a Project,
    options: &'a Options<'a>,
    folder: Folder,
    audit: Audit,
    cache: Option<VerdictCache<'a>>,
    /// Every name, chosen or not.
    known: HashSet<String>,
    started: Instant,
    saved: Option<Instant>,
    /// Whether a guard that was caught is shown with its timeline.
    in_full: bool,
}

impl<'a> Tally<'a> {
    pub fn start(
        project: &'a Project,
        options: &'a Options,
        cargo_mutants: Option<String>,
    ) -> Result<Tally<'a>, Error> {
        let folder = Folder::prepare(options.out)?;
        let last = audit::read(options.out)?
            .filter(|last| last.cargo_mutants.is_some() == options.cargo_mutants);
        if options.survivors && last.is_none() {
            let out = options.out.display();
            return Err(Error::Other(format!(
                "--survivors: {out} has no earlier audit of this kind; name its folder with --out"
            )));
        }
        let mut audit = Audit::new(String::new(), options.shard, cargo_mutants);
        audit.earlier = last.as_ref().map_or_else(BTreeMap::new, Audit::memories);
        Ok(Tally {
            project,
            options,
            folder,
            audit,
            cache: VerdictCache::open(project, options.cargo_mutants)?,
            known: HashSet::new(),
            started: Instant::now(),
            saved: None,
            in_full: false,
        })
    }

    /// Notes that a sample leaves out so many mutants.
    pub fn leave_out(&mut self, mutants: usize) {
        self.audit.unsampled += mutants;
    }

    /// The indexes of the names to audit.
    pub fn choose(&mut self, names: &[&str]) -> Result<Vec<usize>, Error> {
        let only = self.options.only.join("\n");
        let parts = [&self.project.text, &names.join("\n"), &only];
        self.audit.digest = format!("{:016x}", fingerprint(&parts.map(String::as_bytes)));
        self.known = names.iter().map(|name| name.to_string()).collect();
        if self.options.cargo_mutants {
            self.audit.policy = self.policy(names);
        }
        let is_uncaught =
            |memory: &Memory| !matches!(memory.verdict, Verdict::Caught | Verdict::Invalid);
        // A mutant's name has its line in it, and a guard may be renamed.
        let earlier = &mut self.audit.earlier;
        let lost = earlier.extract_if(.., |name, _| !self.known.contains(name));
        let has_lost_one = lost.filter(|(_, memory)| is_uncaught(memory)).count() > 0;
        let mut chosen = choose(names, self.options)?;
        if self.options.survivors {
            chosen.retain(|at| earlier.get(names[*at]).map_or(has_lost_one, is_uncaught));
        }
        self.in_full = chosen.len() == 1;
        Ok(chosen)
    }

    fn policy(&self, names: &[&str]) -> Policy {
        let mut survivors = self.project.survivors.clone();
        for survivor in survivors.iter_mut().flatten() {
            survivor.alike = names.iter().filter(|name| survivor.is_for(name)).count();
        }
        Policy {
            mutants: names.len(),
            threshold: self.project.threshold,
            survivors,
        }
    }

    /// The scenario and the plan that caught this change last time.
    pub fn last_time(&self, name: &str) -> Option<&(String, Plan)> {
        self.audit.earlier.get(name)?.plan.as_ref()
    }

    /// Records the verdict from the cache. Returns whether there was one.
    pub fn recall(
        &mut self,
        context: &Context,
        it: &Candidate,
        suite: &Suite,
    ) -> Result<bool, Error> {
        let Some(cache) = &mut self.cache else {
            return Ok(false);
        };
        let Some(judgement) = cache.look_up(context, &it.name, &it.change, suite)? else {
            return Ok(false);
        };
        let mut guard = self.guard(it, judgement, Duration::ZERO);
        guard.cached = true;
        self.add(guard);
        Ok(true)
    }

    pub fn record(
        &mut self,
        it: &Candidate,
        judgement: Judgement,
        took: Duration,
    ) -> Result<(), Error> {
        self.add(self.guard(it, judgement, took));
        if self.saved.is_none_or(|saved| saved.elapsed() > UNSAVED) {
            self.save()?;
            self.saved = Some(Instant::now());
        }
        Ok(())
    }

    /// What was known of it before is still the latest.
    pub fn record_untried(&mut self, it: &Candidate) {
        let why = "the audit was stopped before this was judged";
        let judgement = Judgement::new(Verdict::Inconclusive, why);
        let mut guard = self.guard(it, judgement, Duration::ZERO);
        guard.untried = true;
        self.audit.guards.push(guard);
    }

    fn add(&mut self, guard: Guard) {
        let number = guard.number;
        self.audit.earlier.remove(&guard.name);
        let is_missed = guard.is_missed();
        self.audit.guards.push(guard);
        if is_missed {
            // It may be an accepted survivor, and is then shown as one.
            self.audit.settle();
        }
        if let Some(guard) = self.audit.guards.iter().rfind(|it| it.number == number) {
            let text = terminal::guard(guard, self.in_full);
            self.options.frontend.print(&text);
        }
    }

    fn guard(&self, it: &Candidate, judgement: Judgement, took: Duration) -> Guard {
        let number = it.index + 1;
        let mut guard = Guard {
            name: it.name.clone(),
            number,
            change: it.change.clone(),
            replay: judgement.trial.as_ref().map(|_| Guard::replay_path(number)),
            judgement,
            command: self.options.frontend.command_for(&it.name),
            duration_s: seconds(took),
            untried: false,
            cached: false,
            accepted: None,
        };
        hide_credentials(&mut guard);
        guard
    }

    fn save(&self) -> Result<(), Error> {
        let save = |cache: &VerdictCache| cache.save(&self.audit.guards, &self.known);
        self.cache.as_ref().map_or(Ok(()), save)
    }

    /// The audit, and the folder for its reports.
    pub fn finish(mut self) -> Result<(Audit, Folder), Error> {
        // A later guard may have shown that an earlier one printed a credential.
        self.audit.guards.iter_mut().for_each(hide_credentials);
        self.audit.duration_s = seconds(self.started.elapsed());
        self.audit.settle();
        self.save()?;
        Ok((self.audit, self.folder))
    }
}

fn hide_credentials(guard: &mut Guard) {
    let judgement = &mut guard.judgement;
    let mut texts = vec![&mut guard.change.find, &mut guard.change.replace];
    texts.push(&mut judgement.message);
    texts.extend(judgement.witness.iter_mut().chain(&mut judgement.missed_by));
    if let Some(story) = &mut judgement.story {
        for step in &mut story.steps {
            texts.extend([&mut step.what, &mut step.result]);
        }
        texts.extend(story.output.iter_mut().map(|printed| &mut printed.text));
    }
    for text in texts {
        *text = redactor().text(text);
    }
}

fn seconds(took: Duration) -> f64 {
    took.as_millis() as f64 / 1000.0
}
