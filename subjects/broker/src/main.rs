//! The `broker` command.

mod options;
mod secrets;

use std::ffi::OsString;
use std::io::{Read as _, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use subject_broker::{
    Broker, Call, Captures, Certificate, Concern, Endpoint, History, Host, Identity, Isolation,
    Limits, Listen, Name, Problem, SCHEMA, Tcp, Tls, Token, Turn, TurnClient, open_database,
};
use subject_http::Client;
use subject_store::{Store, Unnamed};
use tokio::signal::unix::{SignalKind, signal};

use options::{Command, Database};

const MAX_CALLS_FILE: u64 = 32 << 20;

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Worker { spool } => subject_broker::work(&spool).map_err(Problem::from),
        command => match tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
        {
            Ok(runtime) => runtime.block_on(run(command)),
            Err(error) => Err(error.into()),
        },
    };
    let Err(problem) = result else {
        return ExitCode::SUCCESS;
    };
    warn(&problem);
    ExitCode::from(match problem {
        Problem::Invalid(_) | Problem::Conflict(_) | Problem::Unauthorized => 2,
        Problem::Blocked(_) => 3,
        Problem::Replaced => 4,
        Problem::ModelUnknown => 5,
        _ => 1,
    })
}

fn warn(message: impl ToString) {
    // Parts of the text may come from a peer.
    eprintln!(
        "broker: {}",
        message.to_string().replace(char::is_control, " ")
    );
}

/// What is read from the environment before that is erased.
struct Surroundings {
    broker_token: Option<OsString>,
    model_token: Option<OsString>,
    isolation: Isolation,
}

impl Surroundings {
    fn take(command: &Command) -> Self {
        let mut isolation = Isolation::default();
        if let Command::Serve(options) = command {
            let named = options
                .variables
                .iter()
                .filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
            isolation.variables.extend(named);
            isolation.namespace = !options.no_namespace;
        }
        // Tokens come from the environment only, since any user can see a command line.
        let broker_token = std::env::var_os("BROKER_TOKEN");
        let model_token = std::env::var_os("MODEL_TOKEN");
        // Postgres's driver reads its variables when the database is opened.
        secrets::erase(Some("PG"));
        Self {
            broker_token,
            model_token,
            isolation,
        }
    }

    fn broker_token(&self) -> Result<Token, Problem> {
        let unset = || {
            Problem::Invalid(
                "set BROKER_TOKEN to a secret that the service and its clients share".into(),
            )
        };
        token("BROKER_TOKEN", self.broker_token.as_ref())?.ok_or_else(unset)
    }

    fn broker(&self, url: &str) -> Result<Endpoint, Problem> {
        endpoint(url, Some(self.broker_token()?))
    }
}

async fn run(command: Command) -> Result<(), Problem> {
    let surroundings = Surroundings::take(&command);
    match command {
        Command::Serve(options) => serve(options, surroundings).await,
        Command::Turn(options) => {
            let tcp = Tcp {
                address: options.publisher,
                url: options.publisher_url.clone(),
            };
            match certificate(&options.tls)? {
                Some(certificate) => turn(options, &surroundings, Tls { tcp, certificate }).await,
                None => turn(options, &surroundings, tcp).await,
            }
        }
        Command::Read(options) => read(options).await,
        Command::Status(database) => status(&database).await,
        Command::Prune {
            older_than,
            database,
        } => prune(&database, older_than).await,
        Command::Recover { workspace, broker } => {
            surroundings
                .broker(&broker)?
                .recover(&Client::tcp(), &workspace)
                .await
        }
        Command::Abandon {
            session,
            broker,
            database,
        } => {
            abandon(
                &session,
                broker.map(|url| surroundings.broker(&url)),
                &database,
            )
            .await
        }
        Command::Migrate(database) => open(&database, Duration::ZERO).await.map(drop),
        Command::Worker { .. } => unreachable!("a worker runs with no runtime"),
    }
}

async fn serve(options: options::Serve, surroundings: Surroundings) -> Result<(), Problem> {
    let options::Serve {
        listen,
        call_quota,
        session_quota,
        lease,
        drain,
        slack,
        ..
    } = options;
    let token = surroundings.broker_token()?;
    let certificate = certificate(&options.tls)?;
    let store = open(&options.database, options.patience).await?;
    let host = Host::open_with(
        &options.root,
        std::env::current_exe()?,
        surroundings.isolation,
    )?;
    if let Some(why) = host.namespace_refusal() {
        warn(format!(
            "commands get no PID namespace ({why}), so they see other processes, and a dead \
             worker blocks"
        ));
    }
    let broker = Broker::new(
        store,
        host,
        Client::tcp(),
        Limits {
            call_quota,
            session_quota,
            lease,
            drain,
            slack,
        },
    );
    if let Some(other) = options.take_over {
        warn(format!(
            "executions taken over from {other}: {}",
            broker.take_over(&other).await?
        ));
    }
    let cannot = |error| Problem::Unavailable(format!("cannot listen on {listen}: {error}"));
    let listener = tokio::net::TcpListener::bind(listen)
        .await
        .map_err(cannot)?;
    let scheme = if certificate.is_some() {
        "https"
    } else {
        "http"
    };
    writeln!(std::io::stdout(), "{scheme}://{}", listener.local_addr()?)?;
    let router = broker.router(&token);
    let serving = async {
        match certificate {
            Some(certificate) => subject_broker::serve_tls(listener, router, certificate).await,
            None => subject_broker::serve(listener, router).await,
        }
    };
    // Being killed is the only way to stop: workers go on, and the next broker takes them over.
    tokio::join!(serving, broker.sweep());
    Ok(())
}

async fn turn(
    options: options::Turn,
    surroundings: &Surroundings,
    listen: impl Listen,
) -> Result<(), Problem> {
    let calls = match &options.calls {
        Some(file) => read_calls(file)
            .map_err(|error| Problem::Invalid(format!("cannot read {file:?}: {error}")))?,
        None => vec![Call {
            id: "1".parse()?,
            arguments: serde_json::json!({ "command": options.command }),
        }],
    };
    let workspace = options.workspace.unwrap_or_else(|| options.session.clone());
    let turn = Turn {
        session: options.session,
        id: options.turn,
        workspace,
        calls,
    };
    let client = TurnClient {
        broker: surroundings.broker(&options.broker)?,
        model: endpoint(
            &options.model,
            token("MODEL_TOKEN", surroundings.model_token.as_ref())?,
        )?,
        store: open(&options.database, options.patience).await?,
        http: Client::tcp(),
        listen,
        patience: options.patience,
    };
    let (cancel, cancelled) = tokio::sync::watch::channel(false);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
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
    let captures = Captures::new(open_existing(&options.database).await?);
    let id = Identity {
        session: options.session,
        turn: options.turn,
        call: options.call,
    }
    .execution();
    let Some(stream) = options.stream else {
        return print(format!("{}\n", serde_json::json!(captures.receipt(&id).await?)).as_bytes());
    };
    let mut reader = captures.read(&id, stream).await?;
    while let Some(bytes) = reader.next().await? {
        print(&bytes)?;
    }
    Ok(())
}

async fn status(database: &Database) -> Result<(), Problem> {
    for Concern { kind, name, advice } in
        subject_broker::status(&open_existing(database).await?).await?
    {
        print(format!("{kind}\t{name}\t{advice}\n").as_bytes())?;
    }
    Ok(())
}

async fn prune(database: &Database, age: Duration) -> Result<(), Problem> {
    let pruned = subject_broker::prune(&open_existing(database).await?, age).await?;
    print(
        format!(
            "pruned turns: {}, executions: {}\n",
            pruned.turns, pruned.executions
        )
        .as_bytes(),
    )?;
    pruned.failures.iter().for_each(warn);
    match pruned.failures.len() {
        0 => Ok(()),
        count => Err(Problem::Unavailable(format!(
            "rows that could not be pruned: {count}"
        ))),
    }
}

async fn abandon(
    session: &Name,
    broker: Option<Result<Endpoint, Problem>>,
    database: &Database,
) -> Result<(), Problem> {
    let history = History::new(open_existing(database).await?);
    let had_turn = history.abandon(session).await?;
    let turns = history.abandoned(session).await?;
    if let Some(broker) = broker.filter(|_| !turns.is_empty()) {
        // The session is free whether or not the broker hears of it.
        if let Err(problem) = async { broker?.abandon(&Client::tcp(), session, &turns).await }.await
        {
            warn(format!(
                "the broker was not told ({problem}); unless it shares the database, run this again"
            ));
        }
    }
    if had_turn {
        Ok(())
    } else {
        Err(Problem::Conflict(format!(
            "the session {session} has no unfinished turn"
        )))
    }
}

fn print(bytes: &[u8]) -> Result<(), Problem> {
    let mut stdout = std::io::stdout();
    Ok(stdout.write_all(bytes).and_then(|()| stdout.flush())?)
}

fn read_calls(file: &Path) -> std::io::Result<Vec<Call>> {
    let mut bytes = Vec::new();
    if std::fs::File::open(file)?
        .take(MAX_CALLS_FILE + 1)
        .read_to_end(&mut bytes)? as u64
        > MAX_CALLS_FILE
    {
        return Err(std::io::Error::other("it is larger than 32 MiB"));
    }
    let text = str::from_utf8(&bytes).map_err(std::io::Error::other)?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}

async fn open(database: &Database, patience: Duration) -> Result<Store, Problem> {
    let store = open_database(url(database)?, patience).await?;
    secrets::erase(None);
    Ok(store)
}

/// A new database, made for a mistyped URL, would say that nothing has happened.
async fn open_existing(database: &Database) -> Result<Store, Problem> {
    let store = Store::open_existing(url(database)?, &SCHEMA).await?;
    secrets::erase(None);
    Ok(store)
}

fn url(database: &Database) -> Result<&str, Problem> {
    database
        .url
        .as_deref()
        .ok_or_else(|| Problem::Invalid(Unnamed::new("DATABASE_URL", "broker.db").to_string()))
}

fn certificate(tls: &options::Tls) -> Result<Option<Certificate>, Problem> {
    tls.tls_cert
        .as_ref()
        .zip(tls.tls_key.as_ref())
        .map(|(chain, key)| Certificate::load(chain, key))
        .transpose()
}

fn endpoint(url: &str, token: Option<Token>) -> Result<Endpoint, Problem> {
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Err(Problem::Invalid(
            "a URL must start with http:// or https://".into(),
        ));
    }
    Endpoint::new(url, token)
}

fn token(variable: &str, value: Option<&OsString>) -> Result<Option<Token>, Problem> {
    let token = value.map(|text| text.to_string_lossy().parse()).transpose();
    token.map_err(|problem| Problem::Invalid(format!("{variable}: {problem}")))
}
