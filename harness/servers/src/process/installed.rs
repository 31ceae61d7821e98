//! Finding the servers that are installed on this machine.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Context, Error, Result};
use crate::spec::Kind;
use crate::version;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Installed {
    pub kind: Kind,
    pub program: PathBuf,
}

/// The version and path of the server that native mode would start.
pub fn native_version(engine: &'static dyn crate::Engine) -> Result<String> {
    let kind = engine.kind();
    let program = Installed::find(kind)?.program;
    let said = version_text(&program)?;
    Ok(format!(
        "{} at {}",
        version::number(&said).unwrap_or("an unknown version"),
        program.display()
    ))
}

impl Installed {
    /// Looks on the `PATH`, then where packages put servers.
    pub fn find(kind: Kind) -> Result<Installed> {
        let (names, package): (&[&str], _) = match kind {
            Kind::Postgres => (&["postgres"], "`apt install postgresql`"),
            Kind::Mysql => (
                &["mysqld"],
                "8.4 from dev.mysql.com, or conda-forge's `mysql-server`",
            ),
            Kind::Redis => (
                &["redis-server", "valkey-server"],
                "`apt install redis-server`",
            ),
        };
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path)
            .filter(|folder| folder.is_absolute())
            .chain(usual_folders(kind));
        let programs = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        let mut unsupported = None;
        for program in programs.filter(|program| is_whole(kind, program)) {
            match check_version(kind, &program) {
                Ok(()) => return Ok(Installed { kind, program }),
                Err(error) => drop(unsupported.get_or_insert(format!(
                    "{} ({})",
                    error.message,
                    program.display()
                ))),
            }
        }
        let hint = format!(
            "Install {kind} ({package}), or put the folder of its `{}` on the PATH.",
            names[0]
        );
        Err(Error::new(unsupported.unwrap_or(format!("no {kind} server is installed"))).hint(hint))
    }
}

pub(super) fn initdb(postgres: &Path) -> PathBuf {
    postgres
        .canonicalize()
        .as_deref()
        .unwrap_or(postgres)
        .with_file_name("initdb")
}

fn is_whole(kind: Kind, program: &Path) -> bool {
    is_executable(program) && (kind != Kind::Postgres || is_executable(&initdb(program)))
}

/// Any Redis will do. A program that cannot be run is found out when it is started.
fn check_version(kind: Kind, program: &Path) -> Result<()> {
    if kind == Kind::Redis {
        return Ok(());
    }
    version::check(kind, &version_text(program).unwrap_or_default())
}

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

fn version_text(program: &Path) -> Result<String> {
    let output = Command::new(program)
        .arg("--version")
        .stdin(Stdio::null())
        .output();
    Ok(String::from_utf8_lossy(
        &output
            .context(format!("cannot run {}", program.display()))?
            .stdout,
    )
    .into())
}

fn usual_folders(kind: Kind) -> Vec<PathBuf> {
    let (mut folders, fixed): (_, &[&str]) = match kind {
        Kind::Postgres => {
            let versioned = [
                newest_first("/usr/lib/postgresql", ""),
                newest_first("/usr", "pgsql-"),
            ]
            .concat();
            (versioned, &["/usr/local/pgsql/bin"])
        }
        Kind::Mysql => (
            Vec::new(),
            &["/usr/sbin", "/usr/libexec", "/usr/local/mysql/bin"],
        ),
        Kind::Redis => (Vec::new(), &["/usr/local/bin", "/usr/bin"]),
    };
    folders.extend(fixed.iter().map(PathBuf::from));
    folders
}

/// The folders `PARENT/PREFIX<number>/bin`.
fn newest_first(parent: &str, prefix: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
    let version = |entry: &std::fs::DirEntry| {
        entry
            .file_name()
            .to_str()?
            .strip_prefix(prefix)?
            .parse::<u32>()
            .ok()
    };
    let mut found: Vec<_> = entries
        .filter_map(|entry| Some((version(&entry)?, entry.path().join("bin"))))
        .collect();
    found.sort();
    found.into_iter().rev().map(|(_, folder)| folder).collect()
}
