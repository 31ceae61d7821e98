//! The watched folders. A point goes by the program's own name for a file, even where a view has
//! sent the call elsewhere.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::message::Start;
use crate::supervisor::trace::paths::{follow, real_name};
use crate::view::{Overlay, resolve};

/// The index of a folder, and a path from there.
type Place = (usize, OsString);

pub(super) struct Folders {
    paths: Vec<PathBuf>,
    view: Option<Overlay>,
}

impl Folders {
    pub fn new(start: &Start) -> Folders {
        let absolute =
            |folder| std::path::absolute(Path::new(&start.dir).join(folder)).unwrap_or_default();
        Folders {
            paths: start.watch.iter().map(absolute).collect(),
            view: start.view.as_ref().map(Overlay::new),
        }
    }

    /// The innermost folder that holds a real file, and the path from there. Folders are
    /// resolved every time, because the program may create or replace them.
    pub fn locate(&mut self, real: &Path) -> Option<Place> {
        let usual = self.view.as_ref().and_then(|view| view.usual_path(real));
        let path = usual.unwrap_or(real);
        let within = |(index, folder): (usize, &PathBuf)| {
            let folder = match &mut self.view {
                Some(view) => {
                    view.refresh().ok()?;
                    let caller = std::process::id().cast_signed();
                    let found = resolve(view, caller, libc::AT_FDCWD, folder, true).ok()?;
                    found.node.path
                }
                None => follow(real_name(folder)?)?,
            };
            let rest = path.strip_prefix(folder).ok()?;
            Some((index, rest.as_os_str().to_owned()))
        };
        let places = self.paths.iter().enumerate().filter_map(within);
        places.min_by_key(|(_, rest)| rest.len())
    }
}
