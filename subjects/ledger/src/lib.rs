//! Makes one call to an MCP tool, an MCP resource or an HTTP endpoint at most once, and keeps what
//! came back.
//!
//! ```text
//! commit the intent ─▶ open a session ─▶ dispatch ─▶ validate ─▶ commit the result ─▶ close the session
//!        └──────────────────────── unknown ─────────────────────────┘└──────── done ────────
//! ```
//!
//! ```no_run
//! use subject_ledger::{CallId, Endpoint, Ledger, Request, SCHEMA, State};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let store = subject_store::Store::open("sqlite:/var/lib/shop/calls.db", &SCHEMA).await?;
//! let ledger = Ledger::new(store, subject_http::Client::tcp());
//! let request = Request::tool(Endpoint::new("http://127.0.0.1:8000/mcp")?, "charge", r#"{"order": 42}"#)?;
//! let outcome = ledger.call(&CallId::new("charge-42")?, &request).await?;
//! if outcome.record.state == State::Done {
//!     println!("{:?}", outcome.record.result);
//! }
//! # Ok(()) }
//! ```

mod diagnostic;
mod error;
mod json;
mod ledger;
mod lookup;
mod mcp;
mod plain;
mod record;
mod request;
mod row;
mod server;
mod session;
mod table;

pub use diagnostic::{Category, Diagnostic, Stage};
pub use error::{Error, Invalid};
pub use ledger::{Ledger, Outcome};
pub use lookup::Lookup;
pub use record::{Record, Resolution, State, Verdict};
pub use request::{CallId, Request};
pub use server::{Endpoint, Program, Server};
pub use table::SCHEMA;
