//! Starts a go-between in the place of each program that is a link. See [`crate::programs`].

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::c_long;
use nix::errno::Errno;
use nix::unistd::{AccessFlags, access, getpid, getppid};

use super::call::Call;
use super::filter::When;
use super::handler::{Handler, Step};
use super::tracee::Tracee;
use crate::message::Outbox;
use crate::programs::handover::{self, Handover, VARIABLE};
use crate::programs::{InterceptedProgram, mark, names};
use crate::view::{Kind, Node, Overlay, Spec, resolve};

pub(super) struct Programs {
    programs: Vec<InterceptedProgram>,
    overlay: Overlay,
}

/// A call of `execve` or `execveat`.
struct Execution {
    tracee: Tracee,
    /// It leads to the file from the tracee's working folder.
    path: PathBuf,
    /// The addresses of the two lists.
    arguments: u64,
    environment: u64,
}

impl Execution {
    /// `None` if the kernel will refuse it.
    fn read(call: &Call) -> Option<Execution> {
        let is_at = call.number == libc::SYS_execveat;
        let [path, arguments, environment] = *call.arguments[is_at.into()..].first_chunk()?;
        let mut path = PathBuf::from(call.tracee.path_at(path)?);
        let dir = call.arguments[0] as i32;
        if is_at && dir != libc::AT_FDCWD && path.is_relative() {
            let start = std::fs::read_link(format!("/proc/{}/fd/{dir}", call.tracee.0)).ok()?;
            path = start.join(path).components().collect();
        }
        Some(Execution {
            tracee: call.tracee,
            path,
            arguments,
            environment,
        })
    }

    fn addresses(&self, list: u64) -> impl Iterator<Item = u64> {
        let places = (list..).step_by(8).take_while(move |_| list != 0);
        places.map_while(|place| self.tracee.word_at(place).filter(|address| *address != 0))
    }

    fn scripts(&self, program: &Path) -> Vec<names::Script> {
        let words = self.addresses(self.arguments).skip(1);
        let words = words.map_while(|address| self.tracee.path_at(address));
        let words = words.map(|word| word.to_string_lossy().into_owned());
        let name = program.file_name().unwrap_or_default();
        names::scripts(&name.to_string_lossy(), words)
    }
}

impl Programs {
    pub fn new(programs: &[InterceptedProgram], view: &Spec) -> Programs {
        Programs {
            programs: programs.to_vec(),
            overlay: Overlay::new(view),
        }
    }

    /// With every symbolic link followed.
    fn file(&mut self, tracee: Tracee, path: &Path) -> Option<Node> {
        let found = resolve(&mut self.overlay, tracee.0, libc::AT_FDCWD, path, true).ok()?;
        Some(found.node).filter(|node| node.kind == Kind::File)
    }

    /// The index of the program that this call starts, and that of its first argument.
    fn find(&mut self, execution: &Execution) -> Option<(usize, usize)> {
        let Execution { tracee, path, .. } = execution;
        let file = self.file(*tracee, path);
        // A search of the `PATH` tries each folder, and must go on to the one that has the program.
        let can_run = (file.as_ref())
            .is_some_and(|file| access(&self.overlay.top_path(file), AccessFlags::X_OK).is_ok());
        let own = Vec::from_iter(file.map(|file| file.path).into_iter().chain([path.clone()]));
        if let Some(index) = self.matching(*tracee, &own, can_run) {
            return Some((index, 1));
        }
        let mut readings = own.iter().rev().map(|name| execution.scripts(name));
        let scripts = readings.find(|scripts| !scripts.is_empty())?;
        scripts.iter().find_map(|script| {
            let mut names = Vec::from_iter(script.names.iter().map(PathBuf::from));
            names.extend(self.file(*tracee, &names[0]).map(|file| file.path));
            Some((self.matching(*tracee, &names, can_run)?, script.index + 2))
        })
    }

    fn matching(&self, tracee: Tracee, names: &[PathBuf], can_run: bool) -> Option<usize> {
        let is_wanted = |index, program: &InterceptedProgram| {
            !mark::is_set(tracee.0, index)
                || (program.is_partly_stubbed && !handover::may_be_held_by(tracee.0))
        };
        let mut programs = self.programs.iter().enumerate();
        programs.position(|(index, program)| {
            names.iter().any(|name| name.ends_with(&program.name))
                && (program.is_stub || (can_run && is_wanted(index, program)))
        })
    }

    fn intercept(&mut self, call: &mut Call) -> io::Result<()> {
        self.overlay.refresh()?;
        let Some(execution) = Execution::read(call) else {
            return Ok(());
        };
        let Some((index, first_argument)) = self.find(&execution) else {
            return Ok(());
        };
        let handover = Handover {
            port: self.programs[index].port,
            index,
            first_argument,
            supervisor: getpid().as_raw(),
            harness: getppid().as_raw(),
            path: execution.path.clone(),
        };
        let value = handover.encode();
        let variable = [VARIABLE.as_bytes(), b"=", value.as_bytes(), b"\0"].concat();
        let variables = [call.scratch(&variable)?]
            .into_iter()
            .chain(execution.addresses(execution.environment))
            .chain([0]);
        let environment = Vec::from_iter(variables.flat_map(u64::to_ne_bytes));
        let own = [std::env::current_exe()?.as_os_str().as_bytes(), b"\0"].concat();
        call.number = libc::SYS_execve;
        call.replace(0, &own)?;
        call.arguments[1] = execution.arguments;
        Ok(call.replace(2, &environment)?)
    }
}

impl Handler for Programs {
    fn wanted(&self) -> Vec<(c_long, When)> {
        vec![
            (libc::SYS_execve, When::Always),
            (libc::SYS_execveat, When::Always),
        ]
    }

    fn needs_scratch(&self) -> bool {
        true
    }

    /// A call that cannot be changed fails, so a stubbed program is never run.
    fn enter(&mut self, call: &mut Call, _: &mut Outbox) -> Step {
        match self.intercept(call) {
            Ok(()) => Step::Continue,
            Err(error) => Step::fail(error.raw_os_error().map_or(Errno::EIO, Errno::from_raw)),
        }
    }
}
