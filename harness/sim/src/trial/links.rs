//! The HTTP links, on the simulated network.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use atmostonce_links::protocols::http;
use atmostonce_links::{Gate, Upstream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Trial;
use crate::network::Node;
use crate::{Listener, Stream};

pub(super) fn open(trial: &Rc<Trial>) {
    for (index, link) in trial.scenario.links.iter().enumerate() {
        let bound = Listener::bind(Node::of_link(index))
            .map_err(|error| format!("link `{}`: {error}", link.name));
        if let Some(listener) = trial.or_break(bound) {
            trial.spawn(accept(trial.clone(), index, listener));
        }
    }
}

async fn accept(trial: Rc<Trial>, index: usize, mut listener: Listener) {
    let described = &trial.scenario.links[index];
    let link = http::Link::new(described.config.clone());
    while let Ok((stream, peer)) = listener.accept().await {
        let run = trial
            .runs
            .borrow()
            .iter()
            .rfind(|run| Some(run.node) == Node::of(peer))
            .cloned();
        let Some(run) = run else { continue };
        let (gate, link) = (
            Gate::new(&trial.injector, &described.name, trial.caller(&run)),
            link.clone(),
        );
        let service = described.service.map(|process| Service {
            trial: trial.clone(),
            process,
        });
        let client = End {
            stream,
            trial: trial.clone(),
            peer,
        };
        // An error only says how the connection ended.
        trial.spawn(async move { drop(link.serve(gate, client, service.as_ref()).await) });
    }
}

struct Service {
    trial: Rc<Trial>,
    process: usize,
}

impl Upstream for Service {
    type Stream = End;

    /// Waits while the service is being started again.
    async fn connect(&self) -> io::Result<End> {
        let address = || self.trial.addresses.borrow()[self.process];
        self.trial.until(|| address().is_some()).await;
        let peer = address().ok_or(io::ErrorKind::ConnectionRefused)?;
        Ok(End {
            stream: Stream::connect(peer).await?,
            trial: self.trial.clone(),
            peer,
        })
    }
}

/// A link's end of a connection.
struct End {
    stream: Stream,
    trial: Rc<Trial>,
    peer: SocketAddr,
}

impl atmostonce_links::Stream for End {
    fn reset_on_close(&self) {
        self.trial.network.borrow_mut().reset_on_close(self.peer);
    }
}

impl AsyncRead for End {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for End {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
