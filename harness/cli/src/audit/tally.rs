//! Chooses what to audit, and gathers the results.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use atmostonce_links::fingerprint;
use atmostonce_links::redactor;
use atmostonce_model::{Plan, words};
use atmostonce_report::Folder;
use atmostonce_report::audit::{Audit, Change, Guard, Judgement, Memory, Verdict, terminal};

use super::args::AuditArgs;
use crate::exit::Failure;
use crate::printer::print;

/// The indexes of the names that `--only` and `--shard` choose.
pub fn choose(names: &[&str], args: &AuditArgs) -> Result<Vec<usize>, Failure> {
    let matches = |only: &str, name: &str| {
        if names.contains(&only) {
            name == only
        } else {
            name.contains(only)
        }
    };
    if args.only.iter().any(|only| only.trim().is_empty()) {
        return Err(Failure(
            "--only names no guard; is a variable unset?".into(),
        ));
    }
    if let Some(only) = args
        .only
        .iter()
        .find(|only| !names.iter().any(|name| matches(only, name)))
    {
        return Err(Failure(format!(
            "--only: no name has `{only}` in it; {}",
            words::suggest(only, names)
        )));
    }
    let named =
        |at: &usize| args.only.is_empty() || args.only.iter().any(|only| matches(only, names[*at]));
    let (skipped, every) = args.shard.map_or((0, 1), |shard| {
        (shard.index as usize - 1, shard.of as usize)
    });
    Ok((0..names.len())
        .filter(named)
        .skip(skipped)
        .step_by(every)
        .collect())
}

pub struct Tally<'a> {
    args: &'a AuditArgs,
    folder: Folder,
    audit: Audit,
    started: Instant,
    /// Whether a guard that was caught is shown with its timeline.
    in_full: bool,
}

impl<'a> Tally<'a> {
    pub fn start(args: &'a AuditArgs, cargo_mutants: Option<String>) -> Result<Tally<'a>, Failure> {
        let folder = Folder::prepare(&args.out)?;
        let last = Audit::read(&args.out)?
            .filter(|last| last.cargo_mutants.is_some() == args.cargo_mutants);
        if args.survivors && last.is_none() {
            let out = args.out.display();
            return Err(Failure(format!(
                "--survivors: {out} has no earlier audit of this kind; name its folder with --out"
            )));
        }
        let mut audit = Audit::new(String::new(), args.shard, cargo_mutants);
        audit.earlier = last.as_ref().map_or_else(BTreeMap::new, Audit::memories);
        Ok(Tally {
            args,
            folder,
            audit,
            started: Instant::now(),
            in_full: false,
        })
    }

    /// The indexes of the names to audit. `text` is that of the guards file.
    pub fn choose(&mut self, names: &[&str], text: &str) -> Result<Vec<usize>, Failure> {
        let (all, only) = (names.join("\n"), self.args.only.join("\n"));
        self.audit.digest = format!(
            "{:016x}",
            fingerprint(&[text, &all, &only].map(str::as_bytes))
        );
        let known: std::collections::HashSet<&str> = names.iter().copied().collect();
        let at_large =
            |memory: &Memory| !matches!(memory.verdict, Verdict::Caught | Verdict::Invalid);
        // A mutant's name has its line in it, and a guard may be renamed.
        let lost = self
            .audit
            .earlier
            .extract_if(.., |name, _| !known.contains(name.as_str()));
        let lost: Vec<String> = lost
            .filter(|(_, memory)| at_large(memory))
            .map(|(name, _)| name)
            .collect();
        let mut chosen = choose(names, self.args)?;
        if self.args.survivors {
            let wanted = |memory: Option<&Memory>| memory.map_or(!lost.is_empty(), at_large);
            chosen.retain(|at| wanted(self.audit.earlier.get(names[*at])));
        }
        self.in_full = chosen.len() == 1;
        Ok(chosen)
    }

    /// The scenario and the plan that caught this change last time.
    pub fn last_time(&self, name: &str) -> Option<&(String, Plan)> {
        self.audit.earlier.get(name)?.plan.as_ref()
    }

    pub fn record(
        &mut self,
        index: usize,
        name: &str,
        change: Change,
        judgement: Judgement,
        took: Duration,
    ) {
        let guard = self.guard(index, name, change, judgement, took);
        print(&terminal::guard(&guard, self.in_full));
        self.audit.earlier.remove(name);
        self.audit.guards.push(guard);
    }

    /// What was known of it before is still the latest.
    pub fn record_untried(&mut self, index: usize, name: &str, change: Change) {
        let judgement = Judgement::new(
            Verdict::Inconclusive,
            "the audit was stopped before this was judged",
        );
        self.audit
            .guards
            .push(self.guard(index, name, change, judgement, Duration::ZERO));
    }

    fn guard(
        &self,
        index: usize,
        name: &str,
        change: Change,
        judgement: Judgement,
        took: Duration,
    ) -> Guard {
        let mut guard = Guard {
            name: name.to_owned(),
            number: index + 1,
            change,
            replay: judgement
                .trial
                .as_ref()
                .map(|_| Guard::replay_path(index + 1)),
            judgement,
            command: self.args.command_for(name),
            duration_s: seconds(took),
        };
        hide_credentials(&mut guard);
        guard
    }

    pub fn finish(mut self) -> (Audit, Folder) {
        self.audit.guards.sort_by_key(|guard| guard.number);
        // A later guard may have shown that an earlier one printed a credential.
        self.audit.guards.iter_mut().for_each(hide_credentials);
        self.audit.duration_s = seconds(self.started.elapsed());
        (self.audit, self.folder)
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
