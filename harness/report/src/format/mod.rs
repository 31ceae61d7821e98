//! Format 1 of the model's types, as `details.json` and the other reports have them.
//!
//! Each entry below makes a stored type of its own. The keys on the left are a promise, and the
//! names on the right are the model's: when one of those changes, this file stops compiling and no
//! stored file changes. A key that is added needs `#[serde(default)]`, so that older files open.
//!
//! A field of a model type is stored with `#[serde(with = "crate::format")]`.

mod convert;
#[cfg(test)]
mod tests;

use atmostonce_model::{self as model, Check, Plan, Point, Shard};

pub(crate) use self::convert::{Stored, deserialize, serialize};
use self::convert::{convert, stored_as_is, stored_enum, stored_struct};

stored_as_is!(bool, u32, usize, f64, String);

// These are stored as the text that people type.
stored_as_is!(Check, Plan, Point, Shard);

stored_struct!(Outcome {
    "name" => name: String,
    "depth" => depth: usize,
    "coverage" => coverage: model::Coverage,
    "kinds" => kinds: Vec<String>,
    "shard" => shard: Option<Shard>,
    "accepts" => accepts: Vec<model::Accept>,
    "points" => points: Vec<Point>,
    "trials" => trials: Vec<model::Trial>,
    "problem" => problem: Option<model::Problem>,
    "stop" => stop: Option<model::Stop>,
    "untried" => untried: usize,
    "notes" => notes: Vec<String>,
    #[serde(default)]
    "unjudged" => unjudged: Vec<String>,
    "seconds" => seconds: f64,
});

stored_struct!(Trial {
    "plan" => plan: Plan,
    "rank" => rank: Vec<u32>,
    "verdict" => verdict: model::TrialVerdict,
    "effects" => effects: Vec<(String, u32)>,
    "claims" => claims: Vec<(String, model::Claim)>,
    "violations" => violations: Vec<model::Violation>,
    "mismatches" => mismatches: Vec<(String, String)>,
    "error" => error: Option<String>,
    "doubt" => doubt: Option<String>,
    "notes" => notes: Vec<String>,
    "confirmed" => confirmed: Option<bool>,
    "shrunk_to" => shrunk_to: Option<Plan>,
    "pruned" => pruned: usize,
    #[serde(default)]
    "twins" => equivalents: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    "omitted" => omitted: model::Omissions,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    "abridged" => abridged: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    "failed_actions" => failed_actions: Vec<(String, String)>,
    "story" => story: Option<Box<model::Story>>,
    "seconds" => seconds: f64,
});

stored_struct!(Accept {
    "check" => check: Check,
    "reason" => reason: String,
    "faults" => faults: Option<String>,
});

stored_struct!(Problem {
    "message" => message: String,
    "inconclusive" => inconclusive: bool,
    "notes" => notes: Vec<String>,
    "story" => story: Option<model::Story>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    "unfit" => unfit: Option<model::Unfit>,
});

stored_enum!(Unfit {
    "job-failed" => JobFailed,
    "no-operation" => NoOperation,
    "no-effect" => NoEffect,
});

stored_struct!(Violation {
    "check" => check: Check,
    "effect" => effect: Option<String>,
    "message" => message: String,
    "hints" => hints: Vec<String>,
});

stored_struct!(Story {
    "steps" => steps: Vec<model::Step>,
    "output" => output: Vec<model::Printed>,
});

stored_struct!(Step {
    "process" => process: String,
    "link" => link: Option<String>,
    "what" => what: String,
    "result" => result: String,
    "fault" => fault: bool,
});

stored_struct!(Printed {
    "source" => source: String,
    "text" => text: String,
});

stored_enum!(Coverage {
    "whole" => Whole,
    "narrowed" => Narrowed,
    "random" => Random { "plans" => plans: usize, "seed" => seed: u64 },
    "pinned" => Pinned,
});

stored_enum!(Omission {
    "queued" => Queued,
    "same-crash" => SameCrash,
    "no-footprint" => NoFootprint,
    "unchosen" => Unchosen,
    "not-on-link" => NotOnLink,
});

convert!(for model::Omissions => Vec<(Omission, usize)>,
    |all| all.iter().map(|(why, plans)| (why.store(), *plans)).collect(),
    |all| all.into_iter().map(|(why, plans)| (Stored::load(why), plans)).collect(),
);

stored_enum!(Stop {
    "budget" => Budget,
    "interrupted" => Interrupted,
    "fail-fast" => FailFast,
});

stored_enum!(Verdict {
    "holds" => Holds,
    "inconclusive" => Inconclusive,
    "error" => Error,
    "fails" => Fails,
});

stored_enum!(TrialVerdict {
    "held" => Held,
    "failed" => Failed,
    "unreached" => Unreached,
    "untried" => Untried,
    "error" => Error,
});

stored_enum!(Claim {
    "done" => Done,
    "failed" => Failed,
    "unknown" => Unknown,
});
