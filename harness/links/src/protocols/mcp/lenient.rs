//! Reads a server's line that its client may take for JSON and `serde_json` does not. JavaScript
//! writes half a surrogate pair where it has cut a text, and Python writes `NaN`.

use serde_json::Value;

const NO_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Whether it is meant as a message, and is no banner and no line of a log that quotes one.
pub(super) fn is_message(line: &str) -> bool {
    let is_lead = |c: char| c.is_whitespace() || ['[', '\u{feff}'].contains(&c);
    line.trim_start_matches(is_lead).starts_with('{') && line.contains("\"jsonrpc\"")
}

/// With U+FFFD for each escaped surrogate, and null for what is no number.
pub(super) fn parse(line: &str) -> Option<Value> {
    let mut rest = line.trim_start_matches('\u{feff}');
    let mut mended = String::new();
    let mut is_in_string = false;
    while let Some(first) = rest.chars().next() {
        let mut words = NO_NUMBERS.iter();
        let no_number = words.find(|word| !is_in_string && rest.starts_with(**word));
        let (length, replacement) = match (first, no_number) {
            (_, Some(word)) => (word.len(), Some("null")),
            ('\\', _) if starts_with_surrogate(rest) => (6, Some("\u{fffd}")),
            ('\\', _) => (2, None),
            _ => (first.len_utf8(), None),
        };
        is_in_string ^= first == '"';
        let (taken, after) = rest.split_at_checked(length)?;
        mended.push_str(replacement.unwrap_or(taken));
        rest = after;
    }
    serde_json::from_str(&mended).ok()
}

fn starts_with_surrogate(text: &str) -> bool {
    let digits = text.strip_prefix("\\u").and_then(|rest| rest.get(..4));
    let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
    matches!(unit, Some(0xD800..=0xDFFF))
}
