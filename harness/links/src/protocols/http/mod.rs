//! The HTTP/1.1 link: a stub, or a proxy that changes no byte it need not.

mod acceptance;
mod body;
mod dialect;
mod document;
mod encoding;
mod exchange;
mod faulted_writes;
mod framing;
mod graphql;
mod head;
mod key;
mod meaning;
mod multipart;
#[cfg(feature = "live")]
mod protocol;
mod provider;
mod relay;
mod reply;
mod request;
mod route;
mod stub;
#[cfg(feature = "live")]
mod table;
mod template;
#[cfg(test)]
mod tests;
mod wire;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

#[cfg(feature = "live")]
pub(crate) use protocol::HttpProtocol;
pub use route::{Body, Dedupe, Pattern, Reply, Route};
pub use template::Template;

use self::exchange::HttpExchange;
use self::faulted_writes::{FaultedWrites, Write};
use self::head::{NoRequest, RequestHead};
use self::provider::Provider;
use self::request::Request;
use self::wire::Wire;
use crate::{Flow, Gate, Stream, Upstream, carry};
use atmostonce_model::{Capabilities, Capability};

const CAPABILITIES: Capabilities = Capabilities {
    assumed: Some(atmostonce_model::AssumedEffects {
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
    pattern.matches(method, path, words.next()).is_some()
}

/// What a scenario says about an HTTP link.
#[derive(Debug, Clone, Default)]
pub struct Config {
    pub routes: Vec<Route>,
    /// Operations that are reads, whatever their method.
    pub harmless: Vec<Pattern>,
    /// With no routes, calls of an upstream's MCP tools are effects. For a scenario that declares
    /// none.
    pub counts_tools: bool,
    /// Put before each path on its way upstream. No trailing slash.
    pub base_path: String,
    /// Replaces the `Host` header on the way upstream, for a server that is not on this machine.
    pub host: Option<String>,
}

/// One link in one trial. All its connections share it.
pub struct Link {
    config: Config,
    provider: RefCell<Provider>,
    faulted_writes: RefCell<FaultedWrites>,
}

impl Link {
    pub fn new(config: Config) -> Rc<Link> {
        Rc::new(Link {
            config,
            provider: RefCell::default(),
            faulted_writes: RefCell::default(),
        })
    }

    /// Serves one connection until either side closes it. Without an upstream the link is a stub.
    pub async fn serve<U: Upstream>(
        &self,
        gate: Gate,
        client: impl Stream,
        upstream: Option<&U>,
    ) -> io::Result<()> {
        let mut client = Wire::new(client);
        let mut server: Option<Wire<U::Stream>> = None;
        // An HTTP client may open a connection long before it needs it, so silence is only noted.
        let silence = async || {
            gate.hint_at_silence("HTTP").await;
            std::future::pending().await
        };
        let mut is_first = true;
        loop {
            let head = tokio::select! {
                biased;
                head = RequestHead::read(&mut client) => head,
                // A server that closes an idle connection has closed the caller's.
                () = wire::closed_while_idle(server.as_mut()) => return Ok(()),
                never = silence(), if std::mem::take(&mut is_first) => never,
            };
            let head = match head {
                Ok(head) => head,
                Err(NoRequest::Closed) => return Ok(()),
                Err(NoRequest::Foreign(why)) => {
                    gate.refuse(&why);
                    return Ok(());
                }
            };
            let is_repeat = self.faulted_writes.borrow().has(Write::of(&gate, &head));
            let request = Request::read(
                head,
                &mut client,
                self,
                (upstream.is_some(), is_repeat),
                &gate,
            )
            .await?;
            let operation = request.operation(upstream.is_some());
            let mut exchange =
                HttpExchange::new(self, &gate, request, &mut client, upstream, &mut server);
            if carry(&gate, operation, &mut exchange).await? == Flow::Closed {
                return Ok(());
            }
            if !exchange.keeps_alive() {
                client.close().await;
                return Ok(());
            }
        }
    }
}
