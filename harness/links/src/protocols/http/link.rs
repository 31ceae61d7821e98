//! Serves a caller's connection: reads each request, and has it carried through its point.

use std::io;
use std::rc::Rc;

use tokio::io::AsyncWriteExt;

use super::config::Config;
use super::exchange::HttpExchange;
use super::head::{NoRequest, RequestHead};
use super::request::Request;
use super::state::LinkState;
use super::wire::{self, Wire};
use crate::{Flow, Gate, Stream, Upstream, carry};

/// One link in one trial. All its connections share it.
pub struct Link(pub(super) LinkState);

impl Link {
    pub fn new(config: Config) -> Rc<Link> {
        Rc::new(Link(LinkState {
            config,
            ..LinkState::default()
        }))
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
            if head.expects_continue() && !head.framing.is_done() {
                let interim = b"HTTP/1.1 100 Continue\r\n\r\n";
                client.stream.write_all(interim).await?;
            }
            let has_upstream = upstream.is_some();
            let request = Request::read(head, &mut client, &self.0, has_upstream, &gate).await?;
            let operation = request.operation(has_upstream);
            let mut exchange =
                HttpExchange::new(&self.0, &gate, request, &mut client, upstream, &mut server);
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
