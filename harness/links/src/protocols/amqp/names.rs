//! The names of operations, which are the same in every trial although brokers and clients make up
//! names for queues.

use atmostonce_model::general_path;

/// The first words of operations.
pub(super) const VERBS: [&str; 9] = [
    "connect",
    "publish",
    "deliver",
    "ack",
    "nack",
    "reject",
    "commit",
    "purge",
    "delete-queue",
];

/// What a message is to the program, going by its exchange.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Work,
    /// Celery's workers greet and steer one another through a `pidbox`. Those are no writes.
    Control,
    /// Celery's events, which timers send for as long as a worker runs. Those are no points.
    Monitoring,
}

impl Purpose {
    pub fn of(exchange: &str) -> Purpose {
        match exchange {
            "celeryev" => Purpose::Monitoring,
            _ if exchange.ends_with(".pidbox") => Purpose::Control,
            _ => Purpose::Work,
        }
    }
}

/// As in `ack orders`.
pub(super) fn on_queue(verb: &str, queue: &str) -> String {
    format!("{verb} {}", general(queue)).trim_end().to_owned()
}

/// `publish`, the exchange unless it is the default one, and the routing key unless it adds nothing.
pub(super) fn publish<'a>(exchange: &'a str, routing_key: &'a str) -> Vec<&'a str> {
    let mut words = vec!["publish", exchange, routing_key];
    words.retain(|word| !word.is_empty());
    if exchange == routing_key {
        words.truncate(2);
    }
    words
}

/// The name of a queue, an exchange or a routing key, less what looks generated.
pub(super) fn general(name: &str) -> String {
    const DIRECT_REPLY: &str = "amq.rabbitmq.reply-to";
    if name.starts_with(DIRECT_REPLY) {
        return DIRECT_REPLY.to_owned();
    }
    // The broker's `amq.gen-`, and Spring's imitation of it.
    if let Some((maker, _)) = name.split_once(".gen-") {
        return format!("{maker}.gen-{{id}}");
    }
    // `WORKER@HOST.APP.pidbox`, where the host has dots of its own.
    let mailbox = name.strip_suffix(".pidbox").filter(|_| name.contains('@'));
    if let Some((_, application)) = mailbox.and_then(|rest| rest.rsplit_once('.')) {
        return format!("{{node}}.{application}.pidbox");
    }
    Vec::from_iter(name.split('.').map(general_path)).join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_brokers_and_clients_make_up_is_left_out_of_names() {
        let uuid = "3fa85f64-5717-4562-b3fc-2c963f66afa6";
        for (name, wanted) in [
            ("amq.gen-abcdefghijklmnopqrstuv", "amq.gen-{id}"),
            ("spring.gen-IsL3_x-aQ", "spring.gen-{id}"),
            ("amq.rabbitmq.reply-to.g1h2AA.x", "amq.rabbitmq.reply-to"),
            ("celery@ci.example.celery.pidbox", "{node}.celery.pidbox"),
            (
                &format!("{uuid}.reply.celery.pidbox"),
                "{id}.reply.celery.pidbox",
            ),
            (uuid, "{id}"),
            ("order.42.paid", "order.{id}.paid"),
            ("orders.v2.dead-letters", "orders.v2.dead-letters"),
        ] {
            assert_eq!(general(name), wanted);
        }
    }
}
