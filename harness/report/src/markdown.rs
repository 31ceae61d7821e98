//! A short summary in Markdown, for a CI job's page. Whatever came from a user or a program is in a
//! code span.

use std::fs::File;
use std::io::{self, Write};

use atmostonce_model::words::count;
use atmostonce_model::{Outcome, Verdict};

use crate::{Record, summary, text};

/// GitHub drops a summary of over 1 MiB.
const LONGEST: usize = 200 * 1024;
const LONGEST_SPAN: usize = 400;
const MOST_ITEMS: usize = 20;

/// Adds to the file that `GITHUB_STEP_SUMMARY` names, if it is set.
pub fn append_to_step_summary(markdown: impl FnOnce() -> String) -> io::Result<()> {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let mut markdown = markdown();
    if markdown.len() > LONGEST {
        markdown.truncate(
            markdown[..markdown.floor_char_boundary(LONGEST)]
                .rfind('\n')
                .unwrap_or(0),
        );
        markdown += "\n\nThe rest is in the reports.\n";
    }
    File::options()
        .append(true)
        .create(true)
        .open(path)?
        .write_all(format!("\n{markdown}\n").as_bytes())
}

pub fn run(records: &[Record]) -> String {
    let mut outcomes: Vec<(Verdict, &Outcome)> = records
        .iter()
        .map(|each| (each.outcome.verdict(), &each.outcome))
        .collect();
    outcomes.sort_by_key(|(verdict, _)| std::cmp::Reverse(*verdict));
    let held = outcomes
        .iter()
        .filter(|(verdict, _)| *verdict == Verdict::Holds)
        .count();
    let heading = format!(
        "### atmostonce: {held} of {} held\n\n",
        count(records.len(), "scenario")
    );
    heading + &outcomes.into_iter().map(scenario).collect::<String>()
}

fn scenario((verdict, outcome): (Verdict, &Outcome)) -> String {
    let word = match verdict {
        Verdict::Holds => "Holds",
        Verdict::Inconclusive => "**Inconclusive**",
        Verdict::Error => "**Error**",
        Verdict::Fails => "**Fails**",
    };
    let mut items: Vec<String> = outcome
        .problem
        .iter()
        .map(|problem| code(&problem.message))
        .collect();
    let mut findings = outcome.findings();
    findings.sort_by_key(|finding| finding.accepted.is_some());
    for finding in findings {
        let violation = finding.violation;
        let plan = code(&finding.trial.plan.to_string());
        let accepted = if finding.accepted.is_some() {
            "Accepted: "
        } else {
            ""
        };
        items.push(format!(
            "{accepted}{} with {plan}: {}",
            violation.check,
            code(&violation.message)
        ));
    }
    for trial in &outcome.trials {
        items.extend(
            trial
                .mismatches
                .iter()
                .map(|(name, why)| format!("Case {} did not match: {}", code(name), code(why))),
        );
        let unjudged = trial.error.iter().chain(&trial.doubt);
        items.extend(unjudged.map(|why| {
            format!(
                "Not judged: {}: {}",
                code(&trial.plan.to_string()),
                code(why)
            )
        }));
    }
    let stale = outcome.stale_accepts().into_iter().map(summary::accept);
    items.extend(
        stale.map(|accept| format!("No finding needs this accept any more: {}", code(&accept))),
    );
    items.extend(
        summary::left_out(outcome)
            .iter()
            .map(|line| format!("Left out: {}", code(line))),
    );
    let closing = summary::closing(outcome)
        .map(|sentence| format!(" {}", code(&sentence)))
        .unwrap_or_default();
    format!(
        "- {word}: {}.{closing}\n{}",
        code(&outcome.name),
        list("  ", &items)
    )
}

pub(crate) fn list(indent: &str, items: &[String]) -> String {
    let more = (items.len() > MOST_ITEMS).then(|| format!("and {} more", items.len() - MOST_ITEMS));
    items
        .iter()
        .take(MOST_ITEMS)
        .chain(&more)
        .map(|item| format!("{indent}- {item}\n"))
        .collect()
}

/// Nothing in a code span is markup, and only as many backticks as opened it can close it.
pub(crate) fn code(written: &str) -> String {
    let mut line: String = text::line(&written.replace('\n', " "));
    if line.len() > LONGEST_SPAN {
        line.replace_range(line.floor_char_boundary(LONGEST_SPAN).., "...");
    }
    let fence = "`".repeat(line.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let padding = if fence.len() > 1 || line.is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{padding}{line}{padding}{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_close_its_code_span_or_start_a_block() {
        assert_eq!(
            [code("<b>*x*"), code("`` <b>\n\n# x`"), code("")],
            ["`<b>*x*`", "``` `` <b>  # x` ```", "`  `"]
        );
    }
}
