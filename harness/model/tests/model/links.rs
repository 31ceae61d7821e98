//! The kinds of link that these tests describe their operations on.

use atmostonce_model::{AssumedEffects, Capabilities, Capability};

pub const HTTP: Capabilities = Capabilities {
    assumed: Some(AssumedEffects {
        table: "http",
        requests: "POST and PATCH",
        covers: |pattern, operation| operation.starts_with(pattern.trim_end_matches("{id}")),
    }),
    ..Capabilities::new(&[
        Capability::Loss,
        Capability::Server,
        Capability::Connection,
        Capability::ErrorReplies,
        Capability::DamagedReplies,
        Capability::Redelivery,
        Capability::Keys,
        Capability::PromptAnswers,
        Capability::Capitals,
    ])
};

pub const SQL: Capabilities = Capabilities {
    commits: &["COMMIT"],
    ..Capabilities::new(&[
        Capability::Loss,
        Capability::Server,
        Capability::Connection,
        Capability::Transactions,
        Capability::Replicas,
        Capability::Restarts,
        Capability::Store,
        Capability::PromptAnswers,
        Capability::Capitals,
    ])
};

pub const REDIS: Capabilities = Capabilities {
    commits: &["EXEC"],
    goodbyes: &["UNWATCH"],
    same_changes: &[&["INCRBY", "INCR", "DECR"]],
    ..Capabilities::new(&[
        Capability::Loss,
        Capability::Server,
        Capability::Connection,
        Capability::Replicas,
        Capability::Store,
        Capability::Capitals,
    ])
};

pub const FILES: Capabilities = Capabilities::new(&[Capability::Disk, Capability::GeneratedNames]);

pub const SCRIPT: Capabilities = Capabilities::new(&[Capability::Loss, Capability::InertReads]);

pub const TRANSACTION: Capabilities = Capabilities::new(&[
    Capability::Loss,
    Capability::Server,
    Capability::Transactions,
    Capability::InertReads,
]);
