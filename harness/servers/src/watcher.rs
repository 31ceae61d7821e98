//! Noticing that a program uses something that belongs to the whole server, which no database of
//! its own isolates.

use std::sync::{Arc, OnceLock};

use atmostonce_sandbox::ServerClock;

/// What first showed that a template's trials use the whole server, in words for the user.
pub(crate) type Sighting = Arc<OnceLock<String>>;

/// Reads one connection. It looks for words and does not parse: a false sighting only makes trials
/// take turns. A change that lasts is found anyway, in the server's state, so the words are for
/// what a trial takes back before it ends.
#[derive(Default)]
pub struct Watcher {
    words: Vec<&'static str>,
    sighting: Sighting,
    /// The last bytes, in lower case and with white space squeezed.
    recent: String,
    database: String,
    /// All that was sent, until the login is whole.
    login: Option<(ReadLogin, Vec<u8>)>,
    /// Told of a sighting.
    clock: Option<Arc<ServerClock>>,
}

/// Whether a connection that began with these bytes logs in to another database than this one.
/// `None` until enough has come.
pub(crate) type ReadLogin = fn(&[u8], &str) -> Option<bool>;

impl Watcher {
    /// `words` are in lower case.
    pub(crate) fn new(
        words: Vec<&'static str>,
        read_login: Option<ReadLogin>,
        database: &str,
        sighting: Sighting,
    ) -> Watcher {
        Watcher {
            words,
            sighting,
            recent: String::new(),
            database: database.into(),
            login: read_login.map(|read| (read, Vec::new())),
            clock: None,
        }
    }

    /// For words that show that a client listens for what the server does by itself as time passes.
    pub(crate) fn of_listeners(words: Vec<&'static str>, clock: Arc<ServerClock>) -> Watcher {
        Watcher {
            words,
            clock: Some(clock),
            ..Watcher::default()
        }
    }

    /// Takes the next bytes on their way to the server.
    pub fn read(&mut self, bytes: &[u8]) {
        if self.words.is_empty() || self.sighting.get().is_some() {
            return;
        }
        self.read_login(bytes);
        for byte in bytes {
            if byte.is_ascii_graphic() {
                self.recent.push(byte.to_ascii_lowercase().into());
            } else if !self.recent.ends_with(' ') {
                self.recent.push(' ');
            }
        }
        let recent = &mut self.recent;
        if let Some(words) = self.words.iter().find(|words| recent.contains(**words)) {
            let _ = self.sighting.set(words.trim_end().to_uppercase());
            self.clock.iter().for_each(|clock| clock.expect_news());
        }
        let longest = self.words.iter().map(|words| words.len()).max();
        recent.drain(..recent.len().saturating_sub(longest.unwrap_or_default()));
    }

    fn read_login(&mut self, bytes: &[u8]) {
        let Some((read, sent)) = &mut self.login else {
            return;
        };
        sent.extend_from_slice(bytes);
        if let Some(is_to_another) = read(sent, &self.database) {
            if is_to_another {
                let _ = self.sighting.set("a login to another database".into());
            }
            self.login = None;
        }
    }
}
