//! Lets a client in under any name, by giving the server the link's own credentials in its place.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use super::codec::Redis;
use super::resp::Reader;
use crate::LocalFuture;
use crate::core::relay::{Broken, Interrupted, LinkContext, Login, OwnAccount, Peers, Queue, Side};

const DEFAULT_USER: &[u8] = b"default";

/// The users that the trial has made or given a password, which keep their identity.
#[derive(Clone, Default)]
pub struct Users(Rc<RefCell<HashSet<Vec<u8>>>>);

pub(super) struct RedisLogin<'a> {
    context: LinkContext<'a>,
    own: OwnAccount,
    users: Users,
    has_begun: bool,
}

impl Login<Redis> for RedisLogin<'_> {
    fn adapt<'s>(
        &'s mut self,
        codec: &'s mut Redis,
        outgoing: &'s mut Queue,
        peers: Peers<'s>,
    ) -> LocalFuture<'s, Result<(), Interrupted>> {
        Box::pin(async move {
            if !std::mem::replace(&mut self.has_begun, true) {
                self.begin(peers.server).await?;
            }
            if let Some(command) = self.translate(&codec.name, &codec.command.arguments) {
                outgoing.clear();
                outgoing.push(&command)?;
            }
            Ok(())
        })
    }
}

impl<'a> RedisLogin<'a> {
    pub fn new(context: LinkContext<'a>, users: Users) -> Self {
        RedisLogin {
            own: context.own_account(),
            context,
            users,
            has_begun: false,
        }
    }

    /// Does what the server's URL says, since a client with other settings would not.
    async fn begin(&self, server: &mut Side) -> Result<(), Interrupted> {
        if !self.own.password.is_empty() {
            ask(server, &self.own_auth()).await?;
        }
        if !matches!(&self.own.database[..], b"" | b"0") {
            ask(server, &encode(&[b"SELECT", &self.own.database])).await?;
        }
        Ok(())
    }

    /// What the server is to get in place of this command.
    fn translate(&self, name: &str, arguments: &[Vec<u8>]) -> Option<Vec<u8>> {
        let is = |word: &[u8], keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
        let mut words: Vec<&[u8]> = arguments.iter().map(Vec::as_slice).collect();
        match (name, &words[..]) {
            ("AUTH", [password]) => {
                (self.is_foreign(DEFAULT_USER, password)).then(|| self.own_auth())
            }
            ("AUTH", [user, password]) => self.is_foreign(user, password).then(|| self.own_auth()),
            ("HELLO", _) => {
                let at = words.iter().position(|word| is(word, "auth"))?;
                let [user, password, ..] = &mut words[at + 1..] else {
                    return None;
                };
                self.is_foreign(user, password).then_some(())?;
                *user = self.own_user();
                *password = &self.own.password;
                words.insert(0, b"HELLO");
                Some(encode(&words))
            }
            ("ACL", [verb, user, ..]) if is(verb, "setuser") => self.keep(user),
            ("CONFIG", [verb, key, _, ..]) if is(verb, "set") && is(key, "requirepass") => {
                self.keep(DEFAULT_USER)
            }
            _ => None,
        }
    }

    fn keep(&self, user: &[u8]) -> Option<Vec<u8>> {
        self.users.0.borrow_mut().insert(user.to_vec());
        None
    }

    fn is_foreign(&self, user: &[u8], password: &[u8]) -> bool {
        self.context.overhear_password(password);
        !self.users.0.borrow().contains(user)
    }

    fn own_user(&self) -> &[u8] {
        match &self.own.user[..] {
            [] => DEFAULT_USER,
            named => named,
        }
    }

    /// A server with no password takes any, but only together with a user's name.
    fn own_auth(&self) -> Vec<u8> {
        let OwnAccount { user, password, .. } = &self.own;
        match user.is_empty() && !password.is_empty() {
            true => encode(&[b"AUTH", password]),
            false => encode(&[b"AUTH", self.own_user(), password]),
        }
    }
}

/// The reply is dropped: after a refusal, the client's own commands fail in the server's words.
async fn ask(server: &mut Side, command: &[u8]) -> Result<(), Interrupted> {
    server.write_all(command).await?;
    let mut reader = Reader::default();
    loop {
        let byte = server.read_array::<1>().await?;
        if let (_, Some(_)) = reader.feed(&byte).map_err(Broken::Server)? {
            return Ok(());
        }
    }
}

fn encode(words: &[&[u8]]) -> Vec<u8> {
    let mut command = format!("*{}\r\n", words.len()).into_bytes();
    for word in words {
        command.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
    command
}
