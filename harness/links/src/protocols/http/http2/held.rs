//! A reply that is held back from a caller's stream: what there is of it, and what is to follow.

use std::io;

use bytes::Bytes;
use h2::Reason;
use http::HeaderMap;

use super::forwarded::Forwarded;
use super::heads;
use super::outbound::{Outbound, Part};
use crate::Ticket;
use crate::protocols::http::grpc::{Status, StubAnswer};
use crate::protocols::http::head::RequestHead;
use crate::protocols::http::held_reply::HeldReply;
use crate::protocols::http::reply::Reply;

pub(super) struct Held {
    /// `None` if the upstream has sent no head.
    pub reply: Option<HeldReply>,
    pub rest: Rest,
}

pub(super) enum Rest {
    /// With the reply's last part, unless that was its head.
    Ended(Option<Part>),
    Upstream(Forwarded),
    /// A stub's answer to a gRPC call, which lasts for as long as its request does.
    Conversation {
        answer: Bytes,
        trailers: HeaderMap,
        status: Status,
    },
}

impl Held {
    /// A stub's reply, or one that a fault puts in place of the real one.
    pub fn of(reply: &Reply, request: &RequestHead) -> io::Result<Held> {
        if request.is_grpc() {
            return StubAnswer::of(reply, request).map(Held::of_grpc);
        }
        let reply = HeldReply::of(reply, request)?;
        let last = (!reply.head.framing.is_done()).then_some(Part::End(None));
        Ok(Held {
            reply: Some(reply),
            rest: Rest::Ended(last),
        })
    }

    fn of_grpc(answer: StubAnswer) -> Held {
        let head = heads::own_reply_head(200, answer.headers, answer.trailers.is_none());
        let mut reply = HeldReply::new(head);
        reply.mark(0, &answer.body);
        reply.body = answer.body.clone().into();
        let conversation = |trailers| Rest::Conversation {
            answer: answer.body.into(),
            trailers: heads::header_map(&trailers),
            status: answer.status,
        };
        Held {
            reply: Some(reply),
            rest: answer.trailers.map_or(Rest::Ended(None), conversation),
        }
    }

    /// Records what the stub said.
    pub fn report(&self, ticket: &Ticket) {
        self.reply
            .iter()
            .for_each(|reply| reply.head.report(ticket));
        if let Rest::Conversation { status, .. } = self.rest {
            status.report(ticket);
        }
    }

    pub fn was_refused(&self) -> bool {
        matches!(
            self.rest,
            Rest::Ended(Some(Part::Reset(Reason::REFUSED_STREAM)))
        )
    }

    pub async fn write(&self, outbound: &mut Outbound) -> io::Result<()> {
        self.write_up_to(|reply| Some(reply.body.len()), outbound)
            .await
    }

    /// With no body there is nothing to cut, and nothing is written.
    pub async fn write_cut(&self, outbound: &mut Outbound) -> io::Result<()> {
        self.write_up_to(HeldReply::middle, outbound).await
    }

    async fn write_up_to(
        &self,
        end: impl Fn(&HeldReply) -> Option<u64>,
        outbound: &mut Outbound,
    ) -> io::Result<()> {
        let Some((reply, end)) = self.reply.as_ref().and_then(|it| Some((it, end(it)?))) else {
            return Ok(());
        };
        outbound.send(Part::Head(reply.head.clone())).await?;
        reply.body.write_part(0..end, outbound.body()?).await
    }
}
