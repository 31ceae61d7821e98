use proptest::prelude::*;

use super::super::command::{Decoder, HEARTBEAT};
use super::*;
use crate::core::relay::Queue;
use crate::core::relay::testing::{cuts, seeded};

/// A command's channel, whether its method is known, its body and its bytes.
type Decoded = (u16, bool, Option<Vec<u8>>, Vec<u8>);

fn decode(mut bytes: &[u8], cuts: &[usize]) -> Result<Vec<Decoded>, String> {
    let mut decoder = Decoder::default();
    let mut queue = Queue::default();
    let mut all = Vec::new();
    let mut cuts = cuts.iter().cycle();
    while !bytes.is_empty() {
        let length = bytes.len().min(*cuts.next().unwrap());
        queue.push(bytes.split_off(..length).unwrap()).unwrap();
        while let Some(command) = decoder.next(&mut queue).map_err(|it| it.to_string())? {
            let channel = command.channel;
            let is_known = command.method.is_some();
            let body = command.content.body.clone();
            let mut raw = Queue::default();
            command.move_to(&mut raw).unwrap();
            all.push((channel, is_known, body, raw.front().to_vec()));
        }
    }
    Ok(all)
}

fn message(channel: u16, body: &[u8]) -> Vec<Vec<u8>> {
    let publish = method(channel, AMQPClass::Basic(publish_to("orders", false)));
    [vec![publish], content(channel, Default::default(), body)].concat()
}

/// Two channels' frames in turn, with a heartbeat among them.
fn interleaved(first: &[u8], second: &[u8]) -> Vec<u8> {
    let first = message(1, first);
    let second = message(2, second);
    let frames = (0..3).flat_map(|at| [first.get(at), second.get(at)]);
    let mut frames: Vec<&[u8]> = frames.flatten().map(Vec::as_slice).collect();
    frames.insert(2, &HEARTBEAT);
    frames.concat()
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn messages_come_out_whole_and_unchanged_wherever_the_stream_is_cut(
        first in any::<Vec<u8>>(),
        second in prop::collection::vec(any::<u8>(), 1..50),
        cuts in cuts(),
    ) {
        let whole = |channel, body: &[u8]| {
            (channel, true, Some(body.to_vec()), message(channel, body).concat())
        };
        let heartbeat = (0, false, None, HEARTBEAT.to_vec());
        let wanted = vec![heartbeat, whole(1, &first), whole(2, &second)];
        prop_assert_eq!(decode(&interleaved(&first, &second), &cuts), Ok(wanted));
    }

    #[test]
    fn a_damaged_stream_reads_the_same_wherever_it_is_cut(
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        cuts in cuts(),
    ) {
        let mut bytes = interleaved(b"first", b"second");
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        prop_assert_eq!(decode(&bytes, &cuts), decode(&bytes, &[usize::MAX]));
    }
}

#[test]
fn content_that_is_broken_off_passes_as_no_message() {
    let bytes = [&message(1, b"a")[..2], &[ack(1, false)]].concat().concat();
    let decoded = decode(&bytes, &[usize::MAX]).unwrap();
    assert_eq!(decoded, [(1, false, Some(Vec::new()), bytes)]);
}

#[test]
fn a_frame_over_the_limit_is_refused_from_its_head() {
    let error = decode(&[3, 0, 1, 255, 255, 255, 255], &[1]).unwrap_err();
    assert!(error.contains("over the limit of 16 MiB"), "{error}");
}
