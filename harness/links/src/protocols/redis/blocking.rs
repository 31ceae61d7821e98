//! The commands that wait for something to happen, and for how long. Redis notices a timeout only
//! at one of its ticks, so the clock learns from here how far it may jump.

use std::time::Duration;

use super::resp::Value;

pub(super) const COMMANDS: [&str; 12] = [
    "BLPOP",
    "BRPOP",
    "BRPOPLPUSH",
    "BLMOVE",
    "BLMPOP",
    "BZPOPMIN",
    "BZPOPMAX",
    "BZMPOP",
    "XREAD",
    "XREADGROUP",
    "WAIT",
    "WAITAOF",
];

pub(super) fn is_named(word: &[u8]) -> bool {
    let is_it = |name: &&str| word.eq_ignore_ascii_case(name.as_bytes());
    COMMANDS.iter().any(is_it)
}

/// `None` if it has none, or that is not among the arguments that were kept.
pub(super) fn timeout(name: &str, command: &Value) -> Option<Duration> {
    let arguments = &command.arguments;
    let last = || arguments.get(usize::try_from(command.count).ok()?.checked_sub(2)?);
    let (text, per_second) = match name {
        "BLMPOP" | "BZMPOP" => (arguments.first()?, 1.0),
        "XREAD" => (block_option(arguments)?, 1000.0),
        "XREADGROUP" => (block_option(arguments.get(3..)?)?, 1000.0),
        "WAIT" | "WAITAOF" => (last()?, 1000.0),
        _ if COMMANDS.contains(&name) => (last()?, 1.0),
        _ => return None,
    };
    let number: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    if number == 0.0 {
        return Some(Duration::MAX);
    }
    Duration::try_from_secs_f64(number / per_second).ok()
}

fn block_option(arguments: &[Vec<u8>]) -> Option<&Vec<u8>> {
    let options = arguments.iter();
    let options = options.take_while(|word| !word.eq_ignore_ascii_case(b"STREAMS"));
    options
        .skip_while(|word| !word.eq_ignore_ascii_case(b"BLOCK"))
        .nth(1)
}

#[cfg(test)]
mod tests {
    use super::super::command;
    use super::super::resp::Reader;
    use super::*;

    fn timeout_of(line: &str) -> Option<Duration> {
        let words: Vec<_> = line.split(' ').collect();
        let strings = words.iter().map(|it| format!("${}\r\n{it}\r\n", it.len()));
        let bytes = format!("*{}\r\n{}", words.len(), strings.collect::<String>());
        let mut reader = Reader::of_commands();
        let mut rest = bytes.as_bytes();
        loop {
            match reader.feed(rest).ok().unwrap() {
                (_, Some(value)) => return timeout(&command::name(&value), &value),
                (used, None) => rest = &rest[used..],
            }
        }
    }

    #[test]
    fn each_command_has_its_timeout_in_its_own_place_and_unit() {
        for (line, millis) in [
            ("blpop a 7 1.5", 1500),
            ("BLMOVE a b LEFT RIGHT 2", 2000),
            ("BLMPOP 3 1 a LEFT COUNT 9", 3000),
            ("XREAD COUNT 1 block 250 STREAMS a $", 250),
            ("XREADGROUP GROUP block 9 BLOCK 40 STREAMS a >", 40),
            ("WAIT 1 100", 100),
        ] {
            assert_eq!(timeout_of(line), Some(Duration::from_millis(millis)));
        }
        assert_eq!(timeout_of("BRPOP a 0"), Some(Duration::MAX));
    }

    #[test]
    fn a_timeout_that_is_missing_wrong_or_out_of_sight_is_not_guessed() {
        let many_keys = format!("BLPOP {}5", "1 ".repeat(40));
        for line in [
            "XREAD STREAMS block 5",
            "BLPOP a -1",
            "BLPOP",
            "GET 5",
            &many_keys,
        ] {
            assert_eq!(timeout_of(line), None, "{line}");
        }
    }
}
