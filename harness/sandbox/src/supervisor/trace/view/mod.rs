//! Gives a command its trial's view of the file system, by sending each call that names a file to
//! the layer that has it. The layers themselves are [`crate::view`].
//!
//! A call that only reads an unchanged file goes on as it is, after one stop. A call that cannot be
//! read or redirected fails, so it never reaches the user's file.

mod argument;
mod calls;
mod changes;
mod descriptor;
mod identity;
mod listing;
mod programs;
mod sockets;

use std::collections::HashMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use libc::c_long;
use nix::errno::Errno;

use self::argument::PathArgument;
use self::calls::{PathIn, Shape};
use self::changes::Changes;
use self::descriptor::{Descriptor, Reopening};
use self::identity::Patches;
use self::sockets::Sockets;
use super::call::Call;
use super::filter::When;
use super::handler::{Handler, Leave, Step};
use super::tracee::Tracee;
use crate::message::Outbox;
use crate::view::names::CHANGING;
use crate::view::{Editor, Found, Kind, Overlay, Spec, Substitutes};

/// What is left to do when a call has succeeded.
enum Pending {
    Write(Patches),
    Return(i64),
    /// With the size of the buffer.
    RestoreSocketName(usize),
}

/// What a call that reads wants of a merged folder.
#[derive(Clone, Copy, PartialEq)]
enum Want {
    Attributes,
    Identity,
}

pub(super) struct FileView {
    overlay: Overlay,
    substitutes: Substitutes,
    sockets: Sockets,
    pending: HashMap<Tracee, Pending>,
    reopening: Vec<Reopening>,
}

impl FileView {
    pub fn new(spec: &Spec) -> FileView {
        FileView {
            overlay: Overlay::new(spec),
            substitutes: Substitutes::new(spec),
            sockets: Sockets::default(),
            pending: HashMap::new(),
            reopening: Vec::new(),
        }
    }

    fn redirect(&mut self, call: &mut Call, shape: Shape) -> io::Result<Step> {
        self.overlay.refresh()?;
        let arguments = call.arguments;
        let is_untouched = self.overlay.is_untouched();
        let path = |place| PathArgument::read(call, place);
        match shape {
            Shape::ReadLink(_)
            | Shape::Chdir(_)
            | Shape::Getcwd
            | Shape::Execute(..)
            | Shape::List
            | Shape::Connect(_)
                if is_untouched => {}
            Shape::Look(place, follows) => {
                let follows = follows.holds(&arguments);
                self.look(call, place, follows)?;
            }
            Shape::Stat(place, follows) | Shape::Statx(place, follows) => {
                let found = self.look(call, place, follows.holds(&arguments))?;
                if let Some(found) = found.filter(|found| found.node.is_merged()) {
                    let folder = self.overlay.identity_path(&found.node);
                    let patches = match shape {
                        Shape::Stat(..) => identity::in_stat(arguments[place.path + 1], &folder),
                        _ => identity::in_statx(arguments[4], &folder),
                    };
                    return Ok(self.afterwards(call, Pending::Write(patches?)));
                }
            }
            Shape::ReadLink(place) => return self.read_link(call, place),
            Shape::Open(place) => self.open(call, place, arguments[place.path + 1] as i32)?,
            Shape::Creat(place) => self.open(call, place, libc::O_CREAT)?,
            Shape::Chdir(place) => {
                let path = path(place)?;
                self.read(call, &path, true, Want::Identity)?;
            }
            Shape::Getcwd => return self.working_folder(call),
            Shape::Execute(place, follows) => {
                let path = path(place)?;
                if !path.is_empty() {
                    let follows = follows.holds(&arguments);
                    programs::execute(&mut self.overlay, call, &path, follows, place.path + 1)?;
                }
            }
            Shape::List => {
                if let Some(length) = listing::list(&mut self.overlay, call)? {
                    return Ok(self.afterwards(call, Pending::Return(length)));
                }
            }
            Shape::Change(place, follows) => {
                let path = path(place)?;
                return self.change(call, path, follows.holds(&arguments));
            }
            Shape::Create(place) | Shape::Symlink(place) => {
                let path = path(place)?;
                let is_link = matches!(shape, Shape::Symlink(_));
                self.changes(call)?.create(&path, is_link)?;
            }
            Shape::Remove(place, is_folder) => {
                let path = path(place)?;
                self.changes(call)?
                    .remove(&path, is_folder.holds(&arguments))?;
            }
            Shape::Rename(old, new, flags) => {
                let old = path(old)?;
                let new = path(new)?;
                let flags = flags.map_or(0, |index| arguments[index] as u32);
                self.changes(call)?.rename(&old, &new, flags)?;
            }
            Shape::Link(old, follows, new) => {
                let old = path(old)?;
                let new = path(new)?;
                match self.change(call, old, follows.holds(&arguments))? {
                    Step::Continue => self.changes(call)?.create(&new, false)?,
                    Step::Return(_) => return Err(Errno::ENOENT.into()),
                    reopening => return Ok(reopening),
                }
            }
            Shape::ChangeOpenFile => return self.reopen(call, arguments[0] as i32, false),
            Shape::Lock => return self.reopen(call, arguments[0] as i32, true),
            Shape::Bind => self.sockets.bind(&mut self.overlay, call)?,
            Shape::Connect(at) => self.sockets.connect(&mut self.overlay, call, at)?,
            Shape::SocketName => {
                if let Some(room) = self.sockets.room_for_name(call) {
                    return Ok(self.afterwards(call, Pending::RestoreSocketName(room)));
                }
            }
            Shape::Refuse(error) => return Err(error.into()),
        }
        Ok(Step::Continue)
    }

    fn afterwards(&mut self, call: &Call, pending: Pending) -> Step {
        self.pending.insert(call.tracee, pending);
        Step::AwaitResult
    }

    fn changes<'a>(&'a mut self, call: &'a mut Call) -> io::Result<Changes<'a>> {
        let editor = Editor::lock(&mut self.overlay)?;
        Ok(Changes { editor, call })
    }

    fn look(&mut self, call: &mut Call, place: PathIn, follows: bool) -> io::Result<Option<Found>> {
        let path = PathArgument::read(call, place)?;
        if self.substitute(call, &path, follows)? || self.overlay.is_untouched() {
            return Ok(None);
        }
        self.read(call, &path, follows, Want::Attributes)
    }

    fn open(&mut self, call: &mut Call, place: PathIn, flags: i32) -> io::Result<()> {
        let path = PathArgument::read(call, place)?;
        let follows = flags & libc::O_NOFOLLOW == 0;
        if flags & CHANGING != 0 && flags & libc::O_PATH == 0 && !path.is_empty() {
            self.changes(call)?.open(&path, flags)?;
        } else if !self.substitute(call, &path, follows)? && !self.reads_real_file(&path) {
            self.read(call, &path, follows, Want::Identity)?;
        }
        Ok(())
    }

    /// Spares resolving a path, name by name, for each library that a program loads.
    fn reads_real_file(&self, path: &PathArgument) -> bool {
        let path = &path.path;
        let is_pipe = |file: std::fs::Metadata| file.file_type().is_fifo();
        self.overlay.is_untouched()
            && path.is_absolute()
            && !path.starts_with("/proc")
            && !path.metadata().is_ok_and(is_pipe)
    }

    /// Returns whether the call now reads a substitute.
    fn substitute(
        &mut self,
        call: &mut Call,
        path: &PathArgument,
        follows: bool,
    ) -> io::Result<bool> {
        if !self.substitutes.may_cover(&path.path) {
            return Ok(false);
        }
        let file = match path
            .file(&mut self.overlay, follows)
            .map(|found| found.node)
        {
            Ok(node) if node.kind == Kind::File => Some(self.overlay.top_path(&node)),
            Ok(node) if node.kind != Kind::Missing => return Ok(false),
            _ => None,
        };
        let Some(substitute) = self.substitutes.find(&path.path, file.as_deref())? else {
            return Ok(false);
        };
        path.replace(call, &substitute)?;
        Ok(true)
    }

    /// Sends a call that changes nothing to the layer that has its file.
    fn read(
        &mut self,
        call: &mut Call,
        path: &PathArgument,
        follows: bool,
        want: Want,
    ) -> io::Result<Option<Found>> {
        if path.is_empty() {
            return Ok(None);
        }
        let mut found = path.file(&mut self.overlay, follows)?;
        // Trials would talk to each other through a named pipe that they shared.
        let is_pipe = found.node.kind == Kind::Pipe && found.node.is_private();
        if (is_pipe || self.overlay.was_written(&found.node)) && found.node.is_lower() {
            let mut editor = Editor::lock(&mut self.overlay)?;
            let node = path.file(editor.overlay, follows)?.node;
            editor.copy(&node)?;
            found = path.file(editor.overlay, follows)?;
        }
        let real = match want {
            _ if found.node.kind == Kind::Missing && !found.is_diverted => return Ok(None),
            _ if found.node.kind == Kind::Missing => return Err(Errno::ENOENT.into()),
            Want::Attributes => self.overlay.top_path(&found.node),
            Want::Identity => self.overlay.identity_path(&found.node),
        };
        path.send_to(call, &found, &real)?;
        Ok(Some(found))
    }

    /// The links in `/proc` to a program, its folder and its open files must show usual paths.
    fn read_link(&mut self, call: &mut Call, place: PathIn) -> io::Result<Step> {
        let path = PathArgument::read(call, place)?;
        let room = call.arguments[place.path + 2] as i32;
        if let Some(Found { node, .. }) = self.read(call, &path, false, Want::Attributes)?
            && node.path.starts_with("/proc")
            && let Ok(target) = std::fs::read_link(&node.path)
            && let Some(usual) = self.overlay.usual_path(&target)
            && room > 0
        {
            let usual = usual.as_os_str().as_bytes();
            let shown = &usual[..usual.len().min(room as usize)];
            call.tracee.write(call.arguments[place.path + 1], shown)?;
            return Ok(Step::Return(shown.len() as i64));
        }
        Ok(Step::Continue)
    }

    fn working_folder(&self, call: &Call) -> io::Result<Step> {
        let real = std::fs::read_link(format!("/proc/{}/cwd", call.tracee.0))?;
        let usual = self.overlay.usual_path(&real).filter(|_| real.exists());
        let Some(usual) = usual.map(Path::as_os_str) else {
            return Ok(Step::Continue);
        };
        let [buffer, room, ..] = call.arguments;
        if usual.len() as u64 >= room {
            return Err(Errno::ERANGE.into());
        }
        call.tracee
            .write(buffer, &[usual.as_bytes(), b"\0"].concat())?;
        Ok(Step::Return(usual.len() as i64 + 1))
    }

    /// With no path, the call is about its descriptor, or else about the working folder.
    fn change(
        &mut self,
        call: &mut Call,
        mut path: PathArgument,
        follows: bool,
    ) -> io::Result<Step> {
        if path.is_empty() && path.dir != libc::AT_FDCWD {
            return self.reopen(call, path.dir, false);
        }
        if path.is_empty() {
            if !calls::takes_empty_path(call.number, &call.arguments) {
                return Err(Errno::ENOENT.into());
            }
            path.path = ".".into();
        }
        self.changes(call)?.change(&path, follows)?;
        Ok(Step::Continue)
    }

    /// Lets the call go on only once the descriptor is on a file that the view may change.
    fn reopen(&mut self, call: &mut Call, fd: i32, is_lock: bool) -> io::Result<Step> {
        let descriptor = Descriptor::of(call.tracee, fd)?;
        if self.overlay.is_in_own_layer(&descriptor.real) {
            return Ok(Step::Continue);
        }
        let mut editor = Editor::lock(&mut self.overlay)?;
        let node = match descriptor.node(editor.overlay) {
            Ok(Some(node)) if node.kind != Kind::Missing => node,
            Ok(None) => return Ok(Step::Continue),
            // The view has removed the file, so nobody can see its mode or ask for its lock.
            Ok(_) | Err(Errno::ENOENT | Errno::ENOTDIR) => return Ok(Step::Return(0)),
            Err(error) => return Err(error.into()),
        };
        let copy = editor.overlay.own_path(&node);
        if copy == descriptor.real {
            return Ok(Step::Continue);
        }
        if is_lock {
            editor.note_written(&node)?;
            let is_flock = call.number == libc::SYS_flock;
            if is_flock && editor.locks_in_place(&node, descriptor.is_inherited())? {
                return Ok(Step::Continue);
            }
        }
        editor.copy(&node)?;
        self.reopening
            .push(Reopening::start(call, &descriptor, &copy)?);
        Ok(Step::AwaitResult)
    }
}

impl Handler for FileView {
    fn wanted(&self) -> Vec<(c_long, When)> {
        calls::all()
            .map(|&(number, _, when)| (number, when))
            .collect()
    }

    fn needs_scratch(&self) -> bool {
        true
    }

    fn enter(&mut self, call: &mut Call, _: &mut Outbox) -> Step {
        if let Some(reopening) = self.reopening.iter().find(|it| it.is_for(call)) {
            reopening.enter(call);
            return Step::AwaitResult;
        }
        let Some(&(_, shape, _)) = calls::all().find(|(number, ..)| *number == call.number) else {
            return Step::Continue;
        };
        match self.redirect(call, shape) {
            Ok(step) => step,
            Err(error) => match error.raw_os_error().map_or(Errno::EIO, Errno::from_raw) {
                Errno::EACCES if call.tracee.hides_files() => Step::Hidden,
                error => Step::fail(error),
            },
        }
    }

    fn leave(&mut self, call: &mut Call, _: &mut Outbox) -> Leave {
        if let Some(index) = self.reopening.iter().position(|it| it.is_for(call)) {
            let next = self.reopening[index].leave(call);
            if self.reopening[index].is_over() {
                self.reopening.swap_remove(index);
            }
            return next;
        }
        match self
            .pending
            .remove(&call.tracee)
            .filter(|_| call.result >= 0)
        {
            Some(Pending::Write(patches)) => {
                for (address, bytes) in patches {
                    let _ = call.tracee.write(address, &bytes);
                }
            }
            Some(Pending::Return(result)) => call.result = result,
            Some(Pending::RestoreSocketName(room)) => drop(self.sockets.restore_name(call, room)),
            None => {}
        }
        Leave::Continue
    }

    fn ended(&mut self, tracee: Tracee, _: &mut Outbox) {
        self.pending.remove(&tracee);
        self.reopening.retain(|it| it.tracee != tracee);
    }
}
