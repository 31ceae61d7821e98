//! The command line.

use std::{fs::File, io::Read, net::IpAddr, time::Duration};

use clap::{Args, Parser};
use subject_runs::{Endpoint, Id};

const MAX_TURN_BYTES: u64 = 16 << 20;

/// Keeps the state of long runs, and sends each of their turns to a model provider at most once.
///
/// With STORE_TOKEN set, the store demands that token and the other commands send it.
///
/// Exit codes: 0 done, 1 failed (nothing takes effect), 2 bad usage or set-up, 3 unknown.
#[derive(Parser)]
#[command(name = "runs", version)]
pub enum Command {
    /// Serve the run store
    Store {
        #[command(flatten)]
        database: Database,
        #[command(flatten)]
        listen: Listen,
    },
    /// Serve the gate. It reads GATE_KEY, and PROVIDER_AUTHORIZATION if that is set
    Gate {
        #[command(flatten)]
        store: StoreUrl,
        /// Where each turn is posted
        #[arg(long, env = "PROVIDER_URL")]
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
        /// A worker's journal, in place of the default one; repeat it for each worker
        #[arg(long = "journal", env = "JOURNAL_URL", hide_env_values = true)]
        journals: Vec<String>,
        /// Accept a journal that has no write at all
        #[arg(long)]
        allow_empty: bool,
    },
    /// Print the runs and the writes that need a person, one JSON object a line
    Attention {
        #[command(flatten)]
        store: StoreUrl,
        /// A worker's journal, in place of the default one; repeat it for each worker
        #[arg(long = "journal", env = "JOURNAL_URL", hide_env_values = true)]
        journals: Vec<String>,
    },
    /// Delete the logs of runs that ended long ago; the runs stay ended, and are never sent again
    Prune {
        #[command(flatten)]
        database: Database,
        /// Such as 30d
        #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
        older_than: Duration,
    },
}

#[derive(Args)]
pub struct Database {
    /// sqlite:FILE, postgres://... or mysql://...; the variable keeps a password out of the list of
    /// processes
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    pub database: Option<String>,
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
    #[arg(long = "store", env = "STORE_URL")]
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
    /// Where this machine notes its writes: sqlite:FILE, postgres://... or mysql://... [default: a
    /// file in ~/.local/state/runs]
    #[arg(long, env = "JOURNAL_URL", hide_env_values = true)]
    pub journal: Option<String>,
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
    /// The JSON body of one request to the provider, or @FILE to keep it out of the list of
    /// processes; repeat it for each turn
    #[arg(long = "turn", required = true, value_parser = json)]
    pub turns: Vec<String>,
    /// The gate
    #[arg(long, env = "GATE_URL")]
    pub gate: Endpoint,
    /// Send no turn later than this
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    pub deadline: Duration,
}

fn json(argument: &str) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
    let mut text = String::new();
    match argument.strip_prefix('@') {
        Some(path) => {
            _ = File::open(path)?
                .take(MAX_TURN_BYTES + 1)
                .read_to_string(&mut text)?
        }
        None => text.push_str(argument),
    }
    // As a JSON string it goes to the gate, which takes no more than this. Too long a turn would
    // end in doubt.
    if serde_json::to_string(&text)?.len() as u64 > MAX_TURN_BYTES - 4096 {
        return Err("a turn must be under 16 MiB".into());
    }
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str::<serde::de::IgnoredAny>(text)?;
    Ok(text.to_owned())
}
