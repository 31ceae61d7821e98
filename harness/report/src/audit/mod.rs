//! What an audit found: `audit.json`, the reports that are made of it, and the other files that an
//! audit stores or is handed. The `atmostonce-audit` crate fills them in.

mod files;
mod guard;
mod html;
mod junit;
pub mod markdown;
mod merge;
mod policy;
mod report;
mod simulated;
pub mod terminal;
mod verdict_cache;

pub use self::files::{is_in, read, write, wrote};
pub use self::guard::{Catcher, Change, Guard, Judgement, Verdict};
pub use self::merge::merge;
pub use self::policy::{Policy, Survivor, without_place};
pub use self::report::{Audit, Memory};
pub use self::simulated::{Ending, Simulated};
pub use self::verdict_cache::{CachedVerdict, CachedVerdicts};
