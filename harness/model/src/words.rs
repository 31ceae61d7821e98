//! Reading what people write, and writing what people read.

use std::time::Duration;

/// Text that does not mean anything. The message names the cause and the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(pub String);

/// Far beyond any test, and small enough that adding durations to instants cannot overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub fn parse_duration(text: &str) -> Result<Duration, Unreadable> {
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err(Unreadable(format!(
            "{text:?} is too long; the most is 10 years"
        ))),
        Err(_) => Err(Unreadable(format!(
            "{text:?} is not a duration; write a number and a unit: 250ms, 10s or 2m"
        ))),
    }
}

/// `250ms`, `1.5s`, `2m30s`, `1h`. It reads back as exactly the same length.
pub fn duration(length: Duration) -> String {
    let has_fraction =
        length.subsec_millis() > 0 && length.subsec_nanos().is_multiple_of(1_000_000);
    if has_fraction && (1..60).contains(&length.as_secs()) {
        return format!("{length:?}");
    }
    humantime::format_duration(length)
        .to_string()
        .replace(' ', "")
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |it: &str| strsim::normalized_damerau_levenshtein(&word, &it.to_lowercase());
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, candidate)| candidate)
}

/// The end of a sentence about an unknown word: the nearest choice, or else all of them.
pub fn suggest(word: &str, choices: &[&str]) -> String {
    match nearest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None if choices.is_empty() => "there are none".to_owned(),
        None => format!("the choices are {}", list(choices)),
    }
}

/// `1 point`, `2 points`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a, b and c`. A long list ends with the number left off.
pub fn list(items: &[impl AsRef<str>]) -> String {
    const MOST: usize = 30;
    let mut shown: Vec<String> = items
        .iter()
        .take(MOST)
        .map(|item| item.as_ref().to_owned())
        .collect();
    if items.len() > MOST {
        shown.push(format!("{} more", items.len() - MOST));
    }
    match shown.split_last() {
        None => "none".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

/// Like [`list`], with each item in quotes.
pub fn quoted<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let quote = |item: T| format!("\"{}\"", item.as_ref());
    list(&Vec::from_iter(items.into_iter().map(quote)))
}

/// Whether these are the first words of the text, or all of them. Case does not matter.
pub fn starts_with(text: &str, first: &str) -> bool {
    let mut words = text.split_whitespace();
    first.split_whitespace().all(|wanted| {
        words
            .next()
            .is_some_and(|word| word.eq_ignore_ascii_case(wanted))
    })
}

/// Keywords are read without regard to case, and with `_` for `-`.
pub(crate) fn keyword(text: &str) -> String {
    text.trim().to_lowercase().replace(['_', ' '], "-")
}

/// Stores a type as the text that it displays as and parses from.
macro_rules! stored_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use stored_as_text;

/// The text of a file as people save it: UTF-8, or UTF-16 with its mark, and any line ends.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.replace("\r\n", "\n"))
}
