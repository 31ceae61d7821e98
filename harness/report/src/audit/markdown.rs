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
    let summary = audit.summary();
    format!("### atmostonce audit\n\n{summary}\n\n{}", list("", &items))
}

pub(super) fn results(audit: &Audit) -> String {
    let (title, body) = match audit.cargo_mutants {
        Some(_) => ("Generated mutants", mutants(&audit.guards)),
        None => ("Named guards", guards(&audit.guards)),
    };
    let mut page = format!("<!-- \"generator\": \"atmostonce\" -->\n# {title}\n\n");
    page += &format!("{}\n\n", audit.summary());
    for objection in &audit.objections {
        page += &format!("**Fails**: {}\n\n", code(objection));
    }
    page + &body
}

fn guards(guards: &[Guard]) -> String {
    let catchers = [Catcher::Exploration, Catcher::Case, Catcher::Test];
    let words = |catcher| match catcher {
        Catcher::Exploration => "exploration",
        Catcher::Case => "a pinned case",
        Catcher::Test => "a test",
    };
    let shares = catchers.map(|catcher| {
        let catchers = guards.iter().flat_map(|it| it.judgement.caught_by);
        let caught = catchers.filter(|by| *by == catcher).count();
        format!("{caught} by {}", words(catcher))
    });
    let mut page = format!("Caught: {}.\n\n", shares.join(", "));
    page += &head("Guard | Caught by | Check and plan, or test");
    for guard in guards {
        let judgement = &guard.judgement;
        let witness = judgement.witness.as_deref().unwrap_or_default();
        let evidence = match judgement.check.as_deref() {
            None | Some("test") => witness.replace('`', ""),
            Some(check) => format!("{check}: {}", judgement.faults),
        };
        let by = match judgement.caught_by {
            Some(by) => words(by).into(),
            None => format!("**{}**", judgement.verdict),
        };
        page += &row([code(&guard.name), by, code(&evidence)]);
    }
    page
}

fn mutants(all: &[Guard]) -> String {
    fn package(mutant: &Guard) -> &str {
        let parts = mutant.change.file.split_once("/src/");
        parts.map_or(".", |(package, _)| package)
    }
    let counts = |name: String, mutants: &[Guard]| {
        let mut cells = vec![name, mutants.len().to_string()];
        for verdict in Verdict::ALL {
            let with_it = mutants.iter().filter(|it| it.judgement.verdict == verdict);
            cells.push(with_it.count().to_string());
        }
        cells.push(Share::of(mutants).map_or(String::new(), |share| share.to_string()));
        row(cells)
    };
    let verdicts = "Caught | Survived | Invalid | Timeout | Inconclusive";
    let mut page = head(&format!(
        "Package | Mutants | {verdicts} | Caught, of the viable"
    ));
    for mutants in all.chunk_by(|a, b| package(a) == package(b)) {
        page += &counts(code(package(&mutants[0])), mutants);
    }
    page += &counts("All".into(), all);
    page += "\n";
    page += &head("Not caught | Verdict | Accepted because");
    for mutant in all.iter().filter(|mutant| mutant.is_missed()) {
        let reason = mutant.accepted.as_deref().map(code).unwrap_or_default();
        let verdict = mutant.judgement.verdict.to_string();
        page += &row([code(&mutant.name), verdict, reason]);
    }
    page
}

fn head(names: &str) -> String {
    let columns = names.split('|').count();
    format!("| {names} |\n|{}\n", "---|".repeat(columns))
}

fn row(cells: impl IntoIterator<Item = String>) -> String {
    let cells = cells.into_iter().map(|cell| cell.replace('|', "\\|"));
    format!("| {} |\n", Vec::from_iter(cells).join(" | "))
}
