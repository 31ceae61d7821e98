//! What went wrong, in words from closed lists.
//!
//! The types are `Copy` and hold no text, so a URL, a credential, an argument or a peer's message
//! cannot get in.

use std::fmt;

use serde::Serialize;

/// Declares an enum together with the one word that stands for each variant in the store and in
/// output.
macro_rules! closed_list {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }

            pub(crate) fn from_word(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use closed_list;

closed_list! {
    /// The step that went wrong.
    Stage {
        Intent = "intent",
        Open = "open",
        Dispatch = "dispatch",
        Receipt = "receipt",
        Cleanup = "cleanup",
        Lookup = "lookup",
        Read = "read",
        Resolve = "resolve",
        Prune = "prune",
    }
}

closed_list! {
    /// How it went wrong.
    Category {
        Timeout = "timeout",
        Cancelled = "cancelled",
        /// No connection could be made, or the server's program could not be started.
        Unreachable = "unreachable",
        /// The TLS handshake was refused, as a rule because of the server's certificate.
        Untrusted = "untrusted",
        /// The connection ended before the whole response had come.
        Lost = "lost",
        /// Status 408, 429 or 5xx.
        Unavailable = "unavailable",
        Unauthorized = "unauthorized",
        NotFound = "not-found",
        /// Any other status that is not a success, or a JSON-RPC error.
        Rejected = "rejected",
        Invalid = "invalid",
        TooLarge = "too-large",
        /// A lookup found something else than the call.
        Mismatch = "mismatch",
        NotStored = "not-stored",
        /// A commit was not answered.
        MaybeStored = "maybe-stored",
    }
}

/// One thing that went wrong. Safe to log and to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub stage: Stage,
    pub category: Category,
}

impl Stage {
    pub(crate) fn failed(self, category: impl Into<Category>) -> Diagnostic {
        Diagnostic {
            stage: self,
            category: category.into(),
        }
    }
}

impl Category {
    /// Whether this proves that the other side saw nothing of the request.
    pub(crate) fn is_unsent(self) -> bool {
        matches!(self, Self::Unreachable | Self::Untrusted)
    }

    /// `Ok` for a success.
    pub(crate) fn check_status(status: subject_http::http::StatusCode) -> Result<(), Self> {
        match status.as_u16() {
            200..=299 => Ok(()),
            401 | 403 => Err(Self::Unauthorized),
            404 => Err(Self::NotFound),
            408 | 429 | 500.. => Err(Self::Unavailable),
            _ => Err(Self::Rejected),
        }
    }
}

impl From<subject_http::Error> for Category {
    fn from(error: subject_http::Error) -> Self {
        match error {
            subject_http::Error::NotSent => Self::Unreachable,
            subject_http::Error::Untrusted => Self::Untrusted,
            subject_http::Error::NoResponse | subject_http::Error::Cut => Self::Lost,
            subject_http::Error::TooLarge => Self::TooLarge,
        }
    }
}

impl From<subject_store::Error> for Category {
    fn from(error: subject_store::Error) -> Self {
        match error {
            subject_store::Error::NotCommitted(_) => Self::NotStored,
            subject_store::Error::Unknown(_) => Self::MaybeStored,
        }
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl std::error::Error for Category {}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.stage.as_str(), self.category)
    }
}
