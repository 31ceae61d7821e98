//! Links: protocol-aware proxies that ask at every point, "pass, or which fault?"
//!
//! ```text
//!   caller ──▶ a protocol reads one operation ──▶ carry ──▶ Injector: which point, which fault?
//!                                                   │
//!                    Exchange: deliver, release, close      TrialControl: sleep, crash, cancel
//! ```
//!
//! Links are generic over the byte stream and know no clock, so they serve both worlds. A trial
//! runs on one thread: nothing here is `Send`.
//!
//! This crate is internal to `atmostonce`: its items may change in any release.

#![allow(async_fn_in_trait, reason = "no future here is sent to another thread")]

mod core;
pub mod protocols;

pub use self::core::carry::{Close, Exchange, Flow, Forgery, carry};
pub use self::core::control::{LocalFuture, ProcessFault, StallEnd, TrialControl};
pub use self::core::gate::{Gate, Ticket};
pub use self::core::injector::Injector;
pub use self::core::operation::{Caller, Operation, Peer};
pub use self::core::redact::{
    Marks, Redactor, hide_early, hide_outcome, redactor, reveal, reveal_plan,
};
pub use self::core::routing;
pub use self::core::stream::{Stream, Upstream};
#[cfg(feature = "live")]
pub use self::core::{
    dialled::Dialled,
    front, program,
    protocol::{
        About, Accepted, Backend, Counted, Handler, LinkSpec, ManagedServer, Protocol, Reach,
        Registry, Rows, Server,
    },
    recognition::{Greeting, Match, Opening, Recognition},
    rewound::Rewound,
    table, tls,
};

pub use atmostonce_model::fingerprint;
