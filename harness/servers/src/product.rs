//! What an engine declares about its servers, so that `process` can find and start them.
//!
//! Set them up so that nothing waits for a disk, but every commit reaches the operating system
//! before it is acknowledged, and so survives SIGKILL. Allow connections for 32 trials with 25
//! each.

use std::fmt;
use std::path::{Path, PathBuf};

use atmostonce_sandbox::Launch;

use crate::error::Result;
use crate::folder::{Folder, FolderNeeds};
use crate::version::Supported;

/// It is displayed as its title.
pub struct Product {
    pub name: &'static str,
    pub title: &'static str,
    pub usual_port: u16,
    /// The first is the one that most clients accept.
    pub schemes: &'static [&'static str],
    /// The account of the harness's own servers, if they have a password.
    pub superuser: Option<&'static str>,
    /// A database that every server has, or nothing if a session needs none.
    pub first_database: &'static str,
    /// `None` if any version will do.
    pub supported: Option<Supported>,
    /// The server's arguments, natively and in a container alike.
    pub options: &'static [&'static str],
    /// The arguments that make it listen on this port of 127.0.0.1, and on no other.
    pub on_loopback: fn(u16) -> Vec<String>,
    pub native: NativeSetup,
    pub container: ContainerSetup,
}

pub struct NativeSetup {
    /// The names that the server's program may have.
    pub programs: &'static [&'static str],
    /// How to get it.
    pub package: &'static str,
    /// Where packages put it.
    pub usual_folders: fn() -> Vec<PathBuf>,
    /// Whether what this program needs is installed with it.
    pub is_whole: fn(&Path) -> bool,
    pub folder: FolderNeeds,
    /// Fills the folder, unless it has data, for this program and password, and says how to start the server.
    pub prepare: fn(&Path, &Folder, &str) -> Result<Launch>,
}

pub struct ContainerSetup {
    pub official_image: &'static str,
    /// It is kept in memory.
    pub data_folder: &'static str,
    /// The image's variables, for this password.
    pub variables: fn(&str) -> Vec<(&'static str, String)>,
    /// An installed server is used rather than pulling the image.
    pub native_will_do: bool,
}

impl Product {
    pub fn default_image(&self) -> String {
        match std::env::var(self.image_variable()) {
            Ok(image) if !image.is_empty() => image,
            _ => self.container.official_image.into(),
        }
    }

    pub fn image_variable(&self) -> String {
        format!("ATMOSTONCE_{}_IMAGE", self.name.to_uppercase())
    }

    /// `text` is what `--version` prints, or what the server says when it is asked.
    pub fn check_version(&self, text: &str) -> Result<()> {
        let supported = self.supported.as_ref();
        supported.map_or(Ok(()), |supported| supported.check(self.title, text))
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.title)
    }
}
