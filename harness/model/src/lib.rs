//! Points, faults, plans, traces, checks and the explorer. No I/O, no clock, no async.
//!
//! ```text
//!               plan                      trace
//!   explore ──────────▶  a `World`  ──────────────▶  checks ──▶ trials ──▶ findings
//!      ▲                                  │
//!      └──── the points that were reached ┘
//! ```
//!
//! This crate is internal to `atmostonce`: its items may change in any release.

mod baseline;
mod candidates;
mod capabilities;
mod checks;
mod claimed;
mod contents;
mod explore;
mod fault;
mod finding;
mod footprint;
mod generated_names;
mod history;
mod inference;
mod job_order;
mod kind;
mod likelihood;
mod likeness;
mod merge;
mod omission;
mod outcome;
mod point;
mod polls;
mod prune;
mod race;
mod repeats;
mod resolve;
mod room;
mod rules;
mod sample;
mod selection;
mod settings;
mod shrink;
mod story;
mod timeline;
mod trace;
mod trial;
mod unjudged;
mod violation;
pub mod words;

pub use baseline::{Baseline, Problem, Unfit};
pub use candidates::{Candidates, next_faults};
pub use capabilities::{AssumedEffects, Capabilities, Capability};
pub use contents::{Collection, Keys, Row};
pub use explore::{World, explore, explore_watched};
pub use fault::{Fault, Plan};
pub use finding::Finding;
pub use footprint::Footprint;
pub use generated_names::{fingerprint, general_path};
pub use job_order::JobOrder;
pub use kind::{Description, FaultKind, Length, ReplyFate, RequestFate};
pub use likeness::{Field, describes_a_try, is_a_time};
pub use omission::{Omission, Omissions};
pub use outcome::{Coverage, Outcome, Stop, Verdict};
pub use point::Point;
pub use rules::Rules;
pub use selection::{PointGlob, Selection};
pub use settings::{Accept, Case, Offers, Search, Settings, Shard};
pub use shrink::shrink;
pub use story::Story;
pub use timeline::Step;
pub use trace::{
    Answer, Assumption, Cause, Claim, Counting, Effect, Event, Exit, Observation, Printed, Role,
    Trace, Visit,
};
pub use trial::{Trial, TrialVerdict};
pub use violation::{Check, Violation};
pub use words::Unreadable;
