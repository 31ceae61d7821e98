//! How the harness's own servers are set up, natively and in containers alike.
//!
//! Nothing waits for a disk, but every commit reaches the operating system before it is
//! acknowledged, so it survives SIGKILL. There are connections for 32 trials with 25 each.

use crate::spec::Kind;

/// SCRAM costs each connection several milliseconds at both ends, on purpose.
pub(super) const INITDB: &[&str] = &[
    "--auth-host=md5",
    "--encoding=UTF8",
    "--no-sync",
    "--wal-segsize=1",
];

const POSTGRES: &[&str] = &[
    "--fsync=off",
    "--max_connections=800",
    "--max_prepared_transactions=64",
    "--shared_buffers=32MB",
    "--max_wal_size=64MB",
    // It would change a database, and with it a plan, at a moment of its own choosing.
    "--autovacuum=off",
    // In the data folder, so that nothing stays in /dev/shm after SIGKILL.
    "--dynamic_shared_memory_type=mmap",
    "--log_checkpoints=off",
    "--log_min_messages=log",
    "--log_min_error_statement=panic",
    "--timezone=UTC",
];

/// A server that does not know a `loose` option ignores it.
const MYSQL: &[&str] = &[
    "--max-connections=800",
    "--skip-name-resolve",
    // Faults cut handshakes short, and MySQL would ban the host for it.
    "--host-cache-size=0",
    "--skip-log-bin",
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-buffer-pool-size=64M",
    "--innodb-use-native-aio=OFF",
    "--performance-schema=OFF",
    "--loose-innodb-log-buffer-size=8M",
    "--loose-innodb-log-writer-threads=OFF",
    "--loose-innodb-redo-log-capacity=32M",
    "--loose-mysqlx=OFF",
    "--loose-auto-generate-certs=OFF",
    "--loose-sha256-password-auto-generate-rsa-keys=OFF",
];

/// Only loopback can reach it in either mode. It has no password, since many programs take only
/// host and port.
const REDIS: &[&str] = &["--save", "", "--appendonly", "no", "--protected-mode", "no"];

pub(super) fn options(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Postgres => POSTGRES,
        Kind::Mysql => MYSQL,
        Kind::Redis => REDIS,
    }
}

/// The options that make a server listen on this port of 127.0.0.1, and on no other.
pub(super) fn on_loopback(kind: Kind, port: u16) -> Vec<String> {
    match kind {
        Kind::Postgres => vec![
            "--listen_addresses=127.0.0.1".into(),
            format!("--port={port}"),
        ],
        Kind::Mysql => vec!["--bind-address=127.0.0.1".into(), format!("--port={port}")],
        Kind::Redis => vec![
            "--bind".into(),
            "127.0.0.1".into(),
            "--port".into(),
            port.to_string(),
        ],
    }
}
