//! Lets a client in under any name, by logging in to the server in its place. The client is asked
//! for no password, so the one in its settings never leaves it.

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};

use super::message::{self, HEADER};
use super::startup::Parameters;
use crate::LocalFuture;
use crate::core::relay::{
    Broken, HEAD, Interrupted, Login, OwnAccount, Peers, Queue, Side, Unspoken,
};
use crate::protocols::sql::Directory;

/// Every server has a database `postgres`, and many programs keep their tables in it.
const NAMES: &str = "\
    select case when rolpassword is null then 'role' else 'account' end, rolname::text \
    from pg_catalog.pg_authid where rolcanlogin union all \
    select 'database', datname::text from pg_catalog.pg_database where datname <> 'postgres'";

// What the server can say in an authentication message.
const OK: u32 = 0;
const CLEARTEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

pub(super) struct PostgresLogin<'a> {
    own: OwnAccount,
    directory: Directory<'a>,
    /// The startup packet has passed. A session never logs in again.
    is_over: bool,
}

impl<P> Login<P> for PostgresLogin<'_> {
    fn adapt<'s>(
        &'s mut self,
        _: &'s mut P,
        outgoing: &'s mut Queue,
        peers: Peers<'s>,
    ) -> LocalFuture<'s, Result<(), Interrupted>> {
        Box::pin(self.log_in(outgoing, peers.server))
    }
}

impl<'a> PostgresLogin<'a> {
    pub fn new(own: OwnAccount, directory: Directory<'a>) -> Self {
        PostgresLogin {
            own,
            directory,
            is_over: false,
        }
    }

    async fn log_in(&mut self, outgoing: &mut Queue, server: &mut Side) -> Result<(), Interrupted> {
        if std::mem::replace(&mut self.is_over, true) {
            return Ok(());
        }
        let Some(mut parameters) = Parameters::of(outgoing.front()) else {
            return Ok(());
        };
        outgoing.clear();
        self.choose_names(&mut parameters).await;
        if parameters.get("user") != self.own.user {
            // The client proves to the server itself that the account is its own.
            return Ok(outgoing.push(&parameters.packet())?);
        }
        server.write_all(&parameters.packet()).await?;
        self.authenticate(server).await
    }

    async fn choose_names(&self, parameters: &mut Parameters) {
        let own = &self.own;
        let user = parameters.get("user").to_vec();
        let database = match parameters.get("database") {
            [] => user.clone(),
            named => named.to_vec(),
        };
        if user == own.user && database == own.database {
            return;
        }
        let existing = self.directory.list(NAMES).await;
        let is_kept = existing.has("database", &database);
        parameters.set("database", if is_kept { &database } else { &own.database });
        if !existing.has("account", &user) {
            parameters.set("user", &own.user);
        }
        // With no password it cannot log in, but a session can still have its privileges.
        if existing.has("role", &user) {
            parameters.set("role", &user);
        }
    }

    /// Answers the server's challenges, and leaves all else that it says for the client.
    async fn authenticate(&self, server: &mut Side) -> Result<(), Interrupted> {
        let mut for_client = Vec::new();
        let mut scram = None;
        while for_client.len() < HEAD {
            let (tag, body) = read_message(server).await?;
            let request = body.split_first_chunk().filter(|_| tag == b'R');
            match request.map(|(code, data)| (u32::from_be_bytes(*code), data)) {
                Some((OK, _)) | None => for_client.extend(message::build(tag, &[&body])),
                Some((code, data)) => {
                    let answer = self.answer(code, data, &mut scram).map_err(Broken::Login)?;
                    if let Some(answer) = answer {
                        server.write_all(&message::build(b'p', &[&answer])).await?;
                    }
                    continue;
                }
            }
            // Only notices and a change of the protocol's version come before the verdict.
            if !matches!(tag, b'N' | b'v') {
                break;
            }
        }
        Ok(server.unread(&for_client)?)
    }

    fn answer(
        &self,
        code: u32,
        data: &[u8],
        scram: &mut Option<ScramSha256>,
    ) -> Result<Option<Vec<u8>>, String> {
        let OwnAccount { user, password, .. } = &self.own;
        Ok(match (code, data, scram.as_mut()) {
            (CLEARTEXT, ..) => Some([password, &b"\0"[..]].concat()),
            (MD5, &[a, b, c, d], _) => Some((md5_hash(user, password, [a, b, c, d]) + "\0").into()),
            (SASL, ..) => {
                let scram = scram.insert(ScramSha256::new(password, ChannelBinding::unsupported()));
                let first = scram.message();
                let length = (first.len() as u32).to_be_bytes();
                Some([SCRAM_SHA_256.as_bytes(), b"\0", &length, first].concat())
            }
            (SASL_CONTINUE, _, Some(scram)) => {
                scram.update(data).map_err(|error| error.to_string())?;
                Some(scram.message().to_vec())
            }
            (SASL_FINAL, _, Some(scram)) => {
                scram.finish(data).map_err(|error| error.to_string())?;
                None
            }
            _ => return Err("it asks for something other than a password".to_owned()),
        })
    }
}

async fn read_message(server: &mut Side) -> Result<(u8, Vec<u8>), Interrupted> {
    let [tag, length @ ..] = server.read_array::<HEADER>().await?;
    let length = (u32::from_be_bytes(length) as usize).checked_sub(4);
    let length = length.filter(|length| *length <= HEAD);
    let length = length.ok_or(Broken::Server(Unspoken("a message's length is impossible")))?;
    Ok((tag, server.read_exact(length).await?))
}
