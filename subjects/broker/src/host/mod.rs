//! The [`Machine`] that the broker itself runs on: workspaces are folders, and workers are processes.

mod output;
mod processes;
mod spool;
mod worker;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use rustix::fs::{CWD, Mode, OFlags, mkfifoat, open};
use rustix::io::Errno;
use rustix::process::Pid;
use tokio::io::Interest;
use tokio::net::unix::pipe;

use spool::{Spool, unless_missing};
pub use worker::work;

use crate::schema::int;
use crate::{Digest, Ending, Machine, Name, Order, Stream};

/// The broker's credentials, which commands do not inherit.
const SECRETS: [&str; 3] = ["DATABASE_URL", "BROKER_TOKEN", "MODEL_TOKEN"];

pub struct Host {
    workspaces: PathBuf,
    spools: PathBuf,
    program: PathBuf,
    _lock: File,
}

impl Host {
    /// Keeps workspaces in `root/workspaces` and output in `root/spool`. `program worker SPOOL` must call [`work`].
    pub fn open(root: &Path, program: PathBuf) -> io::Result<Self> {
        let folder = |name, mode| {
            let path = root.join(name);
            let made = DirBuilder::new().recursive(true).mode(mode).create(&path).and_then(|()| path.canonicalize());
            made.map_err(|error| io::Error::new(error.kind(), format!("cannot create {path:?}: {error}")))
        };
        let (workspaces, spools) = (folder("workspaces", 0o777)?, folder("spool", 0o700)?);
        Ok(Self { _lock: lock(&spools)?, workspaces, spools, program })
    }

    fn spool(&self, id: &Digest) -> Spool {
        Spool { folder: self.spools.join(id.as_str()) }
    }

    async fn in_spool<T: Send + 'static>(
        &self,
        id: &Digest,
        job: impl FnOnce(Spool) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let spool = self.spool(id);
        tokio::task::spawn_blocking(|| job(spool)).await?
    }

    /// The writing end of a worker's FIFO, or `None` if there is no worker.
    fn line(&self, id: &Digest) -> io::Result<Option<OwnedFd>> {
        match open(self.spool(id).path("line"), OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
            Err(Errno::NXIO | Errno::NOENT) => Ok(None),
            line => Ok(Some(line?)),
        }
    }
}

/// A second broker could take a start that the first has committed, but not yet launched, for one that never began.
fn lock(spools: &Path) -> io::Result<File> {
    let folder = File::open(spools)?;
    // A broker that was just killed may not have let go yet.
    for _ in 0..100 {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
            locked => return Ok(locked.map(|()| folder)?),
        }
    }
    Err(io::Error::other(format!("another broker is using {spools:?}; stop it, or choose another root")))
}

impl Machine for Host {
    fn now(&self) -> i64 {
        int(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis())
    }

    async fn reserve(&self, id: &Digest, workspace: &Name) -> io::Result<()> {
        let workspace = self.workspaces.join(workspace.as_str());
        self.in_spool(id, |spool| fs::create_dir_all(workspace).and_then(|()| fs::create_dir_all(spool.folder))).await
    }

    async fn launch(&self, id: &Digest, order: &Order) -> io::Result<()> {
        let (mut command, order) = (tokio::process::Command::new(&self.program), order.clone());
        // A group of its own lets the worker outlive the broker.
        command.current_dir(self.workspaces.join(order.workspace.as_str())).process_group(0).stdout(Stdio::null());
        for secret in SECRETS {
            command.env_remove(secret);
        }
        let launch = move |spool: Spool| {
            spool.save("order", &order)?;
            mkfifoat(CWD, spool.path("line"), Mode::RUSR | Mode::WUSR)?;
            // Open from before the worker exists, so there is no moment at which it is alive and looks gone.
            let line = File::options().read(true).write(true).open(spool.path("line"))?;
            let log = File::create(spool.path("log"))?;
            let mut worker = command.arg("worker").arg(&spool.folder).stdin(line).stderr(log).spawn()?;
            // The worker marks itself too. This covers one that is stopped before it gets that far.
            if let Some(pid) = worker.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
                let _ = spool.mark().put_on(pid);
            }
            tokio::spawn(async move { worker.wait().await });
            Ok(())
        };
        self.in_spool(id, launch).await
    }

    async fn wait(&self, id: &Digest) -> io::Result<Ending> {
        if let Some(line) = self.line(id)? {
            // A FIFO's writer gets an error event when its last reader has gone.
            pipe::Sender::from_owned_fd(line)?.ready(Interest::ERROR).await?;
        }
        self.in_spool(id, |spool| spool.ending()).await
    }

    async fn cancel(&self, id: &Digest) -> io::Result<()> {
        match self.line(id)?.map(|line| rustix::io::write(line, b"x")) {
            // The worker has gone, or has been told many times already.
            None | Some(Ok(_) | Err(Errno::PIPE | Errno::AGAIN)) => Ok(()),
            Some(Err(error)) => Err(error.into()),
        }
    }

    async fn kill(&self, id: &Digest) -> io::Result<()> {
        self.in_spool(id, |spool| spool.mark().kill_all()).await
    }

    async fn survivors(&self, id: &Digest, workspace: &Name) -> io::Result<Vec<i32>> {
        let workspace = self.workspaces.join(workspace.as_str());
        let workspace = workspace.canonicalize().unwrap_or(workspace);
        let found = self.in_spool(id, move |spool| spool.mark().survivors(&workspace)).await?;
        Ok(found.into_iter().map(|process| process.as_raw_nonzero().get()).collect())
    }

    async fn read(&self, id: &Digest, stream: Stream, offset: u64, size: usize) -> io::Result<Option<Vec<u8>>> {
        self.in_spool(id, move |spool| spool.read(stream, offset, size)).await
    }

    async fn discard(&self, id: &Digest) -> io::Result<()> {
        self.in_spool(id, |spool| unless_missing(fs::remove_dir_all(spool.folder)).map(drop)).await
    }
}
