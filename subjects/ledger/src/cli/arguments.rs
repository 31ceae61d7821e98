//! The command line, and the requests that it describes.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use subject_ledger::{CallId, Lookup, Request, Verdict};
use subject_store::Unnamed;

use super::{
    Failure,
    target::{Target, read_file},
};

const DATABASE_VARIABLE: &str = "LEDGER_DATABASE_URL";
const EXITS: &str = "Exit codes: 0 done, 1 the ledger could not answer, 2 bad usage, 3 unknown, 4 \
    refused, 5 the tool reported an error, 6 failed, 7 not sent (the id is still free).";

/// Makes one MCP or HTTP call at most once, and keeps what came back.
#[derive(Parser)]
#[command(name = "ledger", version, after_help = EXITS)]
pub struct Arguments {
    /// sqlite:FILE, postgres://... or mysql://...; the variable keeps a password out of the list of
    /// processes
    #[arg(long, global = true, env = DATABASE_VARIABLE, hide_env_values = true)]
    database: Option<String>,
    /// How long to wait for an answer
    #[arg(long, global = true, default_value = "60s", value_parser = timeout)]
    pub timeout: Duration,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a call unless its id is known, and print its result
    Call(Call),
    /// Look an unknown call up, and settle it if it is found
    Reconcile(Reconcile),
    /// Print a call's stored result
    Result {
        #[arg(value_parser = CallId::new)]
        id: CallId,
    },
    /// Print a call's record as JSON
    Show {
        #[arg(value_parser = CallId::new)]
        id: CallId,
    },
    /// Print the record of each unknown call, one a line
    Unknown {
        /// Leave out the calls that went to another host or port than this URL's
        #[arg(long, value_name = "URL")]
        at: Option<String>,
    },
    /// Settle an unknown call, once, with evidence
    Resolve {
        #[arg(value_parser = CallId::new)]
        id: CallId,
        verdict: VerdictName,
        /// Who found out
        #[arg(long)]
        operator: String,
        /// How it is known
        #[arg(long)]
        evidence: String,
    },
    /// Delete old results; their calls stay settled, and are never sent again
    Prune {
        /// Such as 30d
        #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
        older_than: Duration,
    },
    /// Make the database or bring its schema up to date, as `call` does, and stop
    Migrate,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum VerdictName {
    Done,
    Failed,
}

impl From<VerdictName> for Verdict {
    fn from(name: VerdictName) -> Self {
        match name {
            VerdictName::Done => Self::Done,
            VerdictName::Failed => Self::Failed,
        }
    }
}

#[derive(Args)]
pub struct Call {
    /// The name of this effect, the same on every try
    #[arg(value_parser = CallId::new)]
    pub id: CallId,
    #[command(flatten)]
    pub target: Target,
    /// Call this MCP tool
    #[arg(long, group = "kind")]
    tool: Option<String>,
    /// Read this MCP resource
    #[arg(long, group = "kind", conflicts_with = "input", value_name = "URI")]
    resource: Option<String>,
    /// The method of a plain HTTP call [default: POST]
    #[arg(long, group = "kind")]
    method: Option<String>,
    /// The body, or the tool's arguments; JSON unless a Content-Type header says otherwise
    #[arg(long, group = "input")]
    data: Option<String>,
    /// The same from a file
    #[arg(long, group = "input", value_name = "FILE")]
    data_file: Option<PathBuf>,
    /// Words by which to find the call at its provider; `ledger unknown` shows them
    #[arg(long, value_name = "TEXT")]
    reference: Option<String>,
}

#[derive(Args)]
pub struct Reconcile {
    #[arg(value_parser = CallId::new)]
    pub id: CallId,
    #[command(flatten)]
    pub target: Target,
    /// Read this MCP resource, in place of a GET
    #[arg(long, value_name = "URI")]
    resource: Option<String>,
    /// The field that shows that the JSON answer is about this call, such as /order=42
    #[arg(long, value_name = "POINTER=VALUE")]
    expect: String,
}

impl Arguments {
    /// There is no default: one that differed between two callers would let each of them send the
    /// same call.
    pub fn database(&self) -> Result<&str, Failure> {
        let unnamed = || Failure::usage(Unnamed::new(DATABASE_VARIABLE, "ledger.db").to_string());
        self.database.as_deref().ok_or_else(unnamed)
    }
}

impl Call {
    pub fn request(&self) -> Result<Request, Failure> {
        let data = match &self.data_file {
            Some(path) => Some(read_file("--data-file", path)?),
            None => self.data.clone().map(String::into_bytes),
        };
        let content_type = data.is_some().then_some("application/json");
        let request = match (&self.tool, &self.resource) {
            (Some(tool), _) => {
                let arguments = str::from_utf8(data.as_deref().unwrap_or(b"{}"));
                let arguments =
                    arguments.map_err(|_| Failure::usage("save the arguments as UTF-8"))?;
                Request::tool(self.target.server(content_type)?, tool, arguments)?
            }
            (_, Some(uri)) => Request::resource(self.target.server(content_type)?, uri),
            _ => {
                let method = self.method.as_deref().unwrap_or("POST");
                Request::http(
                    self.target.endpoint(content_type)?,
                    method,
                    data.unwrap_or_default(),
                )?
            }
        };
        Ok(match &self.reference {
            Some(reference) => request.reference(reference)?,
            None => request,
        })
    }
}

impl Reconcile {
    pub fn lookup(&self) -> Result<Lookup, Failure> {
        let (pointer, value) = self
            .expect
            .split_once('=')
            .ok_or(Failure::usage("write --expect as /order=42"))?;
        Ok(match &self.resource {
            Some(uri) => Lookup::resource(self.target.server(None)?, uri, pointer, value)?,
            None => Lookup::http(self.target.endpoint(None)?, pointer, value)?,
        })
    }
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .ok()
        .filter(|time| !time.is_zero())
        .ok_or("write a time such as 250ms, 10s or 2m")
}
