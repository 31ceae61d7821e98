//! The page of a run.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use atmostonce_model::{Fault, Finding, Plan, Trial, TrialVerdict, Verdict};
use serde::Serialize;

use super::page::{StoryEntry, Tables, Text, page};
use crate::record::unaccepted;
use crate::text::shell_word;
use crate::{Record, Replay, Saved, Source, summary};

#[derive(Serialize)]
struct Scenario {
    name: Text,
    #[serde(with = "crate::format")]
    verdict: Verdict,
    summary: Option<Text>,
    /// What fails the run, but is in no trial.
    problems: Vec<(Text, Option<StoryEntry>)>,
    notes: Vec<Text>,
    points: Vec<Text>,
    kinds: Vec<Text>,
    findings: Vec<FindingEntry>,
    trials: Vec<TrialEntry>,
}

#[derive(Serialize)]
struct FindingEntry {
    trial: usize,
    mark: &'static str,
    message: Text,
    more: Vec<Text>,
}

#[derive(Serialize)]
struct TrialEntry {
    /// Each fault in full, then its kind and its point.
    faults: Vec<[Text; 3]>,
    mark: &'static str,
    remarks: Vec<Text>,
    story: Option<StoryEntry>,
    /// The words of the command that replays it.
    replay: Vec<Text>,
}

/// Each record comes with its replay files, which are in `folder`.
pub(crate) fn run(
    out: &mut dyn Write,
    records: &[Record],
    replays: &[Vec<Saved>],
    folder: &Path,
) -> io::Result<()> {
    let mut tables = Tables::default();
    let each =
        |(record, replays): (&Record, &Vec<Saved>)| scenario(record, replays, folder, &mut tables);
    let scenarios: Vec<Scenario> = records.iter().zip(replays).map(each).collect();
    let scripts = [include_str!("grid.js"), include_str!("run.js")];
    page(out, &scenarios, &tables, &scripts)
}

fn scenario(record: &Record, replays: &[Saved], folder: &Path, tables: &mut Tables) -> Scenario {
    let outcome = &record.outcome;
    let findings = outcome.findings();
    let saved: HashMap<&Plan, &String> = replays.iter().map(|it| (it.plan, &it.path)).collect();
    let news = unaccepted(&findings);
    let plans = outcome.trials.iter().map(|trial| &trial.plan);
    let places: HashMap<&Plan, usize> = plans.zip(0..).collect();

    let entry = |each: &Finding| finding(each, places[&each.trial.plan], tables);
    let mut entries = Vec::from_iter(findings.iter().map(entry));
    for trial in &outcome.trials {
        let entry = |message: String| FindingEntry {
            trial: places[&trial.plan],
            mark: "failed",
            message: tables.text(&message),
            more: Vec::new(),
        };
        entries.extend(mismatches(trial).map(entry));
    }
    let trials = outcome.trials.iter().map(|each| {
        let replay = match saved.get(&each.plan) {
            Some(path) => vec![Replay::command(&folder.join(path))],
            None => command(record, &each.plan),
        };
        trial(each, news.contains_key(&each.plan), &replay, tables)
    });
    let trials = trials.collect();

    let name = tables.text(&outcome.name);
    let summary = summary::closing(outcome).map(|sentence| tables.text(&sentence));
    let left_out = summary::left_out(outcome).into_iter();
    let mut notes = Vec::from_iter(left_out.map(|line| format!("Left out: {line}")));
    let mut problems = Vec::new();
    if let Some(problem) = &outcome.problem {
        let why = tables.text(&problem.message);
        problems.push((why, problem.story.as_ref().map(|it| tables.story(it))));
        notes.extend(problem.notes.clone());
    }
    for accept in outcome.stale_accepts().into_iter().map(summary::accept) {
        let why = format!("No finding needs this accept any more, so remove it: {accept}");
        problems.push((tables.text(&why), None));
    }
    notes.extend(summary::notes(outcome));
    Scenario {
        name,
        verdict: outcome.verdict(),
        summary,
        problems,
        notes: tables.texts(notes),
        points: tables.texts(&outcome.points),
        kinds: tables.texts(&outcome.kinds),
        findings: entries,
        trials,
    }
}

fn finding(finding: &Finding, trial: usize, tables: &mut Tables) -> FindingEntry {
    let violation = finding.violation;
    let accepted = finding.accepted;
    let mut more = Vec::from_iter(accepted.map(|it| format!("Accepted: {}", it.reason)));
    more.extend(summary::also(finding));
    more.extend(violation.hints.clone());
    if finding.trial.confirmed == Some(false) {
        more.push("It did not repeat on its own.".into());
    }
    FindingEntry {
        trial,
        mark: accepted.map_or("failed", |_| "accepted"),
        message: tables.text(&format!("{}: {}", violation.check, violation.message)),
        more: tables.texts(more),
    }
}

fn mismatches(trial: &Trial) -> impl Iterator<Item = String> {
    let all = trial.mismatches.iter();
    all.map(|(name, why)| format!("case \"{name}\" did not match: {why}"))
}

fn trial(trial: &Trial, is_news: bool, replay: &[String], tables: &mut Tables) -> TrialEntry {
    let mark = match trial.verdict {
        _ if is_news || !trial.mismatches.is_empty() => "failed",
        TrialVerdict::Failed => "accepted",
        TrialVerdict::Held => "held",
        TrialVerdict::Unreached => "unreached",
        TrialVerdict::Untried => "untried",
        TrialVerdict::Error => "error",
    };
    let violations = trial.violations.iter();
    let mut remarks = Vec::from_iter(violations.map(|it| format!("{}: {}", it.check, it.message)));
    remarks.extend(mismatches(trial));
    remarks.extend(trial.error.iter().chain(&trial.doubt).cloned());
    remarks.extend(trial.notes.clone());
    let effects = trial.effects.iter().take(20);
    remarks.extend(effects.map(|(name, count)| format!("Effect \"{name}\": {count}")));
    let claims = trial.claims.iter().take(20);
    remarks.extend(claims.map(|(name, claim)| format!("Claim \"{name}\": {claim}")));
    if trial.abridged {
        remarks.push("Its other effects and claims were not kept.".into());
    }
    let texts = |it: &Fault| [it.to_string(), it.kind.to_string(), it.at.to_string()];
    let places = |texts: [String; 3]| texts.map(|text| tables.text(&text));
    TrialEntry {
        faults: trial.plan.faults().map(texts).map(places).collect(),
        mark,
        remarks: tables.texts(remarks),
        story: trial.story.as_ref().map(|story| tables.story(story)),
        replay: tables.texts(replay),
    }
}

/// Replays a trial that has no replay file. It comes in pieces, most of which the other trials
/// share.
fn command(record: &Record, plan: &Plan) -> Vec<String> {
    if let (Source::File(path), 1..) = (&record.source, plan.depth()) {
        let saved = &record.options;
        let options: [(&str, &[String]); 5] = [
            ("--clock", saved.clock.as_slice()),
            ("--stall", saved.stall.as_slice()),
            ("--timeout", saved.timeout.as_slice()),
            ("--ignore", &saved.ignore),
            ("--allow", &saved.allow),
        ];
        let options = options.into_iter().flat_map(|(flag, values)| {
            values
                .iter()
                .map(move |value| format!("{flag} {}", shell_word(value)))
        });
        let faults = plan
            .texts()
            .into_iter()
            .map(|fault| format!("--fault {}", shell_word(&fault)));
        let start = format!("atmostonce run {}", shell_word(&path.to_string_lossy()));
        return [start]
            .into_iter()
            .chain(faults)
            .chain(options)
            .chain(["--out reports/replay".into()])
            .collect();
    }
    // There is no file to name, so the replay itself goes on the command line.
    let replay = serde_json::to_string(&record.replay(&Plan::default(), None)).unwrap_or_default();
    let (before, after) = replay.split_once("\"faults\":[]").unwrap_or_default();
    let faults = format!("\"faults\":{}", serde_json::json!(plan));
    let [before, faults, after] =
        [before, &faults, after].map(|text| format!("'{}'", text.replace('\'', "'\\''")));
    vec![
        format!("printf %s {before}"),
        faults,
        format!("{after} | atmostonce replay /dev/stdin"),
    ]
}
