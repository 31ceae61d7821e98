//! Carries out one command.

mod arguments;
mod output;
mod target;

pub use arguments::Arguments;
use arguments::Command;
pub use output::{Exit, Failure, note};
use subject_http::Client;
use subject_ledger::{Endpoint, Ledger, Outcome, Resolution, SCHEMA, Server};
use subject_store::{OpenError, Store};
use tokio::signal::unix::{SignalKind, signal};

/// Input is checked before the database is opened, so a mistyped command stores nothing.
pub async fn run(arguments: &Arguments) -> Result<Exit, Failure> {
    match &arguments.command {
        Command::Call(call) => {
            let request = call.request()?;
            let ledger = ledger(
                arguments,
                Store::open(arguments.database()?, &SCHEMA).await?,
            );
            output::outcome(
                ledger
                    .call_until(&call.id, &request, interruption()?)
                    .await?,
            )
        }
        Command::Reconcile(reconcile) => {
            let lookup = reconcile.lookup()?;
            output::outcome(
                existing(arguments)
                    .await?
                    .reconcile(&reconcile.id, &lookup)
                    .await?,
            )
        }
        Command::Result { id } => {
            let record = existing(arguments).await?.get(id).await?;
            if record.pruned {
                return Err(Failure::refused(
                    "the result has been pruned; `ledger show` has the call's state",
                ));
            }
            output::outcome(Outcome {
                diagnostics: record.diagnostic.into_iter().collect(),
                record,
            })
        }
        Command::Show { id } => {
            output::record(&existing(arguments).await?.get(id).await?).map(|()| Exit::Done)
        }
        Command::Unknown { at } => {
            let provider = at
                .as_deref()
                .map(Endpoint::new)
                .transpose()?
                .map(|at| Server::from(at).provider());
            list_unknown(&existing(arguments).await?, provider).await
        }
        Command::Resolve {
            id,
            verdict,
            operator,
            evidence,
        } => {
            let resolution = Resolution::new((*verdict).into(), operator, evidence)?;
            let record = existing(arguments).await?.resolve(id, resolution).await?;
            output::record(&record).map(|()| Exit::Done)
        }
        Command::Prune { older_than } => {
            let pruned = existing(arguments).await?.prune(*older_than).await?;
            output::line(serde_json::json!({ "pruned": pruned })).map(|()| Exit::Done)
        }
        Command::Migrate => match Store::open(arguments.database()?, &SCHEMA).await {
            Ok(_) => Ok(Exit::Done),
            Err(error @ (OpenError::Unavailable(_) | OpenError::Tls(_))) => {
                Err(Failure::trouble(error.to_string()))
            }
            Err(error) => Err(error.into()),
        },
    }
}

/// A new database would answer a mistyped URL with "nothing is unknown".
async fn existing(arguments: &Arguments) -> Result<Ledger, Failure> {
    Ok(ledger(
        arguments,
        Store::open_existing(arguments.database()?, &SCHEMA).await?,
    ))
}

fn ledger(arguments: &Arguments, store: Store) -> Ledger {
    Ledger::new(store, Client::tcp()).with_timeout(arguments.timeout)
}

/// It reads the list in one piece, since a damaged id is no place to go on from.
async fn list_unknown(ledger: &Ledger, provider: Option<String>) -> Result<Exit, Failure> {
    let mut records = ledger.unknown(None, u32::MAX).await?;
    records.retain(|record| {
        provider.is_none() || record.provider.is_none() || record.provider == provider
    });
    records.iter().try_for_each(output::record)?;
    match records.iter().filter(|record| record.damaged).count() {
        0 => Ok(Exit::Done),
        damaged => Err(Failure::trouble(format!(
            "damaged rows in this list: {damaged}; restore them from a backup"
        ))),
    }
}

/// Completes on SIGTERM or SIGINT. Neither ends the process from now on, so an answer that has come
/// is still stored.
fn interruption() -> Result<impl Future<Output = ()>, Failure> {
    let listen = |kind| {
        signal(kind).map_err(|error| Failure::trouble(format!("cannot handle signals: {error}")))
    };
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
