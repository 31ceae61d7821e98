//! A client that takes the link for its proxy. It is told that all went well, and what it sends
//! next is treated as a connection to the host that it named.

use std::io;

use bytes::Buf;
use tokio::io::AsyncWriteExt;

use super::forwarded::{Forwarded, Handover, Head};
use super::socks;
use crate::core::dialled::Dialled;
use crate::core::rewound::Rewound;
use crate::core::stream::Stream;

pub struct Proxy {
    first: Option<(Dialled, Box<dyn Stream>)>,
    handover: Handover,
}

impl Proxy {
    /// The next host that the client asks for, and the stream that is meant for it. Call it again
    /// once that stream has been dropped: one connection may ask for several hosts in turn.
    pub async fn next(&mut self) -> Option<(Dialled, Box<dyn Stream>)> {
        if let Some(client) = self.handover.take() {
            *self = Proxy::http(client).await.ok()?;
        }
        self.first.take()
    }

    pub(super) async fn socks(mut client: Rewound) -> io::Result<Proxy> {
        let dialled = socks::accept(&mut client).await?;
        Ok(Proxy::tunnel(dialled, client))
    }

    pub(super) async fn http(mut client: Rewound) -> io::Result<Proxy> {
        let head = std::future::poll_fn(|context| Head::poll(&mut client, context)).await?;
        let head = head.ok_or(io::ErrorKind::UnexpectedEof)?;
        let dialled = head.dialled.ok_or(io::ErrorKind::InvalidData)?;
        if head.is_tunnel {
            client.ahead.advance(head.length);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            return Ok(Proxy::tunnel(dialled, client));
        }
        let handover = Handover::default();
        let requests = Forwarded::new(client, dialled.clone(), handover.clone());
        Ok(Proxy {
            first: Some((dialled, Box::new(requests))),
            handover,
        })
    }

    fn tunnel(dialled: Dialled, client: Rewound) -> Proxy {
        Proxy {
            first: Some((dialled, Box::new(client))),
            handover: Handover::default(),
        }
    }
}
