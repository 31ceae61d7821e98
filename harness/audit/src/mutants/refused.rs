//! The arguments of cargo-mutants that cannot be had in an audit. They are refused before anything
//! is built.

use std::path::Path;

use super::tool::OPTIONS;
use crate::copy::Copy;
use crate::error::Error;
use crate::file::Mutants;

/// Flags, and why each is refused.
const REFUSED: [(&str, &str); 6] = [
    (
        "--jobs -j",
        "mutants take turns in the audit's one copy; `audit --shard` divides the work",
    ),
    ("--shard --sharding", "give --shard to the audit"),
    (
        "--timeout -t --timeout-multiplier --minimum-test-timeout",
        "set the table's `timeout`",
    ),
    ("--output -o", "give --out to the audit"),
    (
        "--copy-target --no-copy-target --gitignore",
        "the audit makes the copy; see `exclude` and `cache`",
    ),
    (
        "--baseline --test-tool --check --list --list-files",
        "the audit runs the table's own commands",
    ),
];

/// Each flag before `--`, and its value if it has one.
fn flags(table: &Mutants) -> Vec<(&str, Option<&str>)> {
    let words = table.args.iter().map(String::as_str);
    let words = words.take_while(|word| *word != "--");
    let mut words = words.filter(|word| !OPTIONS.contains(word)).peekable();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let (flag, attached) = match word.strip_prefix("--") {
            Some(_) => word.split_once('=').unwrap_or((word, "")),
            None => word.split_at_checked(2).unwrap_or((word, "")),
        };
        let takes_any_word = ["-C", "--cargo-arg", "--cargo-test-arg"].contains(&flag);
        let value = match attached.trim_start_matches('=') {
            "" => words.next_if(|next| takes_any_word || !next.starts_with('-')),
            attached => Some(attached),
        };
        flags.push((flag, value));
    }
    flags
}

pub fn check(table: &Mutants) -> Result<(), Error> {
    for (flag, _) in flags(table) {
        let has_it = |names: &str| names.split(' ').any(|name| name == flag);
        if let Some((_, why)) = REFUSED.iter().find(|(names, _)| has_it(names)) {
            return Err(format!("take {flag} out of `args` in [[mutants]]: {why}").into());
        }
    }
    Ok(())
}

/// cargo-mutants changes files in place, so it must never be pointed at the project itself.
pub fn check_folder(table: &Mutants, copy: &Copy) -> Result<(), Error> {
    for flag in flags(table) {
        if let ("--dir" | "-d" | "--manifest-path", Some(place)) = flag
            && !copy.holds(Path::new(place))
        {
            let fix = "write the path from `root`";
            return Err(format!("{place}, in `args`, is outside the copy; {fix}").into());
        }
    }
    Ok(())
}
