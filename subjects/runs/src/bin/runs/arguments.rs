//! The command line.

use std::{net::IpAddr, time::Duration};

use clap::{Args, Parser};
use subject_runs::{Endpoint, Id};

/// Keeps the state of long runs, and sends each of their turns to a model provider at most once.
///
/// Exit codes: 0 done, 1 failed (nothing takes effect), 2 bad usage or set-up, 3 unknown.
#[derive(Parser)]
#[command(name = "runs", version)]
pub enum Command {
    /// Serve the run store
    Store {
        /// sqlite:FILE, postgres://... or mysql://...
        #[arg(long, env = "DATABASE_URL", hide_env_values = true, default_value = "sqlite:runs.db")]
        database: String,
        #[command(flatten)]
        listen: Listen,
    },
    /// Serve the gate. It reads GATE_KEY, and PROVIDER_AUTHORIZATION if that is set
    Gate {
        #[command(flatten)]
        store: StoreUrl,
        /// Where each turn is posted
        #[arg(long, env = "PROVIDER_URL", value_parser = plain_url)]
        provider: Endpoint,
        #[command(flatten)]
        listen: Listen,
    },
    /// Let runs read a source
    Allow(Source),
    /// Stop runs from reading a source
    Revoke(Source),
    /// Carry out a run, or go on with it after a restart. It reads GATE_KEY
    Work(Work),
    /// Create a run or take it over, and print its new generation
    Claim(Claim),
    /// Add rows to a run's log, once for each request id
    Append {
        run: Id,
        #[arg(required = true)]
        rows: Vec<String>,
        /// The generation that `claim` printed
        #[arg(long)]
        generation: i64,
        #[arg(long)]
        request: Id,
        #[command(flatten)]
        writer: Writer,
    },
    /// Print where a run stands, as JSON
    State(Reader),
    /// Print a run's log, one JSON object a line
    Log(Reader),
    /// Settle the journal's unknown writes
    Close(Writer),
    /// End a run that is in doubt or that nobody will finish
    Resolve {
        run: Id,
        #[command(flatten)]
        writer: Writer,
    },
    /// Exit 0 only if no run and no write is unresolved
    Preflight {
        #[command(flatten)]
        store: StoreUrl,
        /// A worker's journal; repeat it for each worker
        #[arg(long = "journal", env = "JOURNAL_URL", hide_env_values = true, required = true)]
        journals: Vec<String>,
        /// Accept a journal that has no write at all
        #[arg(long)]
        allow_empty: bool,
    },
}

#[derive(Args)]
pub struct Listen {
    #[arg(long, default_value = "127.0.0.1")]
    pub address: IpAddr,
    #[arg(long, env = "PORT")]
    pub port: u16,
}

#[derive(Args)]
pub struct StoreUrl {
    /// The store service
    #[arg(long = "store", env = "STORE_URL", value_parser = plain_url)]
    pub url: Endpoint,
}

#[derive(Args)]
pub struct Source {
    pub source: Id,
    #[command(flatten)]
    pub store: StoreUrl,
}

#[derive(Args)]
pub struct Reader {
    pub run: Id,
    #[command(flatten)]
    pub store: StoreUrl,
}

#[derive(Args)]
pub struct Writer {
    #[command(flatten)]
    pub store: StoreUrl,
    /// Where this machine notes its writes: sqlite:FILE, postgres://... or mysql://...
    #[arg(long, env = "JOURNAL_URL", hide_env_values = true, default_value = "sqlite:runs-journal.db")]
    pub journal: String,
}

#[derive(Args)]
pub struct Claim {
    pub run: Id,
    /// What the run reads
    #[arg(long)]
    pub source: Id,
    /// This worker's name, the same across its restarts
    #[arg(long)]
    pub owner: Id,
    /// How long other owners are kept out
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    pub lease: Duration,
    #[command(flatten)]
    pub writer: Writer,
}

#[derive(Args)]
pub struct Work {
    #[command(flatten)]
    pub claim: Claim,
    /// The JSON body of one request to the provider; repeat it for each turn
    #[arg(long = "turn", required = true, value_parser = json)]
    pub turns: Vec<String>,
    /// The gate
    #[arg(long, env = "GATE_URL", value_parser = plain_url)]
    pub gate: Endpoint,
    /// Send no turn later than this
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    pub deadline: Duration,
}

fn json(text: &str) -> Result<String, serde_json::Error> {
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str::<serde::de::IgnoredAny>(text).map(|_| text.to_owned())
}

fn plain_url(text: &str) -> Result<Endpoint, String> {
    if text.trim_start().to_lowercase().starts_with("https:") {
        return Err("this program speaks no TLS; put a local proxy in front, and give its http:// URL".into());
    }
    text.parse().map_err(|error: subject_runs::InvalidUrl| error.to_string())
}
