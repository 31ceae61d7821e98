//! The `atmostonce` command: arguments in, exit code out. Each subcommand has a module, which
//! leaves the work to the other crates.

mod args;
mod audit;
mod credentials;
mod doctor;
mod exit;
mod init;
mod link_flags;
mod load;
mod log;
mod merge;
mod meter;
mod points;
mod printer;
mod record;
mod replay;
mod run;
mod script;
mod signals;
mod simulation;
mod survey;
mod usage;

use std::process::ExitCode;

use atmostonce_links::protocols::script::Request;
use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command};
use crate::exit::{Exit, Failure};

fn main() -> ExitCode {
    atmostonce_live::serve_if_go_between();
    atmostonce_sandbox::serve_if_supervisor();
    atmostonce_servers::serve_if_sweeper();
    let exit = parse().and_then(dispatch).unwrap_or_else(|failure| {
        printer::error(&failure.0);
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

/// clap quotes the word that it cannot read, which may be a credential.
fn parse() -> Result<Cli, Failure> {
    Cli::try_parse().map_err(|error| {
        let message = error.to_string();
        if !error.use_stderr() || atmostonce_links::redactor().find(&message).is_empty() {
            error.exit();
        }
        Failure(message.trim_start_matches("error: ").to_owned())
    })
}

fn dispatch(cli: Cli) -> Result<Exit, Failure> {
    log::start(cli.verbose);
    match cli.command {
        Command::Run(args) => run::run(&args),
        Command::Replay(args) => replay::replay(&args),
        Command::Points(args) => points::points(&args),
        Command::Audit(args) => audit::audit(&args),
        Command::Merge(args) if audit::are_audits(&args.shards) => audit::merge(&args),
        Command::Merge(args) => merge::merge(&args),
        Command::Init(args) => init::init(&args),
        Command::Record(args) => record::record(&args),
        Command::Doctor => Ok(doctor::doctor()),
        Command::Effect { name } => script::send(&Request::Effect(script::name(&name)?)),
        Command::Point { name } => script::send(&Request::Point(script::name(&name)?)),
        Command::Claim { name, state } => {
            script::send(&Request::Claim(script::name(&[name])?, state))
        }
        Command::Phase { phase } => script::send(&Request::Phase(phase)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "atmostonce", &mut script);
            printer::print(&String::from_utf8_lossy(&script));
            Ok(Exit::Held)
        }
        Command::Schema => {
            let schema = atmostonce_scenario::json_schema(&atmostonce_links::protocols::registry());
            printer::print(&format!("{schema:#}\n"));
            Ok(Exit::Held)
        }
    }
}
