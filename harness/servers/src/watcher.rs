//! Noticing that a program uses something that belongs to the whole server, which no database of its own isolates.

use std::sync::{Arc, OnceLock};

use crate::spec::Kind;

const POSTGRES: &[&str] = &["prepare transaction", "create role ", "create user ", "create database "];
const MYSQL: &[&str] = &["get_lock", "xa start", "xa begin", "create role ", "create user ", "create database "];
const LONGEST: usize = 20;

/// The first such words that were sent to any of a template's databases.
pub(crate) type Sighting = Arc<OnceLock<&'static str>>;

/// Reads one connection. It looks for words and does not parse: a false sighting only makes trials take turns.
pub struct Watcher {
    words: &'static [&'static str],
    sighting: Sighting,
    /// The last bytes, in lower case and with white space squeezed.
    recent: String,
}

impl Watcher {
    pub(crate) fn new(kind: Kind, sighting: Sighting) -> Watcher {
        let words = match kind {
            Kind::Postgres => POSTGRES,
            Kind::Mysql => MYSQL,
            Kind::Redis => &[],
        };
        Watcher { words, sighting, recent: String::new() }
    }

    /// Takes the next bytes on their way to the server.
    pub fn read(&mut self, bytes: &[u8]) {
        if self.words.is_empty() || self.sighting.get().is_some() {
            return;
        }
        for byte in bytes {
            if byte.is_ascii_graphic() {
                self.recent.push(byte.to_ascii_lowercase().into());
            } else if !self.recent.ends_with(' ') {
                self.recent.push(' ');
            }
        }
        if let Some(words) = self.words.iter().find(|words| self.recent.contains(**words)) {
            let _ = self.sighting.set(words.trim_end());
        }
        self.recent.drain(..self.recent.len().saturating_sub(LONGEST));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sighted(kind: Kind, pieces: &[&[u8]]) -> Option<&'static str> {
        let sighting = Sighting::default();
        let mut watcher = Watcher::new(kind, sighting.clone());
        pieces.iter().for_each(|piece| watcher.read(piece));
        sighting.get().copied()
    }

    #[test]
    fn words_are_seen_in_any_case_and_spacing_wherever_the_bytes_are_split() {
        let sent = b"Q\0\0\0\xffPREPARE \r\n\t Transaction 'a'\0";
        for at in 0..sent.len() {
            assert_eq!(sighted(Kind::Postgres, &[&sent[..at], &sent[at..]]), Some("prepare transaction"));
        }
    }

    #[test]
    fn ordinary_statements_are_no_sighting() {
        assert_eq!(sighted(Kind::Mysql, &[b"create table users (id int); select * from locks for update"]), None);
    }
}
