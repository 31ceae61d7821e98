//! The values of a request, by which it is told from a repeat.
//!
//! They are hashed word by word, so that the order in `{"order": 3, "id": "9f3a"}` can count where
//! the id does not.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{SystemTime, UNIX_EPOCH};

use chrono::NaiveDateTime;

/// Further words share the last hash.
const MOST_WORDS: usize = 128;
const DAY: f64 = 86_400.0;
/// Time zones differ by multiples of this.
const QUARTER_HOUR: f64 = 900.0;

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Values {
    /// A hash of every byte.
    pub exact: u64,
    /// A time within a day of the present stands for how far off it is, so polls that say "now" are
    /// equal.
    pub words: Vec<u64>,
}

impl Values {
    pub fn add(&mut self, value: &[u8]) {
        self.exact = hash((self.exact, value));
        let is_text = |text: &&str| {
            !text.is_empty() && !text.contains(|c: char| c.is_control() && !c.is_whitespace())
        };
        let Some(mut rest) = str::from_utf8(value).ok().filter(is_text) else {
            return self.push(hash(value));
        };
        let mut is_first = true;
        while !rest.is_empty() {
            if self.words.len() == MOST_WORDS {
                return self.push(hash(rest));
            }
            let (gap, from_word) = rest.split_at(rest.find(is_in_word).unwrap_or(rest.len()));
            let (word, after) = first_word(from_word);
            self.push(hash((is_first, gap, word)));
            is_first = false;
            rest = after;
        }
    }

    /// Adds a binary value that may be one of these times, each in seconds or a fraction of one
    /// since 1970.
    pub fn add_binary(&mut self, value: &[u8], times: &[f64]) {
        let Some(word) = times.iter().find_map(|&time| present(time)) else {
            return self.add(value);
        };
        self.exact = hash((self.exact, value));
        self.push(word);
    }

    /// Adds what was not kept, but hashed as it passed.
    pub fn add_hashed(&mut self, hashed: u64) {
        self.exact = hash((self.exact, hashed));
        self.push(hashed);
    }

    pub fn extend(&mut self, other: &Values) {
        self.exact = hash((self.exact, other.exact));
        other.words.iter().for_each(|&word| self.push(word));
    }

    fn push(&mut self, word: u64) {
        match self.words.get_mut(MOST_WORDS - 1) {
            Some(last) => *last = hash((*last, word)),
            None => self.words.push(word),
        }
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || "-_.+/".contains(c)
}

/// The hash of the word that `text` starts with, and what follows it.
fn first_word(text: &str) -> (u64, &str) {
    let (word, rest) = text.split_at(text.find(|c| !is_in_word(c)).unwrap_or(text.len()));
    let date_and_time = || {
        let mut forms = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"].into_iter();
        let (time, rest) =
            forms.find_map(|form| NaiveDateTime::parse_and_remainder(text, form).ok())?;
        Some((present(time.and_utc().timestamp() as f64)?, rest))
    };
    let time = match word.as_bytes() {
        [b'2', _, _, _, b'-', ..] => date_and_time(),
        [b'1'..=b'9', ..] => word.parse().ok().and_then(present).map(|time| (time, rest)),
        _ => None,
    };
    time.unwrap_or_else(|| (hash(word), rest))
}

/// If this is near the present, in seconds or a usual fraction of one, a hash of how near.
fn present(time: f64) -> Option<u64> {
    if time < 1e9 {
        return None;
    }
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .ok()?
        .as_secs_f64();
    let ahead = [1.0, 1e3, 1e6, 1e9]
        .into_iter()
        .map(|unit| time / unit - now)
        .find(|ahead| ahead.abs() < DAY)?;
    Some(hash(("now", (ahead / QUARTER_HOUR).round() as i64)))
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;

    use super::*;

    fn values(texts: &[&str]) -> Values {
        let mut values = Values::default();
        texts.iter().for_each(|text| values.add(text.as_bytes()));
        values
    }

    #[test]
    fn the_present_is_one_value_in_each_of_its_spellings_and_other_times_are_not() {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_secs() as i64;
        let spellings = |seconds| {
            let time = DateTime::from_timestamp(seconds, 5000).unwrap().naive_utc();
            let numbers = [
                format!("{seconds}"),
                format!("{seconds}.25"),
                format!(r#"{{"at":{seconds}123}}"#),
            ];
            [format!("{time}+00:00"), format!("{time:?}Z")]
                .into_iter()
                .chain(numbers)
                .map(|text| values(&[&text]))
        };
        for (first, second, same) in [
            (now, now + 2, true),
            (now, now + 3600, false),
            (1 << 30, (1 << 30) + 2, false),
        ] {
            for (first, second) in spellings(first).zip(spellings(second)) {
                assert_eq!(first.words == second.words, same);
                assert_ne!(first.exact, second.exact);
            }
        }
    }

    #[test]
    fn any_other_difference_shows_in_the_words_however_many_there_are() {
        let long = "a ".repeat(3 * MOST_WORDS);
        let all: [&[&str]; 7] = [
            &["a b", "c"],
            &["a", "b c"],
            &["a,b", "c"],
            &["a b", "c", ""],
            &["a b", "c!"],
            &[&long, "a"],
            &[&long, "b"],
        ];
        let distinct: std::collections::HashSet<_> =
            all.iter().map(|texts| values(texts).words).collect();
        assert_eq!(distinct.len(), all.len());
        assert!(distinct.iter().all(|words| words.len() <= MOST_WORDS));
    }
}
