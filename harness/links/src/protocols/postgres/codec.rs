//! One Postgres connection, as the relay sees it: its requests, replies and refusals.

use std::collections::VecDeque;
use std::io;

use atmostonce_model::{Answer, Capabilities};

use super::message::{Framer, Message, build};
use super::refusal::{
    CONFLICT, Disguise, READ_ONLY_AFTER_COMMIT, REPLIES, Splice, Step, WRITABLE_AGAIN, as_replica,
    extended, failing, replacing,
};
use super::replies::{self, End, Expected, Replies};
use super::requests::{self, Form, Place, Requests};
use super::startup::Startup;
use crate::core::relay::{Awaits, Codec, Queue, Refusal, Request, Unspoken};
use crate::protocols::sql::{Catalog, Moment, Unit};

pub(super) struct Postgres {
    /// Present until the startup packet has come.
    startup: Option<Startup>,
    from_caller: Framer,
    from_server: Framer,
    requests: Requests,
    replies: Replies,
    /// What the unit that was read last expects.
    expected: Expected,
    /// That unit, if it is a point.
    unit: Option<Unit<Place>>,
    /// The transaction has failed, and waits for ROLLBACK.
    failed: bool,
    disguise: Disguise,
    /// What is left of the refusal under way.
    steps: VecDeque<Step>,
    /// The process id of the session.
    backend: i32,
    /// Whether the server's current message is kept from the caller.
    hidden: bool,
}

impl Postgres {
    pub fn new(catalog: Catalog) -> Self {
        Postgres {
            startup: Some(Startup::default()),
            from_caller: Framer::default(),
            from_server: Framer::default(),
            requests: Requests::new(catalog),
            replies: Replies::default(),
            expected: Expected {
                replies: 0,
                end: End::Close,
            },
            unit: None,
            failed: false,
            disguise: Disguise::None,
            steps: VecDeque::new(),
            backend: 0,
            hidden: false,
        }
    }

    fn accept(&mut self, unit: Option<Unit<Place>>, expected: Expected) -> Request {
        let follows_flush = std::mem::replace(&mut self.expected, expected).end == End::Flush;
        self.steps.clear();
        self.disguise = Disguise::None;
        // What the server is going to skip executes nothing.
        self.unit = unit.filter(|_| !self.replies.skipping);
        let Some(unit) = &mut self.unit else {
            return Request::Whole(None);
        };
        // In a failed transaction there is nothing left to abort, and COMMIT only rolls back.
        if self.failed {
            unit.retain_aborts(|_| false);
            unit.on_replica
                .retain(|failure| failure.target.moment != Moment::Commit);
        }
        // What the link does to a procedure can be undone only if the session is sure to be idle
        // after it.
        if unit.statements > 1 || self.expected.end == End::Flush {
            unit.retain_aborts(|target| {
                !matches!(target.moment, Moment::Midway | Moment::Inside(_))
            });
        }
        // Changing a procedure takes a Sync, which would end what the Flush left open.
        if follows_flush {
            unit.retain_aborts(|target| !matches!(target.moment, Moment::Inside(_)));
        }
        Request::Whole(Some(unit.described.clone()))
    }

    /// Takes the next step of refusing the unit that was read, and says whether more follow.
    fn raise(&mut self, why: Refusal, request: &mut Queue, server: &mut Queue) -> io::Result<bool> {
        if self.steps.is_empty() {
            self.steps = self.plan(why).into();
        }
        match self.steps.pop_front() {
            Some(Step::Hidden(sql)) => {
                self.disguise = Disguise::All(self.replies.answer());
                self.replies.expect(Expected {
                    replies: REPLIES,
                    end: End::Sync,
                });
                server.push(&[extended(&sql), build(b'S', &[])].concat())?;
            }
            Some(Step::Request {
                statements,
                is_midway,
            }) => {
                let mut splice = Splice {
                    request,
                    server,
                    sent: 0,
                    replies: 0,
                    ours: Vec::new(),
                };
                splice.all(&statements)?;
                self.replies.expect(Expected {
                    replies: self.expected.replies + splice.replies,
                    ..self.expected
                });
                self.disguise = if is_midway {
                    Disguise::Midway(splice.ours)
                } else {
                    Disguise::Replies(splice.ours)
                };
            }
            None => {}
        }
        Ok(!self.steps.is_empty())
    }

    fn plan(&mut self, why: Refusal) -> Vec<Step> {
        let request = |statements| Step::Request {
            statements,
            is_midway: false,
        };
        let (unit, target) = match (why, self.unit.take()) {
            (Refusal::Abort(number), Some(unit)) if number < unit.aborts.len() => {
                let target = unit.aborts[number];
                (unit, target)
            }
            (Refusal::ReadOnly, Some(unit)) => {
                self.requests.session.went_to_replica();
                return vec![request(as_replica(&unit))];
            }
            _ => return vec![request(Vec::new())],
        };
        match (target.moment, unit.procedure) {
            (Moment::Midway, _) => {
                // In the text of a Query it would make a transaction block, where a procedure may
                // not commit.
                let place = Place {
                    form: Form::Extended,
                    ..target.place
                };
                let statements = vec![(place, READ_ONLY_AFTER_COMMIT.to_owned())];
                vec![
                    Step::Request {
                        statements,
                        is_midway: true,
                    },
                    Step::Hidden(WRITABLE_AGAIN.to_owned()),
                ]
            }
            (Moment::Inside(write), Some(procedure)) => {
                let raise = format!(
                    "RAISE serialization_failure USING MESSAGE = \
                     $atmostonce${CONFLICT}$atmostonce$;"
                );
                let raise = format!(
                    "IF pg_catalog.pg_backend_pid() = {} THEN {raise} END IF;",
                    self.backend
                );
                let change = Step::Hidden(replacing(&procedure.with_before(write, &raise)));
                vec![
                    change,
                    request(Vec::new()),
                    Step::Hidden(replacing(procedure.definition())),
                ]
            }
            _ => vec![request(failing(target, "40001", CONFLICT))],
        }
    }
}

impl Codec for Postgres {
    const NAME: &'static str = "Postgres";
    const CAPABILITIES: &'static Capabilities = &crate::protocols::sql::CAPABILITIES;
    const ALPN: &'static [&'static str] = &["postgresql"];
    const CLIENT_BEGINS: bool = true;

    fn read_request(&mut self, bytes: &[u8]) -> Result<(usize, Request), Unspoken> {
        if let Some(startup) = &mut self.startup {
            let (used, request) = startup.feed(bytes)?;
            if let Request::Whole(connect) = &request {
                self.expected.end = if connect.is_some() {
                    End::Sync
                } else {
                    End::Close
                };
                self.startup = None;
            }
            return Ok((used, request));
        }
        let (used, message) = self.from_caller.feed(bytes, requests::TAGS)?;
        let Some((unit, expected)) =
            message.and_then(|message| self.requests.add(&message, &bytes[used..]))
        else {
            return Ok((used, Request::Partial));
        };
        Ok((used, self.accept(unit, expected)))
    }

    fn send(&mut self, request: &mut Queue, server: &mut Queue) -> io::Result<()> {
        self.replies.expect(self.expected);
        request.move_all(server)
    }

    fn refuse(
        &mut self,
        why: Refusal,
        _: usize,
        request: &mut Queue,
        server: &mut Queue,
    ) -> io::Result<bool> {
        self.raise(why, request, server)
    }

    fn read_reply(&mut self, bytes: &[u8], caller: &mut Vec<u8>) -> Result<usize, Unspoken> {
        if self.from_server.is_between_messages() {
            self.hidden = bytes
                .first()
                .is_some_and(|&tag| self.disguise.hides(tag, self.replies.answered));
        }
        let (used, message) = self.from_server.feed(bytes, replies::TAGS)?;
        if !self.hidden {
            caller.extend_from_slice(&bytes[..used]);
        }
        let Some(mut message) = message else {
            return Ok(used);
        };
        let reworded = (self.hidden && message.tag == b'E').then(|| Disguise::reword(&message));
        if let Some(error) = &reworded {
            caller.extend(build(b'E', &[error]));
            message.head = error;
        }
        self.replies.server_said(&message);
        match message {
            Message {
                tag: b'Z',
                head: &[status],
                ..
            } => {
                self.failed = status == b'E';
                self.requests.set_open(status != b'I');
            }
            // Outside a transaction block, an error has rolled back all since the last Sync.
            Message { tag: b'E', .. } if !self.requests.session.is_open() => {
                self.requests.set_open(false)
            }
            Message {
                tag: b'K',
                head: &[a, b, c, d, ..],
                ..
            } => self.backend = i32::from_be_bytes([a, b, c, d]),
            Message {
                tag: b'S', head, ..
            } => {
                if let Some(value) = head.strip_prefix(b"standard_conforming_strings\0") {
                    self.requests.session.parser.syntax.backslashes = value == b"off\0";
                }
            }
            _ => {}
        }
        Ok(used)
    }

    fn read_input(&mut self, bytes: &[u8]) -> Result<usize, Unspoken> {
        let (used, message) = self.from_caller.feed(bytes, requests::TAGS)?;
        if let Some(message) = message {
            self.replies.caller_said(message.tag);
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
        match &self.disguise {
            Disguise::All(answer) => answer.clone(),
            _ => self.replies.answer(),
        }
    }

    fn farewell(&self, error: &str) -> Vec<u8> {
        build(
            b'E',
            &[b"SFATAL\0VFATAL\0C08P01\0M", error.as_bytes(), b"\0\0"],
        )
    }
}
