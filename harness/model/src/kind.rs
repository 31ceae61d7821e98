//! The kinds of fault, and where each can strike.

use std::fmt;

use crate::words::{self, Unreadable};

/// What a link carries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    Http,
    Sql,
    Redis,
    Files,
    Script,
    /// A whole transaction that the simulation hands to a real database.
    Transaction,
}

/// Declared from the plainest to the most exotic: a finding is shown with its plainest fault.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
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

const DEFAULT: [(&str, Kind); 28] = [
    ("drop-request", Kind::DropRequest),
    ("drop-reply", Kind::DropReply),
    ("cut-reply", Kind::CutReply),
    ("drop-idle", Kind::DropIdle),
    ("503", Kind::Status(503)),
    ("503-after", Kind::StatusAfter(503)),
    ("500-after", Kind::StatusAfter(500)),
    ("502-after", Kind::StatusAfter(502)),
    ("504-after", Kind::StatusAfter(504)),
    ("stall-request", Kind::StallRequest),
    ("stall-reply", Kind::StallReply),
    ("slow-reply", Kind::SlowReply),
    ("in-flight", Kind::InFlight),
    ("late", Kind::Late),
    ("outage", Kind::Outage),
    ("outage-after", Kind::OutageAfter),
    ("abort", Kind::Abort),
    ("read-only", Kind::ReadOnly),
    ("duplicate", Kind::Duplicate),
    ("io-error", Kind::IoError),
    ("crash", Kind::Crash),
    ("crash-after", Kind::CrashAfter),
    ("cancel", Kind::Cancel),
    ("cancel-after", Kind::CancelAfter),
    ("overlap", Kind::Overlap),
    ("pause", Kind::Pause),
    ("restart", Kind::Restart),
    ("restart-after", Kind::RestartAfter),
];

const ONLY_WHEN_NAMED: [(&str, Kind); 4] = [
    ("reset", Kind::Reset),
    ("garble-reply", Kind::GarbleReply),
    ("delay", Kind::Delay),
    ("crash-one", Kind::CrashOne),
];

fn named() -> impl Iterator<Item = (&'static str, Kind)> {
    DEFAULT.into_iter().chain(ONLY_WHEN_NAMED)
}

impl Kind {
    /// The kinds that are tried when none is named. They include the scenario's actions.
    pub fn defaults(actions: &[String]) -> Vec<Kind> {
        DEFAULT
            .into_iter()
            .map(|(_, kind)| kind)
            .chain(actions.iter().cloned().map(Kind::Action))
            .collect()
    }

    pub fn built_in(text: &str) -> Option<Kind> {
        let word = words::keyword(text);
        let status = |digits: &str| {
            digits
                .parse()
                .ok()
                .filter(|status| (200..600).contains(status))
        };
        named()
            .find_map(|(name, kind)| (name == word).then_some(kind))
            .or_else(|| status(&word).map(Kind::Status))
            .or_else(|| status(word.strip_suffix("-after")?).map(Kind::StatusAfter))
    }

    pub fn parse(text: &str, actions: &[String]) -> Result<Kind, Unreadable> {
        let text = text.trim();
        let action = || {
            actions
                .iter()
                .find(|action| words::keyword(action) == words::keyword(text))
        };
        Kind::built_in(text)
            .or_else(|| action().cloned().map(Kind::Action))
            .ok_or_else(|| {
                let mut choices: Vec<&str> = named().map(|(name, _)| name).collect();
                choices.extend(actions.iter().map(String::as_str));
                Unreadable(format!(
                    "`{text}` is not a fault; {}",
                    words::suggest(text, &choices)
                ))
            })
    }

    /// Like [`Kind::parse`], but `default` stands for the default kinds.
    pub fn parse_group(text: &str, actions: &[String]) -> Result<Vec<Kind>, Unreadable> {
        if words::keyword(text) == "default" {
            Ok(Kind::defaults(actions))
        } else {
            Ok(vec![Kind::parse(text, actions)?])
        }
    }

    /// Whether this fault means anything for such an operation.
    pub fn suits(&self, medium: Medium, write: bool) -> bool {
        use Kind::*;
        let network = matches!(medium, Medium::Http | Medium::Sql | Medium::Redis);
        let remote = network || medium == Medium::Transaction;
        match self {
            DropRequest | DropReply => medium != Medium::Files,
            CutReply | Status(_) | StatusAfter(_) | GarbleReply | Duplicate => {
                medium == Medium::Http
            }
            InFlight => medium == Medium::Http && write,
            DropIdle | Reset | SlowReply => network,
            StallRequest | StallReply | Outage | OutageAfter | Delay => remote,
            Late => remote && write,
            Abort => matches!(medium, Medium::Sql | Medium::Transaction),
            ReadOnly => matches!(medium, Medium::Sql | Medium::Redis),
            Restart | RestartAfter => medium == Medium::Sql,
            IoError => medium == Medium::Files,
            Crash | CrashAfter | Cancel | CancelAfter | Overlap | Pause | CrashOne | Action(_) => {
                true
            }
        }
    }

    /// Whether `for DURATION` means anything after it.
    pub(crate) fn can_last(&self) -> bool {
        use Kind::*;
        let holds = matches!(self, StallRequest | StallReply | SlowReply | Delay | Pause);
        self.repeats() || holds || matches!(self, Outage | OutageAfter | ReadOnly)
    }

    /// Whether `for DURATION` makes it hit every repeat of its operation.
    pub fn repeats(&self) -> bool {
        use Kind::*;
        matches!(
            self,
            DropRequest | DropReply | CutReply | Reset | Status(_) | StatusAfter(_)
        )
    }

    /// Whether the operation takes effect and its caller cannot tell, which is where most findings are.
    pub(crate) fn leaves_doubt(&self) -> bool {
        use Kind::*;
        let lost = matches!(
            self,
            DropReply | CutReply | StatusAfter(_) | StallReply | OutageAfter | Reset | Late
        );
        lost || matches!(
            self,
            SlowReply
                | InFlight
                | CrashAfter
                | CancelAfter
                | RestartAfter
                | Duplicate
                | Overlap
                | Pause
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Kind::Status(status) => write!(f, "{status}"),
            Kind::StatusAfter(status) => write!(f, "{status}-after"),
            Kind::Action(name) => f.write_str(name),
            _ => named()
                .filter(|(_, kind)| kind == self)
                .try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}
