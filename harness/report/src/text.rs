//! Keeps what programs print and send from being taken for anything but text. Escape sequences are
//! shown and not stripped, since a report should say what a program printed.

use std::fmt::Write;

/// One line, with control characters, and those that reorder text, written as escapes.
pub fn line(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders || matches!(c, '\u{fffe}' | '\u{ffff}') {
            let _ = write!(clean, "{}", c.escape_default());
        } else {
            clean.push(c);
        }
    }
    clean
}

/// Like [`line`], but line ends and tabs stay what they are.
pub(crate) fn block(text: &str) -> String {
    let clean = |each: &str| Vec::from_iter(each.split('\t').map(line)).join("\t");
    Vec::from_iter(text.lines().map(clean)).join("\n")
}

/// A word that a shell reads back as it is.
pub fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=@+,".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    shlex::try_quote(word).map_or_else(|_| line(word), |quoted| quoted.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_shown_and_other_scripts_are_kept() {
        let shown = block("\u{1b}[2Jお金\r\n\ta\rb\u{202e}");
        assert_eq!(shown, "\\u{1b}[2Jお金\n\ta\\rb\\u{202e}");
    }

    #[test]
    fn only_words_that_need_quotes_get_them() {
        assert_eq!(shell_word("out/é-1.json"), "out/é-1.json");
        assert_eq!(shell_word("my out/$x"), "'my out/$x'");
    }
}
