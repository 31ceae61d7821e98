//! Plays both sides of a conversation to a codec, with no connection.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Awaits, Codec, Described, Queue, Refusal, Request, Unspoken};

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// The sizes of the pieces that a stream arrives in, used round and round.
pub(crate) fn cuts() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..3_usize, 1..40_usize], 1..12)
}

/// `bytes` with some of them overwritten.
fn damaged(bytes: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![
        any::<u8>(),
        Just(0),
        Just(0xFE),
        Just(0xFF),
        Just(b'9'),
        Just(b'-')
    ];
    prop::collection::vec((0..bytes.len(), byte), 0..4).prop_map(move |changes| {
        let mut bytes = bytes.clone();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        bytes
    })
}

/// What a caller and its server say: mostly one of these conversations, damaged, and else any
/// bytes.
fn noise(conversations: Vec<(Vec<u8>, Vec<u8>)>) -> impl Strategy<Value = (Vec<u8>, Vec<u8>)> {
    let either = |bytes| prop_oneof![4 => damaged(bytes), 1 => any::<Vec<u8>>()];
    prop::sample::select(conversations)
        .prop_flat_map(move |(caller, server)| (either(caller), either(server)))
}

/// Fails if noise makes the protocol panic, loop, or give a name that no plan can hold.
pub(crate) fn fuzz<P: Codec>(codec: fn() -> P, conversations: Vec<(Vec<u8>, Vec<u8>)>) {
    let cases = (noise(conversations), cuts(), any::<bool>());
    proptest!(seeded(1500), |(((caller, server), cuts, refusing) in cases)| {
        let mut bench = Bench::new(codec(), cuts);
        _ = bench.endure(&caller, &server, refusing);
        bench.assert_names_are_plain();
    });
}

pub(crate) struct Bench<P> {
    pub codec: P,
    cuts: std::iter::Cycle<std::vec::IntoIter<usize>>,
    request: Queue,
    pub points: Vec<Described>,
    pub to_server: Queue,
    pub to_caller: Vec<u8>,
}

impl<P: Codec> Bench<P> {
    pub fn new(codec: P, cuts: Vec<usize>) -> Self {
        let (request, to_server) = Default::default();
        Bench {
            codec,
            cuts: cuts.into_iter().cycle(),
            request,
            points: Vec::new(),
            to_server,
            to_caller: Vec::new(),
        }
    }

    fn piece<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[..bytes.len().min(self.cuts.next().unwrap_or(usize::MAX))]
    }

    /// Reads up to the end of a request, and returns what is left.
    fn read<'a>(&mut self, mut bytes: &'a [u8]) -> Result<(Request, &'a [u8]), Unspoken> {
        loop {
            let piece = self.piece(bytes);
            let (used, request) = self.codec.read_request(piece)?;
            assert!(
                used > 0 || piece.is_empty() || request != Request::Partial,
                "no progress"
            );
            self.request.push(bytes.split_off(..used).unwrap()).unwrap();
            match &request {
                Request::Partial if !bytes.is_empty() => continue,
                Request::Partial => {}
                Request::Whole(point) => self.points.extend(point.clone()),
                Request::Declined(reply) | Request::StartsTls(reply) => {
                    self.request.clear();
                    self.to_caller.extend_from_slice(reply);
                }
            }
            return Ok((request, bytes));
        }
    }

    /// The caller says this, which must end a request with its last byte. The request is not sent
    /// yet.
    pub fn receive(&mut self, bytes: &[u8]) -> Request {
        assert_eq!(self.codec.awaits(), Awaits::Nobody);
        let (request, rest) = self.read(bytes).unwrap();
        assert!(
            request != Request::Partial && rest.is_empty(),
            "{request:?} with {} bytes left",
            rest.len()
        );
        request
    }

    pub fn request(&mut self, bytes: &[u8]) {
        if let Request::Whole(_) = self.receive(bytes) {
            self.codec
                .send(&mut self.request, &mut self.to_server)
                .unwrap();
        }
    }

    /// The server says this, and must be awaited up to its last byte.
    pub fn reply(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            assert_ne!(
                self.codec.awaits(),
                Awaits::Nobody,
                "over with {} bytes left",
                bytes.len()
            );
            self.hear(&mut bytes).unwrap();
        }
    }

    /// A request and its whole reply.
    pub fn exchange(&mut self, request: &[u8], reply: &[u8]) {
        self.request(request);
        self.reply(reply);
        assert_eq!(
            self.codec.awaits(),
            Awaits::Nobody,
            "not over after {}",
            reply.escape_ascii()
        );
    }

    /// The server says this unasked.
    pub fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            self.hear(&mut bytes).unwrap();
        }
    }

    /// The caller says this, and must be awaited up to its last byte.
    pub fn input(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            assert_eq!(self.codec.awaits(), Awaits::Caller);
            self.forward(&mut bytes).unwrap();
        }
        assert_ne!(self.codec.awaits(), Awaits::Caller);
    }

    fn hear(&mut self, bytes: &mut &[u8]) -> Result<(), Unspoken> {
        let piece = self.piece(bytes);
        let used = self.codec.read_reply(piece, &mut self.to_caller)?;
        assert!(!bytes.split_off(..used).unwrap().is_empty(), "no progress");
        Ok(())
    }

    fn forward(&mut self, bytes: &mut &[u8]) -> Result<(), Unspoken> {
        let piece = self.piece(bytes);
        let used = self.codec.read_input(piece)?;
        assert!(used > 0, "no progress");
        self.to_server
            .push(bytes.split_off(..used).unwrap())
            .unwrap();
        Ok(())
    }

    /// One step of refusing the request that was received. Returns what it sends, and whether more
    /// steps follow.
    pub fn refuse(&mut self, why: Refusal, step: usize) -> (Vec<u8>, bool) {
        let mut sent = Queue::default();
        let more = self
            .codec
            .refuse(why, step, &mut self.request, &mut sent)
            .unwrap();
        if !more {
            self.request.clear();
        }
        (sent.drain(), more)
    }

    pub fn names(&self) -> Vec<&str> {
        self.points.iter().map(|point| &*point.name).collect()
    }

    /// The indexes of the points that repeat an earlier one.
    pub fn repeats(&self) -> Vec<usize> {
        let all: Vec<_> = self
            .points
            .iter()
            .map(|point| (point.shape, &point.values.words))
            .collect();
        (0..all.len())
            .filter(|&at| all[..at].contains(&all[at]))
            .collect()
    }

    /// Gives any bytes to whichever decoder is due, until they run out or are rejected. With
    /// `refusing`, every write is refused.
    pub fn endure(
        &mut self,
        mut caller: &[u8],
        mut server: &[u8],
        refusing: bool,
    ) -> Result<(), Unspoken> {
        let mut step = None;
        loop {
            match (self.codec.awaits(), step) {
                (Awaits::Server, _) if !server.is_empty() => self.hear(&mut server)?,
                (Awaits::Caller, _) if !caller.is_empty() => self.forward(&mut caller)?,
                (Awaits::Nobody, Some(now)) => {
                    assert!(now < 8, "the refusal does not end");
                    step = self.refuse(Refusal::ReadOnly, now).1.then_some(now + 1);
                }
                (Awaits::Nobody, None) => match self.read(caller)? {
                    (Request::Partial, _) => return Ok(()),
                    (Request::Declined(_) | Request::StartsTls(_), rest) => caller = rest,
                    (Request::Whole(point), rest) => {
                        caller = rest;
                        if refusing && point.is_some_and(|point| point.write) {
                            step = Some(0);
                        } else {
                            self.codec
                                .send(&mut self.request, &mut self.to_server)
                                .unwrap();
                        }
                    }
                },
                _ => return Ok(()),
            }
        }
    }

    /// Every name can stand in a plan and be read back.
    fn assert_names_are_plain(&self) {
        for name in self.names() {
            let point: atmostonce_model::Point = format!("db {name} #1").parse().unwrap();
            assert_eq!(point.operation, name);
            assert!(
                name.len() < 500 && !name.contains(char::is_control),
                "{name:?}"
            );
        }
    }
}
