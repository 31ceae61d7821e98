//! The `runs` command.

mod arguments;
mod exit;
mod serve;

use std::{env, io::Write as _, process::ExitCode};

use arguments::{Claim, Command, Reader, StoreUrl, Work, Writer};
use clap::Parser;
use exit::Exit;
use subject_runs::{
    Assignment, Batch, Change, Client, Clock, Ending, Id, JOURNAL_SCHEMA, Journal, Key, Owner, Remote, RunState, Turn,
    Worker, preflight,
};
use subject_store::Store;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run(Command::parse()).await.map_or_else(Exit::report, |()| ExitCode::SUCCESS)
}

async fn run(command: Command) -> Result<(), Exit> {
    match command {
        Command::Store { database, listen } => serve::store(&database, &listen).await,
        Command::Gate { store, provider, listen } => serve::gate(remote(&store), provider, key()?, &listen).await,
        Command::Allow(it) => remote(&it.store).grant(&it.source, true).await.map_err(Exit::unknown),
        Command::Revoke(it) => remote(&it.store).grant(&it.source, false).await.map_err(Exit::unknown),
        Command::Work(it) => work(it).await,
        Command::Claim(it) => claim(it).await,
        Command::Append { run, rows, generation, request, writer } => {
            let change = Change::Append(Batch { rows, attachments: Vec::new() });
            Ok(client(&writer).await?.write_or_close(&Owner { run, generation }, &request, change).await?)
        }
        Command::State(it) => print(&state(&it.store, &it.run).await?),
        Command::Log(it) => log(it).await,
        Command::Close(writer) => Ok(client(&writer).await?.close_all(None).await?),
        Command::Resolve { run, writer } => {
            let owner = Owner { generation: state(&writer.store, &run).await?.generation, run };
            Ok(client(&writer).await?.write_or_close(&owner, &fresh_id()?, Change::End(Ending::Resolved)).await?)
        }
        Command::Preflight { store, journals, allow_empty } => check(&store, &journals, allow_empty).await,
    }
}

async fn work(Work { claim, turns, gate, deadline }: Work) -> Result<(), Exit> {
    let (key, cancelled) = (key()?, serve::terminated()?);
    let (client, http) = (client(&claim.writer).await?, subject_http::Client::tcp());
    let worker = Worker { client, http, gate, key, name: claim.owner, instance: random()? };
    let turns = turns.into_iter().map(|context| Turn { context, effects: Batch::default() }).collect();
    let job = Assignment { run: claim.run, source: claim.source, turns, lease: claim.lease, deadline };
    let ending = worker.work(&job, cancelled).await.map_err(Exit::unknown)?;
    print(&ending)?;
    Exit::of_ending(ending)
}

async fn claim(Claim { run, source, owner, lease, writer }: Claim) -> Result<(), Exit> {
    let client = client(&writer).await?;
    client.close_all(Some(&run)).await?;
    let seen = remote(&writer.store).state(&run).await.map_err(Exit::failed)?;
    let generation = seen.map_or(0, |run| run.generation) + 1;
    let change = Change::Claim { owner, source, lease_ms: i64::try_from(lease.as_millis()).unwrap_or(i64::MAX) };
    client.write_or_close(&Owner { run, generation }, &fresh_id()?, change).await?;
    print(&generation)
}

async fn log(Reader { run, store }: Reader) -> Result<(), Exit> {
    let (length, store, mut after) = (state(&store, &run).await?.entries, remote(&store), 0);
    while after < length {
        let page = store.entries(&run, after).await.map_err(Exit::failed)?;
        page.iter().try_for_each(print)?;
        let last = page.last().map(|entry| entry.position).filter(|last| *last > after);
        after = last.ok_or_else(|| Exit::failed("the store's log ends before its stated length"))?;
    }
    Ok(())
}

async fn check(store: &StoreUrl, urls: &[String], allow_empty: bool) -> Result<(), Exit> {
    let mut journals = Vec::new();
    for url in urls {
        journals.push(journal(url).await?);
    }
    let obstacles: Vec<_> = preflight(&remote(store), &journals, allow_empty).await;
    let lines: Vec<_> = obstacles.iter().map(ToString::to_string).collect();
    if lines.is_empty() { Ok(()) } else { Err(Exit::failed(format!("do not deploy:\n  {}", lines.join("\n  ")))) }
}

async fn state(store: &StoreUrl, run: &Id) -> Result<RunState, Exit> {
    let state = remote(store).state(run).await.map_err(Exit::failed)?;
    state.ok_or_else(|| Exit::failed(format!("there is no run `{run}`")))
}

fn remote(store: &StoreUrl) -> Remote {
    Remote::new(subject_http::Client::tcp(), store.url.clone())
}

async fn journal(url: &str) -> Result<Journal, Exit> {
    let opened = Store::open(url, &JOURNAL_SCHEMA).await;
    opened.map(Journal::new).map_err(|error| Exit::usage(format!("the journal: {error}")))
}

async fn client(writer: &Writer) -> Result<Client, Exit> {
    Ok(Client::new(remote(&writer.store), journal(&writer.journal).await?, Clock::system()))
}

/// The key has no flag, because any user of the machine can read a command line.
fn key() -> Result<Key, Exit> {
    let secret = env::var("GATE_KEY")
        .map_err(|_| Exit::usage("set GATE_KEY to the secret that the gate and its workers share"))?;
    Key::new(secret.trim().as_bytes()).map_err(Exit::usage)
}

fn random() -> Result<u128, Exit> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Exit::usage(format!("no source of random numbers: {error}")))?;
    Ok(u128::from_le_bytes(bytes))
}

fn fresh_id() -> Result<Id, Exit> {
    format!("{:032x}", random()?).parse().map_err(Exit::usage)
}

/// A closed output is no evidence about the work that was done, so it is not reported as its failure.
fn print(value: &impl serde::Serialize) -> Result<(), Exit> {
    let line = serde_json::to_string(value).map_err(Exit::unknown)?;
    writeln!(std::io::stdout(), "{line}").map_err(Exit::unknown)
}
