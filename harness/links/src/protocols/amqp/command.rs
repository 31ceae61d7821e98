//! Reads frames into commands: a method, with its content if it has some. Every byte is kept as it
//! came, so a command that is not understood still passes.

use std::collections::HashMap;
use std::io;

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame, parse_frame};
use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::basic::AMQPProperties;
use amq_protocol::protocol::constants::{
    FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD,
};
use xxhash_rust::xxh3::Xxh3Default;

use crate::core::relay::Queue;

/// A frame's type, channel and size.
const HEAD: usize = 7;
/// RabbitMQ's own limit is 128 KiB, unless it is set otherwise.
const LARGEST_FRAME: usize = 16 << 20;
/// A longer body is only hashed.
const LARGEST_READ_BODY: u64 = 1 << 20;
/// The ids of `basic.publish`, `return`, `deliver` and `get-ok`.
const WITH_CONTENT: [[u8; 4]; 4] = [
    [0, 60, 0, 40],
    [0, 60, 0, 50],
    [0, 60, 0, 60],
    [0, 60, 0, 71],
];

pub(super) const HEARTBEAT: [u8; 8] = [FRAME_HEARTBEAT, 0, 0, 0, 0, 0, 0, FRAME_END];

pub(super) struct Command {
    pub channel: u16,
    /// `None` for a heartbeat, and for what only the other side can judge.
    pub method: Option<AMQPClass>,
    /// Empty unless the method has some.
    pub content: Content,
    first_frame: Vec<u8>,
    later_frames: Queue,
}

#[derive(Default)]
pub(super) struct Content {
    /// `None` if they cannot be read, as when an id is not text.
    pub properties: Option<AMQPProperties>,
    /// The header frame's payload.
    pub header: Vec<u8>,
    /// `None` if it is too long to be looked into.
    pub body: Option<Vec<u8>>,
    pub body_hash: u64,
}

impl Command {
    pub fn of(channel: u16, method: AMQPClass) -> io::Result<Command> {
        let frame = AMQPFrame::Method(channel, method.clone());
        let written = gen_frame(&frame)(WriteContext::from(Vec::new()));
        let written = written.map_err(|error| invalid(format!("cannot write a frame: {error}")))?;
        Ok(Command::new(channel, Some(method), written.write))
    }

    fn new(channel: u16, method: Option<AMQPClass>, first_frame: Vec<u8>) -> Command {
        Command {
            channel,
            method,
            content: Content::default(),
            first_frame,
            later_frames: Queue::default(),
        }
    }

    pub fn is_heartbeat(&self) -> bool {
        self.first_frame == HEARTBEAT
    }

    /// Has the broker return this `basic.publish` if no queue takes it. The flag is the lowest bit
    /// of the method's last byte.
    pub fn make_mandatory(&mut self) {
        if let [.., flags, _end] = &mut self.first_frame[..] {
            *flags |= 1;
        }
    }

    pub fn move_to(mut self, queue: &mut Queue) -> io::Result<()> {
        queue.push(&self.first_frame)?;
        // `move_all` would swap the buffers, under a TLS write that may be half done.
        self.later_frames.move_some(u64::MAX, queue)
    }
}

/// What a peer has sent is not AMQP. It ends the trial.
pub(super) fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

/// One direction of a connection, from after the protocol header.
#[derive(Default)]
pub(super) struct Decoder {
    frame: Vec<u8>,
    /// By channel, since the frames of different channels may alternate.
    unfinished: HashMap<u16, Unfinished>,
}

struct Unfinished {
    command: Command,
    /// `None` until the header has come.
    body_left: Option<u64>,
    hasher: Box<Xxh3Default>,
}

impl Decoder {
    /// Takes from the queue up to the end of a command, or all that there is.
    pub fn next(&mut self, from: &mut Queue) -> io::Result<Option<Command>> {
        while let Some(frame) = self.next_frame(from)? {
            if let Some(command) = self.add(frame)? {
                return Ok(Some(command));
            }
        }
        Ok(None)
    }

    fn next_frame(&mut self, from: &mut Queue) -> io::Result<Option<Vec<u8>>> {
        loop {
            let length = frame_length(&self.frame)?;
            if self.frame.len() == length {
                if self.frame.last() != Some(&FRAME_END) {
                    return Err(invalid("an AMQP frame does not end where its size says"));
                }
                return Ok(Some(std::mem::take(&mut self.frame)));
            }
            let used = from.front().len().min(length - self.frame.len());
            if used == 0 {
                return Ok(None);
            }
            self.frame.extend_from_slice(&from.front()[..used]);
            from.consume(used)?;
        }
    }

    fn add(&mut self, frame: Vec<u8>) -> io::Result<Option<Command>> {
        let channel = u16::from_be_bytes([frame[1], frame[2]]);
        if let Some(mut unfinished) = self.unfinished.remove(&channel) {
            unfinished.add(&frame)?;
            if unfinished.body_left == Some(0) {
                return Ok(Some(unfinished.finish()));
            }
            self.unfinished.insert(channel, unfinished);
            return Ok(None);
        }
        let is_method = frame[0] == FRAME_METHOD;
        let method = match is_method.then(|| parse_frame(&frame[..])) {
            Some(Ok((_, AMQPFrame::Method(_, method)))) => Some(method),
            _ => None,
        };
        let starts_so = |ids: &[u8; 4]| payload(&frame).starts_with(ids);
        if !is_method || !WITH_CONTENT.iter().any(starts_so) {
            return Ok(Some(Command::new(channel, method, frame)));
        }
        if method.is_none() {
            // It would otherwise pass unjudged.
            let why = "the exchange and routing key of an AMQP message cannot be read as UTF-8";
            return Err(invalid(why));
        }
        let unfinished = Unfinished {
            command: Command::new(channel, method, frame),
            body_left: None,
            hasher: Box::default(),
        };
        self.unfinished.insert(channel, unfinished);
        Ok(None)
    }
}

impl Unfinished {
    fn add(&mut self, frame: &[u8]) -> io::Result<()> {
        self.command.later_frames.push(frame)?;
        let content = &mut self.command.content;
        let payload = payload(frame);
        let size = payload.get(4..).and_then(<[u8]>::first_chunk);
        let left = match (frame[0], self.body_left, size) {
            (FRAME_HEADER, None, Some(size)) => {
                let size = u64::from_be_bytes(*size);
                if let Ok((_, AMQPFrame::Header(_, header))) = parse_frame(frame) {
                    content.properties = Some(header.properties);
                }
                content.header = payload.to_vec();
                content.body = (size <= LARGEST_READ_BODY).then(Vec::new);
                size
            }
            (FRAME_BODY, Some(left), _) if payload.len() as u64 <= left => {
                self.hasher.update(payload);
                if let Some(body) = &mut content.body {
                    body.extend_from_slice(payload);
                }
                left - payload.len() as u64
            }
            // The content is broken off, as when threads share a channel. The broker objects to
            // that itself, and takes nothing.
            _ => {
                self.command.method = None;
                0
            }
        };
        self.body_left = Some(left);
        Ok(())
    }

    fn finish(mut self) -> Command {
        self.command.content.body_hash = self.hasher.digest();
        self.command
    }
}

/// How much must be read of a frame that starts so: all of it, or else its head.
fn frame_length(start: &[u8]) -> io::Result<usize> {
    let Some([kind, _, _, size @ ..]) = start.first_chunk::<HEAD>() else {
        return Ok(HEAD);
    };
    if ![FRAME_METHOD, FRAME_HEADER, FRAME_BODY, FRAME_HEARTBEAT].contains(kind) {
        return Err(invalid(format!("AMQP 0-9-1 has no frame of type {kind}")));
    }
    match u32::from_be_bytes(*size) as usize {
        size if size > LARGEST_FRAME => Err(invalid(format!(
            "an AMQP frame of {size} bytes is over the limit of 16 MiB; lower `frame_max`"
        ))),
        size => Ok(HEAD + size + 1),
    }
}

/// Of a whole frame.
fn payload(frame: &[u8]) -> &[u8] {
    &frame[HEAD..frame.len() - 1]
}
