//! The ways to read a text. There are too many ways to write one credential to search for each, so
//! the text is decoded instead, and each byte remembers where it came from.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

/// Tools wrap base 64 and hex at 60 columns or more.
const SHORTEST_WRAPPED_LINE: usize = 32;

pub(super) struct Decoded {
    pub bytes: Vec<u8>,
    /// For each byte, its place in the original. `None` if this is the original.
    places: Option<Vec<Range<usize>>>,
}

impl Decoded {
    /// The part of the original that these bytes were read from.
    pub fn source(&self, range: Range<usize>) -> Range<usize> {
        match &self.places {
            None => range,
            Some(_) if range.is_empty() => 0..0,
            Some(places) => places[range.start].start..places[range.end - 1].end,
        }
    }
}

/// Reads the escape that the bytes start with. Gives its length and its meaning.
type Escape = fn(&[u8]) -> Option<(usize, Vec<u8>)>;

/// Each with the bytes that can start it. They are undone apart, since a credential may hold what
/// looks like another.
const ESCAPES: [(&[u8], Escape); 4] = [
    (b"%", percent),
    (b"%+", form),
    (b"\\'", backslash),
    (b"&", entity),
];

/// The text itself, and what is left when one or two layers of escapes are undone.
pub(super) fn unescaped(text: &[u8]) -> Vec<Decoded> {
    const LAYERS: usize = 2;
    let mut forms = vec![Decoded {
        bytes: text.to_vec(),
        places: None,
    }];
    let mut done = 0;
    for _ in 0..LAYERS {
        let layer = done..forms.len();
        done = layer.end;
        for index in layer {
            for (starts, escape) in ESCAPES {
                let decoded = unescape(&forms[index], starts, escape);
                forms
                    .extend(decoded.filter(|new| forms.iter().all(|form| form.bytes != new.bytes)));
            }
        }
    }
    forms
}

fn unescape(text: &Decoded, starts: &[u8], escape: Escape) -> Option<Decoded> {
    let may_start = |start: &u8| memchr::memchr_iter(*start, &text.bytes);
    let mut places = starts.iter().flat_map(may_start);
    places.find_map(|at| escape(&text.bytes[at..]))?;
    let mut bytes = Vec::new();
    let mut places = Vec::new();
    let mut at = 0;
    while at < text.bytes.len() {
        let (length, meaning) =
            escape(&text.bytes[at..]).unwrap_or_else(|| (1, vec![text.bytes[at]]));
        places.extend(meaning.iter().map(|_| text.source(at..at + length)));
        bytes.extend(meaning);
        at += length;
    }
    Some(Decoded {
        bytes,
        places: Some(places),
    })
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let add = |sum: u32, digit: &u8| {
        let digit = char::from(*digit).to_digit(radix)?;
        sum.checked_mul(radix)?.checked_add(digit)
    };
    digits.first().and(digits.iter().try_fold(0, add))
}

fn byte(digits: &[u8], radix: u32) -> Option<Vec<u8>> {
    Some(vec![u8::try_from(number(digits, radix)?).ok()?])
}

fn percent(text: &[u8]) -> Option<(usize, Vec<u8>)> {
    Some((3, byte(text.strip_prefix(b"%")?.get(..2)?, 16)?))
}

fn form(text: &[u8]) -> Option<(usize, Vec<u8>)> {
    if text.starts_with(b"+") {
        Some((1, b" ".to_vec()))
    } else {
        percent(text)
    }
}

/// As JSON, shells and most languages write strings.
fn backslash(text: &[u8]) -> Option<(usize, Vec<u8>)> {
    match text {
        [b'\'', b'\\', b'\'', b'\'', ..] => Some((4, b"'".to_vec())),
        [b'\'', b'"', b'\'', b'"', b'\'', ..] => Some((5, b"'".to_vec())),
        [b'\\', b'u', ..] => utf16(text),
        [b'\\', b'x', rest @ ..] => Some((4, byte(rest.get(..2)?, 16)?)),
        [b'\\', b'0'..=b'3', ..] => Some((4, byte(text.get(1..4)?, 8)?)),
        [b'\\', b'n', ..] => Some((2, b"\n".to_vec())),
        [b'\\', b'r', ..] => Some((2, b"\r".to_vec())),
        [b'\\', b't', ..] => Some((2, b"\t".to_vec())),
        [b'\\', other, ..] if other.is_ascii_punctuation() || *other == b' ' => {
            Some((2, vec![*other]))
        }
        _ => None,
    }
}

fn utf16(text: &[u8]) -> Option<(usize, Vec<u8>)> {
    let unit = |escape: &[u8]| u16::try_from(number(escape.strip_prefix(b"\\u")?, 16)?).ok();
    let units = text.chunks_exact(6).take(2).map_while(unit);
    let character = char::decode_utf16(units).next()?.ok()?;
    Some((6 * character.len_utf16(), character.to_string().into()))
}

/// As HTML and XML have them.
fn entity(text: &[u8]) -> Option<(usize, Vec<u8>)> {
    let rest = text.strip_prefix(b"&")?;
    let name = &rest[..rest.iter().take(9).position(|byte| *byte == b';')?];
    let character = match name {
        b"amp" => '&',
        b"lt" => '<',
        b"gt" => '>',
        b"quot" => '"',
        b"apos" => '\'',
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?)?,
        [b'#', digits @ ..] => char::from_u32(number(digits, 10)?)?,
        _ => return None,
    };
    Some((name.len() + 2, character.to_string().into_bytes()))
}

/// The whole text read as base 64 and as hex, from each place where a group could start. What is
/// neither gives noise.
pub(super) fn binary(text: &Decoded) -> Vec<Decoded> {
    let digits = unwrapped(&text.bytes);
    let from = |skipped: usize| digits.get(skipped..).unwrap_or_default();
    let base64 = (0..4).map(|skipped| base64(text, from(skipped)));
    base64
        .chain((0..2).map(|skipped| hex(text, from(skipped))))
        .collect()
}

/// The index of each byte, but for the ends of lines that are long enough to have been wrapped.
fn unwrapped(text: &[u8]) -> Vec<usize> {
    let mut kept = Vec::with_capacity(text.len());
    let mut start = 0;
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        let length = match line.len() {
            length @ ..=SHORTEST_WRAPPED_LINE => length,
            _ => line.trim_ascii_end().len(),
        };
        kept.extend(start..start + length);
        start += line.len();
    }
    kept
}

fn base64(text: &Decoded, digits: &[usize]) -> Decoded {
    let standard = |at: &usize| match text.bytes[*at] {
        b'+' | b'-' => b'+',
        b'/' | b'_' => b'/',
        digit if digit.is_ascii_alphanumeric() => digit,
        _ => b'A',
    };
    let mut encoded: Vec<u8> = digits.iter().map(standard).collect();
    encoded.resize(digits.len().next_multiple_of(4), b'A');
    let mut bytes = STANDARD_NO_PAD
        .decode(encoded)
        .expect("whole groups of the alphabet's digits");
    bytes.truncate(digits.len() * 3 / 4);
    // A byte has bits of two digits.
    let places = (0..bytes.len())
        .map(|index| text.source(digits[index * 4 / 3]..digits[index * 4 / 3 + 1] + 1));
    Decoded {
        places: Some(places.collect()),
        bytes,
    }
}

fn hex(text: &Decoded, digits: &[usize]) -> Decoded {
    let pairs = digits.as_chunks::<2>().0;
    let bytes = pairs
        .iter()
        .map(|pair| number(&pair.map(|at| text.bytes[at]), 16).unwrap_or(0) as u8);
    let places = pairs.iter().map(|[high, low]| text.source(*high..low + 1));
    Decoded {
        bytes: bytes.collect(),
        places: Some(places.collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decoded_bytes_lead_back_to_the_escapes_that_they_were_read_from() {
        let decoded = &unescaped(b"a%41b")[1];
        assert_eq!(decoded.bytes, b"aAb");
        assert_eq!(
            [1..2, 0..0].map(|range| decoded.source(range)),
            [1..4, 0..0]
        );
    }
}
