//! A server started from this machine's programs, with its data in a temporary folder.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use atmostonce_sandbox::{Daemon, Exit, Janitor, Launch, Port};

use super::installed::{Installed, initdb};
use super::{Process, START_LIMIT, private_folder, settings, with_log};
use crate::error::{Context, Result};
use crate::spec::Kind;
use crate::waiting::{lock, poll};

const MEMORY: &str = "/dev/shm";
const ROOM_NEEDED: u64 = 2 << 30;
const NOBODY: (u32, u32) = (65534, 65534);
const LOG_BYTES: u64 = 16 << 10;

/// A killed Postgres leaves a System V segment, of which a machine may have only so many. Its pid
/// file has the id.
const FREE_SEGMENT: &str = r#"ipcrm -m "$(sed -n '7s/.* //p' "$0")""#;

/// Fields are dropped in this order: the server is gone before its folder.
struct Native {
    daemon: Mutex<Daemon>,
    launch: Launch,
    port: Port,
    folder: Folder,
}

struct Folder {
    path: PathBuf,
    /// Who runs the server, if not the harness's user.
    user: Option<(u32, u32)>,
    _janitor: Janitor,
}

pub(super) fn start(installed: &Installed, password: &str) -> Result<Box<dyn Process>> {
    let kind = installed.kind;
    let folder = Folder::new(kind).context(format!("cannot make a folder for {kind}"))?;
    let port = Port::reserve().context(format!("cannot find a port for {kind}"))?;
    let mut launch = match kind {
        Kind::Postgres => prepare_postgres(&installed.program, &folder, password)?,
        Kind::Mysql => prepare_mysql(&installed.program, &folder, password)?,
        Kind::Redis => folder.launch(&installed.program, settings::options(kind)),
    };
    launch.argv.extend(
        settings::on_loopback(kind, port.number())
            .into_iter()
            .map(Into::into),
    );
    Ok(Box::new(Native {
        daemon: Mutex::new(folder.start(&launch)?),
        launch,
        port,
        folder,
    }))
}

fn prepare_postgres(program: &Path, folder: &Folder, password: &str) -> Result<Launch> {
    folder.write("password", password)?;
    let locale = if Path::new("/usr/lib/locale/C.utf8").exists() {
        "--locale=C.UTF-8"
    } else {
        "--locale=C"
    };
    let own = [
        "--pgdata=data",
        "--username=postgres",
        "--pwfile=password",
        "--auth-local=reject",
        locale,
    ];
    folder.initialise(
        Kind::Postgres,
        &folder.launch(&initdb(program), &[settings::INITDB, &own].concat()),
    )?;
    let place = ["-D", "data", "-k", ""];
    Ok(folder.launch(
        program,
        &[&place, settings::options(Kind::Postgres)].concat(),
    ))
}

fn prepare_mysql(program: &Path, folder: &Folder, password: &str) -> Result<Launch> {
    let accounts = format!(
        "create user root@'%' identified by '{password}';\ngrant all on *.* to root@'%' with grant option;\n\
         alter user root@localhost identified by '{password}';\n"
    );
    folder.write("accounts.sql", &accounts)?;
    let path = folder.path.display();
    let (data, scratch) = (format!("--datadir={path}/data"), format!("--tmpdir={path}"));
    let mut base = [
        &["--no-defaults", &data, &scratch, "--secure-file-priv=NULL"],
        settings::options(Kind::Mysql),
    ]
    .concat();
    if nix::unistd::geteuid().is_root() {
        base.push("--user=root");
    }
    let once = [
        "--initialize-insecure",
        &format!("--init-file={path}/accounts.sql"),
    ];
    folder.initialise(
        Kind::Mysql,
        &folder.launch(program, &[&base[..], &once].concat()),
    )?;
    // The socket's path is relative, because a whole one may be too long.
    let place = ["--socket=mysqld.sock"];
    Ok(folder.launch(program, &[&base[..], &place].concat()))
}

impl Folder {
    fn new(kind: Kind) -> std::io::Result<Folder> {
        let in_memory = fits_in_memory(kind)
            .then(|| private_folder(Path::new(MEMORY)).ok())
            .flatten();
        let folder = in_memory.map_or_else(
            || private_folder(&std::path::absolute(std::env::temp_dir())?),
            Ok,
        )?;
        let command: Vec<OsString> = match kind {
            Kind::Postgres => {
                vec![
                    "/bin/sh".into(),
                    "-c".into(),
                    FREE_SEGMENT.into(),
                    folder.path().join("data/postmaster.pid").into(),
                ]
            }
            Kind::Mysql | Kind::Redis => Vec::new(),
        };
        let janitor = Janitor::start(&[folder.path().into()], &command)?;
        // Postgres refuses to run as root.
        let user = (kind == Kind::Postgres && nix::unistd::geteuid().is_root()).then_some(NOBODY);
        let folder = Folder {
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

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.path.join(name);
        std::fs::write(&path, text)
            .and_then(|()| self.hand_over(&path))
            .context(format!("cannot write {path:?}"))
    }

    fn launch(&self, program: &Path, arguments: &[&str]) -> Launch {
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
    fn start(&self, launch: &Launch) -> Result<Daemon> {
        let program = launch.argv.first().cloned().unwrap_or_default();
        let who = if self.user.is_some() {
            " as the user nobody"
        } else {
            ""
        };
        let log = File::create(self.path.join("log")).context("cannot make a log")?;
        Daemon::start(launch, log).context(format!("cannot run {}{who}", program.display()))
    }

    fn initialise(&self, kind: Kind, launch: &Launch) -> Result<()> {
        let daemon = self.start(launch)?;
        poll(START_LIMIT, || Ok(daemon.exit().is_some()))?;
        match daemon.exit() {
            Some(Exit::Code(0)) => Ok(()),
            _ => Err(with_log(
                &format!("{kind} could not start: making its data folder failed"),
                &self.log(),
            )),
        }
    }

    fn log(&self) -> String {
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

fn fits_in_memory(kind: Kind) -> bool {
    // Ubuntu's AppArmor profile does not let MySQL write there.
    let confined = kind == Kind::Mysql && Path::new("/etc/apparmor.d/usr.sbin.mysqld").exists();
    let room = nix::sys::statvfs::statvfs(MEMORY)
        .map(|space| space.blocks_available() * space.fragment_size());
    !confined && room.is_ok_and(|room| room >= ROOM_NEEDED)
}

impl Process for Native {
    fn port(&self) -> u16 {
        self.port.number()
    }

    fn has_ended(&self) -> bool {
        lock(&self.daemon).exit().is_some()
    }

    fn log(&self) -> String {
        self.folder.log()
    }

    fn kill_and_start(&self) -> Result<()> {
        let mut daemon = lock(&self.daemon);
        daemon.kill();
        *daemon = self.folder.start(&self.launch)?;
        Ok(())
    }
}
