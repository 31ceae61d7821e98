//! The `lifecycle` command.

use std::{error::Error, io::Write, process::ExitCode, time::Duration};

use clap::Parser;
use subject_http::Client;
use subject_lifecycle::{Ending, Host, Limits, Report, webhook::Webhook};
use tokio::signal::unix::{SignalKind, signal};

const EXITS: &str = "Exit codes: 0 the run gave an output, 2 bad usage, 3 the outcome is unknown.";

/// Has an agent make one run, with plugins' hooks around its end, and prints a report as JSON.
#[derive(Parser)]
#[command(name = "lifecycle", version, after_help = EXITS)]
struct Arguments {
    /// The run's id
    run: String,
    /// The agent's base URL
    #[arg(long, value_name = "URL")]
    agent: String,
    /// A plugin's name and base URL; give one for each plugin
    #[arg(long, value_name = "NAME=URL")]
    plugin: Vec<String>,
    /// How long one attempt may take
    #[arg(long, default_value = "10m", value_parser = limit)]
    attempt_timeout: Duration,
    /// How long one hook may take
    #[arg(long, default_value = "5s", value_parser = limit)]
    hook_timeout: Duration,
}

#[derive(Clone, Copy)]
enum Exit {
    Output = 0,
    Usage = 2,
    Unknown = 3,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let exit = match run(Arguments::parse()).await {
        Ok(report) => print(&report),
        Err(error) => {
            eprintln!("lifecycle: {error}");
            Exit::Usage
        }
    };
    ExitCode::from(exit as u8)
}

async fn run(arguments: Arguments) -> Result<Report, Box<dyn Error>> {
    let client = Client::tcp();
    let agent = webhook(&client, &arguments.agent).map_err(|error| format!("--agent: {error}"))?;
    let limits = Limits { attempt: arguments.attempt_timeout, hook: arguments.hook_timeout, ..Limits::default() };
    let mut host = Host::new().limits(limits);
    for plugin in &arguments.plugin {
        let (name, url) = plugin.split_once('=').ok_or("--plugin: write NAME=URL")?;
        host = host.plugin(name, webhook(&client, url).map_err(|error| format!("--plugin: {error}"))?);
    }
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let interruption = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    Ok(host.run_until(&arguments.run, |attempt| agent.attempt(attempt), interruption).await?)
}

fn webhook(client: &Client, url: &str) -> Result<Webhook, Box<dyn Error>> {
    if url.to_ascii_lowercase().starts_with("https:") {
        return Err("this command speaks plain HTTP; put a TLS proxy on this host in between".into());
    }
    Ok(Webhook::new(client.clone(), url)?)
}

fn print(report: &Report) -> Exit {
    let mut line = serde_json::json!(report);
    line["format"] = 1.into();
    match (writeln!(std::io::stdout(), "{line}"), &report.ending) {
        (Ok(()), Ending::Finished { .. } | Ending::Exhausted { .. }) => Exit::Output,
        _ => Exit::Unknown,
    }
}

fn limit(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).ok().filter(|time| !time.is_zero()).ok_or("write a time such as 250ms, 10s or 2m")
}
