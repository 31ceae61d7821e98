//! The kinds of fault, and where each can strike.

use std::fmt;

use crate::words::{self, Unreadable};
use crate::{Capabilities, Capability};

/// Declared from the plainest to the most exotic: a finding is shown with its plainest fault.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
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

const DEFAULT: [(&str, FaultKind); 28] = [
    ("drop-request", FaultKind::DropRequest),
    ("drop-reply", FaultKind::DropReply),
    ("cut-reply", FaultKind::CutReply),
    ("drop-idle", FaultKind::DropIdle),
    ("503", FaultKind::Status(503)),
    ("503-after", FaultKind::StatusAfter(503)),
    ("500-after", FaultKind::StatusAfter(500)),
    ("502-after", FaultKind::StatusAfter(502)),
    ("504-after", FaultKind::StatusAfter(504)),
    ("stall-request", FaultKind::StallRequest),
    ("stall-reply", FaultKind::StallReply),
    ("slow-reply", FaultKind::SlowReply),
    ("in-flight", FaultKind::InFlight),
    ("late", FaultKind::Late),
    ("outage", FaultKind::Outage),
    ("outage-after", FaultKind::OutageAfter),
    ("abort", FaultKind::Abort),
    ("read-only", FaultKind::ReadOnly),
    ("duplicate", FaultKind::Duplicate),
    ("io-error", FaultKind::IoError),
    ("crash", FaultKind::Crash),
    ("crash-after", FaultKind::CrashAfter),
    ("cancel", FaultKind::Cancel),
    ("cancel-after", FaultKind::CancelAfter),
    ("overlap", FaultKind::Overlap),
    ("pause", FaultKind::Pause),
    ("restart", FaultKind::Restart),
    ("restart-after", FaultKind::RestartAfter),
];

const ONLY_WHEN_NAMED: [(&str, FaultKind); 4] = [
    ("reset", FaultKind::Reset),
    ("garble-reply", FaultKind::GarbleReply),
    ("delay", FaultKind::Delay),
    ("crash-one", FaultKind::CrashOne),
];

fn named() -> impl Iterator<Item = (&'static str, FaultKind)> {
    DEFAULT.into_iter().chain(ONLY_WHEN_NAMED)
}

impl FaultKind {
    /// The kinds that are tried when none is named. They include the scenario's actions.
    pub fn defaults(actions: &[String]) -> Vec<FaultKind> {
        DEFAULT
            .into_iter()
            .map(|(_, kind)| kind)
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
        named()
            .find_map(|(name, kind)| (name == word).then_some(kind))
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
                let mut choices: Vec<&str> = named().map(|(name, _)| name).collect();
                choices.extend(actions.iter().map(String::as_str));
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

    /// Whether this fault means anything for such an operation.
    pub fn suits(&self, link: &Capabilities, write: bool) -> bool {
        use FaultKind::*;
        match self {
            DropRequest | DropReply => link.have(Capability::Loss),
            Status(_) | StatusAfter(_) => link.have(Capability::ErrorReplies),
            CutReply | GarbleReply => link.have(Capability::DamagedReplies),
            Duplicate => link.have(Capability::Redelivery),
            InFlight => link.have(Capability::Keys) && write,
            DropIdle | Reset | SlowReply => link.have(Capability::Connection),
            StallRequest | StallReply | Outage | OutageAfter | Delay => {
                link.have(Capability::Server)
            }
            Late => link.have(Capability::Server) && write,
            Abort => link.have(Capability::Transactions),
            ReadOnly => link.have(Capability::Replicas),
            Restart | RestartAfter => link.have(Capability::Restarts),
            IoError => link.have(Capability::Disk),
            Crash | CrashAfter | Cancel | CancelAfter | Overlap | Pause | CrashOne | Action(_) => {
                true
            }
        }
    }

    /// Whether `for DURATION` means anything after it.
    pub(crate) fn can_last(&self) -> bool {
        use FaultKind::*;
        let holds = matches!(self, StallRequest | StallReply | SlowReply | Delay | Pause);
        self.repeats() || holds || matches!(self, Outage | OutageAfter | ReadOnly)
    }

    /// Whether `for DURATION` makes it hit every repeat of its operation.
    pub fn repeats(&self) -> bool {
        use FaultKind::*;
        matches!(
            self,
            DropRequest | DropReply | CutReply | Reset | Status(_) | StatusAfter(_)
        )
    }

    /// Whether the operation takes effect and its caller cannot tell, which is where most findings
    /// are.
    pub(crate) fn leaves_doubt(&self) -> bool {
        use FaultKind::*;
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

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            FaultKind::Status(status) => write!(f, "{status}"),
            FaultKind::StatusAfter(status) => write!(f, "{status}-after"),
            FaultKind::Action(name) => f.write_str(name),
            _ => named()
                .filter(|(_, kind)| kind == self)
                .try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}
