//! One MySQL connection, as the relay sees it: its requests, replies and refusals.

use std::io;

use atmostonce_model::{Answer, Capabilities};

use super::commands::{Commands, QUERY, RESET};
use super::dialect::redirect;
use super::handshake::Flags;
use super::packet::{self, Framer, HEADER};
use super::parameters::query_text;
use super::refusal::{
    COMMIT, CONFLICT, COPY, DROP_COPY, END_XA, Error, IN_READ_ONLY_TRANSACTION, READ_ONLY, REPLICA,
    ROLLBACK, Step, WRITABLE_AGAIN, WRITABLE_ONCE, failing_inside,
};
use super::replies::{self, Next, Replies};
use crate::core::relay::{Awaits, Codec, Described, Queue, Refusal, Request, Unspoken};
use crate::protocols::sql::{Catalog, Moment, Replica, Target, Unit};

/// An error is shorter than this.
const LONGEST_ERROR: usize = 1024;

pub(super) struct Mysql {
    from_caller: Framer,
    from_server: Framer,
    pub agreed: Flags,
    pub commands: Commands,
    replies: Replies,
    /// How the reply to the request that was read last begins. `None` before the first.
    expected: Option<Next>,
    /// The sequence number that the caller expects of that reply.
    pub sequence: u8,
    /// That request, if it is a point.
    unit: Option<Unit<usize>>,
    /// How it is being refused.
    steps: Vec<Step>,
    showing: Showing,
    /// The start of a packet that may have to be reworded.
    kept_back: Vec<u8>,
    /// The answer that the caller saw, once the link has sent more commands.
    shown: Option<Answer>,
}

/// What the caller sees of the server's packets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Showing {
    All,
    Nothing,
    /// The next one, numbered as the reply to the caller's own command.
    Renumbered,
    /// All, with this in place of the error of a read-only transaction.
    Reworded(Error),
}

impl Mysql {
    pub fn new(catalog: Catalog) -> Self {
        Mysql {
            from_caller: Framer::default(),
            from_server: Framer::default(),
            agreed: Flags::default(),
            commands: Commands::new(catalog),
            replies: Replies::default(),
            expected: None,
            sequence: 0,
            unit: None,
            steps: Vec::new(),
            showing: Showing::All,
            kept_back: Vec::new(),
            shown: None,
        }
    }

    fn signal(
        &mut self,
        why: Refusal,
        number: usize,
        request: &mut Queue,
        server: &mut Queue,
    ) -> io::Result<bool> {
        if number == 0 {
            self.steps = self
                .unit
                .take()
                .map(|unit| self.plan(why, &unit))
                .unwrap_or_default();
        }
        let Some(step) = self.steps.get(number).cloned() else {
            return self.send(request, server).map(|()| false);
        };
        if number > 0
            && matches!(
                self.steps[number - 1],
                Step::Signal(..) | Step::Request(_) | Step::CallCopy
            )
        {
            self.shown = Some(self.replies.answer());
        }
        self.showing = Showing::Nothing;
        let command = match step {
            Step::Withhold => self
                .commands
                .withhold(request, self.agreed)
                .map(|id| packet::build(0, &[&[RESET], &id.to_le_bytes()])),
            Step::Hidden(text) => Some(self.query(text)),
            Step::After(error, text) => {
                (self.replies.error == Some(error)).then(|| self.query(text))
            }
            Step::Signal(error, 0) => {
                self.showing = Showing::Renumbered;
                Some(self.query(&error.signal()))
            }
            Step::Signal(error, kept) => {
                self.showing = Showing::All;
                let before = request
                    .front()
                    .get(HEADER..HEADER + kept)
                    .unwrap_or(&[QUERY]);
                Some(packet::build(0, &[before, error.signal().as_bytes()]))
            }
            Step::MakeCopy(text) => Some(self.query(&text)),
            Step::CallCopy => {
                self.showing = Showing::All;
                match self
                    .call_of_copy(request)
                    .filter(|_| self.replies.error.is_none())
                {
                    None => return self.send(request, server).map(|()| true),
                    call => call,
                }
            }
            Step::DropCopy => (!self.commands.is_in_transaction()).then(|| self.query(DROP_COPY)),
            Step::Request(error) => {
                self.showing = Showing::Reworded(error);
                return self.send(request, server).map(|()| true);
            }
        };
        self.replies.expect(if command.is_some() {
            Next::Result
        } else {
            Next::Nothing
        });
        server.push(&command.unwrap_or_default())?;
        Ok(number + 1 < self.steps.len())
    }

    /// No steps if nothing is refused.
    fn plan(&mut self, why: Refusal, unit: &Unit<usize>) -> Vec<Step> {
        let number = match why {
            Refusal::Abort(number) => number,
            Refusal::ReadOnly => return self.plan_as_replica(unit),
        };
        let Some(&target) = unit.aborts.get(number) else {
            return Vec::new();
        };
        match target.moment {
            Moment::Statement | Moment::Commit => self.failing(target, CONFLICT, Some(ROLLBACK)),
            Moment::AfterImplicitCommit => self.failing(target, CONFLICT, Some(COMMIT)),
            // Only the first transaction may write. The next write fails, and has nothing to roll
            // back.
            Moment::Midway => {
                let steps = [
                    Step::Hidden(READ_ONLY),
                    Step::Hidden(WRITABLE_ONCE),
                    Step::Request(CONFLICT),
                ];
                [&steps[..], &WRITABLE_AGAIN].concat()
            }
            Moment::Inside(write) => unit
                .procedure
                .as_ref()
                .map(|it| failing_inside(it, write))
                .unwrap_or_default(),
        }
    }

    fn plan_as_replica(&mut self, unit: &Unit<usize>) -> Vec<Step> {
        self.commands.session.went_to_replica();
        // An open transaction cannot be made read-only, so there the definitions of what is called
        // must decide.
        let server_decides = unit.statements == 1 && !self.commands.is_in_transaction();
        let mut failures = unit.on_replica.iter();
        match failures.find(|failure| failure.replica == Replica::Refuses || failure.stores) {
            None => Vec::new(),
            Some(failure) if failure.replica == Replica::Decides && server_decides => [
                &[Step::Hidden(READ_ONLY), Step::Request(REPLICA)][..],
                &WRITABLE_AGAIN,
            ]
            .concat(),
            // A replica refuses a write and leaves its transaction open, but a COMMIT that it
            // refuses is over.
            Some(failure) => self.failing(
                failure.target,
                REPLICA,
                (failure.target.moment == Moment::Commit).then_some(ROLLBACK),
            ),
        }
    }

    /// Signals in place of the target, and ends its transaction with `end`.
    fn failing(&self, target: Target<usize>, error: Error, end: Option<&'static str>) -> Vec<Step> {
        // The replies to a shortened command would be numbered wrongly after one of several
        // packets.
        let kept = if self.sequence == 1 { target.place } else { 0 };
        match (kept, end) {
            (_, None) => vec![Step::Withhold, Step::Signal(error, kept)],
            (0, Some(end)) => vec![
                Step::Withhold,
                Step::Hidden(end),
                END_XA,
                Step::Signal(error, 0),
            ],
            (_, Some(end)) => vec![
                Step::Signal(error, kept),
                Step::After(error.code, end),
                END_XA,
            ],
        }
    }

    fn call_of_copy(&self, request: &Queue) -> Option<Vec<u8>> {
        let payload = request.front().get(HEADER..)?;
        let text = query_text(payload, self.agreed)?;
        Some(packet::build(
            0,
            &[
                &payload[..payload.len() - text.len()],
                &redirect(text, COPY)?,
            ],
        ))
    }

    fn query(&self, text: &str) -> Vec<u8> {
        let no_attributes: &[u8] = if self.agreed.query_attributes() {
            &[0, 1]
        } else {
            &[]
        };
        packet::build(0, &[&[QUERY], no_attributes, text.as_bytes()])
    }
}

impl Codec for Mysql {
    const NAME: &'static str = "MySQL";
    const CAPABILITIES: &'static Capabilities = &crate::protocols::sql::CAPABILITIES;

    fn read_request(&mut self, bytes: &[u8]) -> Result<(usize, Request), Unspoken> {
        if self.expected.is_none() {
            self.expected = Some(Next::Result);
            return Ok((0, Request::Whole(Some(Described::connect()))));
        }
        let (used, payload) = self.from_caller.feed(bytes);
        let Some(payload) = payload else {
            return Ok((used, Request::Partial));
        };
        self.sequence = payload.sequence.wrapping_add(1);
        self.expected = Some(self.commands.read(&payload, self.agreed));
        self.showing = Showing::All;
        self.shown = None;
        self.unit = self.commands.session.end_unit();
        // Only a CALL that comes as text, by itself, can be sent to a copy of its procedure.
        let is_text = payload.head.first() == Some(&QUERY) && payload.rest.is_none();
        if let Some(unit) = self
            .unit
            .as_mut()
            .filter(|unit| !is_text || unit.statements > 1)
        {
            unit.retain_aborts(|target| !matches!(target.moment, Moment::Inside(_)));
        }
        Ok((
            used,
            Request::Whole(self.unit.as_ref().map(|unit| unit.described.clone())),
        ))
    }

    fn send(&mut self, request: &mut Queue, server: &mut Queue) -> io::Result<()> {
        self.replies.expect(self.expected.unwrap_or_default());
        self.commands.repay_types(request, server, self.agreed)?;
        request.move_all(server)
    }

    fn refuse(
        &mut self,
        why: Refusal,
        step: usize,
        request: &mut Queue,
        server: &mut Queue,
    ) -> io::Result<bool> {
        self.signal(why, step, request, server)
    }

    fn read_reply(&mut self, bytes: &[u8], caller: &mut Vec<u8>) -> Result<usize, Unspoken> {
        let (used, payload) = self.from_server.feed(bytes);
        if self.showing == Showing::All {
            caller.extend_from_slice(&bytes[..used]);
        }
        if let Showing::Reworded(error) = self.showing {
            self.kept_back.extend_from_slice(&bytes[..used]);
            match payload
                .as_ref()
                .filter(|payload| replies::error_of(payload) == Some(IN_READ_ONLY_TRANSACTION))
            {
                Some(refusal) => {
                    self.kept_back = packet::build(refusal.sequence, &[&error.payload()])
                }
                None if payload.is_none() && self.kept_back.len() < LONGEST_ERROR => {
                    return Ok(used);
                }
                None => {}
            }
            caller.append(&mut self.kept_back);
        }
        let Some(payload) = payload else {
            return Ok(used);
        };
        if let Some(news) = self.replies.server_said(&payload, self.agreed)? {
            self.commands.learn(news);
        }
        if let (Showing::Reworded(error), Some(IN_READ_ONLY_TRANSACTION)) =
            (self.showing, self.replies.error)
        {
            self.replies.error = Some(error.code);
        }
        if self.showing == Showing::Renumbered {
            caller.extend(packet::build(self.sequence, &[payload.head]));
            self.showing = Showing::All;
        }
        if self.replies.next == Next::Nothing {
            self.commands.settle();
        }
        Ok(used)
    }

    fn read_input(&mut self, bytes: &[u8]) -> Result<usize, Unspoken> {
        let (used, payload) = self.from_caller.feed(bytes);
        if let Some(payload) = payload {
            self.replies.caller_said(&payload);
        }
        Ok(used)
    }

    fn awaits(&self) -> Awaits {
        self.replies.awaits()
    }

    fn found_nothing(&self) -> bool {
        self.replies.found_nothing()
    }

    fn answer(&self) -> Answer {
        self.shown.clone().unwrap_or_else(|| self.replies.answer())
    }

    fn farewell(&self, error: &str) -> Vec<u8> {
        const BAD_HANDSHAKE: u16 = 1043;
        packet::build(
            self.sequence,
            &[
                &[0xFF],
                &BAD_HANDSHAKE.to_le_bytes(),
                b"#08S01",
                error.as_bytes(),
            ],
        )
    }
}
