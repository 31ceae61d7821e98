//! Says what each command executes, and which reply it gets.

use std::collections::HashMap;
use std::io;

use super::dialect::DIALECT;
use super::handshake::Flags;
use super::packet::{self, FULL, Fields, HEADER, Payload};
use super::parameters::{Parameters, query_text};
use super::replies::{AUTOCOMMIT, IN_TRANSACTION, NO_BACKSLASH_ESCAPES, News, Next};
use crate::core::relay::{Queue, Values, hash};
use crate::protocols::sql::{Catalog, Replica, Session, Statement};

const QUIT: u8 = 0x01;
pub(super) const INIT_DB: u8 = 0x02;
pub(super) const QUERY: u8 = 0x03;
const FIELD_LIST: u8 = 0x04;
const STATISTICS: u8 = 0x09;
pub(super) const CHANGE_USER: u8 = 0x11;
const BINLOG_DUMP: u8 = 0x12;
pub(super) const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const SEND_LONG_DATA: u8 = 0x18;
const CLOSE: u8 = 0x19;
pub(super) const RESET: u8 = 0x1A;
const FETCH: u8 = 0x1C;
const BINLOG_DUMP_GTID: u8 = 0x1E;
const RESET_CONNECTION: u8 = 0x1F;

pub(super) const DEADLOCK: usize = 1213;

struct Prepared {
    statement: Statement,
    parameters: usize,
    /// Clients send the parameters' types once.
    kinds: Vec<u8>,
    /// The data that was sent ahead for the next execution.
    sent_ahead: Values,
    /// Types that came with an execution that the server never saw.
    owed_types: Option<Vec<u8>>,
}

pub(super) struct Commands {
    /// A statement's place is the length of the command before it, or 0 if it is the first.
    pub session: Session<usize>,
    /// An entry is made only when the server has made one, so the server's limit bounds them.
    prepared: HashMap<u32, Prepared>,
    preparing: Option<Statement>,
    /// The statement that the last command executes.
    executing: Option<u32>,
    /// The status flags of the last reply that had any.
    status: usize,
}

impl Commands {
    pub fn new(catalog: Catalog) -> Self {
        let session = Session::new(DIALECT, catalog);
        Commands {
            session,
            prepared: HashMap::new(),
            preparing: None,
            executing: None,
            status: 0,
        }
    }

    pub fn read(&mut self, payload: &Payload, agreed: Flags) -> Next {
        let (&command, rest) = payload.head.split_first().unwrap_or((&0, &[]));
        let id = Fields(rest).integer(4).unwrap_or(0) as u32;
        self.executing = (command == EXECUTE).then_some(id);
        match command {
            QUERY => self.query(payload, agreed),
            EXECUTE => self.execute(id, payload, agreed),
            PREPARE => self.preparing = Some(self.session.parser.parse_one(rest, payload.rest)),
            SEND_LONG_DATA => {
                if let Some(prepared) = self.prepared.get_mut(&id) {
                    // The statement's id differs from connection to connection.
                    prepared
                        .sent_ahead
                        .add_hashed(hash((rest.get(4..), payload.rest)));
                }
            }
            CLOSE => _ = self.prepared.remove(&id),
            CHANGE_USER | RESET_CONNECTION => self.prepared.clear(),
            _ => {}
        }
        match command {
            QUIT | SEND_LONG_DATA | CLOSE => Next::Nothing,
            FIELD_LIST | FETCH | BINLOG_DUMP | BINLOG_DUMP_GTID => Next::Rows,
            STATISTICS => Next::Packets(1),
            PREPARE => Next::Prepared,
            _ => Next::Result,
        }
    }

    fn query(&mut self, payload: &Payload, agreed: Flags) {
        let Some(text) = query_text(payload.head, agreed) else {
            return self.execute_unread("SQL");
        };
        let start = payload.head.len() - text.len();
        for statement in self.session.parser.parse(text, payload.rest) {
            let place = if statement.offset == 0 {
                0
            } else {
                start + statement.offset
            };
            self.session.execute(&statement, &Values::default(), place);
        }
    }

    fn execute(&mut self, id: u32, payload: &Payload, agreed: Flags) {
        let Some(prepared) = self.prepared.get_mut(&id) else {
            return self.execute_unread("EXECUTE");
        };
        let mut values = std::mem::take(&mut prepared.sent_ahead);
        if let Some(parameters) = Parameters::of_execute(payload.head, prepared.parameters, agreed)
        {
            if parameters.has_types() {
                prepared.kinds = parameters.kinds(agreed);
            }
            parameters.add_to(&mut values, &prepared.kinds);
        }
        if let Some(rest) = payload.rest {
            values.add_hashed(rest);
        }
        self.session.execute(&prepared.statement, &values, 0);
    }

    fn execute_unread(&mut self, name: &str) {
        self.session.execute(
            &Statement::unread(name, Replica::Decides),
            &Values::default(),
            0,
        );
    }

    /// The server's last word on that.
    pub fn is_in_transaction(&self) -> bool {
        self.status & IN_TRANSACTION != 0
    }

    pub fn learn(&mut self, news: News) {
        match news {
            News::Status(status) => {
                self.status = status;
                self.session.parser.syntax.backslashes = status & NO_BACKSLASH_ESCAPES == 0;
            }
            // An error carries no status, and this is the one that ends a transaction.
            News::Error(DEADLOCK) => self.status &= !IN_TRANSACTION,
            News::Error(_) => {}
            News::Prepared { id, parameters } => {
                let prepared = self.preparing.take().map(|statement| Prepared {
                    statement,
                    parameters,
                    kinds: Vec::new(),
                    sent_ahead: Values::default(),
                    owed_types: None,
                });
                self.prepared
                    .extend(prepared.map(|prepared| (id, prepared)));
            }
        }
    }

    /// The reply is over, and its last status stands.
    pub fn settle(&mut self) {
        self.session.set_open(self.is_in_transaction());
        self.session.autocommit = self.status & AUTOCOMMIT != 0;
    }

    /// Takes note of a command that the server will not see. If it is an execution, returns its
    /// statement's id.
    pub fn withhold(&mut self, request: &Queue, agreed: Flags) -> Option<u32> {
        let prepared = self.prepared.get_mut(&self.executing?)?;
        let parameters =
            Parameters::of_execute(request.front().get(HEADER..)?, prepared.parameters, agreed);
        if let Some(parameters) = parameters.filter(Parameters::has_types) {
            prepared.owed_types = Some(parameters.types.to_vec());
        }
        self.executing
    }

    /// If the request relies on types that the server never saw, sends its start with those types
    /// put in.
    pub fn repay_types(
        &mut self,
        request: &mut Queue,
        server: &mut Queue,
        agreed: Flags,
    ) -> io::Result<()> {
        let Some(prepared) = self.executing.and_then(|id| self.prepared.get_mut(&id)) else {
            return Ok(());
        };
        let Some(types) = prepared.owed_types.take() else {
            return Ok(());
        };
        let payload = request.front().get(HEADER..).unwrap_or_default();
        let length = request.len() as usize - HEADER + types.len() - 1;
        let parameters = Parameters::of_execute(payload, prepared.parameters, agreed);
        let Some(parameters) =
            parameters.filter(|parameters| !parameters.has_types() && length < FULL)
        else {
            return Ok(());
        };
        let flag = payload.len() - parameters.values.len() - 1;
        let mut start = packet::build(0, &[&payload[..flag], &types]);
        start[..3].copy_from_slice(&length.to_le_bytes()[..3]);
        server.push(&start)?;
        request.consume(HEADER + flag + 1)
    }
}
