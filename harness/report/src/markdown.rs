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
        let kept = &markdown[..markdown.floor_char_boundary(LONGEST)];
        markdown.truncate(kept.rfind('\n').unwrap_or(0));
        markdown += "\n\nThe rest is in the reports.\n";
    }
    let mut file = File::options().append(true).create(true).open(path)?;
    file.write_all(format!("\n{markdown}\n").as_bytes())
}

pub fn run(records: &[Record]) -> String {
    let mut outcomes = Vec::from_iter(records.iter().map(|it| (it.outcome.verdict(), &it.outcome)));
    outcomes.sort_by_key(|(verdict, _)| std::cmp::Reverse(*verdict));
    let held = outcomes.iter().filter(|(it, _)| *it == Verdict::Holds);
    let all = count(records.len(), "scenario");
    let heading = format!("### atmostonce: {} of {all} held\n\n", held.count());
    heading + &outcomes.into_iter().map(scenario).collect::<String>()
}

fn scenario((verdict, outcome): (Verdict, &Outcome)) -> String {
    let word = match verdict {
        Verdict::Holds => "Holds",
        Verdict::Inconclusive => "**Inconclusive**",
        Verdict::Error => "**Error**",
        Verdict::Fails => "**Fails**",
    };
    let mut items = Vec::from_iter(outcome.problem.iter().map(|problem| code(&problem.message)));
    let mut findings = outcome.findings();
    findings.sort_by_key(|finding| finding.accepted.is_some());
    for finding in findings {
        let accepted = finding.accepted.map_or("", |_| "Accepted: ");
        let check = finding.violation.check;
        let plan = code(&finding.trial.plan.to_string());
        let message = code(&finding.violation.message);
        items.push(format!("{accepted}{check} with {plan}: {message}"));
    }
    for trial in &outcome.trials {
        for (name, why) in &trial.mismatches {
            items.push(format!("Case {} did not match: {}", code(name), code(why)));
        }
        for why in trial.error.iter().chain(&trial.doubt) {
            let plan = code(&trial.plan.to_string());
            items.push(format!("Not judged: {plan}: {}", code(why)));
        }
    }
    for accept in outcome.stale_accepts() {
        let accept = code(&summary::accept(accept));
        items.push(format!("No finding needs this accept any more: {accept}"));
    }
    for line in summary::left_out(outcome) {
        items.push(format!("Left out: {}", code(&line)));
    }
    let mut head = format!("- {word}: {}.", code(&outcome.name));
    head.extend(summary::closing(outcome).map(|sentence| format!(" {}", code(&sentence))));
    format!("{head}\n{}", list("  ", &items))
}

pub(crate) fn list(indent: &str, items: &[String]) -> String {
    let more = (items.len() > MOST_ITEMS).then(|| format!("and {} more", items.len() - MOST_ITEMS));
    let shown = items.iter().take(MOST_ITEMS).chain(&more);
    shown.map(|item| format!("{indent}- {item}\n")).collect()
}

/// Nothing in a code span is markup, and only as many backticks as opened it can close it.
pub(crate) fn code(written: &str) -> String {
    let mut line: String = text::line(&written.replace('\n', " "));
    if line.len() > LONGEST_SPAN {
        line.replace_range(line.floor_char_boundary(LONGEST_SPAN).., "...");
    }
    let fence = "`".repeat(line.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let is_padded = fence.len() > 1 || line.is_empty();
    let padding = if is_padded { " " } else { "" };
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
