//! The messages in a call's body. Each has a flag that says whether it is compressed, and a length.

use std::borrow::Cow;

use crate::protocols::http::encoding;
use crate::protocols::http::head::Headers;

const PREFIX: usize = 5;

/// Follows where the messages of a body begin and end, and keeps none of their bytes.
#[derive(Debug, Default)]
pub struct Messages {
    /// As much as has come of the prefix of the message under way.
    prefix: Vec<u8>,
    /// What that message lacks, once its prefix is whole.
    left: usize,
    count: u64,
}

impl Messages {
    pub fn advance(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let step = if self.prefix.len() < PREFIX {
                let step = bytes.len().min(PREFIX - self.prefix.len());
                self.prefix.extend(&bytes[..step]);
                self.left = length_in(&self.prefix).unwrap_or_default();
                step
            } else {
                let step = bytes.len().min(self.left);
                self.left -= step;
                step
            };
            bytes = &bytes[step..];
            if self.prefix.len() == PREFIX && self.left == 0 {
                self.prefix.clear();
                self.count += 1;
            }
        }
    }

    /// Of those that are whole.
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn is_between(&self) -> bool {
        self.prefix.is_empty()
    }
}

fn length_in(prefix: &[u8]) -> Option<usize> {
    let digits = prefix.get(1..PREFIX)?.try_into().ok()?;
    Some(u32::from_be_bytes(digits) as usize)
}

/// The first message of a body, as its sender wrote it. `None` if it is not whole, or damaged.
pub fn first_message<'a>(headers: &Headers, body: &'a [u8]) -> Option<Cow<'a, [u8]>> {
    let length = length_in(body)?;
    let message = body[PREFIX..].get(..length)?;
    match body[0] {
        0 => Some(message.into()),
        _ => encoding::undo(&headers.get("grpc-encoding")?, message),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn messages_are_counted_the_same_however_a_body_is_split(
            sent in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..300), 0..5),
            strides in prop::collection::vec(1_usize..40, 1..10),
        ) {
            let mut body = Vec::new();
            let mut ends = Vec::new();
            for message in &sent {
                body.push(0);
                body.extend((message.len() as u32).to_be_bytes());
                body.extend(message);
                ends.push(body.len());
            }

            let mut messages = Messages::default();
            let mut strides = strides.iter().cycle();
            let mut at = 0;
            while at < body.len() {
                let next = body.len().min(at + strides.next().unwrap());
                messages.advance(&body[at..next]);
                at = next;
                let whole = ends.iter().filter(|end| **end <= at).count();
                prop_assert_eq!(messages.count(), whole as u64);
                prop_assert_eq!(messages.is_between(), ends.contains(&at));
                let first = first_message(&Headers::default(), &body[..at]);
                prop_assert_eq!(first.as_deref(), (whole > 0).then(|| &sent[0][..]));
            }
        }
    }
}
