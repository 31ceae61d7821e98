//! What every page has: its frame, and the tables that hold its texts.

use std::collections::HashMap;
use std::io::{self, Write};

use atmostonce_model::{Printed, Story};
use serde::Serialize;

use crate::text;

const HEAD: &str = include_str!("head.html");
const STYLE: &str = include_str!("style.css");
const PARTS: &str = include_str!("parts.js");

pub(crate) fn page(
    out: &mut dyn Write,
    report: &impl Serialize,
    tables: &Tables,
    scripts: &[&str],
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Data<'a, R> {
        report: &'a R,
        texts: &'a [String],
        steps: &'a [StepEntry],
    }

    // `<` can only be inside a JSON string, and without it nothing can end the element.
    let data = serde_json::to_string(&Data {
        report,
        texts: &tables.texts,
        steps: &tables.steps,
    })?
    .replace('<', "\\u003c");
    let scripts = scripts.concat();
    writeln!(out, "{HEAD}<style>\n{STYLE}</style>")?;
    writeln!(
        out,
        r#"<script type="application/json" id="data">{data}</script>"#
    )?;
    writeln!(out, "<script>\n{PARTS}{scripts}</script>\n</html>")
}

/// A place in [`Tables::texts`].
pub(crate) type Text = usize;

/// The process, the link, the operation, the result, and whether a fault struck.
type StepEntry = (Text, Option<Text>, Text, Text, bool);

/// Places in [`Tables::steps`], and who printed what.
pub(crate) type StoryEntry = (Vec<usize>, Vec<(Text, Text)>);

/// Thousands of trials say much the same, so each text and each step is stored once.
#[derive(Default)]
pub(crate) struct Tables {
    texts: Vec<String>,
    text_places: HashMap<String, Text>,
    steps: Vec<StepEntry>,
    step_places: HashMap<StepEntry, usize>,
}

impl Tables {
    pub(crate) fn text(&mut self, written: &str) -> Text {
        if let Some(place) = self.text_places.get(written) {
            return *place;
        }
        self.text_places
            .insert(written.to_owned(), self.texts.len());
        self.texts.push(text::block(written));
        self.texts.len() - 1
    }

    pub(crate) fn texts(&mut self, all: impl IntoIterator<Item: ToString>) -> Vec<Text> {
        Vec::from_iter(all.into_iter().map(|each| self.text(&each.to_string())))
    }

    pub(crate) fn story(&mut self, story: &Story) -> StoryEntry {
        let mut steps = Vec::new();
        for step in &story.steps {
            let link = step.link.as_ref().map(|link| self.text(link));
            let entry = (
                self.text(&step.process),
                link,
                self.text(&step.what),
                self.text(&step.result),
                step.fault,
            );
            steps.push(*self.step_places.entry(entry).or_insert_with(|| {
                self.steps.push(entry);
                self.steps.len() - 1
            }));
        }
        let printed = |it: &Printed| (self.text(&it.source), self.text(&it.text));
        (steps, story.output.iter().map(printed).collect())
    }
}
