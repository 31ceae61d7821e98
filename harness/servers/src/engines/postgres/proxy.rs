//! A Postgres session keeps the role and the database of its startup packet, so only that is read.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::sql::proxy::Rules;

const CANCEL: u32 = 1234 << 16 | 5678;
const TLS: u32 = 1234 << 16 | 5679;
const GSS_ENCRYPTION: u32 = 1234 << 16 | 5680;
/// A length and a code.
const HEADER: usize = 8;

/// The first packet of a connection, without its length.
struct Startup<'a>(&'a [u8]);

impl<'a> Startup<'a> {
    /// The server's own limit.
    const LONGEST: usize = 10_000;

    fn code(&self) -> u32 {
        self.0
            .first_chunk()
            .map_or(0, |code| u32::from_be_bytes(*code))
    }

    fn is_login(&self) -> bool {
        self.code() >> 16 == 3
    }

    fn parameters(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut fields = self.0.get(4..).unwrap_or_default().split(|byte| *byte == 0);
        std::iter::from_fn(move || {
            Some((
                fields.next().filter(|name| !name.is_empty())?,
                fields.next()?,
            ))
        })
    }

    /// Of several, the server takes the last.
    fn parameter(&self, wanted: &str) -> Option<&'a [u8]> {
        self.parameters()
            .filter(|(name, _)| *name == wanted.as_bytes())
            .last()
            .map(|(_, value)| value)
    }

    /// The database that it logs in to, if it is a login.
    fn database(&self) -> Option<&'a [u8]> {
        let named = self.parameter("database").filter(|name| !name.is_empty());
        named
            .or_else(|| self.parameter("user"))
            .filter(|_| self.is_login())
    }

    /// The whole packet, for another database.
    fn for_database(&self, database: &str) -> Vec<u8> {
        let mut body = self.code().to_be_bytes().to_vec();
        let others = self.parameters().filter(|(name, _)| *name != b"database");
        for (name, value) in others.chain([(&b"database"[..], database.as_bytes())]) {
            body.extend([name, b"\0", value, b"\0"].concat());
        }
        body.push(0);
        with_length(&body)
    }
}

/// For a watcher. `None` until the startup packet is whole.
pub(super) fn is_to_another_database(sent: &[u8], own: &str) -> Option<bool> {
    let length = u32::from_be_bytes(*sent.first_chunk()?) as usize;
    let database = sent.get(4..length).and_then(|it| Startup(it).database());
    let is_whole = sent.len() >= length.min(Startup::LONGEST);
    is_whole.then(|| database.is_some_and(|database| database != own.as_bytes()))
}

/// Whatever database a client names, it gets the link's own. Tools look for theirs from `postgres`,
/// and work this way.
pub(super) async fn serve(mut client: TcpStream, rules: Arc<Rules>) -> io::Result<()> {
    let first = loop {
        let length = client.read_u32().await? as usize;
        if !(HEADER..=Startup::LONGEST).contains(&length) {
            return Ok(());
        }
        let mut body = vec![0; length - 4];
        client.read_exact(&mut body).await?;
        let startup = Startup(&body);
        match startup.code() {
            TLS | GSS_ENCRYPTION => client.write_all(b"N").await?,
            CANCEL => break with_length(&body),
            _ if !startup.is_login() => return Ok(()),
            _ => match rules.check_account(startup.parameter("user").unwrap_or_default()) {
                Ok(()) => break startup.for_database(&rules.database),
                Err(why) => {
                    let fields = format!("SFATAL\0VFATAL\0C28000\0M{}\0\0", rules.refuse(why));
                    return client
                        .write_all(&[b"E", &with_length(fields.as_bytes())[..]].concat())
                        .await;
                }
            },
        }
    };
    let mut server = rules.connect().await?;
    server.write_all(&first).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server)
        .await
        .map(drop)
}

fn with_length(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}
