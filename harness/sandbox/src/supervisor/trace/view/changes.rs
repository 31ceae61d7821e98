//! Calls that change files. Each is sent to the view's own layer once that is ready for it, and
//! fails if anything on the way does.

use std::io;

use nix::errno::Errno;

use super::argument::PathArgument;
use crate::supervisor::trace::call::Call;
use crate::view::{Editor, Found, Kind, Node};

pub(super) struct Changes<'a> {
    pub editor: Editor<'a>,
    pub call: &'a mut Call,
}

impl Changes<'_> {
    pub fn open(&mut self, path: &PathArgument, flags: i32) -> io::Result<()> {
        let has = |wanted| flags & wanted == wanted;
        if has(libc::O_CREAT | libc::O_EXCL) {
            return self.create(path, false);
        }
        let found = path.file(self.editor.overlay, !has(libc::O_NOFOLLOW))?;
        match found.node.kind {
            Kind::Missing if !has(libc::O_CREAT) => return Err(Errno::ENOENT.into()),
            // What is written to a device does not change its file.
            Kind::Other => {
                let real = self.editor.overlay.top_path(&found.node);
                return path.send_to(self.call, &found, &real);
            }
            Kind::File => self.editor.note_written(&found.node)?,
            _ => {}
        }
        self.editor.copy(&found.node)?;
        self.send(path, &found)
    }

    pub fn change(&mut self, path: &PathArgument, follows: bool) -> io::Result<()> {
        let found = path.file(self.editor.overlay, follows)?;
        if found.node.kind == Kind::Missing {
            return Err(Errno::ENOENT.into());
        }
        // A hard link to it would be a symbolic link too.
        if found.node.kind == Kind::Link {
            self.editor.touch_all()?;
        }
        self.editor.copy(&found.node)?;
        self.send(path, &found)
    }

    pub fn create(&mut self, path: &PathArgument, is_link: bool) -> io::Result<()> {
        let found = path.entry(self.editor.overlay)?;
        let node = &found.node;
        if node.is_private() && node.is_lower() && node.kind != Kind::Folder {
            return Err(Errno::EEXIST.into());
        }
        if is_link && node.is_private() {
            self.editor.touch_all()?;
        }
        self.editor.copy(node)?;
        self.send(path, &found)
    }

    pub fn remove(&mut self, path: &PathArgument, removes_folder: bool) -> io::Result<()> {
        let found = self.movable(path)?;
        match (found.node.kind, removes_folder) {
            _ if !found.node.is_private() => {}
            (Kind::Folder, false) => self.editor.copy(&found.node)?,
            _ => self.editor.detach(&found.node)?,
        }
        self.send(path, &found)
    }

    pub fn rename(&mut self, old: &PathArgument, new: &PathArgument, flags: u32) -> io::Result<()> {
        // Looked at first, so that a folder is not copied for a call that must fail.
        let target = self.movable(new)?.node;
        if target.kind != Kind::Missing && flags & libc::RENAME_NOREPLACE != 0 {
            return Err(Errno::EEXIST.into());
        }
        let source = self.take_along(old, &target)?;
        if flags & libc::RENAME_EXCHANGE != 0 {
            return self.take_along(new, &source).map(drop);
        }
        let found = self.movable(new)?;
        if found.node.kind == Kind::Folder && source.kind != Kind::Folder {
            self.editor.copy(&found.node)?;
        } else {
            self.editor.detach(&found.node)?;
        }
        self.send(new, &found)
    }

    fn take_along(&mut self, path: &PathArgument, to: &Node) -> io::Result<Node> {
        let found = self.movable(path)?;
        // Like a mount point, since what is inside it would change sides.
        if self.editor.overlay.holds_another_zone(&found.node) {
            return Err(Errno::EBUSY.into());
        }
        let leads_on = matches!(found.node.kind, Kind::Folder | Kind::Link);
        if leads_on && to.is_private() && !found.node.is_private() {
            self.editor.touch_all()?;
        }
        self.editor.detach_tree(&found.node)?;
        self.send(path, &found)?;
        Ok(found.node)
    }

    fn movable(&mut self, path: &PathArgument) -> io::Result<Found> {
        let found = path.entry(self.editor.overlay)?;
        if path.ends_in_dots() && (found.is_diverted || found.node.is_private()) {
            return Err(Errno::EINVAL.into());
        }
        Ok(found)
    }

    fn send(&mut self, path: &PathArgument, found: &Found) -> io::Result<()> {
        self.editor.note_shared_change(&found.node)?;
        path.send_to(self.call, found, &self.editor.overlay.own_path(&found.node))
    }
}
