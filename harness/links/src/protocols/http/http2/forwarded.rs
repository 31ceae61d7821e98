//! One stream to the upstream. Each half may be dropped at any moment, and go on later from where
//! it was. Dropping both cancels the stream.

use std::io;

use bytes::{Buf, Bytes};
use h2::client::ResponseFuture;
use h2::{Reason, RecvStream};
use tokio::io::AsyncWriteExt;

use super::heads;
use super::inbound::Inbound;
use super::outbound::Part;
use super::servers::Servers;
use super::window::{self, Writer};
use crate::protocols::http::config::Config;
use crate::protocols::http::request::{Incoming, Request};

const BLOCK: u64 = 64 * 1024;

pub(super) struct Forwarded {
    pub upload: Upload,
    pub download: Download,
}

pub(super) struct Upload {
    /// `None` once the request has ended.
    writer: Option<Writer>,
    /// How much of the kept body has been taken.
    taken: u64,
    unsent: Bytes,
}

pub(super) enum Download {
    Head(ResponseFuture),
    Body(RecvStream),
}

impl Forwarded {
    pub async fn open(
        servers: &Servers<'_>,
        request: &Request<'_>,
        config: &Config,
    ) -> io::Result<Forwarded> {
        let head = &request.head;
        let has_ended = head.framing.is_done();
        let sent = servers.send(heads::request(head, config)?, has_ended, head.is_grpc());
        let (reply, body) = sent.await?;
        let upload = Upload {
            writer: (!has_ended).then(|| Writer(body)),
            taken: 0,
            unsent: Bytes::new(),
        };
        let download = Download::Head(reply);
        Ok(Forwarded { upload, download })
    }
}

impl Upload {
    pub fn has_ended(&self) -> bool {
        self.writer.is_none()
    }

    /// Sends what was kept of the request, and then the rest as it comes. With `keep`, that is kept
    /// too. Fails if either side has broken the stream off.
    pub async fn run(
        &mut self,
        inbound: &mut Inbound<'_>,
        body: &mut Incoming,
        keep: bool,
    ) -> io::Result<()> {
        while let Some(writer) = &mut self.writer {
            if !self.unsent.is_empty() {
                let count = writer.write(&self.unsent).await?;
                self.unsent.advance(count);
            } else if self.taken < body.kept.len() {
                let mut block = Vec::new();
                let part = self.taken..self.taken + BLOCK;
                body.kept.write_part(part, &mut block).await?;
                self.taken += block.len() as u64;
                self.unsent = block.into();
            } else {
                match inbound.next(body).await? {
                    Some(bytes) if keep => body.kept.push(&bytes)?,
                    Some(bytes) => self.unsent = bytes,
                    None => {
                        writer.end(inbound.trailers.clone())?;
                        self.writer = None;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Download {
    pub async fn next(&mut self) -> Part {
        let has_begun = matches!(self, Download::Body(_));
        self.read().await.unwrap_or_else(|error| {
            // Only the streams that come after the last one named in a GOAWAY fail with it.
            let was_refused = error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM);
            match error.reason().filter(|_| error.is_remote()) {
                Some(_) if was_refused && has_begun => Part::Lost,
                Some(_) if was_refused => Part::Reset(Reason::REFUSED_STREAM),
                Some(reason) => Part::Reset(reason),
                None => Part::Lost,
            }
        })
    }

    async fn read(&mut self) -> Result<Part, h2::Error> {
        match self {
            Download::Head(reply) => {
                let (parts, body) = reply.await?.into_parts();
                let head = heads::reply_head(&parts, body.is_end_stream());
                *self = Download::Body(body);
                Ok(Part::Head(head))
            }
            Download::Body(body) => match window::read(body).await? {
                Some(bytes) => Ok(Part::Data(bytes)),
                None => Ok(Part::End(body.trailers().await?)),
            },
        }
    }
}
