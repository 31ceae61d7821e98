//! An audit's `index.html`, which is made of the same parts as a run's.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::guard::{Catcher, Guard, Verdict};
use super::report::Audit;
use crate::Replay;
use crate::html::{StoryEntry, Tables, Text, page};

#[derive(Serialize)]
struct Report {
    summary: Text,
    guards: Vec<GuardEntry>,
}

#[derive(Serialize)]
struct GuardEntry {
    name: Text,
    mark: Verdict,
    by: Option<Catcher>,
    check: Option<Text>,
    place: Text,
    diff: Text,
    reasons: Vec<Text>,
    story: Option<StoryEntry>,
    command: Text,
    replay: Option<Text>,
}

pub(super) fn write(out: &mut dyn Write, audit: &Audit, folder: &Path) -> io::Result<()> {
    let mut tables = Tables::default();
    let entry = |each| guard(each, folder, &mut tables);
    let guards = audit.guards.iter().map(entry).collect();
    let summary = [&[audit.summary()], &audit.objections[..]].concat();
    let report = Report {
        summary: tables.text(&summary.join(" ")),
        guards,
    };
    page(out, &report, &tables, &[include_str!("page.js")])
}

fn guard(guard: &Guard, folder: &Path, tables: &mut Tables) -> GuardEntry {
    let judgement = &guard.judgement;
    let replay = guard.replay.as_ref().map(|path| folder.join(path));
    GuardEntry {
        name: tables.text(&guard.name),
        mark: judgement.verdict,
        by: judgement.caught_by,
        check: judgement.check.as_ref().map(|check| tables.text(check)),
        place: tables.text(&guard.change.place()),
        diff: tables.text(&guard.change.diff()),
        reasons: tables.texts(guard.reasons()),
        story: judgement.story.as_ref().map(|story| tables.story(story)),
        command: tables.text(&guard.command),
        replay: replay.map(|path| tables.text(&Replay::command(&path))),
    }
}
