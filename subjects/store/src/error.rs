//! What can go wrong, sorted by what the caller may conclude from it.

/// A transaction did not report a commit. The text is the driver's and may quote stored values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Nothing was stored, and nothing will be.
    #[error("the transaction was not committed: {0}")]
    NotCommitted(String),
    /// The commit was sent and not answered. It may have landed, and may still land.
    #[error("it is not known whether the transaction was committed: {0}")]
    Unknown(String),
}

impl Error {
    pub(crate) fn before_commit(cause: impl ToString) -> Self {
        Self::NotCommitted(cause.to_string())
    }

    /// Only a rollback (SQLSTATE class 40, bar "completion unknown") or a broken constraint (class
    /// 23) is a clear no. A server that is shutting down also answers with an error, and may have
    /// committed first.
    pub(crate) fn at_commit(cause: &sqlx::Error) -> Self {
        let code = cause
            .as_database_error()
            .and_then(|error| error.code())
            .unwrap_or_default();
        let refused = code.len() == 5
            && code != "40003"
            && (code.starts_with("40") || code.starts_with("23"));
        if refused {
            Self::NotCommitted(cause.to_string())
        } else {
            Self::Unknown(cause.to_string())
        }
    }
}

/// A store could not be opened. No variant repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "the database URL is not valid; write sqlite:FILE, postgres://USER@HOST/NAME or \
         mysql://USER@HOST/NAME"
    )]
    Url,
    #[error(
        "there is no `{name}` database at this URL, and this command makes none; check the URL"
    )]
    Missing { name: &'static str },
    #[error(
        "TLS to the database failed ({0}); name its authority with ?ssl-ca=FILE, or do without \
         TLS with ?sslmode=disable (Postgres) or ?sslmode=disabled (MySQL)"
    )]
    Tls(String),
    #[error("the database could not be reached or migrated: {0}")]
    Unavailable(String),
    #[error(
        "the `{name}` schema is at version {found} and this program knows up to {known}; upgrade \
         the program"
    )]
    NewerSchema {
        name: &'static str,
        found: i64,
        known: usize,
    },
}

impl From<sqlx::Error> for OpenError {
    fn from(cause: sqlx::Error) -> Self {
        if crate::tls::caused(&cause) {
            Self::Tls(cause.to_string())
        } else {
            Self::Unavailable(cause.to_string())
        }
    }
}

impl From<Error> for OpenError {
    fn from((Error::NotCommitted(cause) | Error::Unknown(cause)): Error) -> Self {
        Self::Unavailable(cause)
    }
}
