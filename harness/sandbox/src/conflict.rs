//! What a captured program tried that no traced program can do. The tracer notices it, and the
//! harness tells the user.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    pub program: String,
    pub kind: ConflictKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConflictKind {
    /// It runs, but as the user who started it.
    SetUid,
    Tracer,
    LeakSanitizer,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (what, fix) = match self.kind {
            ConflictKind::SetUid => ("runs as another user", "Start the program without it"),
            ConflictKind::Tracer => ("traces other programs", "Start the program without it"),
            ConflictKind::LeakSanitizer => {
                ("uses LeakSanitizer", "Set ASAN_OPTIONS=detect_leaks=0")
            }
        };
        let program = &self.program;
        write!(
            f,
            "`{program}` {what}, which the sandbox does not allow. {fix}"
        )
    }
}
