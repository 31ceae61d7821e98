//! Takes the go-betweens' connections, and gives the protocol one [`Child`] for each start.

use std::io;
use std::rc::Rc;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::child::{Child, Expected, Pipe};
use super::message::{self, Greeting, Invocation};
use crate::{Accepted, Gate, Handler, LocalFuture, Peer, Stream};

/// More than the kernel lets a program's arguments be, with all of them escaped.
const LONGEST_LINE: u64 = 48 * 1024 * 1024;

/// One link in one trial, of a protocol whose links are programs.
pub(crate) trait ProgramHandler {
    /// Serves one start of the program, up to [`Child::end`].
    async fn serve(&self, gate: &Gate, child: &Child<'_>) -> io::Result<()>;
}

pub(crate) struct ProgramLink<H> {
    handler: H,
    expected: Expected,
}

impl<H: ProgramHandler> ProgramLink<H> {
    pub fn new(handler: H) -> Rc<ProgramLink<H>> {
        Rc::new(ProgramLink {
            handler,
            expected: Expected::default(),
        })
    }

    async fn take(&self, gate: Gate, connection: Box<dyn Stream>) -> io::Result<()> {
        let mut pipe = BufReader::new(connection);
        match receive(&mut pipe).await {
            Some(Greeting::Started(invocation)) => return self.start(gate, invocation, pipe).await,
            Some(Greeting::Channel { pid, channel }) => {
                if let Some(waiting) = self.expected.borrow_mut().remove(&(pid, channel)) {
                    let _ = waiting.send(pipe);
                }
            }
            None => {}
        }
        Ok(())
    }

    async fn start(&self, mut gate: Gate, invocation: Invocation, pipe: Pipe) -> io::Result<()> {
        // Faults that strike a process are meant for the caller, and not for the go-between.
        gate.caller.peer = Peer::Pid(invocation.caller);
        let (reports, orders) = tokio::io::split(pipe);
        let child = Child {
            invocation,
            orders: orders.into(),
            life: Default::default(),
            expected: &self.expected,
        };
        let listen = async {
            let mut reports = BufReader::new(reports);
            while let Some(ended) = receive(&mut reports).await {
                child.life.send_modify(|life| life.ended = Some(ended));
            }
            child.life.send_modify(|life| life.is_gone = true);
        };
        let serve = async {
            let served = self.handler.serve(&gate, &child).await;
            let _ = child.orders.lock().await.shutdown().await;
            served
        };
        tokio::join!(biased; listen, serve).1
    }
}

impl<H: ProgramHandler> Handler for ProgramLink<H> {
    fn serve<'a>(&'a self, accepted: Accepted<'a>) -> LocalFuture<'a, io::Result<()>> {
        Box::pin(self.take(accepted.gate, accepted.client))
    }
}

pub(super) async fn receive<T: serde::de::DeserializeOwned>(
    pipe: &mut (impl AsyncBufRead + Unpin),
) -> Option<T> {
    let mut line = Vec::new();
    let mut bounded = pipe.take(LONGEST_LINE);
    bounded.read_until(b'\n', &mut line).await.ok()?;
    message::decode(&line)
}
