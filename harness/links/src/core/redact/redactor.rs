//! Learns which values are credentials, and finds them in text. Links and trials teach it what they
//! see, and whatever is to be shown or stored goes through it.

use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::decode::{self, Decoded};
use super::known::{self, Known};
use super::vocabulary::{self, Confidence};
use super::{parts, patterns};

/// A clone shares what is known, with every thread.
#[derive(Debug, Clone, Default)]
pub struct Redactor {
    declared: Vec<String>,
    known: Arc<RwLock<Known>>,
}

impl Redactor {
    /// `secrets` are the values that the scenario declared secret.
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Redactor {
        Redactor::default().declaring(secrets)
    }

    /// A redactor for a scenario with these secrets. It shares what is known with this one.
    pub fn declaring(&self, secrets: impl IntoIterator<Item = String>) -> Redactor {
        let mut declared = Vec::new();
        for secret in secrets {
            if !secret.is_empty() && !declared.contains(&secret) {
                self.known_mut().insert(&secret);
                declared.push(secret);
            }
        }
        Redactor {
            declared,
            known: self.known.clone(),
        }
    }

    /// Whether a header, variable, parameter or field with this name holds a credential, whatever
    /// its value.
    pub fn is_credential(name: &str) -> bool {
        vocabulary::confidence(name) == Some(Confidence::Certain)
    }

    /// Hears of a header, parameter or field on a link, and remembers its value if it is a
    /// credential.
    pub fn overhear(&mut self, name: &str, value: &str) {
        const LONGEST_URL: usize = 8 * 1024;
        if vocabulary::holds_credential(name, value) {
            let parts = self.learn(name, value);
            self.known_mut().sent.extend(parts);
        } else if value.len() <= LONGEST_URL && value.contains("://") {
            self.learn_from_command(value);
        }
    }

    /// Whether this went through a link as a credential.
    pub fn was_sent(&self, value: &str) -> bool {
        self.known().sent.contains(value)
    }

    /// Remembers the credentials among names and their values. A test database's password is often
    /// its name or its user's, and to hide that word everywhere would give it away.
    pub fn learn_from_settings(&self, settings: &[(String, String)]) {
        const PUBLIC: [&str; 5] = ["USER", "USERNAME", "DB", "DATABASE", "NAME"];
        let is_public = |name: &str| PUBLIC.iter().any(|end| name.ends_with(end));
        for (name, value) in settings {
            let is_word = value.chars().all(|c| c.is_ascii_lowercase() || c == '_');
            let gives_it_away =
                |(other, same): &(String, String)| same == value && is_public(other);
            if !is_word || !settings.iter().any(gives_it_away) {
                self.learn_from_setting(name, value);
            }
        }
    }

    /// Remembers the credentials in the value of a variable, or of a scenario's key.
    pub fn learn_from_setting(&self, name: &str, value: &str) {
        if vocabulary::holds_credential(name, value) {
            self.learn(name, value);
        }
        self.learn_from_command(value);
    }

    /// Remembers the credentials in a command or a connection string. A NUL divides the words of an
    /// argument list.
    pub fn learn_from_command(&self, text: &str) {
        self.learn_from_patterns(text, |_| true);
    }

    /// Remembers the credentials in what a program printed, where a word after `token:` may be
    /// prose or code.
    pub fn learn_from_output(&self, text: &str) {
        self.learn_from_patterns(text, |value| !vocabulary::is_identifier(value));
    }

    fn learn_from_patterns(&self, text: &str, is_convincing: fn(&str) -> bool) {
        for form in decode::unescaped(text.as_bytes()) {
            for found in patterns::find(&form.bytes) {
                let value = String::from_utf8_lossy(&form.bytes[found.value]);
                if found.is_private && is_convincing(&value) {
                    self.learn(&found.name, &value);
                }
            }
        }
    }

    fn learn(&self, name: &str, credential: &str) -> Vec<String> {
        let parts = parts::of(name, credential);
        parts.iter().for_each(|part| self.known_mut().insert(part));
        parts
    }

    fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn known_mut(&self) -> RwLockWriteGuard<'_, Known> {
        self.known.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// For the names of points and effects. It hides only the declared secrets, each with a mark of
    /// its own, so that a name is the same in every trial and on every machine, and two names stay
    /// two.
    pub fn name(&self, text: &str) -> String {
        let places = |secret| {
            text.match_indices(secret)
                .map(|(at, found): (usize, &str)| at..at + found.len())
        };
        let ranges = joined(text, self.declared.iter().flat_map(places).collect());
        replace_ranges(text, ranges, |hidden| {
            let all = (1..).zip(&self.declared);
            let holders = all.filter(|(_, secret)| hidden.contains(*secret));
            let longest = holders.max_by_key(|(_, secret)| secret.len());
            Redactor::mark(longest.map_or(1, |(number, _)| number))
        })
    }

    /// For what programs print, for commands and for messages.
    pub fn text(&self, text: &str) -> String {
        self.replace(text, |_| Redactor::mark(1))
    }

    /// The text with each credential replaced by what `by` makes of it.
    pub fn replace(&self, text: &str, by: impl FnMut(&str) -> String) -> String {
        replace_ranges(text, self.find(text), by)
    }

    /// Where the credentials are, in order.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let known = self.known();
        let mut ranges = Vec::new();
        for form in decode::unescaped(text.as_bytes()) {
            let by_pattern = patterns::find(&form.bytes).into_iter().map(|it| it.value);
            let found = by_pattern.chain(known.find(&form.bytes));
            ranges.extend(found.map(|range| form.source(range)));
            if known.is_empty() {
                continue;
            }
            for binary in decode::binary(&form) {
                let found = known.find(&binary.bytes).into_iter();
                let found = found.filter(|range| range.len() >= known::SHORTEST);
                ranges.extend(found.map(|range| binary.source(range)));
            }
        }
        joined(text, ranges)
    }

    /// For each secret, whether the whole of it is in these bytes, as it is or encoded.
    pub fn disclosed(bytes: &[u8], secrets: &[&str]) -> Vec<bool> {
        let escaped = decode::unescaped(bytes);
        let binary: Vec<Decoded> = escaped.iter().flat_map(decode::binary).collect();
        let is_disclosed = |secret: &&str| {
            // A few bytes turn up by chance in whatever is read as base 64.
            let mut forms = escaped
                .iter()
                .chain(binary.iter().filter(|_| secret.len() >= known::SHORTEST));
            forms.any(|form| memchr::memmem::find(&form.bytes, secret.as_bytes()).is_some())
        };
        secrets.iter().map(is_disclosed).collect()
    }

    /// What stands for a credential: `[redacted]`, and from the second on `[redacted 2]`.
    pub fn mark(number: usize) -> String {
        if number == 1 {
            "[redacted]".to_owned()
        } else {
            format!("[redacted {number}]")
        }
    }

    /// Where the text has `[redacted]`, or `[redacted WORD]`.
    pub fn marks(text: &str) -> impl Iterator<Item = Range<usize>> {
        text.match_indices("[redacted").filter_map(|(at, start)| {
            let rest = &text[at + start.len()..];
            let is_word = |c: char| c.is_ascii_alphanumeric() || "$_".contains(c);
            let end = rest
                .strip_prefix(' ')
                .map_or(rest, |word| word.trim_start_matches(is_word));
            end.starts_with(']').then(|| at..text.len() - end.len() + 1)
        })
    }
}

/// Whole characters, in order, with those that overlap as one. What is hidden already stays as it
/// is.
fn joined(text: &str, mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    if ranges.is_empty() {
        return ranges;
    }
    let marks: Vec<Range<usize>> = Redactor::marks(text).collect();
    ranges.extend(marks.iter().cloned());
    ranges.sort_by_key(|range| range.start);
    let mut whole: Vec<Range<usize>> = Vec::new();
    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
        let range = text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
        match whole.last_mut() {
            Some(last) if range.start < last.end => last.end = last.end.max(range.end),
            _ => whole.push(range),
        }
    }
    whole.retain(|range| {
        marks
            .binary_search_by_key(&(range.start, range.end), |mark| (mark.start, mark.end))
            .is_err()
    });
    whole
}

fn replace_ranges(
    text: &str,
    ranges: Vec<Range<usize>>,
    mut by: impl FnMut(&str) -> String,
) -> String {
    let mut clean = String::new();
    let mut done = 0;
    for range in ranges {
        clean += &text[done..range.start];
        done = range.end;
        clean += &by(&text[range]);
    }
    clean + &text[done..]
}
