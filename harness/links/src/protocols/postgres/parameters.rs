//! The parameters of a Bind message.

use crate::core::relay::Values;

/// A binary timestamp counts microseconds from the year 2000.
const EPOCH: f64 = 946_684_800e6;

/// `bytes` follow the names of the portal and the statement.
pub(super) fn values(mut bytes: &[u8]) -> Values {
    let mut values = Values::default();
    if read(&mut bytes, &mut values).is_none() {
        values.add(bytes);
    }
    values
}

/// `None` if they are cut short.
fn read(bytes: &mut &[u8], values: &mut Values) -> Option<()> {
    let formats = count(bytes)?;
    let formats = bytes.split_off(..2 * formats)?;
    for index in 0..count(bytes)? {
        let length = i32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?);
        let Ok(length) = usize::try_from(length) else {
            // NULL
            values.add_hashed(0);
            continue;
        };
        let value = bytes.split_off(..length)?;
        // One format stands for all.
        let is_binary = formats.get(2 * index + 1).or(formats.last()) == Some(&1);
        match (value.try_into(), value.try_into()) {
            (Ok(long), _) if is_binary => {
                let integer = i64::from_be_bytes(long) as f64;
                values.add_binary(value, &[integer + EPOCH, integer, f64::from_be_bytes(long)]);
            }
            (_, Ok(short)) if is_binary => {
                values.add_binary(value, &[i32::from_be_bytes(short).into()]);
            }
            _ => values.add(value),
        }
    }
    Some(())
}

fn count(bytes: &mut &[u8]) -> Option<usize> {
    Some(u16::from_be_bytes(bytes.split_off(..2)?.try_into().ok()?).into())
}
