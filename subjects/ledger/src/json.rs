//! JSON whose numbers are compared as they are written. `serde_json::Value` rounds those that need
//! more than 64 bits.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserializer,
    de::{Error, MapAccess, Visitor},
};
use serde_json::{Number, value::RawValue};

const MAX_DEPTH: usize = 128;

/// One text for all the spellings of a value: no spacing, sorted keys, and one form of each string
/// and number.
///
/// Stored digests are made from it, so it must never change. `None` if a key is repeated or the
/// nesting is too deep.
pub(crate) fn canonical(value: &RawValue) -> Option<String> {
    canonical_within(value, MAX_DEPTH)
}

fn canonical_within(value: &RawValue, depth: usize) -> Option<String> {
    let text = value.get();
    let inner = |item| canonical_within(item, depth.checked_sub(1)?);
    Some(match text.bytes().next()? {
        b'{' => {
            let member = |(key, item)| {
                Some(format!(
                    "{}:{}",
                    serde_json::to_string(&key).ok()?,
                    inner(item)?
                ))
            };
            format!(
                "{{{}}}",
                members(value)?
                    .into_iter()
                    .map(member)
                    .collect::<Option<Vec<_>>>()?
                    .join(",")
            )
        }
        b'[' => format!(
            "[{}]",
            items(value)?
                .into_iter()
                .map(inner)
                .collect::<Option<Vec<_>>>()?
                .join(",")
        ),
        b'"' => serde_json::to_string(&serde_json::from_str::<String>(text).ok()?).ok()?,
        b't' | b'f' | b'n' => text.to_owned(),
        _ => {
            let exact = decimal(text)?;
            let usual = text.parse::<Number>().ok().map(|number| number.to_string());
            usual
                .filter(|usual| decimal(usual).as_ref() == Some(&exact))
                .unwrap_or(exact)
        }
    })
}

/// A JSON number as `DIGITS e EXPONENT`, with no needless zero. Two are the same text only if they
/// are the same number.
pub(crate) fn decimal(number: &str) -> Option<String> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let sign = if mantissa.starts_with('-') { "-" } else { "" };
    let unsigned = &mantissa[sign.len()..];
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = format!("{whole}{fraction}");
    if whole.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
    let exponent =
        i128::from(exponent.parse::<i64>().ok()?) + trailing_zeros as i128 - fraction.len() as i128;
    Some(match digits.trim_matches('0') {
        "" => "0".to_owned(),
        significant => format!("{sign}{significant}e{exponent}"),
    })
}

/// The value at a JSON pointer (RFC 6901).
pub(crate) fn at<'a>(document: &'a RawValue, pointer: &str) -> Option<&'a RawValue> {
    pointer
        .split('/')
        .skip(1)
        .try_fold(document, |parent, token| match items(parent) {
            Some(items) => items.get(token.parse::<usize>().ok()?).copied(),
            None => members(parent)?.remove(&token.replace("~1", "/").replace("~0", "~")),
        })
}

pub(crate) fn items(array: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(array.get()).ok()
}

/// `None` too if a key is repeated, since parsers differ in which of its values they take.
pub(crate) fn members(object: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::Deserializer::from_str(object.get())
        .deserialize_map(DistinctMembers)
        .ok()
}

struct DistinctMembers;

impl<'a> Visitor<'a> for DistinctMembers {
    type Value = BTreeMap<String, &'a RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut members = BTreeMap::new();
        while let Some((key, value)) = object.next_entry()? {
            if members.insert(key, value).is_some() {
                return Err(A::Error::custom("a key is repeated"));
            }
        }
        Ok(members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(text: &str) -> Option<String> {
        canonical(serde_json::from_str(text).unwrap())
    }

    #[test]
    fn numbers_that_round_to_one_float_stay_different() {
        for (a, b) in [
            ("20000000000000000001", "20000000000000000999"),
            ("-9223372036854775809", "-9223372036854775810"),
            ("0.1", "0.10000000000000000001"),
            ("1e400", "2e400"),
            ("1e-400", "0.0"),
        ] {
            assert_ne!(
                spelled(&format!("[{a}]")).unwrap(),
                spelled(&format!("[{b}]")).unwrap()
            );
        }
        assert_eq!(
            spelled("20000000000000000001.0"),
            spelled("2.0000000000000000001E+19")
        );
    }

    #[test]
    fn what_a_value_can_hold_is_spelled_as_serde_json_spells_it() {
        let text = r#"{"b": [1.50, 1e3, -0, 10, -7, 1e300, true, null, {}], "a": {"é": "\u00e9\/\n", "Z": []}}"#;
        assert_eq!(
            spelled(text).unwrap(),
            serde_json::from_str::<serde_json::Value>(text)
                .unwrap()
                .to_string()
        );
    }

    #[test]
    fn a_repeated_key_and_endless_nesting_are_refused() {
        assert_eq!(spelled(r#"[{"a": 1, "\u0061": 2}]"#), None);
        assert_eq!(
            spelled(&format!("{}{}", "[".repeat(1000), "]".repeat(1000))),
            None
        );
    }

    #[test]
    fn a_number_has_one_spelling_however_many_zeros_it_is_written_with() {
        for number in ["150", "1.50e2", "0015000E-2"] {
            assert_eq!(decimal(number).unwrap(), "15e1", "{number}");
        }
    }
}
