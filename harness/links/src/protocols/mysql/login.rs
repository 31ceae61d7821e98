//! Lets a client in under any name, with TLS or without, by logging in to the server in its place.
//! The codec sees only the server's verdict. The client's password is never asked for, unless its
//! account exists and the server wants it.

use super::aliases::Aliases;
use super::codec::Mysql;
use super::commands::{CHANGE_USER, INIT_DB, PREPARE, QUERY};
use super::dialect::DIALECT;
use super::handshake::{Flags, LoginRequest, NO_GREETING, NO_RESPONSE, asks_for_tls};
use super::packet::{self, Fields, HEADER};
use super::parameters::query_text;
use super::password::{CACHING_SHA2, Challenge};
use crate::LocalFuture;
use crate::core::relay::{Broken, Interrupted, LinkContext, Login, OwnAccount, Peers, Queue, Side};
use crate::protocols::sql::Directory;

const ACCOUNTS: &str = "select 'account', user from mysql.user where account_locked = 'N'";
const DATABASES: &str = "select 'database', schema_name from information_schema.schemata";

/// The longest packet of a login: 64 KiB of attributes, and a few names.
const LONGEST: usize = 66_000;
/// A password that is encrypted with the server's key is at least this long.
const SHORTEST_ENCRYPTED: usize = 256;

const OK: u8 = 0x00;
const MORE: u8 = 0x01;
const SWITCH: u8 = 0xFE;
const ERROR: u8 = 0xFF;
// The steps of caching_sha2_password.
const SEND_KEY: u8 = 2;
const IS_CACHED: u8 = 3;
const SEND_PASSWORD: u8 = 4;

pub(super) struct MysqlLogin<'a> {
    context: LinkContext<'a>,
    directory: Directory<'a>,
    own: OwnAccount,
    aliases: Aliases,
    is_greeted: bool,
    challenge: Challenge,
}

/// One peer in a login. TLS takes a packet, so each peer has its own count.
struct Turns<'a> {
    side: &'a mut Side,
    /// The sequence number of the next packet, in either direction.
    next: u8,
    /// What it means if a packet is no such one.
    foreign: fn() -> Broken,
}

struct Dialogue<'a> {
    caller: Turns<'a>,
    server: Turns<'a>,
}

impl Login<Mysql> for MysqlLogin<'_> {
    fn adapt<'s>(
        &'s mut self,
        codec: &'s mut Mysql,
        outgoing: &'s mut Queue,
        peers: Peers<'s>,
    ) -> LocalFuture<'s, Result<(), Interrupted>> {
        Box::pin(async move {
            match std::mem::replace(&mut self.is_greeted, true) {
                false => self.greet(codec, Dialogue::new(peers)).await,
                true => self.command(codec, outgoing, peers).await,
            }
        })
    }
}

impl<'a> MysqlLogin<'a> {
    pub fn new(context: LinkContext<'a>, directory: Directory<'a>) -> Self {
        let own = context.own_account();
        MysqlLogin {
            aliases: Aliases::of(&own.database),
            context,
            directory,
            own,
            is_greeted: false,
            challenge: Challenge::default(),
        }
    }

    async fn greet(
        &mut self,
        codec: &mut Mysql,
        mut talk: Dialogue<'_>,
    ) -> Result<(), Interrupted> {
        let mut greeting = talk.server.read().await?;
        if greeting.first() == Some(&ERROR) {
            return talk.conclude(&greeting);
        }
        let (offered, challenge) = Flags::offer(&mut greeting).map_err(Broken::Server)?;
        self.challenge = challenge;
        talk.caller.write(&greeting).await?;
        codec.sequence = 2;

        let mut response = talk.caller.read().await?;
        if asks_for_tls(&response) {
            talk.caller.side.secure(self.context.acceptor(&[])).await?;
            codec.sequence = 3;
            response = talk.caller.read().await?;
        }
        codec.agreed = offered.accepted_by(&response).map_err(Broken::Caller)?;
        let request = LoginRequest::of_response(&response).ok_or(Broken::Caller(NO_RESPONSE))?;
        let awaits_cache = request.has_password()
            && self.challenge.plugin == CACHING_SHA2
            && request.plugin.as_deref() == Some(CACHING_SHA2);
        self.log_in(request, awaits_cache, talk).await
    }

    async fn command(
        &mut self,
        codec: &Mysql,
        outgoing: &mut Queue,
        peers: Peers<'_>,
    ) -> Result<(), Interrupted> {
        // What is too long to be in memory passes as it is.
        let is_whole = outgoing.front().len() as u64 == outgoing.len();
        let Some(command) = outgoing.front().get(HEADER..).filter(|_| is_whole) else {
            return Ok(());
        };
        let translated = match command {
            [CHANGE_USER, ..] => {
                let request = LoginRequest::of_change(command, codec.agreed);
                let request = request.ok_or(Broken::Caller(NO_RESPONSE))?;
                outgoing.clear();
                let mut talk = Dialogue::new(peers);
                talk.caller.next = 1;
                return self.log_in(request, false, talk).await;
            }
            [INIT_DB, name @ ..] => Some([&[INIT_DB][..], self.database(name).await].concat()),
            [PREPARE, text @ ..] => self.statements(codec, command, text).await,
            [QUERY, ..] => match query_text(command, codec.agreed) {
                Some(text) => self.statements(codec, command, text).await,
                None => None,
            },
            _ => None,
        };
        if let Some(command) = translated {
            outgoing.clear();
            outgoing.push(&packet::build(0, &[&command]))?;
        }
        Ok(())
    }

    /// The command with the trial's database in its text, if that names an alias.
    async fn statements(&mut self, codec: &Mysql, command: &[u8], text: &[u8]) -> Option<Vec<u8>> {
        let syntax = codec.commands.session.parser.syntax;
        for name in Aliases::chosen_by(text, syntax) {
            self.database(name).await;
        }
        let start = &command[..command.len() - text.len()];
        let translated = [start, &self.aliases.translate(text, syntax)?].concat();
        (translated.len() < packet::FULL).then_some(translated)
    }

    /// The database that a client gets for this name.
    async fn database<'n>(&'n mut self, name: &'n [u8]) -> &'n [u8] {
        let is_servers = |schema: &&str| name.eq_ignore_ascii_case(schema.as_bytes());
        let exists = name.is_empty()
            || name == self.own.database
            || DIALECT.system_schemas.iter().any(is_servers)
            || self.directory.list(DATABASES).await.has("database", name);
        self.aliases.set(name, !exists);
        if exists { name } else { &self.own.database }
    }

    /// A client that `awaits_cache` is told, before the verdict, that its password was known.
    async fn log_in(
        &mut self,
        mut request: LoginRequest,
        awaits_cache: bool,
        mut talk: Dialogue<'_>,
    ) -> Result<(), Interrupted> {
        if let Some(name) = &mut request.database {
            *name = self.database(name).await.to_vec();
        }
        let user = &request.user;
        if *user != self.own.user && self.directory.list(ACCOUNTS).await.has("account", user) {
            talk.server.write(&request.payload()).await?;
            let verdict = self.pass_challenges(&mut talk).await?;
            return talk.conclude(&verdict);
        }

        request.user.clone_from(&self.own.user);
        request.prove(&self.challenge.plugin, &self.scramble()?);
        talk.server.write(&request.payload()).await?;
        let verdict = self.answer_challenges(&mut talk.server).await?;
        if awaits_cache && verdict.first() == Some(&OK) {
            talk.caller.write(&[MORE, IS_CACHED]).await?;
        }
        talk.conclude(&verdict)
    }

    /// Proves the trial's own account. Returns the verdict.
    async fn answer_challenges(&mut self, server: &mut Turns<'_>) -> Result<Vec<u8>, Interrupted> {
        loop {
            let said = server.read().await?;
            match &said[..] {
                [MORE, IS_CACHED] => {}
                [MORE, SEND_PASSWORD] => self.send_password(&self.own.password, server).await?,
                [SWITCH, challenge @ ..] => {
                    self.switch(challenge);
                    server.write(&self.scramble()?).await?;
                }
                [OK | ERROR, ..] => return Ok(said),
                _ => return Err(Broken::Login("it asks for more than a password".into()).into()),
            }
        }
    }

    /// Lets the client prove an account that exists. Returns the verdict.
    async fn pass_challenges(&mut self, talk: &mut Dialogue<'_>) -> Result<Vec<u8>, Interrupted> {
        loop {
            let said = talk.server.read().await?;
            match &said[..] {
                [OK | ERROR, ..] => return Ok(said),
                [SWITCH, challenge @ ..] => self.switch(challenge),
                _ => {}
            }
            talk.caller.write(&said).await?;
            if said == [MORE, IS_CACHED] {
                continue;
            }
            let answer = talk.caller.read().await?;
            // Over TLS or a Unix socket a client sends it bare, which the server would not take.
            let is_bare = said == [MORE, SEND_PASSWORD] && answer.len() < SHORTEST_ENCRYPTED;
            match answer.strip_suffix(b"\0").filter(|_| is_bare) {
                Some(password) => {
                    self.context.overhear_password(password);
                    self.send_password(password, &mut talk.server).await?;
                }
                None => talk.server.write(&answer).await?,
            }
        }
    }

    fn switch(&mut self, challenge: &[u8]) {
        let mut fields = Fields(challenge);
        let plugin = fields.terminated();
        self.challenge = Challenge::new(plugin, fields.0);
    }

    fn scramble(&self) -> Result<Vec<u8>, Broken> {
        (self.challenge.scramble(&self.own.password)).map_err(Broken::Login)
    }

    async fn send_password(
        &self,
        password: &[u8],
        server: &mut Turns<'_>,
    ) -> Result<(), Interrupted> {
        server.write(&[SEND_KEY]).await?;
        let key = server.read().await?;
        let pem = key.get(1..).unwrap_or_default();
        let encrypted = self.challenge.encrypt(password, pem);
        server.write(&encrypted.map_err(Broken::Login)?).await
    }
}

impl<'a> Dialogue<'a> {
    fn new(peers: Peers<'a>) -> Self {
        Dialogue {
            caller: Turns {
                side: peers.caller,
                next: 0,
                foreign: || Broken::Caller(NO_RESPONSE),
            },
            server: Turns {
                side: peers.server,
                next: 0,
                foreign: || Broken::Server(NO_GREETING),
            },
        }
    }

    /// Leaves the verdict for the codec to read, so that a fault can hold it back.
    fn conclude(self, verdict: &[u8]) -> Result<(), Interrupted> {
        let packet = packet::build(self.caller.next, &[verdict]);
        Ok(self.server.side.unread(&packet)?)
    }
}

impl Turns<'_> {
    /// Fails on the header of something else, whose end might never come.
    async fn read(&mut self) -> Result<Vec<u8>, Interrupted> {
        let [low, middle, high, sequence] = self.side.read_array().await?;
        let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
        if sequence != self.next || length > LONGEST {
            return Err((self.foreign)().into());
        }
        self.next = self.next.wrapping_add(1);
        self.side.read_exact(length).await
    }

    async fn write(&mut self, payload: &[u8]) -> Result<(), Interrupted> {
        let packet = packet::build(self.next, &[payload]);
        self.next = self.next.wrapping_add(1);
        Ok(self.side.write_all(&packet).await?)
    }
}
