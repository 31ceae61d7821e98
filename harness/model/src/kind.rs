//! The kinds of fault. [`FaultKind::describe`] holds every fact about each, and the parser, the
//! planner, the checks, the timeline and the links all read it. To add a kind, add its variant: the
//! compiler then asks for its description here, and for what it does in the links' `carry`.

use std::fmt;

use strum::{EnumIter, IntoEnumIterator};

use crate::Capability;
use crate::words::{self, Unreadable};

/// Declared from the plainest to the most exotic. Plans are made in this order, and a finding is
/// shown with its plainest fault.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, EnumIter)]
pub enum FaultKind {
    DropRequest,
    DropReply,
    CutReply,
    DropIdle,
    Status(u16),
    StatusAfter(u16),
    StallRequest,
    StallReply,
    SlowReply,
    InFlight,
    Late,
    Outage,
    OutageAfter,
    Abort,
    ReadOnly,
    Duplicate,
    IoError,
    Crash,
    CrashAfter,
    Cancel,
    CancelAfter,
    Overlap,
    Pause,
    Restart,
    RestartAfter,
    Reset,
    GarbleReply,
    Delay,
    CrashOne,
    /// Something that the world does, by the name that the scenario gives it.
    Action(String),
}

/// Every fact about one kind of fault.
#[derive(Debug, Clone, Copy)]
pub struct Description {
    /// `{}` stands for the kind's status or action.
    name: &'static str,
    /// What a timeline says. `{}` is as in `name`, or else stands for the server's answer.
    words: &'static str,
    /// What a link must be capable of.
    pub needs: Option<Capability>,
    pub(crate) target: Target,
    pub(crate) tried: Tried,
    pub request: RequestFate,
    pub reply: ReplyFate,
    pub length: Length,
    /// The operation takes effect and its caller cannot tell. Most findings are here, so these
    /// plans are run first.
    pub(crate) leaves_doubt: bool,
    /// The kind that does just the same to an operation that leaves nothing behind.
    pub(crate) equivalent: Option<&'static FaultKind>,
}

/// The operations at which a kind means anything.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    Any,
    Writes,
    /// Writes that carry an idempotency key.
    KeyedWrites,
}

/// Where a search tries a kind. A pinned plan may have it at any of its targets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tried {
    Everywhere,
    AtWrites,
    WhereOffered(Offer),
    /// Everywhere, but it is not among the default kinds.
    WhenNamed,
}

/// A key by which a scenario says that a link or a job can meet such a fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Offer {
    Duplicate,
    Restart,
    Overlap,
    Pause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequestFate {
    /// It never reaches the server.
    Lost,
    /// It takes effect before the fault strikes.
    DeliveredFirst,
    /// It is delivered after a wait.
    Held,
    /// It goes on at once, unless the fault makes it fail.
    PassedOn,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReplyFate {
    /// None of the server's reply reaches the caller.
    Lost,
    /// It may come late, damaged or as a refusal, or find the caller gone.
    Disturbed,
    Heard,
}

/// How a fault lasts, and so what `for DURATION` means after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    /// It takes no duration.
    Instant,
    /// Given a duration, it hits every repeat of its operation.
    Repeats,
    /// It holds up its own operation.
    Holds,
    /// The link refuses every operation of the process.
    LinkDown,
    WritesRefused,
}

// Each description starts from one of these five, which say what becomes of the operation.

const PASSED_ON: Description = Description {
    name: "",
    words: "",
    needs: None,
    target: Target::Any,
    tried: Tried::Everywhere,
    request: RequestFate::PassedOn,
    reply: ReplyFate::Disturbed,
    length: Length::Instant,
    leaves_doubt: false,
    equivalent: None,
};

const REQUEST_LOST: Description = Description {
    request: RequestFate::Lost,
    reply: ReplyFate::Lost,
    ..PASSED_ON
};

const REQUEST_HELD: Description = Description {
    request: RequestFate::Held,
    reply: ReplyFate::Heard,
    leaves_doubt: true,
    ..PASSED_ON
};

const REPLY_DISTURBED: Description = Description {
    request: RequestFate::DeliveredFirst,
    leaves_doubt: true,
    ..PASSED_ON
};

const REPLY_LOST: Description = Description {
    reply: ReplyFate::Lost,
    ..REPLY_DISTURBED
};

impl FaultKind {
    pub fn describe(&self) -> Description {
        match self {
            FaultKind::DropRequest => Description {
                name: "drop-request",
                words: "request dropped",
                needs: Some(Capability::Loss),
                length: Length::Repeats,
                ..REQUEST_LOST
            },
            FaultKind::DropReply => Description {
                name: "drop-reply",
                words: "reply dropped",
                needs: Some(Capability::Loss),
                length: Length::Repeats,
                equivalent: Some(&FaultKind::DropRequest),
                ..REPLY_LOST
            },
            FaultKind::CutReply => Description {
                name: "cut-reply",
                words: "reply cut in half",
                needs: Some(Capability::DamagedReplies),
                length: Length::Repeats,
                ..REPLY_DISTURBED
            },
            FaultKind::DropIdle => Description {
                name: "drop-idle",
                words: "{}, then the connection closed",
                needs: Some(Capability::Connection),
                reply: ReplyFate::Heard,
                ..PASSED_ON
            },
            FaultKind::Status(_) => Description {
                name: "{}",
                words: "not delivered, {}",
                needs: Some(Capability::ErrorReplies),
                length: Length::Repeats,
                ..REQUEST_LOST
            },
            FaultKind::StatusAfter(status) => Description {
                name: "{}-after",
                words: "reply replaced by {}",
                needs: Some(Capability::ErrorReplies),
                length: Length::Repeats,
                // At a read, `503-after` stands for the other failures of a gateway.
                tried: match status {
                    500 | 502 | 504 => Tried::AtWrites,
                    _ => Tried::Everywhere,
                },
                ..REPLY_LOST
            },
            FaultKind::StallRequest => Description {
                name: "stall-request",
                words: "not delivered, silence",
                needs: Some(Capability::Server),
                length: Length::Holds,
                ..REQUEST_LOST
            },
            FaultKind::StallReply => Description {
                name: "stall-reply",
                words: "silence in place of the reply",
                needs: Some(Capability::Server),
                length: Length::Holds,
                equivalent: Some(&FaultKind::StallRequest),
                ..REPLY_LOST
            },
            FaultKind::SlowReply => Description {
                name: "slow-reply",
                words: "reply held until the caller had given up, {}",
                needs: Some(Capability::Connection),
                length: Length::Holds,
                ..REPLY_DISTURBED
            },
            FaultKind::InFlight => Description {
                name: "in-flight",
                words: "reply dropped, its key still in use",
                needs: Some(Capability::Keys),
                target: Target::KeyedWrites,
                ..REPLY_LOST
            },
            FaultKind::Late => Description {
                name: "late",
                words: "connection closed, request still on its way",
                needs: Some(Capability::Server),
                target: Target::Writes,
                reply: ReplyFate::Lost,
                ..REQUEST_HELD
            },
            FaultKind::Outage => Description {
                name: "outage",
                words: "link down",
                needs: Some(Capability::Server),
                length: Length::LinkDown,
                ..REQUEST_LOST
            },
            FaultKind::OutageAfter => Description {
                name: "outage-after",
                words: "reply dropped, link down",
                needs: Some(Capability::Server),
                length: Length::LinkDown,
                equivalent: Some(&FaultKind::Outage),
                ..REPLY_LOST
            },
            FaultKind::Abort => Description {
                name: "abort",
                words: "transaction aborted",
                needs: Some(Capability::Transactions),
                ..PASSED_ON
            },
            FaultKind::ReadOnly => Description {
                name: "read-only",
                words: "server read-only, {}",
                needs: Some(Capability::Replicas),
                length: Length::WritesRefused,
                ..PASSED_ON
            },
            FaultKind::Duplicate => Description {
                name: "duplicate",
                words: "delivered twice, {}",
                needs: Some(Capability::Redelivery),
                tried: Tried::WhereOffered(Offer::Duplicate),
                reply: ReplyFate::Heard,
                ..REPLY_DISTURBED
            },
            FaultKind::IoError => Description {
                name: "io-error",
                words: "no space left",
                needs: Some(Capability::Disk),
                ..PASSED_ON
            },
            FaultKind::Crash => Description {
                name: "crash",
                words: "crash before it",
                ..REQUEST_LOST
            },
            FaultKind::CrashAfter => Description {
                name: "crash-after",
                words: "crash before the reply",
                equivalent: Some(&FaultKind::Crash),
                ..REPLY_LOST
            },
            FaultKind::Cancel => Description {
                name: "cancel",
                words: "cancelled before it",
                ..PASSED_ON
            },
            FaultKind::CancelAfter => Description {
                name: "cancel-after",
                words: "cancelled before the reply",
                ..REPLY_DISTURBED
            },
            FaultKind::Overlap => Description {
                name: "overlap",
                words: "held for a second copy",
                tried: Tried::WhereOffered(Offer::Overlap),
                ..REQUEST_HELD
            },
            FaultKind::Pause => Description {
                name: "pause",
                words: "held while the caller is paused",
                tried: Tried::WhereOffered(Offer::Pause),
                length: Length::Holds,
                ..REQUEST_HELD
            },
            FaultKind::Restart => Description {
                name: "restart",
                words: "server restarted before it",
                needs: Some(Capability::Restarts),
                tried: Tried::WhereOffered(Offer::Restart),
                ..REQUEST_LOST
            },
            FaultKind::RestartAfter => Description {
                name: "restart-after",
                words: "server restarted before the reply",
                needs: Some(Capability::Restarts),
                tried: Tried::WhereOffered(Offer::Restart),
                ..REPLY_LOST
            },
            FaultKind::Reset => Description {
                name: "reset",
                words: "connection reset in place of the reply",
                needs: Some(Capability::Connection),
                tried: Tried::WhenNamed,
                length: Length::Repeats,
                ..REPLY_LOST
            },
            FaultKind::GarbleReply => Description {
                name: "garble-reply",
                words: "reply garbled",
                needs: Some(Capability::DamagedReplies),
                tried: Tried::WhenNamed,
                leaves_doubt: false,
                ..REPLY_DISTURBED
            },
            FaultKind::Delay => Description {
                name: "delay",
                words: "reply delayed, {}",
                needs: Some(Capability::Server),
                tried: Tried::WhenNamed,
                length: Length::Holds,
                leaves_doubt: false,
                ..REPLY_DISTURBED
            },
            FaultKind::CrashOne => Description {
                name: "crash-one",
                words: "the calling process killed",
                tried: Tried::WhenNamed,
                ..REQUEST_LOST
            },
            FaultKind::Action(_) => Description {
                name: "{}",
                words: "`{}` just before",
                reply: ReplyFate::Heard,
                ..PASSED_ON
            },
        }
    }

    /// Every built-in kind, in order, with the statuses that are tried by default.
    pub fn all() -> impl Iterator<Item = FaultKind> {
        FaultKind::iter().flat_map(|kind| match kind {
            FaultKind::Status(_) => vec![FaultKind::Status(503)],
            FaultKind::StatusAfter(_) => [503, 500, 502, 504].map(FaultKind::StatusAfter).into(),
            FaultKind::Action(_) => Vec::new(),
            plain => vec![plain],
        })
    }

    /// The kinds that are tried when none is named. They include the scenario's actions.
    pub fn defaults(actions: &[String]) -> Vec<FaultKind> {
        FaultKind::all()
            .filter(|kind| kind.describe().tried != Tried::WhenNamed)
            .chain(actions.iter().cloned().map(FaultKind::Action))
            .collect()
    }

    pub fn built_in(text: &str) -> Option<FaultKind> {
        let word = words::keyword(text);
        let status = |digits: &str| {
            digits
                .parse()
                .ok()
                .filter(|status| (200..600).contains(status))
        };
        FaultKind::iter()
            .find(|kind| kind.parameter().is_none() && kind.describe().name == word)
            .or_else(|| status(&word).map(FaultKind::Status))
            .or_else(|| status(word.strip_suffix("-after")?).map(FaultKind::StatusAfter))
    }

    pub fn parse(text: &str, actions: &[String]) -> Result<FaultKind, Unreadable> {
        let text = text.trim();
        let action = || {
            actions
                .iter()
                .find(|action| words::keyword(action) == words::keyword(text))
        };
        FaultKind::built_in(text)
            .or_else(|| action().cloned().map(FaultKind::Action))
            .ok_or_else(|| {
                let names: Vec<String> = FaultKind::all().map(|kind| kind.to_string()).collect();
                let choices: Vec<&str> = names.iter().chain(actions).map(String::as_str).collect();
                Unreadable(format!(
                    "`{text}` is not a fault; {}",
                    words::suggest(text, &choices)
                ))
            })
    }

    /// Like [`FaultKind::parse`], but `default` stands for the default kinds.
    pub fn parse_group(text: &str, actions: &[String]) -> Result<Vec<FaultKind>, Unreadable> {
        if words::keyword(text) == "default" {
            Ok(FaultKind::defaults(actions))
        } else {
            Ok(vec![FaultKind::parse(text, actions)?])
        }
    }

    /// What a timeline says of this fault, at an operation to which the server gave this answer.
    pub(crate) fn narrate(&self, answer: &str) -> String {
        let detail = self.parameter();
        self.describe()
            .words
            .replace("{}", detail.as_deref().unwrap_or(answer))
    }

    fn parameter(&self) -> Option<String> {
        match self {
            FaultKind::Status(status) | FaultKind::StatusAfter(status) => Some(status.to_string()),
            FaultKind::Action(name) => Some(name.clone()),
            _ => None,
        }
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.describe().name;
        match self.parameter() {
            Some(parameter) => f.write_str(&name.replace("{}", &parameter)),
            None => f.write_str(name),
        }
    }
}
