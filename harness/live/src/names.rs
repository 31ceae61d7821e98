//! Keeps generated file names out of points.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

pub(crate) const ID: &str = "{id}";

/// A number this long is a time, which two baselines share if they are quick.
const DIGITS_OF_A_TIME: usize = 8;

/// How the parts of a path are written in points.
pub(crate) enum Naming {
    /// As they are, and noted.
    Learning(Mutex<BTreeSet<String>>),
    Learnt(Names),
}

impl Default for Naming {
    fn default() -> Naming {
        Naming::Learning(Mutex::default())
    }
}

impl Naming {
    pub fn of<'a>(&self, name: &'a str) -> &'a str {
        match self {
            Naming::Learning(seen) => {
                let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
                seen.insert(name.to_owned());
            }
            Naming::Learnt(names) if names.is_generated(name) => return ID,
            Naming::Learnt(_) => {}
        }
        name
    }

    pub fn seen(&self) -> BTreeSet<String> {
        match self {
            Naming::Learning(seen) => seen.lock().unwrap_or_else(PoisonError::into_inner).clone(),
            Naming::Learnt(_) => BTreeSet::new(),
        }
    }
}

/// What two baselines show of a program's names.
pub(crate) struct Names {
    stable: BTreeSet<String>,
    stable_words: BTreeSet<String>,
    varying: BTreeSet<String>,
    /// Random letters can look plain, so what has the form of a varying name is taken for one.
    patterns: BTreeSet<NamePattern>,
}

/// A name's length, and its first and last word if those are fixed.
type NamePattern = (usize, Option<String>, Option<String>);

impl Names {
    pub fn learn(first: &BTreeSet<String>, second: &BTreeSet<String>) -> Names {
        let is_stable =
            |name: &String| first.contains(name) && second.contains(name) && !holds_a_time(name);
        let (stable, varying): (BTreeSet<_>, _) = first.union(second).cloned().partition(is_stable);
        let stable_words = stable.iter().flat_map(|name| words(name));
        let stable_words = stable_words.map(str::to_owned).collect();
        let second_words = second.difference(first).flat_map(|name| words(name));
        let second_words: BTreeSet<&str> = second_words.collect();
        let fixed = |word: Option<&str>| {
            word.filter(|word| second_words.contains(word))
                .map(str::to_owned)
        };
        // The length of a name with a process id in it varies, and its digits give it away in any
        // case.
        let lettered = first.difference(second).filter(|name| {
            words(name).any(|word| !second_words.contains(word) && !is_number(word))
        });
        let patterns = lettered.map(|name| {
            let first_word = fixed(words(name).next());
            (name.len(), first_word, fixed(words(name).last()))
        });
        Names {
            stable,
            stable_words,
            varying,
            patterns: patterns.collect(),
        }
    }

    /// Whether the baselines' own points would have other names.
    pub fn any_vary(&self) -> bool {
        !self.varying.is_empty()
    }

    /// A name that only a fault brings about has to be judged by its looks. In doubt it is
    /// generated, because `{id}` is the same in every trial either way.
    fn is_generated(&self, name: &str) -> bool {
        if self.stable.contains(name) {
            return false;
        }
        let fits = |(length, first, last): &NamePattern| {
            let is = |fixed: &Option<String>, word| fixed.is_none() || fixed.as_deref() == word;
            *length == name.len() && is(first, words(name).next()) && is(last, words(name).last())
        };
        let is_plain = |word: &str| self.stable_words.contains(word) || looks_plain(word);
        self.varying.contains(name)
            || self.patterns.iter().any(fits)
            || is_temporary(name)
            || !words(name).all(is_plain)
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Letters only, in one case or capitalised.
fn looks_plain(word: &str) -> bool {
    let is_one_case =
        !word.chars().skip(1).any(char::is_uppercase) || !word.chars().any(char::is_lowercase);
    word.chars().all(char::is_alphabetic) && is_one_case
}

/// As Python, Rust and `mktemp` name them, whose random letters are now and then all in one case.
fn is_temporary(name: &str) -> bool {
    let Some(rest) = name.trim_start_matches('.').strip_prefix("tmp") else {
        return false;
    };
    let rest = rest.strip_prefix('.').unwrap_or(rest);
    rest.find('.').unwrap_or(rest.len()) >= 6
}

fn holds_a_time(name: &str) -> bool {
    let shape = name.replace(|c: char| c.is_ascii_digit(), "0");
    shape.contains(&"0".repeat(DIGITS_OF_A_TIME)) || shape.contains("0000-00-00")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn naming(first: &[&str], second: &[&str]) -> Naming {
        let set = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        Naming::Learnt(Names::learn(&set(first), &set(second)))
    }

    #[test]
    fn a_name_that_differs_between_the_baselines_is_an_id_and_so_are_its_like() {
        let naming = naming(
            &["result", "part.k3j9x2.new"],
            &["result", "part.a81bq0.new"],
        );
        let names = [
            "result",
            "part.k3j9x2.new",
            "part.a81bq0.new",
            "part.qwerty.new",
            "part.backup.old",
        ];
        assert_eq!(
            names.map(|name| naming.of(name)),
            ["result", ID, ID, ID, "part.backup.old"]
        );
    }

    #[test]
    fn a_name_that_only_a_fault_brings_about_is_kept_if_it_looks_plain() {
        let naming = naming(&["task-17", "lock.4021"], &["task-17", "lock.4033"]);
        for name in [
            "failed",
            "task-17.error",
            "README",
            "Größe.txt",
            "結果",
            "result.tmp",
            "lock.lost",
        ] {
            assert_eq!(naming.of(name), name);
        }
        for name in [
            "retry.9",
            "tmpabcdefgh",
            ".tmpqwerty",
            "tmp.abcdefghij",
            "undo.xYzAbc",
            "0b9f-4e1c",
        ] {
            assert_eq!(naming.of(name), ID, "{name}");
        }
    }

    #[test]
    fn a_time_is_an_id_even_if_both_baselines_have_the_same() {
        let names = ["log.1798197479", "2026-12-25.csv", "order-1234"];
        let naming = naming(&names, &names);
        assert_eq!(names.map(|name| naming.of(name)), [ID, ID, "order-1234"]);
    }
}
