//! Tells replies from the messages that the server sends unasked, and counts them.

use atmostonce_model::Answer;

use super::resp::Value;

/// What CLIENT REPLY has set.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Replying {
    #[default]
    On,
    Off,
    SkipsNext,
}

/// How many of each the connection is subscribed to.
#[derive(Default)]
struct Subscriptions {
    channels: u64,
    patterns: u64,
    shards: u64,
}

#[derive(Default)]
pub(super) struct Replies {
    /// How many values the command that was sent still gets.
    pub left: u64,
    /// They confirm a change of subscriptions, one for each channel.
    confirmations: bool,
    subscriptions: Subscriptions,
    /// Messages come as pushes, so an array is always a reply.
    pushes: bool,
    monitoring: bool,
    replying: Replying,
    /// The first word of the reply, if that was an error.
    error: Option<String>,
    is_nil: bool,
    is_empty_list: bool,
}

impl Replies {
    pub fn expect(&mut self, name: &str, command: &Value) {
        let Subscriptions {
            channels,
            patterns,
            shards,
        } = self.subscriptions;
        let all = match name {
            "UNSUBSCRIBE" => Some(channels),
            "PUNSUBSCRIBE" => Some(patterns),
            "SUNSUBSCRIBE" => Some(shards),
            "SUBSCRIBE" | "PSUBSCRIBE" | "SSUBSCRIBE" => Some(1),
            _ => None,
        };
        self.error = None;
        (self.is_nil, self.is_empty_list) = (false, false);
        self.confirmations = all.is_some();
        self.left = match all {
            _ if command.count == 0 || self.is_silent_at(name, command) => 0,
            Some(all) if command.count == 1 => all.max(1),
            Some(_) => command.count - 1,
            None => 1,
        };
    }

    fn is_silent_at(&mut self, name: &str, command: &Value) -> bool {
        let sets = |mode: &[u8]| {
            name == "CLIENT"
                && command.word(1).eq_ignore_ascii_case(b"reply")
                && command.word(2).eq_ignore_ascii_case(mode)
        };
        let (silent, next) = match self.replying {
            _ if sets(b"on") || name == "RESET" => (false, Replying::On),
            Replying::Off => (true, Replying::Off),
            _ if sets(b"off") => (true, Replying::Off),
            _ if sets(b"skip") => (true, Replying::SkipsNext),
            replying => (replying == Replying::SkipsNext, Replying::On),
        };
        self.replying = next;
        silent
    }

    /// Says whether this value was the last that the command `name` gets.
    pub fn server_said(&mut self, value: &Value, name: &str) -> bool {
        let Subscriptions {
            channels,
            patterns,
            shards,
        } = self.subscriptions;
        let subscribed = channels > 0 || patterns > 0 || shards > 0;
        let pushed = value.kind == b'>'
            || (value.kind == b'*' && !self.pushes && (subscribed || self.confirmations));
        if pushed && self.confirm(value) {
            self.pushes = value.kind == b'>';
            let counts = self.confirmations && self.left > 0;
            self.left -= u64::from(counts);
            return counts && self.left == 0;
        }
        let message = value.kind == b'>' || (pushed && value.word(0).ends_with(b"message"));
        let monitored = self.monitoring
            && value.kind == b'+'
            && value.word(0).first().is_some_and(u8::is_ascii_digit);
        if message || monitored || self.left == 0 {
            return false;
        }
        self.left = 0;
        self.is_nil = value.is_nil;
        self.is_empty_list = b"*~%".contains(&value.kind) && value.count == 0;
        if matches!(value.kind, b'-' | b'!') {
            self.fail(value.word(0));
        } else if name == "RESET" {
            *self = Replies::default();
        } else if name == "MONITOR" {
            self.monitoring = true;
        }
        true
    }

    /// Scripts choose their own errors, so only what looks like a code is kept.
    pub fn fail(&mut self, error: &[u8]) {
        let code = error
            .iter()
            .take_while(|byte| byte.is_ascii_uppercase())
            .take(16);
        self.error = Some(code.map(|&byte| char::from(byte)).collect());
    }

    /// Follows a confirmation, which ends with the number of subscriptions left. False if the value
    /// is not one.
    fn confirm(&mut self, value: &Value) -> bool {
        let counts = &mut self.subscriptions;
        let total = value.last_integer;
        match value.word(0) {
            b"subscribe" | b"unsubscribe" => {
                counts.channels = total.saturating_sub(counts.patterns)
            }
            b"psubscribe" | b"punsubscribe" => {
                counts.patterns = total.saturating_sub(counts.channels)
            }
            b"ssubscribe" | b"sunsubscribe" => counts.shards = total,
            _ => return false,
        }
        true
    }

    pub fn found_nothing(&self) -> bool {
        self.is_nil || self.is_empty_list
    }

    pub fn answer(&self) -> Answer {
        let text = match &self.error {
            Some(code) => format!("error {code}").trim_end().to_owned(),
            None if self.is_nil => "nil".to_owned(),
            None => "ok".to_owned(),
        };
        Answer {
            text,
            success: self.error.is_none(),
        }
    }
}
