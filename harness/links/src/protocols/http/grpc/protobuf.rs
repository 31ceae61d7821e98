//! Protocol Buffers with no schema. A message stands as a JSON object whose keys are its fields'
//! numbers, so it is compared, and read by templates, as any other body is.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

/// As JSON a message can take a hundred times the room, so a longer one stays bytes.
const LONGEST: usize = 1024 * 1024;
const DEEPEST: usize = 32;
const FIELD_NUMBERS: std::ops::Range<u64> = 1..1 << 29;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// `None` if the bytes are no message.
pub fn decode(message: &[u8]) -> Option<Value> {
    (message.len() <= LONGEST).then(|| fields(message, DEEPEST))?
}

fn fields(mut bytes: &[u8], levels_left: usize) -> Option<Value> {
    let levels_left = levels_left.checked_sub(1)?;
    let mut fields: BTreeMap<u64, Vec<Value>> = BTreeMap::new();
    while !bytes.is_empty() {
        let tag = varint(&mut bytes)?;
        let number = Some(tag >> 3).filter(|number| FIELD_NUMBERS.contains(number))?;
        let value = match tag & 7 {
            VARINT => varint(&mut bytes)?.cast_signed().into(),
            FIXED_64 => u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?).into(),
            FIXED_32 => u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?).into(),
            DELIMITED => {
                let length = usize::try_from(varint(&mut bytes)?).ok()?;
                delimited(bytes.split_off(..length)?, levels_left)
            }
            _ => return None,
        };
        fields.entry(number).or_default().push(value);
    }
    let named = |(number, values): (u64, _)| (number.to_string(), one_or_many(values));
    Some(fields.into_iter().map(named).collect())
}

/// The wire does not say whether this is text, a message or bytes. A message nearly always has
/// control characters, in its tags or its lengths.
fn delimited(bytes: &[u8], levels_left: usize) -> Value {
    let text = str::from_utf8(bytes).ok();
    let plain = text.filter(|text| !text.contains(char::is_control));
    plain
        .map(Value::from)
        .or_else(|| fields(bytes, levels_left))
        .or_else(|| text.map(Value::from))
        .unwrap_or_else(|| STANDARD.encode(bytes).into())
}

/// A map's entries are written in any order, which must not make a retry another request.
fn one_or_many(mut values: Vec<Value>) -> Value {
    let is_entry = |value: &Value| {
        let fields = value.as_object();
        fields.is_some_and(|fields| fields.keys().all(|number| number == "1" || number == "2"))
    };
    if values.len() == 1 {
        return values.swap_remove(0);
    }
    if values.iter().all(is_entry) {
        values.sort_by_cached_key(|entry| entry["1"].to_string());
    }
    values.into()
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

/// `None` unless it is an object whose keys, at every depth, are the numbers of fields.
pub fn encode(json: &Value) -> Option<Vec<u8>> {
    let mut message = Vec::new();
    for (key, value) in json.as_object()? {
        let number = key.parse().ok().filter(|it| FIELD_NUMBERS.contains(it))?;
        put_field(number, value, &mut message)?;
    }
    Some(message)
}

fn put_field(number: u64, value: &Value, out: &mut Vec<u8>) -> Option<()> {
    let delimited = |bytes: &[u8]| [&varint_of(bytes.len() as u64), bytes].concat();
    let (kind, bytes) = match value {
        Value::Null => return Some(()),
        Value::Array(items) => return items.iter().try_for_each(|it| put_field(number, it, out)),
        Value::Bool(flag) => (VARINT, varint_of(u64::from(*flag))),
        Value::Number(it) => match it.as_u64().or(it.as_i64().map(i64::cast_unsigned)) {
            Some(whole) => (VARINT, varint_of(whole)),
            None => (FIXED_64, it.as_f64()?.to_le_bytes().to_vec()),
        },
        Value::String(text) => (DELIMITED, delimited(text.as_bytes())),
        Value::Object(_) => (DELIMITED, delimited(&encode(value)?)),
    };
    out.extend(varint_of(number << 3 | kind));
    out.extend(bytes);
    Some(())
}

fn varint_of(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_reads_as_its_fields_by_number() {
        let message = b"\x08\x96\x01\x12\x07testing\x1a\x03\x08\x96\x01\x20\x01\x20\x02";
        let fields = json!({ "1": 150, "2": "testing", "3": { "1": 150 }, "4": [1, 2] });
        assert_eq!(decode(message), Some(fields.clone()));
        assert_eq!(encode(&fields).unwrap(), message);
        assert_eq!(decode(b"42"), None);
        assert_eq!(encode(&json!({ "1": { "id": 7 } })), None);
    }

    #[test]
    fn the_order_of_a_maps_entries_does_not_count_and_that_of_a_list_does() {
        let read = |items: Value| decode(&encode(&json!({ "1": items })).unwrap());
        let a = json!({ "1": "a", "2": 1 });
        let b = json!({ "1": "b", "2": 2 });
        assert_eq!(read(json!([a, b])), read(json!([b, a])));
        assert_ne!(read(json!(["a", "b"])), read(json!(["b", "a"])));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_message_reads_back_and_is_another_or_none_if_it_is_cut_anywhere(
            number: i64,
            text in "[ -~]{0,200}",
            inner: u32,
        ) {
            let fields = json!({ "1": number, "2": text, "3": { "1": inner } });
            let message = encode(&fields).unwrap();
            prop_assert_eq!(decode(&message), Some(fields.clone()));
            for end in 0..message.len() {
                prop_assert_ne!(decode(&message[..end]), Some(fields.clone()));
            }
        }
    }
}
