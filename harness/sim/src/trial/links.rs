//! The HTTP links, on the simulated network.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use atmostonce_links::protocols::http;
use atmostonce_links::{Gate, Upstream};
use atmostonce_trial::Runtime;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::cluster::Cluster;
use super::tasks::Tasks;
use crate::network::Node;
use crate::{Listener, Stream};

pub(super) fn open(trial: &Rc<Tasks>) {
    for (index, link) in trial.scenario.links.iter().enumerate() {
        let bind = || Listener::bind(Node::of_link(index));
        match trial.cluster.on(Node::LINKS, bind) {
            Ok(listener) => trial.cluster.spawn(accept(trial.clone(), index, listener)),
            Err(error) => trial.fail(format!("link `{}`: {error}", link.name)),
        }
    }
}

async fn accept(trial: Rc<Tasks>, index: usize, mut listener: Listener) {
    let described = &trial.scenario.links[index];
    let link = http::Link::new(described.config.clone());
    while let Ok((stream, peer)) = listener.accept().await {
        let runs = trial.runs.borrow();
        let Some(run) = runs.iter().rfind(|run| Some(run.node) == Node::of(peer)) else {
            continue;
        };
        let gate = Gate::new(&trial.context.injector, &described.name, run.as_caller());
        let link = link.clone();
        let service = described.has_service.then(|| Service {
            trial: trial.clone(),
            name: described.name.clone(),
        });
        let client = End {
            stream,
            cluster: trial.cluster.clone(),
            peer,
        };
        // An error only says how the connection ended.
        let serve = async move { drop(link.serve(gate, client, service.as_ref()).await) };
        trial.cluster.spawn(serve);
    }
}

struct Service {
    trial: Rc<Tasks>,
    name: String,
}

impl Upstream for Service {
    type Stream = End;

    /// Waits while the service is being started again.
    async fn connect(&self) -> io::Result<End> {
        let Service { trial, name } = self;
        trial.context.readiness.until_ready(name).await;
        let latest = trial.runs().into_iter().rfind(|run| run.process == *name);
        let peer = latest.ok_or(io::ErrorKind::ConnectionRefused)?.address;
        Ok(End {
            stream: Stream::connect(peer).await?,
            cluster: trial.cluster.clone(),
            peer,
        })
    }
}

/// A link's end of a connection.
struct End {
    stream: Stream,
    cluster: Rc<Cluster>,
    peer: SocketAddr,
}

impl atmostonce_links::Stream for End {
    fn reset_on_close(&self) {
        self.cluster.network.borrow_mut().reset_on_close(self.peer);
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
