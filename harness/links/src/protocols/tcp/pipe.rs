//! The two ends of a connection, and the bytes between them. Whatever the link waits for, it goes
//! on reading and writing both, so neither peer is deadlocked.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::core::relay::Side;
use crate::{Gate, Stream};

const BLOCK: usize = 64 * 1024;

/// The most that is held back of one side. All but 1 MiB of it is in a file.
const MOST_HELD: u64 = 64 << 20;

/// Programs that never sleep get this long to go on with what they are saying.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// A peer that has added only a little this often is not going to pause.
const MOST_TRICKLES: u32 = 10;

/// Whose bytes are passed on. The other's are read and held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Passing {
    Neither,
    Client,
    Server,
    Both,
}

pub(super) struct Pipe {
    pub client: Side,
    pub server: Side,
    /// The client has closed its side, or the link has.
    pub has_left: Rc<Cell<bool>>,
    scratch: Vec<u8>,
}

impl Pipe {
    pub fn new(client: Box<dyn Stream>, server: Box<dyn Stream>) -> Pipe {
        Pipe {
            client: Side::new(Some(client)),
            server: Side::new(Some(server)),
            has_left: Rc::default(),
            scratch: vec![0; BLOCK],
        }
    }

    /// Nothing more can be sent either way.
    pub fn is_over(&self) -> bool {
        self.client.deaf && self.server.deaf
    }

    /// The server has said something that is still held, or will say no more.
    pub fn server_has_spoken(&self) -> bool {
        !self.server.inbox.is_empty() || self.server.ended
    }

    /// Moves bytes until `done`, which sees all that is read before it is passed on. May be dropped
    /// at any moment.
    pub async fn until(
        &mut self,
        passing: Passing,
        done: impl Fn(&Pipe) -> bool,
    ) -> io::Result<()> {
        poll_fn(|context| {
            while !done(self) {
                if !self.step(context, passing)? {
                    return Poll::Pending;
                }
            }
            Poll::Ready(Ok(()))
        })
        .await
    }

    /// Holds what one peer says until the programs have slept for `pause` with no more from it. So
    /// its writes are taken together, however TCP splits or joins them.
    pub async fn gather(
        &mut self,
        speaker: fn(&Pipe) -> &Side,
        passing: Passing,
        pause: Duration,
        gate: &Gate,
    ) -> io::Result<()> {
        let control = &gate.injector.control;
        let is_all = |pipe: &Pipe| speaker(pipe).ended || speaker(pipe).inbox.len() >= MOST_HELD;
        let mut trickles = 0;
        while trickles < MOST_TRICKLES {
            let before = speaker(self).inbox.len();
            tokio::select! {
                biased;
                result = self.until(passing, is_all) => return result,
                () = control.rest(pause) => {}
                () = control.sleep(pause + LONGEST_PAUSE) => {}
            }
            match speaker(self).inbox.len() - before {
                0 => break,
                added => trickles += u32::from(added < BLOCK as u64),
            }
        }
        Ok(())
    }

    /// Says whether anything changed.
    fn step(&mut self, context: &mut Context, passing: Passing) -> io::Result<bool> {
        let Pipe {
            client,
            server,
            scratch,
            ..
        } = self;
        let passes_client = matches!(passing, Passing::Client | Passing::Both);
        let passes_server = matches!(passing, Passing::Server | Passing::Both);
        let mut moved = passes_client && pass_on(client, server)?;
        moved |= passes_server && pass_on(server, client)?;
        moved |= server.try_write(context)?;
        moved |= client.try_write(context)?;
        moved |= is_spent(client) && server.try_finish(context);
        moved |= passes_server && is_spent(server) && client.try_finish(context);
        for (side, is_passed) in [(client, passes_client), (server, passes_server)] {
            let room = if is_passed { 1 } else { MOST_HELD };
            moved |= side.inbox.len() < room && side.try_read(context, scratch)?;
        }
        self.has_left.set(self.client.ended);
        Ok(moved)
    }
}

/// Only once the last bytes have left, so that a slow reader slows the writer.
fn pass_on(from: &mut Side, to: &mut Side) -> io::Result<bool> {
    let can = !from.inbox.is_empty() && to.outbox.is_empty();
    if can {
        from.inbox.move_all(&mut to.outbox)?;
    }
    Ok(can)
}

fn is_spent(side: &Side) -> bool {
    side.ended && side.inbox.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    use tokio::io::{AsyncWriteExt, duplex};
    use tokio::time::{Instant, sleep};

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn a_peer_that_trickles_for_ever_is_not_waited_for() {
        let [(client, _client), (server, mut trickling)] = [duplex(64), duplex(64)];
        tokio::task::spawn_local(async move {
            for _ in 0..1000 {
                trickling.write_u8(0).await.unwrap();
                sleep(Duration::from_millis(3)).await;
            }
        });
        let (pause, began) = (Duration::from_millis(10), Instant::now());
        let mut pipe = Pipe::new(Box::new(client), Box::new(server));
        let gate = crate::core::testing::gate("link", "");
        pipe.gather(|pipe| &pipe.server, Passing::Neither, pause, &gate)
            .await
            .unwrap();
        assert_eq!(began.elapsed(), pause * MOST_TRICKLES);
    }
}
