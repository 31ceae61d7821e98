//! Errors that point at the line.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use atmostonce_links::redactor;
use atmostonce_links::table::Flaw;

/// A scenario that cannot be used. The text is complete: the cause, the line and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ScenarioError(pub(super) String);

impl ScenarioError {
    /// `file` is `None` for a scenario made from flags, whose lines the user has never seen.
    pub(super) fn of(flaw: Flaw, file: Option<&str>, text: &str) -> ScenarioError {
        let hidden = |text: &str| redactor().text(text);
        let reason: String = hidden(&flaw.message).chars().take(2000).collect();
        let Some(file) = file else {
            return ScenarioError(reason);
        };
        let Some(span) = flaw.span.filter(|span| text.get(span.clone()).is_some()) else {
            return ScenarioError(format!("{file}: {reason}"));
        };
        let number = text[..span.start].matches('\n').count() + 1;
        let before = text[..span.start].rsplit('\n').next().unwrap_or_default();
        let rest = text[span.start..].lines().next().unwrap_or_default();
        let marked = &rest[..span.len().min(rest.len())];
        let line = hidden(&format!("{before}{rest}"));
        // Hiding a credential moves what follows it.
        let place = |start: &str| line.floor_char_boundary(hidden(start).len());
        let start = place(before);
        let end = place(&format!("{before}{marked}")).max(start);
        let snippet = Snippet::source(&line)
            .line_start(number)
            .annotation(AnnotationKind::Primary.span(start..end));
        let excerpt = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
        let mut message = format!("{file}:{number}: {reason}\n{excerpt}");
        if line.contains('\u{a0}') {
            message +=
                "\nThis line has a no-break space (U+00A0), which TOML does not take for a space.";
        }
        ScenarioError(message)
    }
}
