//! Errors that point at the line.

use std::ops::Range;

use atmostonce_links::Redactor;
use atmostonce_model::words;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource};

/// A scenario that cannot be used. The text is complete: the cause, the line and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ScenarioError(pub(super) String);

/// What is wrong, and at which bytes of the file.
#[derive(Debug)]
pub(super) struct Flaw {
    pub span: Option<Range<usize>>,
    pub message: String,
}

impl Flaw {
    pub fn general(message: impl Into<String>) -> Flaw {
        Flaw { span: None, message: message.into() }
    }

    /// `file` is `None` for a scenario that was made from flags, whose lines the user has never seen.
    pub fn in_text(self, file: Option<&str>, text: &str) -> ScenarioError {
        const LONGEST_LINE: usize = 500;
        let Some(file) = file else { return ScenarioError(self.message) };
        let Some(span) = self.span.filter(|span| text.get(span.clone()).is_some()) else {
            return ScenarioError(format!("{file}: {}", self.message));
        };
        let line = text[..span.start].matches('\n').count();
        let heading = format!("{file}:{}: {}", line + 1, self.message.chars().take(2000).collect::<String>());
        let mut snippet = String::new();
        if text.lines().nth(line).is_some_and(|line| line.len() <= LONGEST_LINE) {
            let first_line = span.start..text[span.clone()].find('\n').map_or(span.end, |end| span.start + end);
            let diagnostic = MietteDiagnostic::new("").with_label(LabeledSpan::underline(first_line));
            let report = miette::Report::new(diagnostic).with_source_code(NamedSource::new(file, text.to_owned()));
            let handler = GraphicalReportHandler::new_themed(GraphicalTheme::none()).with_context_lines(0);
            // Writing to a string cannot fail.
            let _ = handler.render_report(&mut snippet, report.as_ref());
        }
        let numbered =
            snippet.lines().filter(|line| line.trim_start().starts_with(|c: char| c.is_ascii_digit() || c == ':'));
        let lines: Vec<&str> = [heading.as_str()].into_iter().chain(numbered).collect();
        ScenarioError(Redactor::default().text(&lines.join("\n")))
    }
}

impl From<toml::de::Error> for Flaw {
    fn from(error: toml::de::Error) -> Flaw {
        let message = error.message();
        // Serde gives the key and the choices only as prose, each between backticks.
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let message = match quoted.split_first() {
            Some((key, choices)) if message.starts_with("unknown field") => {
                format!("unknown key `{key}`; {}", words::suggest(key, choices))
            }
            Some((key, _)) if message.starts_with("missing field") => format!("this table needs the key `{key}`"),
            _ => message.replace("a sequence", "a list in [brackets]").replace("usize", "a whole number"),
        };
        Flaw { span: error.span(), message }
    }
}
