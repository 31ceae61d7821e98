//! What an AMQP link can do, and which faults mean nothing at which of its operations.

use atmostonce_model::FaultKind::{self, *};
use atmostonce_model::{AssumedEffects, Capabilities, Capability, words};

pub(super) const CAPABILITIES: Capabilities = Capabilities {
    // These only see a published message to its end. It is judged where it was published, and by
    // what its consumer does.
    commits: &[
        "deliver",
        "ack",
        "nack",
        "reject",
        "commit (ack",
        "commit (nack",
        "commit (reject",
    ],
    assumed: Some(AssumedEffects {
        table: "amqp",
        requests: "published message",
        covers: |listed, other| words::starts_with(other, listed),
    }),
    ..Capabilities::new(&[
        Capability::Loss,
        Capability::Server,
        Capability::Connection,
        Capability::Restarts,
        Capability::Keys,
        Capability::PromptAnswers,
    ])
};

/// Those of a publish with confirms, which alone can be refused: a 503 is a `basic.nack`.
pub(super) const CONFIRMED: Capabilities = Capabilities {
    has: &[
        Capability::Loss,
        Capability::Server,
        Capability::Connection,
        Capability::Restarts,
        Capability::Keys,
        Capability::PromptAnswers,
        Capability::ErrorReplies,
    ],
    ..CAPABILITIES
};

/// A nack says that the broker has not taken the message, so none follows one that it took.
pub(super) const AT_CONFIRMED_PUBLISH: &[FaultKind] = &[
    StatusAfter(500),
    StatusAfter(502),
    StatusAfter(503),
    StatusAfter(504),
    InFlight,
];

/// There is no reply to lose or to hold up, and nobody waits through a stall.
pub(super) const AT_PLAIN_PUBLISH: &[FaultKind] = &[
    DropReply,
    StallRequest,
    StallReply,
    SlowReply,
    Delay,
    CancelAfter,
    InFlight,
];

/// Nor can anyone tell an ack that lands late from one that lands at once.
pub(super) const AT_ACK: &[FaultKind] = &[
    DropReply,
    StallRequest,
    StallReply,
    SlowReply,
    Delay,
    CancelAfter,
    Late,
];

/// The message is the request here, and the broker has sent it whatever becomes of it. A crash
/// after it would strike at no certain step of its handling.
pub(super) const AT_DELIVERY: &[FaultKind] = &[
    StallRequest,
    DropReply,
    StallReply,
    SlowReply,
    Delay,
    CancelAfter,
    CrashAfter,
    Late,
];

/// A client does wait for what it has asked for with `basic.get`, so that can be stalled.
pub(super) const AT_FETCHED_DELIVERY: &[FaultKind] = AT_DELIVERY.split_at(1).1;
