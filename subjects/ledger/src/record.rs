//! What the ledger knows of one call.

use serde::Serialize;
use subject_http::Bytes;

use crate::{CallId, Diagnostic, Invalid, diagnostic::closed_list};

const MAX_EVIDENCE_BYTES: usize = 64 * 1024;

closed_list! {
    /// Where a call stands.
    State {
        /// It may have taken effect, or may yet. It is never sent again.
        Unknown = "unknown",
        Done = "done",
        /// An MCP tool ran and reported an error. Only its result can say what took effect.
        Errored = "errored",
        /// An operator showed that it did not take effect, and will not.
        Failed = "failed",
    }
}

closed_list! {
    /// What an operator found out.
    Verdict {
        Done = "done",
        Failed = "failed",
    }
}

/// A call as it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Record {
    pub id: CallId,
    /// Such as `http POST` or `tool charge`.
    pub operation: String,
    pub state: State,
    /// Milliseconds since 1970.
    pub created_ms: i64,
    /// When its caller stops waiting. It was sent between these two times, if at all.
    pub deadline_ms: i64,
    /// See [`Server::provider`](crate::Server::provider). The first schema's rows have none.
    pub provider: Option<String>,
    /// What was sent as the header `X-Request-Id`, and to an MCP server as `ledger/request-id` in
    /// `_meta`.
    pub request_id: Option<String>,
    /// See [`Request::reference`](crate::Request::reference).
    pub reference: Option<String>,
    /// The body of an HTTP response, or an MCP result as JSON. It has been checked against its
    /// digest.
    #[serde(skip)]
    pub result: Option<Bytes>,
    /// Whether the result is the answer to a lookup, and not to the call itself.
    pub reconciled: bool,
    /// Whether it had a result, which has been deleted for its age.
    pub pruned: bool,
    /// Only in the list of unknown calls: the row is damaged, and this is what could be read of it.
    pub damaged: bool,
    /// Why the caller gave up, if it lived to say so.
    pub diagnostic: Option<Diagnostic>,
    pub resolution: Option<Resolution>,
}

impl Record {
    /// A call of which only the id is known.
    pub(crate) fn unknown(id: CallId) -> Self {
        Self {
            id,
            operation: String::new(),
            state: State::Unknown,
            created_ms: 0,
            deadline_ms: 0,
            provider: None,
            request_id: None,
            reference: None,
            result: None,
            reconciled: false,
            pruned: false,
            damaged: false,
            diagnostic: None,
            resolution: None,
        }
    }
}

/// An operator's word on an unknown call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Resolution {
    pub verdict: Verdict,
    pub operator: String,
    pub evidence: String,
}

impl Resolution {
    pub fn new(verdict: Verdict, operator: &str, evidence: &str) -> Result<Self, Invalid> {
        let usable = |text: &str| {
            !text.trim().is_empty() && text.len() <= MAX_EVIDENCE_BYTES && !text.contains('\0')
        };
        if !usable(operator) || !usable(evidence) {
            return Err(Invalid(
                "a resolution names its operator and gives evidence, each in up to 64 KiB of text",
            ));
        }
        Ok(Self {
            verdict,
            operator: operator.to_owned(),
            evidence: evidence.to_owned(),
        })
    }
}

/// A response that is whole and valid.
pub(crate) struct Answer {
    pub(crate) state: State,
    pub(crate) body: Bytes,
}
