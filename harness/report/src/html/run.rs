//! The page of a run.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use atmostonce_model::{Finding, Plan, Trial, TrialVerdict, Verdict};
use serde::Serialize;

use super::{StoryEntry, Tables, Text, page};
use crate::record::unaccepted;
use crate::text::shell_word;
use crate::{Record, Replay, Saved, Source, summary};

/// Beyond this size, trials that held come without their timelines, so that a browser can still
/// open the page.
const ROOM: usize = 32 * 1024 * 1024;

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
    page(
        out,
        &scenarios,
        &tables,
        &[include_str!("grid.js"), include_str!("run.js")],
    )
}

fn scenario(record: &Record, replays: &[Saved], folder: &Path, tables: &mut Tables) -> Scenario {
    let outcome = &record.outcome;
    let findings = outcome.findings();
    let saved: HashMap<&Plan, &String> = replays
        .iter()
        .map(|saved| (saved.plan, &saved.path))
        .collect();
    let news = unaccepted(&findings);
    let places: HashMap<&Plan, usize> = outcome
        .trials
        .iter()
        .map(|trial| &trial.plan)
        .zip(0..)
        .collect();

    let mut entries: Vec<_> = findings
        .iter()
        .map(|each| finding(each, places[&each.trial.plan], tables))
        .collect();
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

    let stale = outcome.stale_accepts().into_iter().map(summary::accept);
    let stale = stale.map(|accept| {
        (
            format!("No finding needs this accept any more, so remove it: {accept}"),
            None,
        )
    });
    let problem = outcome
        .problem
        .iter()
        .map(|problem| (problem.message.clone(), problem.story.as_ref()));
    let left_out = summary::left_out(outcome)
        .into_iter()
        .map(|line| format!("Left out: {line}"));
    let hints = outcome
        .problem
        .iter()
        .flat_map(|problem| problem.notes.clone());
    Scenario {
        name: tables.text(&outcome.name),
        verdict: outcome.verdict(),
        summary: summary::closing(outcome).map(|sentence| tables.text(&sentence)),
        problems: problem
            .chain(stale)
            .map(|(why, story)| (tables.text(&why), story.map(|it| tables.story(it))))
            .collect(),
        notes: left_out
            .chain(hints)
            .chain(summary::notes(outcome))
            .map(|note| tables.text(&note))
            .collect(),
        points: outcome
            .points
            .iter()
            .map(|point| tables.text(&point.to_string()))
            .collect(),
        kinds: outcome.kinds.iter().map(|kind| tables.text(kind)).collect(),
        findings: entries,
        trials,
    }
}

fn finding(finding: &Finding, trial: usize, tables: &mut Tables) -> FindingEntry {
    let violation = finding.violation;
    let accepted = finding
        .accepted
        .map(|accept| format!("Accepted: {}", accept.reason));
    let doubt = (finding.trial.confirmed == Some(false))
        .then(|| "It did not repeat on its own.".to_owned());
    let more = accepted
        .into_iter()
        .chain(summary::also(finding))
        .chain(violation.hints.iter().cloned())
        .chain(doubt);
    FindingEntry {
        trial,
        mark: if finding.accepted.is_some() {
            "accepted"
        } else {
            "failed"
        },
        message: tables.text(&format!("{}: {}", violation.check, violation.message)),
        more: more.map(|line| tables.text(&line)).collect(),
    }
}

fn mismatches(trial: &Trial) -> impl Iterator<Item = String> {
    trial
        .mismatches
        .iter()
        .map(|(name, why)| format!("case \"{name}\" did not match: {why}"))
}

fn trial(trial: &Trial, is_news: bool, replay: &[String], tables: &mut Tables) -> TrialEntry {
    let mark = match trial.verdict {
        _ if is_news || !trial.mismatches.is_empty() => "failed",
        TrialVerdict::Failed => "accepted",
        TrialVerdict::Held => "held",
        TrialVerdict::Unreached => "unreached",
        TrialVerdict::Error => "error",
    };
    let violations = trial
        .violations
        .iter()
        .map(|violation| format!("{}: {}", violation.check, violation.message));
    let effects = trial
        .effects
        .iter()
        .map(|(name, count)| format!("Effect \"{name}\": {count}"));
    let claims = trial
        .claims
        .iter()
        .map(|(name, claim)| format!("Claim \"{name}\": {claim}"));
    let said = trial
        .error
        .iter()
        .chain(&trial.doubt)
        .chain(&trial.notes)
        .cloned();
    let remarks = violations
        .chain(mismatches(trial))
        .chain(said)
        .chain(effects.take(20))
        .chain(claims.take(20));
    let faults = trial.plan.faults().map(|fault| {
        [
            fault.to_string(),
            fault.kind.to_string(),
            fault.at.to_string(),
        ]
    });
    let fits = mark != "held" || tables.bytes < ROOM;
    TrialEntry {
        faults: faults
            .map(|texts| texts.map(|text| tables.text(&text)))
            .collect(),
        mark,
        remarks: remarks.map(|remark| tables.text(&remark)).collect(),
        story: trial
            .story
            .as_ref()
            .filter(|_| fits)
            .map(|story| tables.story(story)),
        replay: replay.iter().map(|word| tables.text(word)).collect(),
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
    let faults = format!(
        "\"faults\":{}",
        serde_json::to_string(plan).unwrap_or_default()
    );
    let [before, faults, after] =
        [before, &faults, after].map(|text| format!("'{}'", text.replace('\'', "'\\''")));
    vec![
        format!("printf %s {before}"),
        faults,
        format!("{after} | atmostonce replay /dev/stdin"),
    ]
}
