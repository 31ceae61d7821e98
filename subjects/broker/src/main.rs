//! The `broker` command.

mod options;

use std::io::{Read as _, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use subject_broker::{
    Broker, Call, Captures, Endpoint, History, Host, Identity, Limits, Problem, SCHEMA, Tcp, Token, Turn, TurnClient,
};
use subject_http::Client;
use subject_store::{OpenError, Store};
use tokio::signal::unix::{SignalKind, signal};

use options::{Command, Database};

const MAX_CALLS_FILE: u64 = 32 << 20;

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Worker { spool } => subject_broker::work(&spool).map_err(Problem::from),
        command => match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(run(command)),
            Err(error) => Err(error.into()),
        },
    };
    let Err(problem) = result else { return ExitCode::SUCCESS };
    // Parts of the text may come from a peer.
    eprintln!("broker: {}", problem.to_string().replace(char::is_control, " "));
    ExitCode::from(match problem {
        Problem::Invalid(_) | Problem::Conflict(_) | Problem::Unauthorized => 2,
        Problem::Blocked(_) => 3,
        Problem::Replaced => 4,
        Problem::ModelUnknown => 5,
        _ => 1,
    })
}

async fn run(command: Command) -> Result<(), Problem> {
    match command {
        Command::Serve(options) => serve(options).await,
        Command::Turn(options) => turn(options).await,
        Command::Read(options) => read(options).await,
        Command::Recover { workspace, broker } => {
            endpoint(&broker, Some(broker_token()?))?.recover(&Client::tcp(), &workspace).await
        }
        Command::Abandon { session, database } => match History::new(open(&database).await?).abandon(&session).await? {
            true => Ok(()),
            false => Err(Problem::Conflict(format!("the session {session} has no unfinished turn"))),
        },
        Command::Migrate(database) => open(&database).await.map(drop),
        Command::Worker { .. } => unreachable!("a worker runs with no runtime"),
    }
}

async fn serve(options: options::Serve) -> Result<(), Problem> {
    let options::Serve { root, listen, database, call_quota, session_quota, lease, drain, slack } = options;
    let token = broker_token()?;
    let host = Host::open(&root, std::env::current_exe()?)?;
    let limits = Limits { call_quota, session_quota, lease, drain, slack };
    let broker = Broker::new(open(&database).await?, host, Client::tcp(), limits);
    let cannot = |error| Problem::Unavailable(format!("cannot listen on {listen}: {error}"));
    let listener = tokio::net::TcpListener::bind(listen).await.map_err(cannot)?;
    writeln!(std::io::stdout(), "http://{}", listener.local_addr()?)?;
    // Being killed is the only way to stop: workers go on, and the next broker takes them over.
    tokio::join!(subject_broker::serve(listener, broker.router(&token)), broker.sweep());
    Ok(())
}

async fn turn(options: options::Turn) -> Result<(), Problem> {
    let calls = match &options.calls {
        Some(file) => read_calls(file).map_err(|error| Problem::Invalid(format!("cannot read {file:?}: {error}")))?,
        None => vec![Call { id: "1".parse()?, arguments: serde_json::json!({ "command": options.command }) }],
    };
    let workspace = options.workspace.unwrap_or_else(|| options.session.clone());
    let turn = Turn { session: options.session, id: options.turn, workspace, calls };
    let client = TurnClient {
        broker: endpoint(&options.broker, Some(broker_token()?))?,
        model: endpoint(&options.model, token("MODEL_TOKEN")?)?,
        store: open(&options.database).await?,
        http: Client::tcp(),
        listen: Tcp { address: options.publisher, url: options.publisher_url },
        patience: options.patience,
    };
    let (cancel, cancelled) = tokio::sync::watch::channel(false);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // The first signal cancels the turn in good order. The second stops waiting for that.
    let signalled_twice = async {
        for _ in 0..2 {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            cancel.send_replace(true);
        }
    };
    tokio::select! {
        reply = client.run(&turn, cancelled) => print(&reply?),
        () = signalled_twice => Err(Problem::Cancelled),
    }
}

async fn read(options: options::Read) -> Result<(), Problem> {
    let captures = Captures::new(open(&options.database).await?);
    let id = Identity { session: options.session, turn: options.turn, call: options.call }.execution();
    let Some(stream) = options.stream else {
        return print(format!("{}\n", serde_json::json!(captures.receipt(&id).await?)).as_bytes());
    };
    let mut reader = captures.read(&id, stream).await?;
    while let Some(bytes) = reader.next().await? {
        print(&bytes)?;
    }
    Ok(())
}

fn print(bytes: &[u8]) -> Result<(), Problem> {
    let mut stdout = std::io::stdout();
    Ok(stdout.write_all(bytes).and_then(|()| stdout.flush())?)
}

fn read_calls(file: &Path) -> std::io::Result<Vec<Call>> {
    let mut bytes = Vec::new();
    if std::fs::File::open(file)?.take(MAX_CALLS_FILE + 1).read_to_end(&mut bytes)? as u64 > MAX_CALLS_FILE {
        return Err(std::io::Error::other("it is larger than 32 MiB"));
    }
    let text = str::from_utf8(&bytes).map_err(std::io::Error::other)?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}

async fn open(database: &Database) -> Result<Store, Problem> {
    Store::open(&database.url, &SCHEMA).await.map_err(|error| match error {
        OpenError::Unavailable(_) => Problem::Unavailable(error.to_string()),
        _ => Problem::Invalid(error.to_string()),
    })
}

fn endpoint(url: &str, token: Option<Token>) -> Result<Endpoint, Problem> {
    if !url.starts_with("http://") {
        return Err(Problem::Invalid("a URL must start with http://; put a local proxy in front of TLS".into()));
    }
    Endpoint::new(url, token)
}

/// Tokens come from the environment only, since any user can see a command line.
fn token(variable: &str) -> Result<Option<Token>, Problem> {
    let token = std::env::var_os(variable).map(|text| text.to_string_lossy().parse()).transpose();
    token.map_err(|problem| Problem::Invalid(format!("{variable}: {problem}")))
}

fn broker_token() -> Result<Token, Problem> {
    let unset = || Problem::Invalid("set BROKER_TOKEN to a secret that the service and its clients share".into());
    token("BROKER_TOKEN")?.ok_or_else(unset)
}
