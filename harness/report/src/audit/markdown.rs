//! An audit in Markdown: the summary for a CI job's page, and `audit.md`, a page of results that a
//! project can keep.

use super::guard::{Catcher, Guard, Verdict};
use super::policy::Share;
use super::report::Audit;
use crate::markdown::{code, list};

pub fn summary(audit: &Audit) -> String {
    let mut failures: Vec<&Guard> = audit.failures().collect();
    failures.sort_by_key(|guard| guard.judgement.verdict);
    let item = |guard: &Guard| {
        let verdict = guard.judgement.verdict;
        let name = code(&guard.name);
        let place = code(&guard.change.place());
        let why = code(&guard.reasons().join(". "));
        format!("**{verdict}**: {name} at {place}: {why}")
    };
    let objections = audit.objections.iter().map(|objection| code(objection));
    let items: Vec<String> = objections.chain(failures.into_iter().map(item)).collect();
    format!(
        "### atmostonce audit\n\n{}\n\n{}",
        audit.summary(),
        list("", &items)
    )
}

pub(super) fn results(audit: &Audit) -> String {
    let (title, body) = match audit.cargo_mutants {
        Some(_) => ("Generated mutants", mutants(&audit.guards)),
        None => ("Named guards", guards(&audit.guards)),
    };
    let objections = audit
        .objections
        .iter()
        .map(|it| format!("**Fails**: {}\n\n", code(it)));
    format!(
        "<!-- \"generator\": \"atmostonce\" -->\n# {title}\n\n{}\n\n{}{body}",
        audit.summary(),
        objections.collect::<String>()
    )
}

fn guards(guards: &[Guard]) -> String {
    let catchers = [Catcher::Exploration, Catcher::Case, Catcher::Test];
    let words = |catcher| match catcher {
        Catcher::Exploration => "exploration",
        Catcher::Case => "a pinned case",
        Catcher::Test => "a test",
    };
    let shares = catchers.map(|catcher| {
        let caught = guards
            .iter()
            .filter(|it| it.judgement.caught_by == Some(catcher));
        format!("{} by {}", caught.count(), words(catcher))
    });
    let mut page = format!("Caught: {}.\n\n", shares.join(", "));
    page += &head(&["Guard", "Caught by", "Check and plan, or test"]);
    for Guard {
        name, judgement, ..
    } in guards
    {
        let evidence = match judgement.check.as_deref() {
            None | Some("test") => judgement
                .witness
                .as_deref()
                .unwrap_or_default()
                .replace('`', ""),
            Some(check) => format!("{check}: {}", judgement.faults),
        };
        let missed = || format!("**{}**", judgement.verdict);
        let by = judgement
            .caught_by
            .map_or_else(missed, |by| words(by).into());
        page += &row([code(name), by, code(&evidence)]);
    }
    page
}

fn mutants(all: &[Guard]) -> String {
    fn package(mutant: &Guard) -> &str {
        mutant
            .change
            .file
            .split_once("/src/")
            .map_or(".", |(package, _)| package)
    }
    let counts = |name: String, mutants: &[Guard]| {
        let count = |verdict| {
            mutants
                .iter()
                .filter(|it| it.judgement.verdict == verdict)
                .count()
        };
        let numbers = [mutants.len()].into_iter().chain(Verdict::ALL.map(count));
        let share = Share::of(mutants).map_or(String::new(), |share| share.to_string());
        row([name]
            .into_iter()
            .chain(numbers.map(|it| it.to_string()))
            .chain([share]))
    };
    let mut page = head(&[
        "Package",
        "Mutants",
        "Caught",
        "Survived",
        "Invalid",
        "Timeout",
        "Inconclusive",
        "Caught, of the viable",
    ]);
    for mutants in all.chunk_by(|a, b| package(a) == package(b)) {
        page += &counts(code(package(&mutants[0])), mutants);
    }
    page += &counts("All".into(), all);
    page += "\n";
    page += &head(&["Not caught", "Verdict", "Accepted because"]);
    for mutant in all.iter().filter(|mutant| mutant.is_missed()) {
        let reason = mutant.accepted.as_deref().map(code).unwrap_or_default();
        page += &row([
            code(&mutant.name),
            mutant.judgement.verdict.to_string(),
            reason,
        ]);
    }
    page
}

fn head(names: &[&str]) -> String {
    format!(
        "| {} |\n|{}\n",
        names.join(" | "),
        "---|".repeat(names.len())
    )
}

fn row(cells: impl IntoIterator<Item = String>) -> String {
    let cells = cells.into_iter().map(|cell| cell.replace('|', "\\|"));
    format!("| {} |\n", Vec::from_iter(cells).join(" | "))
}
