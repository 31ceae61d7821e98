//! What a user has narrowed a search to: `only`, `skip`, and each link's own `faults`. It applies
//! to every fault that a search plans, and to no plan that is pinned.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use wildmatch::WildMatch;

use crate::words::{self, Unreadable};
use crate::{FaultKind, Point, Trace};

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// If there are any, a point must match one.
    pub only: Vec<PointGlob>,
    pub skip: Vec<PointGlob>,
    /// By link, the kinds that are tried there in place of the scenario's.
    pub link_kinds: BTreeMap<String, Vec<FaultKind>>,
}

impl Selection {
    pub fn has(&self, point: &Point) -> bool {
        let any = |globs: &[PointGlob]| globs.iter().any(|glob| glob.matches(point));
        (self.only.is_empty() || any(&self.only)) && !any(&self.skip)
    }
}

/// Matches the names of points, or their first words. Case does not matter, and `PROCESS:` may be
/// left out.
#[derive(Debug, Clone)]
pub struct PointGlob {
    text: String,
    first_words: WildMatch,
}

impl PointGlob {
    fn matches(&self, point: &Point) -> bool {
        // With a space behind it, a whole name is also the first words of itself.
        let name = format!("{point} ").to_lowercase();
        let on_link = point.process.as_ref().and(name.split_once(':'));
        self.first_words.matches(&name)
            || on_link.is_some_and(|(_, rest)| self.first_words.matches(rest))
    }
}

impl FromStr for PointGlob {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        if text.is_empty() {
            return Err(Unreadable(
                "it is empty; write a glob over points, as in \"db *\"".to_owned(),
            ));
        }
        let first_words = WildMatch::new(&format!("{} *", text.to_lowercase()));
        Ok(PointGlob { text, first_words })
    }
}

impl fmt::Display for PointGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The globs that have matched no point so far, each with its key. Whoever wrote one believes that
/// it does something.
pub(crate) struct UnmatchedGlobs<'a>(Vec<(&'static str, &'a PointGlob)>);

impl<'a> UnmatchedGlobs<'a> {
    pub fn of(selection: &'a Selection) -> UnmatchedGlobs<'a> {
        let only = selection.only.iter().map(|glob| ("only", glob));
        let skip = selection.skip.iter().map(|glob| ("skip", glob));
        UnmatchedGlobs(only.chain(skip).collect())
    }

    pub fn look_at(&mut self, trace: &Trace) {
        self.0
            .retain(|(_, glob)| !trace.visits().any(|(_, visit)| glob.matches(&visit.point)));
    }

    pub fn complaint(&self, points: &[Point]) -> Option<String> {
        let (key, glob) = self.0.first()?;
        let names = Vec::from_iter(points.iter().map(Point::to_string));
        let example = words::nearest(&glob.text, names.iter().map(String::as_str))
            .or(names.first().map(String::as_str))
            .map(|name| format!(", such as `{name}`"));
        Some(format!(
            "`{key}` has \"{glob}\", which matches no point. `atmostonce points` lists them{}",
            example.unwrap_or_default()
        ))
    }
}
