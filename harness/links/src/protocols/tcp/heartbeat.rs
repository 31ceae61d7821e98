//! The turns that only say that the client is still there. They come by the clock, so they are
//! counted apart from its work.

const LONGEST_TEXT: usize = 128;

const BEATS: &str = "ping pong heartbeat beat hb keepalive alive noop";

/// What may stand beside such a word, as in `{"type": "ping", "id": 7}`.
const FILLERS: &str = "heart keep type op cmd command method event action id seq ts time";

pub(super) fn is_heartbeat(turn: &[u8]) -> bool {
    const MQTT_PINGREQ: &[u8] = &[0xC0, 0];
    // STOMP's is an empty line.
    [MQTT_PINGREQ, b"\n", b"\r\n"].contains(&turn)
        || is_in_words(turn)
        || is_mongodb_hello(turn)
        || is_kafka_heartbeat(turn)
}

fn is_in_words(turn: &[u8]) -> bool {
    let is_in = |list: &str, word: &[u8]| {
        let mut known = list.split(' ');
        known.any(|known| known.as_bytes().eq_ignore_ascii_case(word))
    };
    let words = || {
        let pieces = turn.split(|byte| !byte.is_ascii_alphabetic());
        pieces.filter(|word| !word.is_empty())
    };
    turn.len() <= LONGEST_TEXT
        && words().any(|word| is_in(BEATS, word))
        && words().all(|word| is_in(BEATS, word) || is_in(FILLERS, word))
}

/// Drivers watch a server with the command that they also open each connection with.
fn is_mongodb_hello(turn: &[u8]) -> bool {
    const OP_QUERY: u32 = 2004;
    const OP_MSG: u32 = 2013;
    let number = |at: usize| Some(u32::from_le_bytes(*turn.get(at..)?.first_chunk()?));
    // A command's name is the first key of its document.
    let name_at = match number(12) {
        _ if number(0) != u32::try_from(turn.len()).ok() => return false,
        Some(OP_MSG) => 26,
        Some(OP_QUERY) => 44,
        _ => return false,
    };
    let rest = turn.get(name_at..).unwrap_or_default();
    let name = rest.split(|byte| *byte == 0).next().unwrap_or_default();
    name == b"hello" || name.eq_ignore_ascii_case(b"ismaster")
}

fn is_kafka_heartbeat(turn: &[u8]) -> bool {
    const HEARTBEAT: u8 = 12;
    match turn.split_first_chunk() {
        // Its key and its version, then an id and the client's name.
        Some((length, rest @ [0, HEARTBEAT, 0, 0..16, _, _, _, _, _, _, ..])) => {
            u32::from_be_bytes(*length) as usize == rest.len()
        }
        _ => false,
    }
}
