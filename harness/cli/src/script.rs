//! `effect`, `point`, `claim` and `phase`: a script's side of the `script` link.

use std::io::{Read, Write};
use std::net::TcpStream;

use atmostonce_links::protocols::script::{DONE, Request};

use crate::exit::{Exit, Failure};

pub fn name(words: &[String]) -> Result<String, Failure> {
    let name = words.join(" ").trim().to_owned();
    if name.is_empty() {
        Err(Failure("the name is empty; is a variable unset?".into()))
    } else {
        Ok(name)
    }
}

/// Outside a trial this does nothing, so that a script can keep its calls in production.
pub fn send(request: &Request) -> Result<Exit, Failure> {
    let Some(address) = atmostonce_sandbox::script_address() else {
        return Ok(Exit::Held);
    };
    let mut reply = [0; DONE.len()];
    let exchange = TcpStream::connect(address).and_then(|mut link| {
        link.write_all(request.encode().as_bytes())?;
        link.read_exact(&mut reply)
    });
    if exchange.is_ok() && reply == DONE {
        return Ok(Exit::Held);
    }
    let _ = writeln!(
        std::io::stderr(),
        "atmostonce: no reply; this may or may not have happened"
    );
    Ok(Exit::Found)
}
