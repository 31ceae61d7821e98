//! The `lifecycle` command.

use std::{error::Error, io::Write, process::ExitCode, time::Duration};

use clap::Parser;
use subject_http::Client;
use subject_lifecycle::{Ending, Host, Limits, Report, webhook::Webhook};
use tokio::signal::unix::{SignalKind, signal};

const EXITS: &str = "Exit codes: 0 the run gave an output, 1 no attempt was sent, 2 bad usage, 3 \
    the outcome is unknown.";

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
    NotSent = 1,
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
    let agent = Webhook::new(client.clone(), &arguments.agent)
        .map_err(|error| format!("--agent: {error}"))?;
    let limits = Limits {
        attempt: arguments.attempt_timeout,
        hook: arguments.hook_timeout,
        ..Limits::default()
    };
    let mut host = Host::new().limits(limits);
    for plugin in &arguments.plugin {
        let (name, url) = plugin.split_once('=').ok_or("--plugin: write NAME=URL")?;
        host = host.plugin(
            name,
            Webhook::new(client.clone(), url).map_err(|error| format!("--plugin: {error}"))?,
        );
    }
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let interruption = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    Ok(host
        .run_remote(&arguments.run, &agent, interruption)
        .await?)
}

fn print(report: &Report) -> Exit {
    let mut line = serde_json::json!(report);
    line["format"] = 1.into();
    match (writeln!(std::io::stdout(), "{line}"), &report.ending) {
        (
            Ok(()),
            Ending::Finished { .. }
            | Ending::Exhausted { .. }
            | Ending::Unreachable { output: Some(_) },
        ) => Exit::Output,
        (_, Ending::Unreachable { output: None }) => Exit::NotSent,
        _ => Exit::Unknown,
    }
}

fn limit(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .ok()
        .filter(|time| !time.is_zero())
        .ok_or("write a time such as 250ms, 10s or 2m")
}
