//! Finds where each RESP2 or RESP3 value ends, and keeps a little of it.

use std::hash::{DefaultHasher, Hasher};

use super::blocking;
use crate::core::relay::{HEAD, Unspoken, Values};

/// The server's own limit on an inline command. Longer lines pass, and only this much of them is
/// kept.
const LINE: usize = 64 << 10;
const WORDS: usize = 3;
const WORD: usize = 256;
const ARGUMENTS: usize = 32;

/// What is kept of a value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Value {
    /// Its type's byte, or 0 for an inline command.
    pub kind: u8,
    /// The number of its elements.
    pub count: u64,
    /// The start of its first few strings.
    pub words: Vec<Vec<u8>>,
    pub last_integer: u64,
    pub is_nil: bool,
    /// How many bytes it has up to the end of its first bulk string.
    pub first_end: u64,
    pub length: u64,
    /// A command's strings.
    pub values: Values,
    /// The first few after its name, if it is about scripts or about logging in, or may block.
    pub arguments: Vec<Vec<u8>>,
}

impl Value {
    fn keeps_arguments(&self) -> bool {
        self.is_about_scripts() || is_about_logins(self.word(0)) || blocking::is_named(self.word(0))
    }

    pub fn word(&self, index: usize) -> &[u8] {
        self.words.get(index).map_or(&[], Vec::as_slice)
    }

    /// Whether it is a command that loads or runs a script.
    fn is_about_scripts(&self) -> bool {
        let mut names = "EVAL EVAL_RO EVALSHA EVALSHA_RO FCALL FCALL_RO SCRIPT FUNCTION".split(' ');
        names.any(|name| self.word(0).eq_ignore_ascii_case(name.as_bytes()))
    }
}

#[derive(Default)]
pub(super) struct Reader {
    /// Commands are arrays of bulk strings, or plain lines.
    commands: bool,
    value: Value,
    /// The first `HEAD` bytes of a command's current string, with its line end, and a hash of the
    /// rest.
    string: Vec<u8>,
    rest: Option<DefaultHasher>,
    line: Vec<u8>,
    /// What is left of a bulk string and its line end.
    bulk: u64,
    /// Whether that string is one of the value's words.
    keeping: bool,
    /// How many elements are still to begin, at all depths together.
    elements: u64,
}

impl Reader {
    pub fn of_commands() -> Self {
        Reader {
            commands: true,
            ..Reader::default()
        }
    }

    pub fn is_between_values(&self) -> bool {
        self.value.length == 0
    }

    /// Uses bytes up to the end of a line or a bulk string.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(usize, Option<Value>), Unspoken> {
        if bytes.is_empty() {
            return Ok((0, None));
        }
        if self.is_between_values() {
            self.elements = 1;
        }
        let used = if self.bulk > 0 {
            self.feed_bulk(bytes)
        } else {
            self.feed_line(bytes)?
        };
        self.value.length += used as u64;
        if self.elements > 0 || self.bulk > 0 {
            return Ok((used, None));
        }
        Ok((used, Some(std::mem::take(&mut self.value))))
    }

    fn feed_bulk(&mut self, bytes: &[u8]) -> usize {
        let used = self.bulk.min(bytes.len() as u64) as usize;
        if let Some(word) = self.value.words.last_mut().filter(|_| self.keeping) {
            let wanted = self.bulk.saturating_sub(2).min((WORD - word.len()) as u64) as usize;
            word.extend_from_slice(&bytes[..wanted.min(used)]);
        }
        self.bulk -= used as u64;
        if self.commands {
            self.feed_argument(&bytes[..used]);
        }
        if self.bulk == 0 && self.value.first_end == 0 {
            self.value.first_end = self.value.length + used as u64;
        }
        used
    }

    fn feed_argument(&mut self, bytes: &[u8]) {
        let (kept, rest) = bytes.split_at(bytes.len().min(HEAD - self.string.len()));
        self.string.extend_from_slice(kept);
        if !rest.is_empty() {
            self.rest.get_or_insert_default().write(rest);
        }
        if self.bulk == 0 {
            let string = self.string.strip_suffix(b"\r\n").unwrap_or(&self.string);
            self.value.values.add(string);
            let has_room = self.value.arguments.len() < ARGUMENTS;
            if self.value.words.len() > 1 && has_room && self.value.keeps_arguments() {
                self.value.arguments.push(string.to_vec());
            }
            self.string.clear();
            if let Some(rest) = self.rest.take() {
                self.value.values.add_hashed(rest.finish());
            }
        }
    }

    fn feed_line(&mut self, bytes: &[u8]) -> Result<usize, Unspoken> {
        let end = bytes.iter().position(|&byte| byte == b'\n');
        let used = end.map_or(bytes.len(), |end| end + 1);
        self.line
            .extend_from_slice(&bytes[..used.min(LINE - self.line.len())]);
        let is_first = self.value.kind == 0;
        match self.line[0] {
            b'*' if self.commands && is_first => {}
            b'$' if self.commands && !is_first => {}
            _ if self.commands && !is_first => {
                return Err(Unspoken("a command holds more than strings"));
            }
            b'\t' | b'\n' | b'\r' | b' '..=b'~' if self.commands => {}
            kind if !self.commands && b"+-:$*_#,(!=%~>|".contains(&kind) => {}
            _ => return Err(Unspoken("a value is of no known type")),
        }
        if self.commands && self.line.len() == LINE {
            return Err(Unspoken("a line is longer than 64 KiB"));
        }
        if end.is_some() {
            let line = std::mem::take(&mut self.line);
            self.elements -= 1;
            if self.commands && is_first && line[0] != b'*' {
                self.inline(&line)?;
            } else {
                self.element(line[0], line[1..].trim_ascii_end())?;
            }
        }
        Ok(used)
    }

    fn inline(&mut self, line: &[u8]) -> Result<(), Unspoken> {
        let words: Vec<_> = line
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.is_empty())
            .collect();
        if matches!(words[..], [_, _, version] if version.starts_with(b"HTTP/")) {
            return Err(Unspoken("it is HTTP"));
        }
        self.value.count = words.len() as u64;
        if let [name, arguments @ ..] = &words[..]
            && is_about_logins(name)
        {
            self.value.arguments = arguments.iter().map(|word| word.to_vec()).collect();
        }
        words.iter().for_each(|word| self.value.values.add(word));
        self.value.words = words
            .iter()
            .take(WORDS)
            .map(|word| word[..word.len().min(WORD)].to_vec())
            .collect();
        Ok(())
    }

    fn element(&mut self, kind: u8, text: &[u8]) -> Result<(), Unspoken> {
        let number = str::from_utf8(text)
            .ok()
            .and_then(|text| text.parse::<i64>().ok());
        let size = number
            .map(|number| u64::try_from(number).ok())
            .ok_or(Unspoken("a length is not a number"));
        self.keeping = self.value.words.len() < WORDS;
        if self.value.kind == 0 {
            self.value.is_nil = kind == b'_' || (b"$*".contains(&kind) && number == Some(-1));
        }
        match kind {
            b'$' | b'!' | b'=' => {
                self.bulk = size?.map_or(0, |size| size + 2);
                self.value.words.extend(self.keeping.then(Vec::new));
            }
            b'*' | b'~' | b'>' | b'%' | b'|' => {
                let count = size?
                    .unwrap_or(0)
                    .saturating_mul(if matches!(kind, b'%' | b'|') { 2 } else { 1 });
                // An attribute comes before the element that it describes, and is not one itself.
                self.elements = self
                    .elements
                    .saturating_add(count)
                    .saturating_add(u64::from(kind == b'|'));
                if self.value.kind == 0 {
                    self.value.count = count;
                }
            }
            b':' => self.value.last_integer = size.ok().flatten().unwrap_or(0),
            _ => self
                .value
                .words
                .extend(self.keeping.then(|| text[..text.len().min(WORD)].to_vec())),
        }
        if self.value.kind == 0 {
            self.value.kind = kind;
        }
        Ok(())
    }
}

fn is_about_logins(name: &[u8]) -> bool {
    let names = ["AUTH", "HELLO", "ACL", "CONFIG"];
    (names.iter()).any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}
