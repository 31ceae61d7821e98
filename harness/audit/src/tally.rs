//! Chooses what to audit, and gathers the results.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use atmostonce_links::{fingerprint, redactor};
use atmostonce_model::{Plan, words};
use atmostonce_report::Folder;
use atmostonce_report::audit::{
    self, Audit, Change, Guard, Judgement, Memory, Policy, Verdict, terminal,
};

use crate::context::Context;
use crate::error::Error;
use crate::file::{Project, Suite};
use crate::options::Options;
use crate::verdict_cache::VerdictCache;

/// A named guard or a mutant, before it has a verdict.
pub struct Candidate {
    /// Its place among all of them.
    pub index: usize,
    pub name: String,
    pub change: Change,
}

/// The indexes of the names that `--only` and `--shard` choose.
pub fn choose(names: &[&str], options: &Options) -> Result<Vec<usize>, Error> {
    let matches = |only: &str, name: &str| {
        if names.contains(&only) {
            name == only
        } else {
            name.contains(only)
        }
    };
    if options.only.iter().any(|only| only.trim().is_empty()) {
        return Err(Error::Other(
            "--only names no guard; is a variable unset?".into(),
        ));
    }
    if let Some(only) = options
        .only
        .iter()
        .find(|only| !names.iter().any(|name| matches(only, name)))
    {
        return Err(Error::Other(format!(
            "--only: no name has `{only}` in it; {}",
            words::suggest(only, names)
        )));
    }
    let named = |at: &usize| {
        options.only.is_empty() || options.only.iter().any(|only| matches(only, names[*at]))
    };
    let (skipped, every) = options.shard.map_or((0, 1), |shard| {
        (shard.index as usize - 1, shard.of as usize)
    });
    Ok((0..names.len())
        .filter(named)
        .skip(skipped)
        .step_by(every)
        .collect())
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
            in_full: false,
        })
    }

    /// The indexes of the names to audit.
    pub fn choose(&mut self, names: &[&str]) -> Result<Vec<usize>, Error> {
        let parts = [
            &self.project.text,
            &names.join("\n"),
            &self.options.only.join("\n"),
        ];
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
        // An audit of hours may be killed.
        self.save()
    }

    /// What was known of it before is still the latest.
    pub fn record_untried(&mut self, it: &Candidate) {
        let why = "the audit was stopped before this was judged";
        let mut guard = self.guard(
            it,
            Judgement::new(Verdict::Inconclusive, why),
            Duration::ZERO,
        );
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
            self.options
                .frontend
                .print(&terminal::guard(guard, self.in_full));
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
    let Judgement {
        message,
        story,
        witness,
        missed_by,
        ..
    } = &mut guard.judgement;
    let mut texts = vec![&mut guard.change.find, &mut guard.change.replace, message];
    texts.extend(witness.iter_mut().chain(missed_by));
    if let Some(story) = story {
        texts.extend(
            story
                .steps
                .iter_mut()
                .flat_map(|step| [&mut step.what, &mut step.result]),
        );
        texts.extend(story.output.iter_mut().map(|printed| &mut printed.text));
    }
    texts
        .into_iter()
        .for_each(|text| *text = redactor().text(text));
}

fn seconds(took: Duration) -> f64 {
    took.as_millis() as f64 / 1000.0
}
