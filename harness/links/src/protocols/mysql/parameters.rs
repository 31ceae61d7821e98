//! The values that come with a command: a prepared statement's parameters, or a query's attributes.

use chrono::NaiveDate;

use super::handshake::Flags;
use super::packet::Fields;
use crate::core::relay::Values;

/// The command, the statement's id, flags and a count that is always 1.
const EXECUTE_HEADER: usize = 10;
const PARAMETER_COUNT_AVAILABLE: u8 = 1 << 3;

/// The parameters of COM_STMT_EXECUTE, in three parts.
pub(super) struct Parameters<'a> {
    /// A bit for each that is NULL.
    pub nulls: &'a [u8],
    /// A flag that says whether the types follow, and the types if they do.
    pub types: &'a [u8],
    pub values: &'a [u8],
}

impl<'a> Parameters<'a> {
    /// `None` if there are none. `count` is the number that the statement was prepared with.
    pub fn of_execute(payload: &'a [u8], mut count: usize, agreed: Flags) -> Option<Self> {
        let mut fields = Fields(payload);
        let flags = fields.bytes(EXECUTE_HEADER)?[5];
        if agreed.query_attributes() && (count > 0 || flags & PARAMETER_COUNT_AVAILABLE != 0) {
            count = fields.encoded()?;
        }
        Self::read(fields, count, agreed)
    }

    fn read(mut fields: Fields<'a>, count: usize, agreed: Flags) -> Option<Self> {
        let nulls = fields.bytes(count.div_ceil(8)).filter(|_| count > 0)?;
        let rest = fields.0;
        if fields.integer(1)? != 0 {
            for _ in 0..count {
                fields.bytes(2)?;
                if agreed.query_attributes() {
                    fields.string()?;
                }
            }
        }
        let (types, values) = rest.split_at(rest.len() - fields.0.len());
        Some(Parameters {
            nulls,
            types,
            values,
        })
    }

    pub fn has_types(&self) -> bool {
        self.types.len() > 1
    }

    /// Each one's type, if the types were sent.
    pub fn kinds(&self, agreed: Flags) -> Vec<u8> {
        let mut types = Fields(&self.types[1..]);
        let next = || {
            let kind = types.bytes(2)?[0];
            if agreed.query_attributes() {
                types.string()?;
            }
            Some(kind)
        };
        std::iter::from_fn(next).collect()
    }

    pub fn add_to(&self, values: &mut Values, kinds: &[u8]) {
        values.add(self.nulls);
        let mut fields = Fields(self.values);
        for (index, &kind) in kinds.iter().enumerate() {
            if self
                .nulls
                .get(index / 8)
                .is_some_and(|nulls| nulls >> (index % 8) & 1 == 0)
            {
                let Some(value) = value(&mut fields, kind) else {
                    break;
                };
                values.add_binary(value, time(value, kind).as_slice());
            }
        }
        values.add(fields.0);
    }
}

/// The text of COM_QUERY, which follows its attributes.
pub(super) fn query_text(payload: &[u8], agreed: Flags) -> Option<&[u8]> {
    let mut fields = Fields(payload.get(1..)?);
    if !agreed.query_attributes() {
        return Some(fields.0);
    }
    let count = fields.encoded()?;
    let _sets = fields.encoded()?;
    if count == 0 {
        return Some(fields.0);
    }
    let attributes = Parameters::read(fields, count, agreed)?;
    let mut types = Fields(&attributes.types[1..]);
    let mut values = Fields(attributes.values);
    for index in 0..count {
        let kind = types.bytes(2)?[0];
        types.string()?;
        if attributes.nulls[index / 8] >> (index % 8) & 1 == 0 {
            value(&mut values, kind)?;
        }
    }
    Some(values.0)
}

fn value<'a>(values: &mut Fields<'a>, kind: u8) -> Option<&'a [u8]> {
    match kind {
        6 => values.bytes(0),         // NULL
        1 => values.bytes(1),         // TINY
        2 | 13 => values.bytes(2),    // SHORT, YEAR
        3 | 4 | 9 => values.bytes(4), // LONG, FLOAT, INT24
        5 | 8 => values.bytes(8),     // DOUBLE, LONGLONG
        _ => values.string(),
    }
}

/// The time that a value may stand for.
fn time(value: &[u8], kind: u8) -> Option<f64> {
    match (kind, value) {
        (3 | 8, _) => Fields(value)
            .integer(value.len())
            .map(|integer| integer as f64), // LONG, LONGLONG
        (5, _) => value.try_into().ok().map(f64::from_le_bytes), // DOUBLE
        // TIMESTAMP, DATETIME
        (7 | 12, &[low, high, month, day, hour, minute, second, ..]) => {
            let date = NaiveDate::from_ymd_opt(
                u16::from_le_bytes([low, high]).into(),
                month.into(),
                day.into(),
            )?;
            Some(
                date.and_hms_opt(hour.into(), minute.into(), second.into())?
                    .and_utc()
                    .timestamp() as f64,
            )
        }
        _ => None,
    }
}
