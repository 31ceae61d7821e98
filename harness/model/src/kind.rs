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
    Race,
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
    /// It may be followed by `until POINT`.
    pub takes_until: bool,
    /// It makes the programs meet more than they did in the baseline, and takes nothing away.
    pub(crate) brings_more: bool,
    /// It changes the order of the jobs from the trial's start. So its point may never come, and
    /// what goes wrong is no one process's doing.
    pub(crate) reorders: bool,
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

impl Tried {
    fn is_by_default(self) -> bool {
        !matches!(self, Tried::WhenNamed | Tried::WhereOffered(Offer::Race))
    }
}

/// A key by which a scenario says that a link or a job can meet such a fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Offer {
    Duplicate,
    Restart,
    Overlap,
    Pause,
    /// Made by the jobs themselves, so the kind is not among the defaults.
    Race,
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

fn passed_on(name: &'static str, words: &'static str) -> Description {
    Description {
        name,
        words,
        needs: None,
        target: Target::Any,
        tried: Tried::Everywhere,
        request: RequestFate::PassedOn,
        reply: ReplyFate::Disturbed,
        length: Length::Instant,
        takes_until: false,
        brings_more: false,
        reorders: false,
        leaves_doubt: false,
        equivalent: None,
    }
}

fn request_lost(name: &'static str, words: &'static str) -> Description {
    Description {
        request: RequestFate::Lost,
        reply: ReplyFate::Lost,
        ..passed_on(name, words)
    }
}

fn request_held(name: &'static str, words: &'static str) -> Description {
    Description {
        request: RequestFate::Held,
        reply: ReplyFate::Heard,
        leaves_doubt: true,
        ..passed_on(name, words)
    }
}

fn reply_disturbed(name: &'static str, words: &'static str) -> Description {
    Description {
        request: RequestFate::DeliveredFirst,
        leaves_doubt: true,
        ..passed_on(name, words)
    }
}

fn reply_lost(name: &'static str, words: &'static str) -> Description {
    Description {
        reply: ReplyFate::Lost,
        ..reply_disturbed(name, words)
    }
}

impl FaultKind {
    pub fn describe(&self) -> Description {
        match self {
            FaultKind::DropRequest => Description {
                needs: Some(Capability::Loss),
                length: Length::Repeats,
                ..request_lost("drop-request", "request dropped")
            },
            FaultKind::DropReply => Description {
                needs: Some(Capability::Loss),
                length: Length::Repeats,
                equivalent: Some(&FaultKind::DropRequest),
                ..reply_lost("drop-reply", "reply dropped")
            },
            FaultKind::CutReply => Description {
                needs: Some(Capability::DamagedReplies),
                length: Length::Repeats,
                ..reply_disturbed("cut-reply", "reply cut in half")
            },
            FaultKind::DropIdle => Description {
                needs: Some(Capability::Connection),
                reply: ReplyFate::Heard,
                ..passed_on("drop-idle", "{}, then the connection closed")
            },
            FaultKind::Status(_) => Description {
                needs: Some(Capability::ErrorReplies),
                length: Length::Repeats,
                ..request_lost("{}", "not delivered, {}")
            },
            FaultKind::StatusAfter(status) => Description {
                needs: Some(Capability::ErrorReplies),
                length: Length::Repeats,
                // At a read, `503-after` stands for the other failures of a gateway.
                tried: match status {
                    500 | 502 | 504 => Tried::AtWrites,
                    _ => Tried::Everywhere,
                },
                ..reply_lost("{}-after", "reply replaced by {}")
            },
            FaultKind::StallRequest => Description {
                needs: Some(Capability::Server),
                length: Length::Holds,
                ..request_lost("stall-request", "not delivered, silence")
            },
            FaultKind::StallReply => Description {
                needs: Some(Capability::Server),
                length: Length::Holds,
                equivalent: Some(&FaultKind::StallRequest),
                ..reply_lost("stall-reply", "silence in place of the reply")
            },
            FaultKind::SlowReply => Description {
                needs: Some(Capability::Connection),
                length: Length::Holds,
                ..reply_disturbed("slow-reply", "reply held until the caller had given up, {}")
            },
            FaultKind::InFlight => Description {
                needs: Some(Capability::Keys),
                target: Target::KeyedWrites,
                ..reply_lost("in-flight", "reply dropped, its key still in use")
            },
            FaultKind::Late => Description {
                needs: Some(Capability::Server),
                target: Target::Writes,
                reply: ReplyFate::Lost,
                takes_until: true,
                ..request_held("late", "connection closed, request still on its way")
            },
            FaultKind::Outage => Description {
                needs: Some(Capability::Server),
                length: Length::LinkDown,
                ..request_lost("outage", "link down")
            },
            FaultKind::OutageAfter => Description {
                needs: Some(Capability::Server),
                length: Length::LinkDown,
                equivalent: Some(&FaultKind::Outage),
                ..reply_lost("outage-after", "reply dropped, link down")
            },
            FaultKind::Abort => Description {
                needs: Some(Capability::Transactions),
                ..passed_on("abort", "transaction aborted")
            },
            FaultKind::ReadOnly => Description {
                needs: Some(Capability::Replicas),
                length: Length::WritesRefused,
                ..passed_on("read-only", "server read-only, {}")
            },
            FaultKind::Duplicate => Description {
                needs: Some(Capability::Redelivery),
                tried: Tried::WhereOffered(Offer::Duplicate),
                reply: ReplyFate::Heard,
                brings_more: true,
                ..reply_disturbed("duplicate", "delivered twice, {}")
            },
            FaultKind::IoError => Description {
                needs: Some(Capability::Disk),
                ..passed_on("io-error", "no space left")
            },
            FaultKind::Crash => request_lost("crash", "crash before it"),
            FaultKind::CrashAfter => Description {
                equivalent: Some(&FaultKind::Crash),
                ..reply_lost("crash-after", "crash before the reply")
            },
            FaultKind::Cancel => passed_on("cancel", "cancelled before it"),
            FaultKind::CancelAfter => reply_disturbed("cancel-after", "cancelled before the reply"),
            FaultKind::Overlap => Description {
                tried: Tried::WhereOffered(Offer::Overlap),
                ..request_held("overlap", "held for a second copy")
            },
            FaultKind::Pause => Description {
                tried: Tried::WhereOffered(Offer::Pause),
                length: Length::Holds,
                ..request_held("pause", "held while the caller is paused")
            },
            FaultKind::Restart => Description {
                needs: Some(Capability::Restarts),
                tried: Tried::WhereOffered(Offer::Restart),
                ..request_lost("restart", "server restarted before it")
            },
            FaultKind::RestartAfter => Description {
                needs: Some(Capability::Restarts),
                tried: Tried::WhereOffered(Offer::Restart),
                ..reply_lost("restart-after", "server restarted before the reply")
            },
            FaultKind::Reset => Description {
                needs: Some(Capability::Connection),
                tried: Tried::WhenNamed,
                length: Length::Repeats,
                ..reply_lost("reset", "connection reset in place of the reply")
            },
            FaultKind::GarbleReply => Description {
                needs: Some(Capability::DamagedReplies),
                tried: Tried::WhenNamed,
                leaves_doubt: false,
                ..reply_disturbed("garble-reply", "reply garbled")
            },
            FaultKind::Delay => Description {
                needs: Some(Capability::Server),
                tried: Tried::WhenNamed,
                length: Length::Holds,
                leaves_doubt: false,
                ..reply_disturbed("delay", "reply delayed, {}")
            },
            FaultKind::CrashOne => Description {
                tried: Tried::WhenNamed,
                ..request_lost("crash-one", "the calling process killed")
            },
            FaultKind::Race => Description {
                tried: Tried::WhereOffered(Offer::Race),
                reply: ReplyFate::Heard,
                takes_until: true,
                brings_more: true,
                reorders: true,
                ..passed_on("race", "held back until now, {}")
            },
            FaultKind::Action(_) => Description {
                reply: ReplyFate::Heard,
                brings_more: true,
                ..passed_on("{}", "`{}` just before")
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
            .filter(|kind| kind.describe().tried.is_by_default())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn these_are(test: impl Fn(Description) -> bool, expected: &str) {
        let all = FaultKind::all().chain([FaultKind::Action("action".into())]);
        let chosen = all.filter(|kind| test(kind.describe()));
        let names = Vec::from_iter(chosen.map(|kind| kind.to_string()));
        assert_eq!(names.join(" "), expected);
    }

    #[test]
    fn each_kind_says_whether_its_request_arrives() {
        these_are(
            |it| it.request == RequestFate::Lost,
            "drop-request 503 stall-request outage crash restart crash-one",
        );
        these_are(|it| it.request == RequestFate::Held, "late overlap pause");
        these_are(
            |it| it.request == RequestFate::PassedOn,
            "drop-idle abort read-only io-error cancel race action",
        );
    }

    #[test]
    fn each_kind_says_whether_its_caller_hears_the_reply() {
        these_are(
            |it| it.reply == ReplyFate::Heard,
            "drop-idle duplicate overlap pause race action",
        );
        these_are(
            |it| it.reply == ReplyFate::Disturbed,
            "cut-reply slow-reply abort read-only io-error cancel cancel-after garble-reply delay",
        );
    }

    #[test]
    fn only_some_kinds_last_or_take_an_until() {
        these_are(
            |it| it.length == Length::Repeats,
            "drop-request drop-reply cut-reply 503 503-after 500-after 502-after 504-after reset",
        );
        these_are(
            |it| it.length == Length::Holds,
            "stall-request stall-reply slow-reply pause delay",
        );
        these_are(|it| it.length == Length::LinkDown, "outage outage-after");
        these_are(|it| it.length == Length::WritesRefused, "read-only");
        these_are(|it| it.takes_until, "late race");
    }

    #[test]
    fn only_what_strikes_a_process_needs_nothing_of_its_link() {
        these_are(
            |it| it.needs.is_none(),
            "crash crash-after cancel cancel-after overlap pause crash-one race action",
        );
    }

    #[test]
    fn a_search_knows_where_and_how_soon_to_try_each_kind() {
        these_are(
            |it| it.tried == Tried::AtWrites,
            "500-after 502-after 504-after",
        );
        these_are(
            |it| matches!(it.tried, Tried::WhereOffered(_)),
            "duplicate overlap pause restart restart-after race",
        );
        these_are(
            |it| !it.tried.is_by_default(),
            "reset garble-reply delay crash-one race",
        );
        these_are(|it| it.brings_more, "duplicate race action");
        these_are(|it| it.reorders, "race");
        these_are(
            |it| it.request != RequestFate::Lost && !it.leaves_doubt,
            "drop-idle abort read-only io-error cancel garble-reply delay race action",
        );
    }

    #[test]
    fn the_word_default_stands_for_the_default_kinds_and_the_actions() {
        let actions = ["vanish".to_owned()];
        let group = |text| FaultKind::parse_group(text, &actions).unwrap();
        assert_eq!(group("crash"), [FaultKind::Crash]);
        assert_eq!(group(" Default").last(), group("vanish").first());
        assert!(group("default").contains(&FaultKind::Late));
    }
}
