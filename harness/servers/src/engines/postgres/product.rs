//! How a Postgres server is found and started.

use std::path::{Path, PathBuf};

use atmostonce_sandbox::Launch;

use crate::error::Result;
use crate::folder::{Folder, FolderNeeds};
use crate::process::is_executable;
use crate::product::{ContainerSetup, NativeSetup, Product};
use crate::version::Supported;

/// SCRAM costs each connection several milliseconds at both ends, on purpose.
const INITDB: &[&str] = &[
    "--auth-host=md5",
    "--encoding=UTF8",
    "--no-sync",
    "--wal-segsize=1",
];

const OPTIONS: &[&str] = &[
    "--fsync=off",
    "--max_connections=800",
    "--max_prepared_transactions=64",
    "--shared_buffers=32MB",
    "--max_wal_size=64MB",
    // It would change a database, and with it a plan, at a moment of its own choosing.
    "--autovacuum=off",
    // The most. A jump of the clock would otherwise bring one on.
    "--checkpoint_timeout=1d",
    // In the data folder, so that nothing stays in /dev/shm after SIGKILL.
    "--dynamic_shared_memory_type=mmap",
    "--log_checkpoints=off",
    "--log_min_messages=log",
    "--log_min_error_statement=panic",
    "--timezone=UTC",
];

/// A killed Postgres leaves a System V segment, of which a machine may have only so many. Its pid
/// file has the id.
const FREE_SEGMENT: &str = r#"ipcrm -m "$(sed -n '7s/.* //p' "$0/data/postmaster.pid")""#;

pub(super) static PRODUCT: Product = Product {
    name: "postgres",
    title: "Postgres",
    usual_port: 5432,
    schemes: &["postgresql", "postgres"],
    superuser: Some("postgres"),
    first_database: "postgres",
    supported: Some(Supported {
        oldest: (13, "13"),
        other_products: &["CockroachDB", "Redshift"],
    }),
    options: OPTIONS,
    on_loopback: |port| {
        vec![
            "--listen_addresses=127.0.0.1".into(),
            format!("--port={port}"),
        ]
    },
    native: NativeSetup {
        programs: &["postgres"],
        package: "`apt install postgresql`",
        usual_folders,
        is_whole: |program| is_executable(&initdb(program)),
        folder: FolderNeeds {
            refuses_root: true,
            confined_by: None,
            clean_up: Some(FREE_SEGMENT),
        },
        prepare,
    },
    container: ContainerSetup {
        official_image: "postgres:17",
        // The images' own folder differs from version to version.
        data_folder: "/atmostonce",
        variables,
        native_will_do: false,
    },
};

fn variables(password: &str) -> Vec<(&'static str, String)> {
    vec![
        ("PGDATA", "/atmostonce/data".into()),
        ("POSTGRES_USER", "postgres".into()),
        ("POSTGRES_PASSWORD", password.into()),
        ("POSTGRES_HOST_AUTH_METHOD", "md5".into()),
        ("POSTGRES_INITDB_ARGS", INITDB.join(" ")),
    ]
}

fn prepare(program: &Path, folder: &Folder, password: &str) -> Result<Launch> {
    if !folder.has_data() {
        initialise(program, folder, password)?;
    }
    let place = ["-D", "data", "-k", ""];
    Ok(folder.launch(program, &[&place, OPTIONS].concat()))
}

fn initialise(program: &Path, folder: &Folder, password: &str) -> Result<()> {
    folder.write("password", password)?;
    let locale = match Path::new("/usr/lib/locale/C.utf8").exists() {
        true => "--locale=C.UTF-8",
        false => "--locale=C",
    };
    let own = [
        "--pgdata=data",
        "--username=postgres",
        "--pwfile=password",
        "--auth-local=reject",
        locale,
    ];
    folder.initialise(&folder.launch(&initdb(program), &[INITDB, &own].concat()))
}

fn initdb(postgres: &Path) -> PathBuf {
    let real = postgres.canonicalize();
    real.as_deref().unwrap_or(postgres).with_file_name("initdb")
}

fn usual_folders() -> Vec<PathBuf> {
    let mut folders = newest_first("/usr/lib/postgresql", "");
    folders.extend(newest_first("/usr", "pgsql-"));
    folders.push("/usr/local/pgsql/bin".into());
    folders
}

/// The folders `PARENT/PREFIX<number>/bin`.
fn newest_first(parent: &str, prefix: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
    let versioned = |entry: std::fs::DirEntry| {
        let name = entry.file_name();
        let version: u32 = name.to_str()?.strip_prefix(prefix)?.parse().ok()?;
        Some((version, entry.path().join("bin")))
    };
    let mut found: Vec<_> = entries.filter_map(versioned).collect();
    found.sort();
    found.into_iter().rev().map(|(_, folder)| folder).collect()
}
