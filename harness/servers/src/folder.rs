//! The temporary folder of a native server, in which its engine runs its programs.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use atmostonce_sandbox::{Daemon, Exit, Janitor, Launch, ServerClock};

use crate::error::{Context, Result, with_log};
use crate::private::private_folder;
use crate::waiting::{START_LIMIT, poll};

const MEMORY: &str = "/dev/shm";
const ROOM_NEEDED: u64 = 2 << 30;
const NOBODY: (u32, u32) = (65534, 65534);
/// The folder within that has the data of a server that can be copied.
const DATA: &str = "data";
const LOG_BYTES: u64 = 16 << 10;

pub struct FolderNeeds {
    pub refuses_root: bool,
    /// If this file exists, the server may not write to `/dev/shm`.
    pub confined_by: Option<&'static str>,
    /// A shell script that is run before the folder is removed, with that as `$0`.
    pub clean_up: Option<&'static str>,
}

pub struct Folder {
    title: &'static str,
    pub path: PathBuf,
    /// Who runs the server, if not the harness's user.
    user: Option<(u32, u32)>,
    _janitor: Janitor,
}

impl Folder {
    pub fn new(title: &'static str, needs: &FolderNeeds) -> std::io::Result<Folder> {
        let in_memory = fits_in_memory(needs)
            .then(|| private_folder(Path::new(MEMORY)).ok())
            .flatten();
        let folder = in_memory.map_or_else(
            || private_folder(&std::path::absolute(std::env::temp_dir())?),
            Ok,
        )?;
        let shell = |script: &str| {
            vec![
                "/bin/sh".into(),
                "-c".into(),
                script.into(),
                folder.path().into(),
            ]
        };
        let command: Vec<OsString> = needs.clean_up.map(shell).unwrap_or_default();
        let janitor = Janitor::start(&[folder.path().into()], &command)?;
        let user = (needs.refuses_root && nix::unistd::geteuid().is_root()).then_some(NOBODY);
        let folder = Folder {
            title,
            path: folder.keep(),
            user,
            _janitor: janitor,
        };
        folder.hand_over(&folder.path)?;
        Ok(folder)
    }

    fn hand_over(&self, path: &Path) -> std::io::Result<()> {
        self.user.map_or(Ok(()), |(user, group)| {
            std::os::unix::fs::chown(path, Some(user), Some(group))
        })
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.path.join(name);
        fs::write(&path, text)
            .and_then(|()| self.hand_over(&path))
            .context(format!("cannot write {path:?}"))
    }

    /// Whether it is a copy, whose data needs no initialising.
    pub fn has_data(&self) -> bool {
        self.path.join(DATA).exists()
    }

    pub fn copy_data(&self, original: &Folder) -> std::io::Result<()> {
        self.copy(&original.path.join(DATA), &self.path.join(DATA))
    }

    /// Leaves out sockets, and the files that say that a server is running there.
    fn copy(&self, from: &Path, to: &Path) -> std::io::Result<()> {
        let metadata = from.symlink_metadata()?;
        let names_a_process = from
            .extension()
            .is_some_and(|it| it == "pid" || it == "lock");
        if metadata.is_dir() {
            fs::create_dir(to)?;
            fs::set_permissions(to, metadata.permissions())?;
            for entry in fs::read_dir(from)? {
                let name = entry?.file_name();
                self.copy(&from.join(&name), &to.join(&name))?;
            }
        } else if metadata.is_symlink() {
            // Both servers would write to what it leads to, as to a tablespace.
            return Err(std::io::Error::other(format!("{from:?} is a link")));
        } else if metadata.is_file() && !names_a_process {
            fs::copy(from, to)?;
        } else {
            return Ok(());
        }
        self.hand_over(to)
    }

    pub fn launch(&self, program: &Path, arguments: &[&str]) -> Launch {
        Launch {
            argv: [program.into()]
                .into_iter()
                .chain(arguments.iter().map(Into::into))
                .collect(),
            env: vec![("LC_ALL".into(), "C".into()), ("TZ".into(), "UTC".into())],
            dir: self.path.clone(),
            user: self.user,
            ..Launch::default()
        }
    }

    /// The log holds only the latest start.
    pub fn start_on(&self, clock: Option<&ServerClock>, launch: &Launch) -> Result<Daemon> {
        let program = launch.argv.first().cloned().unwrap_or_default();
        let who = if self.user.is_some() {
            " as the user nobody"
        } else {
            ""
        };
        let log = File::create(self.path.join("log")).context("cannot make a log")?;
        Daemon::start_on(clock, launch, log)
            .context(format!("cannot run {}{who}", program.display()))
    }

    pub fn initialise(&self, launch: &Launch) -> Result<()> {
        let daemon = self.start_on(None, launch)?;
        poll(START_LIMIT, || Ok(daemon.exit().is_some()))?;
        match daemon.exit() {
            Some(Exit::Code(0)) => Ok(()),
            _ => Err(with_log(
                &format!(
                    "{} could not start: making its data folder failed",
                    self.title
                ),
                &self.log(),
            )),
        }
    }

    pub fn log(&self) -> String {
        let mut bytes = Vec::new();
        let _ = File::open(self.path.join("log")).and_then(|mut file| {
            file.seek(SeekFrom::Start(
                file.metadata()?.len().saturating_sub(LOG_BYTES),
            ))?;
            file.take(LOG_BYTES).read_to_end(&mut bytes)
        });
        String::from_utf8_lossy(&bytes).into()
    }
}

fn fits_in_memory(needs: &FolderNeeds) -> bool {
    let confined = needs.confined_by.is_some_and(|it| Path::new(it).exists());
    let room = nix::sys::statvfs::statvfs(MEMORY)
        .map(|space| space.blocks_available() * space.fragment_size());
    !confined && room.is_ok_and(|room| room >= ROOM_NEEDED)
}
