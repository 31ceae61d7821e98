//! Tells the harness's own broker to add or remove a virtual host. An order is the name in a login,
//! which `atmostonce_login.erl` obeys, so the AMQP port is the only one that the broker needs.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::endpoint::Endpoint;

const REPLY_LIMIT: Duration = Duration::from_secs(60);
const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";
const METHOD_ON_CHANNEL_0: [u8; 3] = [1, 0, 0];
const FRAME_END: u8 = 0xCE;

// The class and method ids of `connection`.
const START: [u8; 4] = [0, 10, 0, 10];
const START_OK: [u8; 4] = [0, 10, 0, 11];
const TUNE: [u8; 4] = [0, 10, 0, 30];

pub(super) enum Order<'a> {
    /// It only shows that the broker is up.
    Nothing,
    Add(&'a str),
    Remove(&'a str),
}

/// The broker goes on to `tune` once the order is carried out.
pub(super) fn give(broker: &Endpoint, order: Order) -> io::Result<()> {
    let name = match order {
        Order::Nothing => broker.url.username().to_owned(),
        Order::Add(host) => format!("add {host}"),
        Order::Remove(host) => format!("remove {host}"),
    };
    let mut stream = TcpStream::connect_timeout(&broker.address, REPLY_LIMIT)?;
    stream.set_read_timeout(Some(REPLY_LIMIT))?;
    stream.write_all(PROTOCOL_HEADER)?;
    expect(&mut stream, START)?;
    stream.write_all(&start_ok(&name, broker.url.password().unwrap_or_default()))?;
    expect(&mut stream, TUNE)
}

fn start_ok(name: &str, password: &str) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let no_properties = sized(b"");
    let response = sized(format!("\0{name}\0{password}").as_bytes());
    let fields = [&no_properties[..], b"\x05PLAIN", &response, b"\x05en_US"];
    let method = [&START_OK[..], &fields.concat()].concat();
    [&METHOD_ON_CHANNEL_0[..], &sized(&method), &[FRAME_END]].concat()
}

fn expect(stream: &mut TcpStream, method: [u8; 4]) -> io::Result<()> {
    let mut head = [0; 7];
    stream.read_exact(&mut head)?;
    let [_, _, _, size @ ..] = head;
    let mut rest = Vec::new();
    let length = u64::from(u32::from_be_bytes(size)) + 1;
    stream.take(length).read_to_end(&mut rest)?;
    match head.starts_with(&METHOD_ON_CHANNEL_0) && rest.starts_with(&method) {
        true => Ok(()),
        false => Err(io::Error::other("it refused the login")),
    }
}
