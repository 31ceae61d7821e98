//! The program that `sandbox_works` captures. It is this executable, since no other that uses the
//! network is sure to be installed.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

pub(crate) const FLAG: &str = "--atmostonce-test-client";
pub(crate) const HOST: &str = "sandbox.invalid";
pub(crate) const GREETING: &[u8] = b"hello";

/// `port` is one that the harness listens on, for real.
pub(crate) fn run(port: &str) -> ! {
    if let Err(error) = use_network(port) {
        println!("{error}");
        std::process::exit(1);
    }
    std::process::exit(0)
}

fn use_network(port: &str) -> io::Result<()> {
    let port: u16 = port.parse().map_err(io::Error::other)?;
    // This succeeds only if ports are private. So nothing is looked up unless capture works.
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let client = TcpStream::connect(listener.local_addr()?)?;
    if listener.accept()?.0.local_addr()? != client.peer_addr()? {
        return Err(io::Error::other("the ends of a connection disagree"));
    }
    TcpStream::connect((HOST, 443))?.write_all(GREETING)
}
