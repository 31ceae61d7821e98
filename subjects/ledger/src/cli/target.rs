//! The part of the command line that says where a call or a lookup goes.

use std::{
    ffi::OsString,
    fs::File,
    io::Read,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use clap::Args;
use subject_ledger::{Endpoint, Program, Server};

use super::Failure;

const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// URLs and headers are checked after clap has run, because its errors repeat the value that they
/// refuse.
#[derive(Args)]
pub struct Target {
    /// The HTTP endpoint or the MCP server
    url: Option<String>,
    /// A header, as "Name: value"; or @FILE with one a line, which keeps them out of the list of
    /// processes
    #[arg(long, short = 'H')]
    header: Vec<String>,
    /// A bearer token; the variable keeps it out of the list of processes
    #[arg(long, env = "LEDGER_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Pass this variable on to COMMAND, which otherwise gets only PATH, HOME and LANG
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// Add COMMAND's standard error to this file
    #[arg(long, value_name = "FILE")]
    server_log: Option<PathBuf>,
    /// In place of a URL: an MCP server to start, which speaks on its standard input and output
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Target {
    pub fn server(&self, content_type: Option<&str>) -> Result<Server, Failure> {
        match (&self.url, self.command.split_first()) {
            (None, Some((name, arguments))) => self.program(name, arguments).map(Server::Stdio),
            _ => self.endpoint(content_type).map(Server::Http),
        }
    }

    pub fn endpoint(&self, content_type: Option<&str>) -> Result<Endpoint, Failure> {
        let url = self.url.as_ref().filter(|_| self.command.is_empty());
        let url = url.ok_or(Failure::usage(
            "give either a URL, or --tool or --resource and then `-- COMMAND`",
        ))?;
        if !self.env.is_empty() || self.server_log.is_some() {
            return Err(Failure::usage(
                "--env and --server-log go with `-- COMMAND`, and not with a URL",
            ));
        }
        let mut endpoint = Endpoint::new(url)?;
        if let Some(content_type) = content_type {
            endpoint = endpoint.header("content-type", content_type)?;
        }
        if let Some(token) = self
            .token
            .as_deref()
            .map(str::trim)
            .filter(|token| !token.is_empty())
        {
            endpoint = endpoint.header("authorization", &format!("Bearer {token}"))?;
        }
        for header in self.headers()? {
            let (name, value) = header
                .split_once(':')
                .ok_or(Failure::usage("write a header as \"Name: value\""))?;
            endpoint = endpoint.header(name.trim(), value.trim())?;
        }
        Ok(endpoint)
    }

    fn headers(&self) -> Result<Vec<String>, Failure> {
        let mut headers = Vec::new();
        for header in &self.header {
            let Some(path) = header.strip_prefix('@') else {
                headers.push(header.clone());
                continue;
            };
            let text = String::from_utf8(read_file("--header", path.as_ref())?);
            let text = text.map_err(|_| Failure::usage("save the headers as UTF-8"))?;
            let lines = text.trim_start_matches('\u{feff}').lines();
            headers.extend(
                lines
                    .filter(|line| !line.trim().is_empty())
                    .map(str::to_owned),
            );
        }
        Ok(headers)
    }

    fn program(&self, name: &OsString, arguments: &[OsString]) -> Result<Program, Failure> {
        if !self.header.is_empty() {
            return Err(Failure::usage(
                "a command takes no header; pass it a variable with --env NAME",
            ));
        }
        let mut program = Program::new(name, arguments);
        for name in &self.env {
            let value = Some(name)
                .filter(|name| !name.contains('='))
                .and_then(std::env::var_os);
            program = program.env(
                name,
                value.ok_or(Failure::usage(
                    "--env takes the name of a variable that is set",
                ))?,
            );
        }
        if let Some(path) = &self.server_log {
            let file = File::options()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(path);
            let unusable =
                |error| Failure::usage(format!("--server-log {path:?} cannot be written: {error}"));
            program = program.log(file.map_err(unusable)?);
        }
        #[cfg(target_os = "linux")]
        hide_environment()?;
        Ok(program)
    }
}

/// A child of the same user could otherwise read the database's password and the token in `/proc`.
#[cfg(target_os = "linux")]
fn hide_environment() -> Result<(), Failure> {
    use rustix::process::{DumpableBehavior, set_dumpable_behavior};
    set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(|error| {
        Failure::trouble(format!(
            "cannot hide the environment from the server: {error}"
        ))
    })
}

pub fn read_file(flag: &str, path: &Path) -> Result<Vec<u8>, Failure> {
    let mut data = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut data))
        .map_err(|error| Failure::usage(format!("{flag} {path:?} cannot be read: {error}")))?;
    if data.len() as u64 > MAX_FILE_BYTES {
        return Err(Failure::usage(format!(
            "{flag} is over the limit of 16 MiB"
        )));
    }
    Ok(data)
}
