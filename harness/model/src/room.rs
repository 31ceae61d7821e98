//! Keeps a long run's memory and reports bounded.
//!
//! A trial lists every effect and claim, and has a timeline. With thousands of effects in each of
//! thousands of trials, that outgrows any machine. So each of these has a fixed room, which the
//! trials that run first get. Later ones keep their verdict, and what findings are made of.

use std::collections::{HashMap, HashSet};

use crate::finding::Symptom;
use crate::{Story, Trial, TrialVerdict, Violation};

/// The bytes that are left for each kind of detail.
pub(crate) struct Room {
    lists: usize,
    held_stories: usize,
    other_stories: usize,
    /// The depth and rank of the simplest trial so far with each symptom, accepted or not. A
    /// finding is shown with that one.
    simplest: HashMap<(Symptom, bool), (usize, Vec<u32>)>,
}

impl Room {
    pub fn of(bytes: usize) -> Room {
        Room {
            lists: bytes / 3,
            held_stories: bytes / 3,
            other_stories: bytes / 3,
            simplest: HashMap::new(),
        }
    }

    /// Takes out of a trial what there is no room for.
    pub fn fit(&mut self, trial: &mut Trial, is_news: bool) {
        let is_shown = |violation| self.is_simplest(trial, violation, is_news);
        let shown = Vec::from_iter(trial.violations.iter().map(is_shown));
        let stories = match trial.verdict {
            TrialVerdict::Held => &mut self.held_stories,
            _ => &mut self.other_stories,
        };
        if !take(stories, trial.story.as_deref().map_or(0, story_size)) && !shown.contains(&true) {
            trial.story = None;
        }
        if !take(&mut self.lists, lists_size(trial)) {
            abridge(trial, shown);
        }
    }

    fn is_simplest(&mut self, trial: &Trial, violation: &Violation, is_news: bool) -> bool {
        let key = (Symptom::of(&trial.plan, violation), is_news);
        let place = (trial.plan.depth(), trial.rank.clone());
        let is_simplest = self.simplest.get(&key).is_none_or(|known| place < *known);
        if is_simplest {
            self.simplest.insert(key, place);
        }
        is_simplest
    }
}

/// Every check that was broken stays broken, so no verdict and no accept changes.
fn abridge(trial: &mut Trial, shown: Vec<bool>) {
    let mut checks = HashSet::new();
    let all = std::mem::take(&mut trial.violations).into_iter().zip(shown);
    for (violation, is_shown) in all {
        if checks.insert(violation.check) || is_shown {
            trial.violations.push(violation);
        }
    }
    let violations = &trial.violations;
    let is_wrong = |name: &String| violations.iter().any(|it| it.effect.as_ref() == Some(name));
    trial.effects.retain(|(name, _)| is_wrong(name));
    trial.effects.shrink_to_fit();
    trial.claims.retain(|(name, _)| is_wrong(name));
    trial.claims.shrink_to_fit();
    trial.abridged = true;
}

fn take(left: &mut usize, size: usize) -> bool {
    left.checked_sub(size).map(|rest| *left = rest).is_some()
}

/// A string's bytes, its handle, and what the allocator adds.
fn text_size(text: &str) -> usize {
    text.len() + 2 * size_of::<String>()
}

fn lists_size(trial: &Trial) -> usize {
    let effects = trial.effects.iter().map(|(name, _)| name);
    let claims = trial.claims.iter().map(|(name, _)| name);
    let violations = trial.violations.iter();
    let violations = violations.flat_map(|it| it.hints.iter().chain([&it.message]));
    effects
        .chain(claims)
        .chain(violations)
        .map(|text| text_size(text))
        .sum()
}

fn story_size(story: &Story) -> usize {
    let steps = story.steps.iter();
    let steps = steps.flat_map(|it| {
        [&it.process, &it.what, &it.result]
            .into_iter()
            .chain(&it.link)
    });
    let output = story.output.iter().map(|printed| &printed.text);
    steps.chain(output).map(|text| text_size(text)).sum()
}
