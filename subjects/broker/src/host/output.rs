//! Copies one of a command's pipes to the spool.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;

use crate::captures::{CHUNK, Prefix};
use crate::{Capture, Extent};

pub(super) struct Output {
    /// `None` once nothing more will be read.
    pub pipe: Option<File>,
    file: File,
    kept: Prefix,
    /// `None` until the stream has ended or failed.
    extent: Option<Extent>,
}

pub(super) enum Copied {
    Fine,
    OverQuota,
}

impl Output {
    pub fn new(pipe: Option<impl Into<OwnedFd>>, file: File) -> Self {
        let pipe = pipe.map(|pipe| File::from(pipe.into()));
        if let Some(pipe) = &pipe {
            // Fewer wake-ups for a command that writes a lot. The default size works too.
            let _ = rustix::pipe::fcntl_setpipe_size(pipe, CHUNK / 4);
        }
        Self {
            pipe,
            file,
            kept: Prefix::default(),
            extent: None,
        }
    }

    /// Reads once from a pipe that is ready, and takes what it keeps from `quota`.
    pub fn copy(&mut self, buffer: &mut [u8], quota: &mut u64) -> io::Result<Copied> {
        let Some(pipe) = &mut self.pipe else {
            return Ok(Copied::Fine);
        };
        // A read that does not wait cannot be interrupted.
        let size = pipe.read(buffer)?;
        if size == 0 {
            self.pipe = None;
            self.extent.get_or_insert(Extent::Complete);
            return Ok(Copied::Fine);
        }
        let allowed = &buffer[..size.min(usize::try_from(*quota).unwrap_or(usize::MAX))];
        *quota -= allowed.len() as u64;
        // After a failed write the rest is read and dropped: a full disk of ours is no reason to
        // cut the command short.
        if self.extent.is_none() {
            match self.file.write_all(allowed) {
                Ok(()) => self.kept.extend(allowed),
                Err(_) => self.extent = Some(Extent::Failed),
            }
        }
        if allowed.len() == size {
            return Ok(Copied::Fine);
        }
        self.extent.get_or_insert(Extent::Partial {
            open_from: self.kept.length,
        });
        Ok(Copied::OverQuota)
    }

    /// Syncs the bytes that the capture declares.
    pub fn into_capture(self) -> Capture {
        let synced = self.kept.length == 0 || self.file.sync_data().is_ok();
        let extent = self.extent.unwrap_or(Extent::Partial {
            open_from: self.kept.length,
        });
        let extent = if synced { extent } else { Extent::Failed };
        Capture {
            length: self.kept.length,
            sha256: self.kept.digest(),
            extent,
        }
    }
}
