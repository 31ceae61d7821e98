//! The [`Machine`] that the broker itself runs on: workspaces are folders, and workers are
//! processes.

mod files;
mod namespace;
mod output;
mod processes;
mod root;
mod spool;
mod worker;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{CWD, Mode, OFlags, mkfifoat, open};
use rustix::io::Errno;
use rustix::process::Pid;
use tokio::io::Interest;
use tokio::net::unix::pipe;

use files::{create, create_folder, sync, unless_missing};
use namespace::Role;
use root::{Root, list_spools};
use spool::Spool;
pub use worker::work;

use crate::{Digest, Ending, Machine, Name, Order, Stream};

const USUAL_VARIABLES: [&str; 4] = ["PATH", "HOME", "LANG", "TZ"];

/// What commands get of the broker's surroundings.
pub struct Isolation {
    /// Their whole environment. The default is this process's `PATH`, `HOME`, `LANG` and `TZ`.
    pub variables: Vec<(OsString, OsString)>,
    /// Whether each gets a PID namespace, where this process may make one. The default is that it
    /// does.
    pub namespace: bool,
}

impl Default for Isolation {
    fn default() -> Self {
        let variables = USUAL_VARIABLES
            .iter()
            .filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        Self {
            variables: variables.collect(),
            namespace: true,
        }
    }
}

pub struct Host {
    root: Root,
    program: PathBuf,
    isolation: Isolation,
    namespace_refusal: Option<String>,
}

impl Host {
    /// Keeps workspaces in `root/workspaces` and output in `root/spool`. `program worker SPOOL`
    /// must call [`work`], before it starts any thread.
    pub fn open(root: &Path, program: PathBuf) -> io::Result<Self> {
        Self::open_with(root, program, Isolation::default())
    }

    pub fn open_with(root: &Path, program: PathBuf, isolation: Isolation) -> io::Result<Self> {
        let root = Root::open(root)?;
        let namespace_refusal = isolation
            .namespace
            .then(|| namespace::probe(&program, &root.spools).err())
            .flatten();
        Ok(Self {
            root,
            program,
            isolation,
            namespace_refusal,
        })
    }

    /// Why commands get no PID namespace, although they were to have one.
    pub fn namespace_refusal(&self) -> Option<&str> {
        self.namespace_refusal.as_deref()
    }

    fn spool(&self, id: &Digest) -> Spool {
        Spool {
            folder: self.root.spools.join(id.as_str()),
        }
    }

    fn worker(&self, id: &Digest) -> io::Result<Command> {
        let mut command = worker_command(&self.program, &self.spool(id).folder);
        command
            .env_clear()
            .envs(self.isolation.variables.iter().cloned());
        if self.isolation.namespace && self.namespace_refusal.is_none() {
            Role::Outer { probe: false }.give_to(&mut command)?;
        }
        Ok(command)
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
        match open(
            self.spool(id).path("line"),
            OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        ) {
            Err(Errno::NXIO | Errno::NOENT) => Ok(None),
            line => Ok(Some(line?)),
        }
    }
}

fn worker_command(program: &Path, spool: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("worker").arg(spool);
    command
}

impl Machine for Host {
    fn now(&self) -> i64 {
        crate::schema::now()
    }

    fn root_id(&self) -> &str {
        self.root.id.as_str()
    }

    async fn reserved(&self) -> io::Result<Vec<Digest>> {
        let spools = self.root.spools.clone();
        tokio::task::spawn_blocking(move || list_spools(&spools)).await?
    }

    async fn reserve(&self, id: &Digest, workspace: &Name) -> io::Result<()> {
        let workspace = self.root.workspaces.join(workspace.as_str());
        let spools = self.root.spools.clone();
        let reserve = move |spool: Spool| {
            create_folder(&workspace)?;
            create_folder(&spool.folder)?;
            sync(&spools)
        };
        self.in_spool(id, reserve).await
    }

    async fn launch(&self, id: &Digest, order: &Order) -> io::Result<()> {
        let mut command = tokio::process::Command::from(self.worker(id)?);
        // A group of its own lets the worker outlive the broker.
        command
            .current_dir(self.root.workspaces.join(order.workspace.as_str()))
            .process_group(0)
            .stdout(Stdio::null());
        let order = order.clone();
        let launch = move |spool: Spool| {
            spool.save("order", &order)?;
            mkfifoat(CWD, spool.path("line"), Mode::RUSR | Mode::WUSR)?;
            // Open from before the worker exists, so there is no moment at which it is alive and
            // looks gone.
            let line = File::options()
                .read(true)
                .write(true)
                .open(spool.path("line"))?;
            let log = create(&spool.path("log"))?;
            let mut worker = command.stdin(line).stderr(log).spawn()?;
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
            pipe::Sender::from_owned_fd(line)?
                .ready(Interest::ERROR)
                .await?;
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
        let workspace = self.root.workspaces.join(workspace.as_str());
        let workspace = workspace.canonicalize().unwrap_or(workspace);
        let found = self
            .in_spool(id, move |spool| spool.mark().survivors(&workspace))
            .await?;
        Ok(found
            .into_iter()
            .map(|process| process.as_raw_nonzero().get())
            .collect())
    }

    async fn read(
        &self,
        id: &Digest,
        stream: Stream,
        offset: u64,
        size: usize,
    ) -> io::Result<Option<Vec<u8>>> {
        self.in_spool(id, move |spool| spool.read(stream, offset, size))
            .await
    }

    async fn discard(&self, id: &Digest) -> io::Result<()> {
        self.in_spool(id, |spool| {
            unless_missing(fs::remove_dir_all(spool.folder)).map(drop)
        })
        .await
    }
}
