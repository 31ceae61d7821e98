//! What HTTP can do, and the settings of one link, which a scenario or a test gives.

use std::sync::Arc;

use atmostonce_model::{AssumedEffects, Capabilities, Capability};

use super::pattern::Pattern;
use super::recorder::Recorder;
use super::recording::RecordedHosts;
use super::reply::Reply;
use crate::core::routing;

pub(super) const CAPABILITIES: Capabilities = Capabilities {
    assumed: Some(AssumedEffects {
        table: "http",
        requests: "POST and PATCH",
        covers,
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

/// Whether one operation's name, read as a pattern, matches that of another.
fn covers(pattern: &str, operation: &str) -> bool {
    // A name that is no pattern cannot be listed as harmless, so it must not be offered.
    let Ok(pattern) = pattern.parse::<Pattern>() else {
        return true;
    };
    let mut words = operation.splitn(3, ' ');
    let method = words.next().unwrap_or_default();
    let path = words.next().unwrap_or_default();
    pattern.matches(method, path, words.next())
}

pub type Route = routing::Route<Pattern, Reply>;

/// What a scenario says about an HTTP link.
#[derive(Debug, Clone, Default)]
pub struct Config {
    pub routes: Vec<Route>,
    /// Operations that are reads, whatever their method.
    pub harmless: Vec<Pattern>,
    /// With no routes, calls of an upstream's MCP tools are effects. For a scenario that declares
    /// none.
    pub counts_tools: bool,
    /// The upstream stands for a provider, so all its writes are effects, as a stub's are.
    pub is_mock: bool,
    /// Put before each path on its way upstream. No trailing slash.
    pub base_path: String,
    /// Replaces the `Host` header on the way upstream, for a server that is not on this machine.
    pub host: Option<String>,
    /// The upstream speaks TLS.
    pub is_https: bool,
    /// Answers in the server's place, where no route has a reply.
    pub recording: Option<Arc<RecordedHosts>>,
    /// Is given each exchange with the upstream.
    pub recorder: Option<Recorder>,
    /// A baseline that fails shows the routes that its scenario file may lack.
    pub suggests_routes: bool,
    /// The `host` to suggest with them, for a link that the scenario does not declare.
    pub automatic_host: Option<String>,
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_covers_the_operations_that_it_would_match_as_a_pattern() {
        let others = [
            "POST /a/pay",
            "POST /a/{id} pay",
            "POST /b/{id}",
            "PUT /a/1",
        ];
        let covers = super::CAPABILITIES.assumed.unwrap().covers;
        let covered = others.map(|other| covers("POST /a/{id}", other));
        assert_eq!(covered, [true, true, false, false]);
    }
}
