//! Errors that point at the line.

use std::ops::Range;

use atmostonce_model::words;

use atmostonce_links::redactor;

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
        Flaw {
            span: None,
            message: message.into(),
        }
    }

    /// `file` is `None` for a scenario that was made from flags, whose lines the user has never
    /// seen.
    pub fn in_text(self, file: Option<&str>, text: &str) -> ScenarioError {
        const LONGEST_LINE: usize = 500;
        let reason: String = redactor().text(&self.message).chars().take(2000).collect();
        let Some(file) = file else {
            return ScenarioError(reason);
        };
        let Some(span) = self.span.filter(|span| text.get(span.clone()).is_some()) else {
            return ScenarioError(format!("{file}: {reason}"));
        };
        let number = (text[..span.start].matches('\n').count() + 1).to_string();
        let mut message = format!("{file}:{number}: {reason}");
        let before = text[..span.start].rsplit('\n').next().unwrap_or_default();
        let rest = text[span.start..].lines().next().unwrap_or_default();
        if before.len() + rest.len() <= LONGEST_LINE {
            let line = redactor().text(&format!("{before}{rest}"));
            let marked =
                redactor().text(&format!("{before}{}", &rest[..span.len().min(rest.len())]));
            let indent: String = redactor()
                .text(before)
                .chars()
                .map(|c| if c == '\t' { c } else { ' ' })
                .collect();
            let marks = "^".repeat(marked.chars().count().saturating_sub(indent.len()).max(1));
            message += &format!(
                "\n{number} | {line}\n{:width$} | {indent}{marks}",
                "",
                width = number.len()
            );
        }
        if [before, rest].iter().any(|part| part.contains('\u{a0}')) {
            message +=
                "\nThis line has a no-break space (U+00A0), which TOML does not take for a space.";
        }
        ScenarioError(message)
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
            Some((key, _)) if message.starts_with("missing field") => {
                format!("this table needs the key `{key}`")
            }
            _ => message
                .replace("a sequence", "a list in [brackets]")
                .replace("a nonzero u32", "a whole number from 1")
                .replace("usize", "a whole number")
                .replace("u32", "a whole number")
                .replace("u16", "a status")
                .replace("u8", "an exit code from 0 to 255"),
        };
        Flaw {
            span: error.span(),
            message,
        }
    }
}
