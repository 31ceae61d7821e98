//! Names the calls of a script that holds several commands, and picks one by its first argument.
//!
//! A queue's threads all call such a script, so a bare `EVALSHA #5` would be a poll in one trial
//! and an acknowledgement in the next. Only a word from the script's own code is used, which is
//! neither generated nor secret.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use super::resp::Value;

const LONGEST_WORD: usize = 32;

/// The words that the scripts of one link compare something with, shared by its connections.
#[derive(Clone, Default)]
pub struct Scripts(Rc<RefCell<HashSet<Vec<u8>>>>);

impl Scripts {
    /// Takes note of any code in the command. If it runs a script, returns the word that picks what
    /// that does.
    pub(super) fn subcommand(&self, name: &str, command: &Value) -> Option<String> {
        let arguments = &command.arguments;
        let loads = matches!(name, "SCRIPT" | "FUNCTION");
        let code = if loads {
            arguments.last()
        } else {
            arguments.first()
        };
        let words = compared_words(code?);
        if words.len() > 1 {
            self.0.borrow_mut().extend(words);
        }
        let keys: usize = str::from_utf8(arguments.get(1).filter(|_| !loads)?)
            .ok()?
            .parse()
            .ok()?;
        let first = arguments
            .get(keys.checked_add(2)?)
            .filter(|word| self.0.borrow().contains(*word))?;
        String::from_utf8(first.clone()).ok()
    }
}

/// The `ack` of each `== "ack"`.
fn compared_words(code: &[u8]) -> HashSet<Vec<u8>> {
    let word = |at: usize| {
        let (quote, rest) = code[at + 2..]
            .trim_ascii_start()
            .split_first()
            .filter(|(quote, _)| b"'\"".contains(quote))?;
        let length = rest
            .iter()
            .position(|byte| !byte.is_ascii_alphabetic() && !b"_-".contains(byte))?;
        (rest[length] == *quote && (1..=LONGEST_WORD).contains(&length))
            .then(|| rest[..length].to_vec())
    };
    memchr::memmem::find_iter(code, "==")
        .filter_map(word)
        .collect()
}
