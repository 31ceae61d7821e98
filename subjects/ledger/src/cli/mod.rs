//! Carries out one command.

mod arguments;
mod output;

pub use arguments::Arguments;
use arguments::Command;
pub use output::{Exit, Failure, note};
use subject_http::Client;
use subject_ledger::{Ledger, Outcome, Resolution, SCHEMA};
use subject_store::{OpenError, Store};
use tokio::signal::unix::{SignalKind, signal};

const PAGE: u32 = 500;

/// Input is checked before the database is opened, so a mistyped command stores nothing.
pub async fn run(arguments: &Arguments) -> Result<Exit, Failure> {
    match &arguments.command {
        Command::Call(call) => {
            let request = call.request()?;
            let ledger = open(arguments, Client::tcp()).await?;
            output::outcome(ledger.call_until(&call.id, &request, interruption()?).await?)
        }
        Command::Reconcile(reconcile) => {
            let lookup = reconcile.lookup()?;
            let ledger = open(arguments, Client::tcp()).await?;
            output::outcome(ledger.reconcile(&reconcile.id, &lookup).await?)
        }
        Command::Result { id } => {
            let record = open(arguments, Client::tcp()).await?.get(id).await?;
            output::outcome(Outcome { diagnostics: record.diagnostic.into_iter().collect(), record })
        }
        Command::Show { id } => {
            output::record(&open(arguments, Client::tcp()).await?.get(id).await?).map(|()| Exit::Done)
        }
        Command::Unknown => list_unknown(&open(arguments, Client::tcp()).await?).await,
        Command::Resolve { id, verdict, operator, evidence } => {
            let resolution = Resolution::new((*verdict).into(), operator, evidence)?;
            let record = open(arguments, Client::tcp()).await?.resolve(id, resolution).await?;
            output::record(&record).map(|()| Exit::Done)
        }
        Command::Migrate => match Store::open(&arguments.database, &SCHEMA).await {
            Ok(_) => Ok(Exit::Done),
            Err(error @ OpenError::Unavailable(_)) => Err(Failure::trouble(error.to_string())),
            Err(error) => Err(error.into()),
        },
    }
}

async fn open(arguments: &Arguments, client: Client) -> Result<Ledger, Failure> {
    Ok(Ledger::new(Store::open(&arguments.database, &SCHEMA).await?, client).with_timeout(arguments.timeout))
}

async fn list_unknown(ledger: &Ledger) -> Result<Exit, Failure> {
    let mut after = None;
    loop {
        let mut page = ledger.unknown(after.as_ref(), PAGE).await?;
        page.iter().try_for_each(output::record)?;
        if page.len() < PAGE as usize {
            return Ok(Exit::Done);
        }
        after = page.pop().map(|last| last.id);
    }
}

/// Completes on SIGTERM or SIGINT. Neither ends the process from now on, so an answer that has come is still stored.
fn interruption() -> Result<impl Future<Output = ()>, Failure> {
    let listen = |kind| signal(kind).map_err(|error| Failure::trouble(format!("cannot handle signals: {error}")));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
