//! What the tracer tells a go-between. It is in a variable, so that the arguments stay as they are,
//! however many there are.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub(crate) const VARIABLE: &str = "ATMOSTONCE_GO_BETWEEN";

#[derive(Debug, PartialEq)]
pub(crate) struct Handover {
    pub port: u16,
    /// The program's place among those that are intercepted.
    pub index: usize,
    /// Where the program's own arguments start, after any interpreter's.
    pub first_argument: usize,
    pub supervisor: i32,
    pub harness: i32,
    /// What the caller asked to execute.
    pub path: PathBuf,
}

impl Handover {
    pub fn encode(&self) -> OsString {
        let mut value = OsString::from(format!(
            "{} {} {} {} {} ",
            self.port, self.index, self.first_argument, self.supervisor, self.harness
        ));
        value.push(&self.path);
        value
    }

    pub fn decode(value: &OsStr) -> Option<Handover> {
        let mut parts = value.as_bytes().splitn(6, |byte| *byte == b' ');
        let mut number = || str::from_utf8(parts.next()?).ok();
        Some(Handover {
            port: number()?.parse().ok()?,
            index: number()?.parse().ok()?,
            first_argument: number()?.parse().ok()?,
            supervisor: number()?.parse().ok()?,
            harness: number()?.parse().ok()?,
            path: OsStr::from_bytes(parts.next()?).into(),
        })
    }
}
