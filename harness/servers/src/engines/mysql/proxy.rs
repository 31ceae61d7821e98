//! A MySQL session can log in again as another user, so every command is read.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use super::dump::{check_no_xa, definers};
use super::quoting::literal;
use super::stored_code::Creator;
use crate::error::Error;
use crate::sql::proxy::{Rules, Serve};
use crate::sql::server::Server;

const PROTOCOL_41: u32 = 1 << 9;
/// Named values come before a query's text.
const QUERY_ATTRIBUTES: u32 = 1 << 27;
/// zlib, TLS and zstd. With any of them, the stream could not be read.
const OPAQUE: u32 = 1 << 5 | 1 << 11 | 1 << 26;
/// In the answer to the greeting, the user's name follows the capabilities, a limit, a character
/// set and padding.
const USER_AT: usize = 32;

const QUERY: u8 = 0x03;
const CHANGE_USER: u8 = 0x11;
const PREPARE: u8 = 0x16;
/// No named values, in one set.
const NO_ATTRIBUTES: &[u8] = &[0, 1];

const END: u8 = 0xFE;
const ERROR: u8 = 0xFF;
const ACCESS_DENIED: u16 = 1045;
const UNKNOWN_ERROR: u16 = 1105;

struct Packet {
    sequence: u8,
    payload: Vec<u8>,
}

/// A request that the server does not get as it is.
enum Intercepted {
    Refused { sequence: u8, why: String },
    StoredCode(Creator, String),
}

pub(super) fn for_server(server: &Server) -> Result<Serve, Error> {
    let creator = Creator::for_server(server)?;
    Ok(Box::new(move |client, rules| {
        Box::pin(serve(client, rules, creator.clone()))
    }))
}

async fn serve(
    mut client: TcpStream,
    rules: Arc<Rules>,
    creator: Option<Creator>,
) -> io::Result<()> {
    let rules = &*rules;
    let mut server = rules.connect().await?;
    let mut greeting = Packet::read(&mut server).await?;
    let offered = withdraw_opaque_offers(&mut greeting.payload);
    greeting.write(&mut client).await?;

    let response = Packet::read(&mut client).await?;
    let asked = response
        .payload
        .first_chunk()
        .map_or(0, |bytes| u32::from_le_bytes(*bytes));
    if let Err(why) = check_login(asked, &response.payload, rules) {
        return Packet::error(response.sequence, ACCESS_DENIED, &rules.refuse(why))
            .write(&mut client)
            .await;
    }
    response.write(&mut server).await?;

    let before_text = if asked & offered & QUERY_ATTRIBUTES == 0 {
        &[]
    } else {
        NO_ATTRIBUTES
    };
    loop {
        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = server.split();
        let requests = pass_requests(
            &mut from_client,
            &mut to_server,
            before_text,
            rules,
            &creator,
        );
        // A client sends a command when it has had the whole reply to the last, so no reply is cut
        // short.
        let intercepted = tokio::select! {
            intercepted = requests => intercepted?,
            ended = tokio::io::copy(&mut from_server, &mut to_client) => return ended.map(drop),
        };
        match intercepted {
            Intercepted::Refused { sequence, why } => {
                return Packet::error(sequence, ACCESS_DENIED, &rules.refuse(why))
                    .write(&mut client)
                    .await;
            }
            Intercepted::StoredCode(creator, sql) => {
                create(&mut server, before_text, creator, sql, rules)
                    .await?
                    .write(&mut client)
                    .await?;
            }
        }
    }
}

async fn pass_requests(
    client: &mut (impl AsyncRead + Unpin),
    server: &mut (impl AsyncWrite + Unpin),
    before_text: &[u8],
    rules: &Rules,
    creator: &Option<Creator>,
) -> io::Result<Intercepted> {
    // Every command starts at sequence 0, and so does every 256th packet of a file that is being
    // loaded.
    let mut has_wrapped = false;
    while let Ok(mut packet) = Packet::read(client).await {
        if packet.sequence == 0 && !has_wrapped {
            if let Err(why) = check_command(&mut packet.payload, rules) {
                return Ok(Intercepted::Refused {
                    sequence: packet.sequence,
                    why,
                });
            }
            let text = packet
                .payload
                .strip_prefix(&[QUERY])
                .and_then(|rest| rest.strip_prefix(before_text));
            let code = text
                .and_then(|text| str::from_utf8(text).ok())
                .filter(|sql| Creator::takes(sql));
            if let Some((creator, sql)) = creator.as_ref().zip(code) {
                return Ok(Intercepted::StoredCode(creator.clone(), sql.into()));
            }
        }
        has_wrapped = packet.sequence == u8::MAX && !packet.payload.is_empty();
        packet.write(server).await?;
    }
    // The server may still have something to say.
    server.shutdown().await?;
    std::future::pending().await
}

/// Has `creator` run the statement as the client's session would have, and gives the reply for the
/// client.
async fn create(
    server: &mut TcpStream,
    before_text: &[u8],
    creator: Creator,
    sql: String,
    rules: &Rules,
) -> io::Result<Packet> {
    let query = |sql: &str| Packet {
        sequence: 0,
        payload: [&[QUERY], before_text, sql.as_bytes()].concat(),
    };
    // Like all DDL, the statement would have committed. This also fails if the client has not
    // logged in.
    query("commit and no chain no release")
        .write(server)
        .await?;
    let committed = Packet::read(server).await?;
    if committed.payload.first() == Some(&ERROR) {
        return Ok(committed);
    }
    query("select concat(@@sql_mode, ' ', @@collation_connection)")
        .write(server)
        .await?;
    let value = read_value(server).await?;
    let (mode, collation) = value.split_once(' ').unwrap_or_default();
    let settings = format!(
        "set sql_mode = {}, collation_connection = {}",
        literal(mode),
        literal(collation)
    );
    let database = rules.database.clone();
    Ok(
        match tokio::task::spawn_blocking(move || creator.create(&database, &settings, &sql))
            .await?
        {
            Ok(()) => committed,
            Err(error) => Packet::error(0, UNKNOWN_ERROR, &error.message),
        },
    )
}

/// Reads a result of one row and one column, whose value is words with commas and spaces.
async fn read_value(server: &mut TcpStream) -> io::Result<String> {
    let mut read = async || match Packet::read(server).await?.payload {
        error if error.first() == Some(&ERROR) => {
            Err(io::Error::other("the server refused a query"))
        }
        payload => Ok(payload),
    };
    let _count = read().await?;
    let _column = read().await?;
    let mut row = read().await?;
    // Some clients have a mark between the columns and the rows.
    if row.first() == Some(&END) {
        row = read().await?;
    }
    let _end = read().await?;
    // The value's length takes one byte, or a mark and two.
    let start = if row.first() == Some(&0xFC) { 3 } else { 1 };
    Ok(String::from_utf8_lossy(row.get(start..).unwrap_or_default()).into())
}

fn check_login(asked: u32, response: &[u8], rules: &Rules) -> Result<(), String> {
    if asked & OPAQUE != 0 || asked & PROTOCOL_41 == 0 {
        return Err(
            "a client that insists on TLS or compression was refused; turn those off".into(),
        );
    }
    rules.check_account(up_to_nul(response.get(USER_AT..).unwrap_or_default()))
}

fn check_command(command: &mut [u8], rules: &Rules) -> Result<(), String> {
    match command {
        [CHANGE_USER, login @ ..] => rules.check_account(up_to_nul(login)),
        [QUERY | PREPARE, sql @ ..] => {
            // One letter for each byte, so that places in this are places in the packet. Keywords
            // are all ASCII.
            let letter = |byte: &u8| char::from(if byte.is_ascii() { *byte } else { b'x' });
            let letters: String = sql.iter().map(letter).collect();
            // The account may name no other as the definer, and a dump does.
            definers(&letters)
                .into_iter()
                .for_each(|span| sql[span].fill(b' '));
            check_no_xa(&letters).map_err(|error| error.message)
        }
        _ => Ok(()),
    }
}

fn up_to_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}

/// Returns what is left. A server that refuses the connection sends an error in place of the
/// greeting.
fn withdraw_opaque_offers(greeting: &mut [u8]) -> u32 {
    let [10, rest @ ..] = greeting else { return 0 };
    // After the version and its NUL come a connection id and 9 bytes for authentication.
    let capabilities_at = up_to_nul(rest).len() + 14;
    let Some([low_0, low_1, _, _, _, high_0, high_1, ..]) = rest.get_mut(capabilities_at..) else {
        return 0;
    };
    let offered = u32::from_le_bytes([*low_0, *low_1, *high_0, *high_1]) & !OPAQUE;
    [*low_0, *low_1, *high_0, *high_1] = offered.to_le_bytes();
    offered
}

impl Packet {
    /// The answer to the packet with this sequence number.
    fn error(answers: u8, code: u16, message: &str) -> Packet {
        let payload = [
            &[ERROR],
            &code.to_le_bytes()[..],
            b"#HY000",
            message.as_bytes(),
        ]
        .concat();
        Packet {
            sequence: answers.wrapping_add(1),
            payload,
        }
    }

    async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Packet> {
        let [low, middle, high, sequence] = stream.read_u32().await?.to_be_bytes();
        let mut payload = vec![0; u32::from_le_bytes([low, middle, high, 0]) as usize];
        stream.read_exact(&mut payload).await?;
        Ok(Packet { sequence, payload })
    }

    async fn write(&self, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let length = (self.payload.len() as u32).to_le_bytes();
        stream
            .write_all(&[&length[..3], &[self.sequence], &self.payload].concat())
            .await
    }
}
