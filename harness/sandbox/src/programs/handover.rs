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

/// Whether this process is a go-between, or its child on the way to the real program. Until that
/// starts, the kernel shows the go-between's environment. In doubt it is, or a program would be
/// intercepted without end.
pub(crate) fn may_be_held_by(tid: i32) -> bool {
    let Ok(environment) = std::fs::read(format!("/proc/{tid}/environ")) else {
        return true;
    };
    let start = format!("{VARIABLE}=");
    let mut variables = environment.split(|byte| *byte == 0);
    variables.any(|variable| variable.starts_with(start.as_bytes()))
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    #[test]
    fn only_a_process_that_was_started_with_a_handover_holds_one() {
        for (variable, holds) in [(super::VARIABLE, true), ("OTHER", false)] {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", "echo; read line"]).env(variable, "1");
            shell.stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut shell = shell.spawn().unwrap();
            shell.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
            assert_eq!(super::may_be_held_by(shell.id().cast_signed()), holds);
            shell.wait().unwrap();
        }
    }
}
