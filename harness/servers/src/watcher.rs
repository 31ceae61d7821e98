//! Noticing that a program uses something that belongs to the whole server, which no database of
//! its own isolates.

use std::sync::{Arc, OnceLock};

use crate::spec::Kind;
use crate::sql::Startup;

const BOTH: &[&str] = &[
    "create role ",
    "create user ",
    "create database ",
    "alter role ",
    "alter user ",
    "drop role ",
    "drop user ",
    "drop database ",
];
const POSTGRES: &[&str] = &[
    "prepare transaction",
    "alter system ",
    "replication_slot",
    "dblink",
];
const MYSQL: &[&str] = &[
    "get_lock",
    "xa start",
    "xa begin",
    "set global ",
    "set @@global",
    "set persist",
    "flush privileges",
    "with read lock",
    "lock instance",
];
const LONGEST: usize = 20;

/// What first showed that a template's trials use the whole server, in words for the user.
pub(crate) type Sighting = Arc<OnceLock<String>>;

/// Reads one connection. It looks for words and does not parse: a false sighting only makes trials
/// take turns. A change that lasts is found anyway, in the server's state, so the words are for
/// what a trial takes back before it ends.
pub struct Watcher {
    words: Vec<&'static str>,
    sighting: Sighting,
    /// The last bytes, in lower case and with white space squeezed.
    recent: String,
    database: String,
    /// Postgres's startup packet, until it is whole.
    startup: Option<Vec<u8>>,
}

impl Watcher {
    pub(crate) fn new(kind: Kind, database: &str, sighting: Sighting) -> Watcher {
        let words = match kind {
            Kind::Postgres => [BOTH, POSTGRES].concat(),
            Kind::Mysql => [BOTH, MYSQL].concat(),
            Kind::Redis => Vec::new(),
        };
        let startup = (kind == Kind::Postgres).then(Vec::new);
        Watcher {
            words,
            sighting,
            recent: String::new(),
            database: database.into(),
            startup,
        }
    }

    /// Takes the next bytes on their way to the server.
    pub fn read(&mut self, bytes: &[u8]) {
        if self.words.is_empty() || self.sighting.get().is_some() {
            return;
        }
        self.read_startup(bytes);
        for byte in bytes {
            if byte.is_ascii_graphic() {
                self.recent.push(byte.to_ascii_lowercase().into());
            } else if !self.recent.ends_with(' ') {
                self.recent.push(' ');
            }
        }
        if let Some(words) = self
            .words
            .iter()
            .find(|words| self.recent.contains(**words))
        {
            let _ = self.sighting.set(words.trim_end().to_uppercase());
        }
        self.recent
            .drain(..self.recent.len().saturating_sub(LONGEST));
    }

    fn read_startup(&mut self, bytes: &[u8]) {
        let Some(packet) = &mut self.startup else {
            return;
        };
        packet.extend_from_slice(bytes);
        let Some(length) = packet
            .first_chunk()
            .map(|length| u32::from_be_bytes(*length) as usize)
        else {
            return;
        };
        if packet.len() < length.min(Startup::LONGEST) {
            return;
        }
        let database = packet
            .get(4..length)
            .and_then(|body| Startup(body).database());
        if database.is_some_and(|database| database != self.database.as_bytes()) {
            let _ = self.sighting.set("a login to another database".into());
        }
        self.startup = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sighted(kind: Kind, pieces: &[&[u8]]) -> Option<String> {
        let sighting = Sighting::default();
        let mut watcher = Watcher::new(kind, "own", sighting.clone());
        pieces.iter().for_each(|piece| watcher.read(piece));
        sighting.get().cloned()
    }

    #[test]
    fn words_are_seen_in_any_case_and_spacing_wherever_the_bytes_are_split() {
        let sent = b"Q\0\0\0\xffPREPARE \r\n\t Transaction 'a'\0";
        for at in 0..sent.len() {
            assert_eq!(
                sighted(Kind::Postgres, &[&sent[..at], &sent[at..]]),
                Some("PREPARE TRANSACTION".into())
            );
        }
    }

    #[test]
    fn a_login_to_another_database_is_seen_wherever_the_bytes_are_split() {
        for (database, is_other) in [("own", false), ("two", true)] {
            let sent =
                format!("\0\0\0\x1d\0\x03\0\0user\0u\0database\0{database}\0\0").into_bytes();
            for at in 0..sent.len() {
                assert_eq!(
                    sighted(Kind::Postgres, &[&sent[..at], &sent[at..]]).is_some(),
                    is_other
                );
            }
        }
    }

    #[test]
    fn ordinary_statements_are_no_sighting() {
        assert_eq!(
            sighted(
                Kind::Mysql,
                &[b"create table users (id int); select * from locks for update"]
            ),
            None
        );
    }
}
