//! The `runs` command.

mod arguments;
mod databases;
mod exit;
mod operator;
mod serve;

use std::{env, io::Write as _, process::ExitCode};

use arguments::{Claim, Command, StoreUrl, Work, Writer};
use clap::Parser;
use exit::Exit;
use subject_runs::{
    Assignment, Batch, Change, Client, Clock, Ending, Id, Key, Owner, Remote, RunState, Token,
    Turn, Worker,
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run(Command::parse())
        .await
        .map_or_else(Exit::report, |()| ExitCode::SUCCESS)
}

async fn run(command: Command) -> Result<(), Exit> {
    match command {
        Command::Store { database, listen } => {
            serve::store(database.url()?, token()?, &listen).await
        }
        Command::Gate {
            store,
            provider,
            listen,
        } => serve::gate(remote(&store)?, provider, key()?, &listen).await,
        Command::Allow(it) => remote(&it.store)?
            .grant(&it.source, true)
            .await
            .map_err(Exit::from),
        Command::Revoke(it) => remote(&it.store)?
            .grant(&it.source, false)
            .await
            .map_err(Exit::from),
        Command::Work(it) => work(it).await,
        Command::Claim(it) => claim(it).await,
        Command::Append {
            run,
            rows,
            generation,
            request,
            writer,
        } => {
            let change = Change::Append(Batch {
                rows,
                attachments: Vec::new(),
            });
            Ok(client(&writer)
                .await?
                .write_or_close(&Owner { run, generation }, &request, change)
                .await?)
        }
        Command::State(it) => print(&state(&it.store, &it.run).await?),
        Command::Log(it) => operator::log(it).await,
        Command::Close(writer) => {
            let client = Client::new(
                remote(&writer.store)?,
                writer.existing_journal().await?,
                Clock::system(),
            );
            Ok(client.close_all(None).await?)
        }
        Command::Resolve { run, writer } => {
            let owner = Owner {
                generation: state(&writer.store, &run).await?.generation,
                run,
            };
            Ok(client(&writer)
                .await?
                .write_or_close(&owner, &fresh_id()?, Change::End(Ending::Resolved))
                .await?)
        }
        Command::Preflight {
            store,
            journals,
            allow_empty,
        } => operator::check(&store, journals, allow_empty).await,
        Command::Attention { store, journals } => operator::attention(&store, journals).await,
        Command::Prune {
            database,
            older_than,
        } => operator::prune(&database, older_than).await,
    }
}

async fn work(
    Work {
        claim,
        turns,
        gate,
        deadline,
    }: Work,
) -> Result<(), Exit> {
    let key = key()?;
    let cancelled = serve::terminated()?;
    let client = client(&claim.writer).await?;
    let http = subject_http::Client::tcp();
    let worker = Worker {
        client,
        http,
        gate,
        key,
        name: claim.owner,
        instance: random()?,
    };
    let turns = turns
        .into_iter()
        .map(|context| Turn {
            context,
            effects: Batch::default(),
        })
        .collect();
    let job = Assignment {
        run: claim.run,
        source: claim.source,
        turns,
        lease: claim.lease,
        deadline,
    };
    let ending = worker.work(&job, cancelled).await?;
    print(&ending)?;
    Exit::of_ending(ending)
}

async fn claim(
    Claim {
        run,
        source,
        owner,
        lease,
        writer,
    }: Claim,
) -> Result<(), Exit> {
    let client = client(&writer).await?;
    client.close_all(Some(&run)).await?;
    let seen = remote(&writer.store)?
        .state(&run)
        .await
        .map_err(Exit::failed)?;
    let generation = seen.map_or(0, |run| run.generation) + 1;
    let change = Change::Claim {
        owner,
        source,
        lease_ms: i64::try_from(lease.as_millis()).unwrap_or(i64::MAX),
    };
    client
        .write_or_close(&Owner { run, generation }, &fresh_id()?, change)
        .await?;
    print(&generation)
}

async fn state(store: &StoreUrl, run: &Id) -> Result<RunState, Exit> {
    let state = remote(store)?.state(run).await.map_err(Exit::failed)?;
    state.ok_or_else(|| Exit::failed(format!("there is no run `{run}`")))
}

fn remote(store: &StoreUrl) -> Result<Remote, Exit> {
    let remote = Remote::new(subject_http::Client::tcp(), store.url.clone());
    Ok(match token()? {
        Some(token) => remote.with_token(token),
        None => remote,
    })
}

async fn client(writer: &Writer) -> Result<Client, Exit> {
    Ok(Client::new(
        remote(&writer.store)?,
        writer.journal().await?,
        Clock::system(),
    ))
}

fn token() -> Result<Option<Token>, Exit> {
    let secret = env::var_os("STORE_TOKEN");
    secret
        .map(|secret| Token::new(secret.to_string_lossy().trim()))
        .transpose()
        .map_err(Exit::usage)
}

/// The key has no flag, because any user of the machine can read a command line.
fn key() -> Result<Key, Exit> {
    let secret = env::var("GATE_KEY").map_err(|_| {
        Exit::usage("set GATE_KEY to the secret that the gate and its workers share")
    })?;
    Key::new(secret.trim().as_bytes()).map_err(Exit::usage)
}

fn random() -> Result<u128, Exit> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Exit::usage(format!("no source of random numbers: {error}")))?;
    Ok(u128::from_le_bytes(bytes))
}

fn fresh_id() -> Result<Id, Exit> {
    format!("{:032x}", random()?).parse().map_err(Exit::usage)
}

/// A closed output is no evidence about the work that was done, so it is not reported as its
/// failure.
fn print(value: &impl serde::Serialize) -> Result<(), Exit> {
    let line = serde_json::to_string(value).map_err(Exit::unknown)?;
    writeln!(std::io::stdout(), "{line}").map_err(Exit::unknown)
}
