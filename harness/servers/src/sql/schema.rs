//! A schema file, read as the server's own client would read it. A dump loads as it is.
//!
//! A dump names things of the server that it came from: its database, its roles, its replication.
//! Each dialect adapts such statements to the template. That is for convenience only: what protects
//! a user's server is its own privileges.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::dialect::{Adapted, Destination, Dialect};
use super::server::Server;
use super::session::Session;
use super::statements::{Script, Statement, split};
use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};

const MOST_BYTES: u64 = 256 << 20;

pub(super) struct Schema {
    path: PathBuf,
    script: Script,
}

impl Schema {
    pub fn read(dialect: &Dialect, path: &Path) -> Result<Schema> {
        let text = text_of(path, dialect.client.dump_command)
            .context(format!("cannot read the schema {}", path.display()))?;
        let script =
            split(&dialect.client, &text).map_err(|(line, error)| at(path, line, error))?;
        Ok(Schema {
            path: path.into(),
            script,
        })
    }

    /// Returns a note for the user, if statements about roles were left out.
    pub fn load(
        &self,
        dialect: &Dialect,
        server: &Server,
        login: &Endpoint,
    ) -> Result<Option<String>> {
        let database = login.database_name();
        let alias = self.script.database.as_deref();
        let destination = Destination {
            database,
            alias,
            is_confined: !server.is_own(),
        };
        let mut session = server.session(login.clone());
        let mut left_out = Vec::new();
        for statement in &self.script.statements {
            if statement.in_new_session {
                session.close();
            }
            let result = match (dialect.adapt)(&statement.sql, &destination) {
                Adapted::Unchanged => run(&mut session, &statement.sql, statement),
                Adapted::Run { sql, roles } => {
                    roles
                        .iter()
                        .try_for_each(|role| (dialect.provide_role)(server, &mut session, role))?;
                    run(&mut session, &sql, statement)
                }
                Adapted::Privileged(sql) => server.execute(&sql),
                Adapted::Needless => Ok(()),
                Adapted::AboutRoles => {
                    left_out.push(statement.line);
                    Ok(())
                }
            };
            result.map_err(|error| at(&self.path, statement.line, error))?;
        }
        session.close();
        Ok(left_out.first().map(|line| {
            format!(
                "Statements about roles and privileges in {} were left out ({}, the first at \
                 line {line}): on a server of yours, one account stands for every role.",
                self.path.display(),
                left_out.len()
            )
        }))
    }
}

fn run(session: &mut Session, sql: &str, statement: &Statement) -> Result<()> {
    match &statement.data {
        Some(data) => session.copy_in(sql, data),
        None => session.execute(sql),
    }
}

fn at(path: &Path, line: usize, error: Error) -> Error {
    Error {
        message: format!(
            "the schema {}, line {line}: {}",
            path.display(),
            error.message
        ),
        ..error
    }
}

fn text_of(path: &Path, dump_command: &str) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?
        .take(MOST_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(std::io::Error::other(format!(
            "it is over {} MiB; load it with `migrate`",
            MOST_BYTES >> 20
        )));
    }
    let not_text = format!("it is not UTF-8 text; dump with `{dump_command}`");
    let text = atmostonce_model::words::decode(&bytes).filter(|text| !text.contains('\0'));
    text.ok_or_else(|| std::io::Error::other(not_text))
}
