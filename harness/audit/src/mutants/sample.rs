//! A table's `sample`: the same mutants in every audit, and nearly the same after the code changes.

use std::collections::HashMap;

use atmostonce_links::fingerprint;
use atmostonce_report::audit::without_place;

/// The indexes of `size` of the names, in order. Each name draws a lot of its own, which does not
/// depend on its line or on which others there are, and the lowest lots are taken.
pub fn of(names: &[&str], size: usize) -> Vec<usize> {
    let mut alike: HashMap<_, u64> = HashMap::new();
    let mut lots = Vec::new();
    for (at, name) in names.iter().enumerate() {
        let (file, change) = without_place(name).unwrap_or(("", name));
        let nth = alike.entry((file, change)).or_default();
        *nth += 1;
        let lot = fingerprint(&[file.as_bytes(), change.as_bytes(), &nth.to_le_bytes()]);
        lots.push((lot, at));
    }
    lots.sort();
    let mut taken = Vec::from_iter(lots.into_iter().take(size).map(|(_, at)| at));
    taken.sort();
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sampled(names: impl Iterator<Item = String>, size: usize) -> Vec<usize> {
        let names = Vec::from_iter(names);
        of(&Vec::from_iter(names.iter().map(String::as_str)), size)
    }

    #[test]
    fn a_sample_stays_when_lines_move_and_is_spread_over_mutants_that_are_alike() {
        let from = |first: usize| (first..first + 1000).map(|at| format!("a.rs:{at}:1: delete !"));
        let sample = sampled(from(1), 100);
        assert_eq!(sample, sampled(from(70), 100));
        assert_eq!(sample.len(), 100);
        let in_first_half = sample.iter().filter(|at| **at < 500).count();
        assert!((35..=65).contains(&in_first_half), "{sample:?}");
        assert_eq!(sampled(from(1), 5000).len(), 1000);
    }
}
