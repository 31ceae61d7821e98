//! A machine whose workers are entries in the trial's state, so that they outlive a broker's crash
//! as real ones do.

use std::io;
use std::time::Duration;

use atmostonce_sim::Host;
use subject_broker::{Capture, Digest, Ending, Extent, Machine, Name, Order, Outcome, Stream};
use tokio::time::sleep;

use crate::world::World;

pub const OUTPUT: &[u8] = b"output";

#[derive(Clone, Copy, PartialEq)]
pub enum Worker {
    RunsUntil(Duration),
    Stopped,
    Dead,
    Discarded,
}

/// It does nothing against a second launch, which it counts as a second `x`.
pub struct Simulated(pub Host<World>);

impl Simulated {
    fn worker(&self, id: &Digest) -> Option<Worker> {
        self.0.state().workers().get(id).copied()
    }
}

impl Machine for Simulated {
    fn now(&self) -> i64 {
        self.0.elapsed().as_millis().try_into().unwrap()
    }

    fn root_id(&self) -> &str {
        "only"
    }

    /// Room costs nothing here, so there is none to clean up.
    async fn reserved(&self) -> io::Result<Vec<Digest>> {
        Ok(Vec::new())
    }

    async fn reserve(&self, _: &Digest, _: &Name) -> io::Result<()> {
        Ok(())
    }

    /// The command is the number of milliseconds that it takes.
    async fn launch(&self, id: &Digest, order: &Order) -> io::Result<()> {
        self.0.point("launch").await.map_err(io::Error::other)?;
        let end =
            self.0.elapsed() + Duration::from_millis(order.arguments.command.parse().unwrap());
        self.0.state().mark(&order.workspace);
        self.0
            .state()
            .workers()
            .insert(id.clone(), Worker::RunsUntil(end));
        Ok(())
    }

    async fn wait(&self, id: &Digest) -> io::Result<Ending> {
        let stdout = Capture::complete(OUTPUT);
        let stderr = Capture::complete(b"");
        loop {
            match self.worker(id) {
                None => return Ok(Ending::not_started("no worker was launched")),
                Some(Worker::RunsUntil(end)) if end <= self.0.elapsed() => {
                    return Ok(Ending {
                        outcome: Outcome::Exited { code: 0 },
                        stdout,
                        stderr,
                        contained: true,
                    });
                }
                Some(Worker::RunsUntil(end)) => sleep(end - self.0.elapsed()).await,
                Some(Worker::Stopped) => sleep(Duration::from_secs(5)).await,
                Some(Worker::Dead | Worker::Discarded) => {
                    let stdout = Capture {
                        extent: Extent::Partial {
                            open_from: stdout.length,
                        },
                        ..stdout
                    };
                    return Ok(Ending {
                        outcome: Outcome::Unknown,
                        stdout,
                        stderr,
                        contained: false,
                    });
                }
            }
        }
    }

    async fn cancel(&self, _: &Digest) -> io::Result<()> {
        Ok(())
    }

    async fn kill(&self, id: &Digest) -> io::Result<()> {
        self.0.state().workers().insert(id.clone(), Worker::Dead);
        Ok(())
    }

    async fn survivors(&self, _: &Digest, _: &Name) -> io::Result<Vec<i32>> {
        Ok(Vec::new())
    }

    async fn read(
        &self,
        id: &Digest,
        stream: Stream,
        offset: u64,
        size: usize,
    ) -> io::Result<Option<Vec<u8>>> {
        let spooled = stream == Stream::Stdout
            && self
                .worker(id)
                .is_some_and(|worker| worker != Worker::Discarded);
        Ok(OUTPUT
            .get(offset as usize..offset as usize + size)
            .filter(|_| spooled)
            .map(Vec::from))
    }

    async fn discard(&self, id: &Digest) -> io::Result<()> {
        self.0
            .state()
            .workers()
            .insert(id.clone(), Worker::Discarded);
        Ok(())
    }
}
