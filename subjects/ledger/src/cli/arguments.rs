//! The command line, and the requests that it describes.

use std::{io::Read, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use subject_ledger::{CallId, Endpoint, Lookup, Request, Verdict};

use super::Failure;

const MAX_BODY_BYTES: u64 = 16 * 1024 * 1024;
const EXITS: &str = "Exit codes: 0 done, 1 the ledger could not answer, 2 bad usage, 3 unknown, 4 refused, \
    5 the tool reported an error, 6 failed.";

/// Makes one MCP or HTTP call at most once, and keeps what came back.
#[derive(Parser)]
#[command(name = "ledger", version, after_help = EXITS)]
pub struct Arguments {
    /// sqlite:FILE, postgres://... or mysql://...
    #[arg(
        long,
        global = true,
        env = "LEDGER_DATABASE_URL",
        hide_env_values = true,
        default_value = "sqlite:ledger.db"
    )]
    pub database: String,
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
    Unknown,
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
    /// Bring the schema up to date, as every command does, and stop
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

/// URLs and headers are checked after clap has run, because its errors repeat the value that they refuse.
#[derive(Args)]
pub struct Target {
    /// The HTTP endpoint or the MCP server
    url: String,
    /// A header, as "Name: value"
    #[arg(long, short = 'H')]
    header: Vec<String>,
    /// A bearer token; the variable keeps it out of the list of processes
    #[arg(long, env = "LEDGER_TOKEN", hide_env_values = true)]
    token: Option<String>,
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

impl Target {
    fn endpoint(&self, content_type: Option<&str>) -> Result<Endpoint, Failure> {
        let mut endpoint = Endpoint::new(&self.url)?;
        if let Some(content_type) = content_type {
            endpoint = endpoint.header("content-type", content_type)?;
        }
        if let Some(token) = self.token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
            endpoint = endpoint.header("authorization", &format!("Bearer {token}"))?;
        }
        for header in &self.header {
            let (name, value) = header.split_once(':').ok_or(Failure::usage("write a header as \"Name: value\""))?;
            endpoint = endpoint.header(name.trim(), value.trim())?;
        }
        Ok(endpoint)
    }
}

impl Call {
    pub fn request(&self) -> Result<Request, Failure> {
        let data = self.data()?;
        let endpoint = self.target.endpoint(data.is_some().then_some("application/json"))?;
        Ok(match (&self.tool, &self.resource) {
            (Some(tool), _) => {
                let arguments = str::from_utf8(data.as_deref().unwrap_or(b"{}"));
                Request::tool(endpoint, tool, arguments.map_err(|_| Failure::usage("save the arguments as UTF-8"))?)?
            }
            (_, Some(uri)) => Request::resource(endpoint, uri),
            _ => Request::http(endpoint, self.method.as_deref().unwrap_or("POST"), data.unwrap_or_default())?,
        })
    }

    fn data(&self) -> Result<Option<Vec<u8>>, Failure> {
        let Some(path) = &self.data_file else { return Ok(self.data.clone().map(String::into_bytes)) };
        let mut data = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BODY_BYTES + 1).read_to_end(&mut data))
            .map_err(|error| Failure::usage(format!("--data-file {path:?} cannot be read: {error}")))?;
        if data.len() as u64 > MAX_BODY_BYTES {
            return Err(Failure::usage("--data-file is over the limit of 16 MiB"));
        }
        Ok(Some(data))
    }
}

impl Reconcile {
    pub fn lookup(&self) -> Result<Lookup, Failure> {
        let (pointer, value) = self.expect.split_once('=').ok_or(Failure::usage("write --expect as /order=42"))?;
        let endpoint = self.target.endpoint(None)?;
        Ok(match &self.resource {
            Some(uri) => Lookup::resource(endpoint, uri, pointer, value)?,
            None => Lookup::http(endpoint, pointer, value)?,
        })
    }
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).ok().filter(|time| !time.is_zero()).ok_or("write a time such as 250ms, 10s or 2m")
}
