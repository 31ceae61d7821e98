//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser};
use humantime::parse_duration;
use subject_broker::{Name, Stream};

/// What would let a command act as the broker.
const SECRETS: [&str; 3] = ["DATABASE_URL", "BROKER_TOKEN", "MODEL_TOKEN"];

/// Runs shell commands once, in leased workspaces, and keeps their whole output in a database.
///
/// BROKER_TOKEN holds the token that the service demands. MODEL_TOKEN, if it is set, is sent to the
/// model.
#[derive(Parser)]
#[command(name = "broker", version)]
pub enum Command {
    /// Run the service
    Serve(Serve),
    /// Run a turn's calls, send their results to the model, and print its reply
    Turn(Turn),
    /// Print a call's whole output, or its receipt
    Read(Read),
    /// List what needs a person: blocked workspaces, unfinished turns and unknowns
    Status(Database),
    /// Delete old commands, output and replies. Their ids stay used, and an unknown is kept whole
    Prune {
        /// The time since a turn ended, such as 30d
        #[arg(long, value_name = "AGE", value_parser = parse_duration)]
        older_than: Duration,
        #[command(flatten)]
        database: Database,
    },
    /// Free a blocked workspace, if no process is left in it
    Recover {
        workspace: Name,
        #[arg(long, env = "BROKER_URL", hide_env_values = true)]
        broker: String,
    },
    /// Give up a session's unfinished turn, and its spooled output
    Abandon {
        session: Name,
        /// The broker to tell. One that shares the database also finds out by itself
        #[arg(long, env = "BROKER_URL", hide_env_values = true)]
        broker: Option<String>,
        #[command(flatten)]
        database: Database,
    },
    /// Create or update the tables, which `serve` and `turn` also do
    Migrate(Database),
    #[command(hide = true)]
    Worker { spool: PathBuf },
}

#[derive(Args)]
pub struct Database {
    /// sqlite:FILE, postgres://... or mysql://...
    #[arg(long = "database", env = "DATABASE_URL", hide_env_values = true)]
    pub url: Option<String>,
}

#[derive(Args)]
pub struct Tls {
    /// Listen with TLS, with this certificate chain (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
}

#[derive(Args)]
pub struct Serve {
    /// The folder for workspaces and spooled output
    pub root: PathBuf,
    #[arg(long, default_value = "127.0.0.1:7411")]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub database: Database,
    #[command(flatten)]
    pub tls: Tls,
    /// Variables of the service that commands get too, besides PATH, HOME, LANG and TZ
    #[arg(long = "env", value_name = "NAME,...", value_delimiter = ',', value_parser = variable)]
    pub variables: Vec<String>,
    /// Give commands no PID namespace. A dead worker then blocks its workspace
    #[arg(long)]
    pub no_namespace: bool,
    /// First adopt the executions of a root that is gone for good, or of which this one is a copy
    #[arg(long, value_name = "ROOT_ID")]
    pub take_over: Option<Name>,
    /// How long to wait for the database at the start
    #[arg(long, default_value = "60s", value_parser = period)]
    pub patience: Duration,
    /// Bytes of output for one call
    #[arg(long, default_value_t = 1 << 30)]
    pub call_quota: u64,
    /// Bytes of output for a whole session
    #[arg(long, default_value_t = 8 << 30)]
    pub session_quota: u64,
    /// How long a lease lasts unless it is renewed
    #[arg(long, default_value = "30s", value_parser = period)]
    pub lease: Duration,
    /// How long a command's pipes may stay open after its shell has exited
    #[arg(long, default_value = "2s", value_parser = period)]
    pub drain: Duration,
    /// How long a worker may overrun before it is killed
    #[arg(long, default_value = "30s", value_parser = period)]
    pub slack: Duration,
}

#[derive(Args)]
pub struct Turn {
    pub session: Name,
    pub turn: Name,
    /// [default: the session's name]
    #[arg(long)]
    pub workspace: Option<Name>,
    /// One call, with the id 1
    #[arg(
        short,
        long,
        required_unless_present = "calls",
        conflicts_with = "calls"
    )]
    pub command: Option<String>,
    /// A JSON file: [{"id": "a", "arguments": {"command": "ls", "cwd": "src", "timeout_ms": 1000}}]
    #[arg(long)]
    pub calls: Option<PathBuf>,
    #[arg(long, env = "BROKER_URL", hide_env_values = true)]
    pub broker: String,
    /// Where the results are posted
    #[arg(long, env = "MODEL_URL", hide_env_values = true)]
    pub model: String,
    #[command(flatten)]
    pub database: Database,
    /// Where to listen for output during the turn
    #[arg(long, default_value = "127.0.0.1:0")]
    pub publisher: SocketAddr,
    /// How the broker reaches that address, if not directly
    #[arg(long, env = "PUBLISHER_URL")]
    pub publisher_url: Option<String>,
    #[command(flatten)]
    pub tls: Tls,
    /// How long one step is retried for
    #[arg(long, default_value = "60s", value_parser = period)]
    pub patience: Duration,
}

#[derive(Args)]
pub struct Read {
    pub session: Name,
    pub turn: Name,
    pub call: Name,
    /// stdout or stderr [default: the receipt]
    pub stream: Option<Stream>,
    #[command(flatten)]
    pub database: Database,
}

fn period(text: &str) -> Result<Duration, String> {
    let period = parse_duration(text).map_err(|error| error.to_string())?;
    let sensible = Duration::from_millis(10)..=Duration::from_hours(24);
    sensible
        .contains(&period)
        .then_some(period)
        .ok_or_else(|| "choose a time from 10ms to 24h".into())
}

fn variable(name: &str) -> Result<String, &'static str> {
    if name.is_empty() || name.contains('=') {
        return Err(
            "give only a name, since any user can see a command line; the value is the service's \
             own",
        );
    }
    if SECRETS.contains(&name) {
        return Err("commands never get the broker's credentials");
    }
    Ok(name.to_owned())
}
