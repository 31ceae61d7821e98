//! Opening a store and running transactions on it.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout, timeout_at};

use crate::{
    Access, Dialect, Error, OpenError, Output, Runner, Schema, Tx,
    connection::{Address, Opening},
    file,
    migrate::{is_present, migrate},
    pool::Pool,
    runner::InPlace,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const OPEN_TIMEOUT: Duration = Duration::from_secs(60);
/// Keeps "now plus the timeout" from overflowing.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

/// A migrated database. Clones share their connections.
#[derive(Clone)]
pub struct Store {
    pool: Arc<Pool>,
    runner: Arc<dyn Runner>,
    timeout: Duration,
}

impl Store {
    /// Connects and brings `schema` up to date.
    ///
    /// `url` is `sqlite:FILE`, `sqlite::memory:`, `postgres://...` or `mysql://...`. A missing file
    /// is created, for its owner alone. A server on another machine must speak TLS and prove its
    /// name, unless `?sslmode=` says otherwise.
    pub async fn open(url: &str, schema: &Schema) -> Result<Self, OpenError> {
        Self::connect(url, schema, Opening::Create).await
    }

    /// Like [`open`](Self::open), but where `schema` has never been it makes nothing, and says
    /// [`OpenError::Missing`]. It is for commands that would take a mistyped URL for an empty
    /// database.
    pub async fn open_existing(url: &str, schema: &Schema) -> Result<Self, OpenError> {
        Self::connect(url, schema, Opening::Existing).await
    }

    async fn connect(url: &str, schema: &Schema, opening: Opening) -> Result<Self, OpenError> {
        let address = Address::parse(url, opening)?;
        let path = address.file(url);
        let missing = || OpenError::Missing { name: schema.name };
        let unusable = |error| OpenError::Unavailable(format!("its file cannot be used: {error}"));
        match (&path, opening) {
            (Some(path), Opening::Create) => file::create(path).map_err(unusable)?,
            (Some(path), Opening::Existing) if !path.try_exists().map_err(unusable)? => {
                return Err(missing());
            }
            _ => {}
        }
        let connecting = Box::pin(async {
            let anchor = if url == Address::MEMORY {
                Some(address.connect().await?)
            } else {
                None
            };
            let mut connection = address.connect().await?;
            if opening == Opening::Existing && !is_present(&mut connection, schema).await? {
                return Err(missing());
            }
            migrate(&mut connection, schema).await?;
            Ok((connection, anchor))
        });
        let silent =
            |_| OpenError::Unavailable(format!("no answer in {} s", OPEN_TIMEOUT.as_secs()));
        let (connection, anchor) = timeout(OPEN_TIMEOUT, connecting).await.map_err(silent)??;
        if let Some(path) = &path {
            file::make_private(path);
        }
        let pool = Arc::new(Pool::new(address, connection, anchor));
        Ok(Self {
            pool,
            runner: Arc::new(InPlace),
            timeout: DEFAULT_TIMEOUT,
        })
    }

    /// The same database, with every transaction handed to `runner`.
    pub fn with_runner(&self, runner: impl Runner) -> Self {
        Self {
            runner: Arc::new(runner),
            ..self.clone()
        }
    }

    /// The same database, with another bound on one whole transaction. The default is 30 s.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            timeout: timeout.min(LONGEST_TIMEOUT),
            ..self.clone()
        }
    }

    pub fn dialect(&self) -> Dialect {
        self.pool.dialect()
    }

    /// Runs `body` once, and commits if it returns `Ok`. To refuse a request, decide before writing
    /// and return the refusal inside `Ok`.
    ///
    /// `body` may run on another thread and runtime, so it should use nothing but its `Tx`: read
    /// the clock beforehand. Dropping the returned future leaves the outcome unknown.
    pub async fn transaction<T, F, Body>(&self, name: &'static str, body: F) -> Result<T, Error>
    where
        T: Send + 'static,
        F: FnOnce(Tx) -> Body + Send + 'static,
        Body: Future<Output = Result<T, Error>> + Send + 'static,
    {
        self.hand_over(name, Access::Write, body).await
    }

    /// Like [`transaction`](Self::transaction) for a body that only reads, which is therefore safe
    /// to try again. On a server, each statement sees what was committed before it began.
    pub async fn read<T, F, Body>(&self, name: &'static str, body: F) -> Result<T, Error>
    where
        T: Send + 'static,
        F: FnOnce(Tx) -> Body + Send + 'static,
        Body: Future<Output = Result<T, Error>> + Send + 'static,
    {
        self.hand_over(name, Access::Read, body).await
    }

    async fn hand_over<T, F, Body>(
        &self,
        name: &'static str,
        access: Access,
        body: F,
    ) -> Result<T, Error>
    where
        T: Send + 'static,
        F: FnOnce(Tx) -> Body + Send + 'static,
        Body: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let erased: ErasedBody =
            Box::new(|tx| Box::pin(async { Ok(Output(Box::new(body(tx).await?))) }));
        let work = Box::pin(run(self.pool.clone(), access, self.timeout, erased));
        let Output(output) = self.runner.run(name, access, work).await?;
        let mixed_up =
            |_| Error::Unknown("the runner returned another transaction's output".into());
        output.downcast().map(|value| *value).map_err(mixed_up)
    }
}

type ErasedBody = Box<dyn FnOnce(Tx) -> crate::Work + Send>;

async fn run(
    pool: Arc<Pool>,
    access: Access,
    limit: Duration,
    body: ErasedBody,
) -> Result<Output, Error> {
    let deadline = Instant::now() + limit;
    let statements = async {
        let (connection, permit) = pool.begin(access).await?;
        let (tx, ending) = Tx::pair(connection, access);
        let output = body(tx).await;
        match ending.into_connection().await {
            Ok(connection) => Ok((output, connection, permit)),
            Err(broken) => Err(output.err().unwrap_or(broken)),
        }
    };
    let (output, mut connection, _permit) = timeout_at(deadline, statements)
        .await
        .map_err(|_| Error::before_commit("it timed out"))??;

    if output.is_ok() && access == Access::Write {
        let answer = timeout_at(deadline, connection.command("COMMIT")).await;
        answer
            .map_err(|_| Error::Unknown("the commit timed out".into()))?
            .map_err(|error| Error::at_commit(&error))?;
        pool.keep(connection);
    } else if let Ok(Ok(())) = timeout_at(deadline, connection.command("ROLLBACK")).await {
        pool.keep(connection);
    }
    output
}
