//! The `ledger` command.

mod cli;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let exit = cli::run(&cli::Arguments::parse())
        .await
        .unwrap_or_else(|failure| {
            cli::note(failure.message);
            failure.exit
        });
    ExitCode::from(exit as u8)
}
