//! `mcp-provider PORT FILE` serves the MCP payment provider on loopback, and appends a line to FILE
//! for each charge. With `stdio` for a port, it serves its own streams.

use std::{error::Error, fs::File, io::Write, net::Ipv4Addr};

use axum::serve::ListenerExt;
use scenarios::mcp_provider::{Till, router, serve_stdio};

struct Book {
    path: String,
    file: File,
}

impl Till for Book {
    fn charge(&self, order: u64) {
        (&self.file)
            .write_all(format!("charge {order}\n").as_bytes())
            .expect("the book can be written");
    }

    fn has_charged(&self, order: u64) -> bool {
        let book = std::fs::read_to_string(&self.path).expect("the book can be read");
        book.lines().any(|line| line == format!("charge {order}"))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let [port, path] = <[String; 2]>::try_from(Vec::from_iter(std::env::args().skip(1)))
        .map_err(|_| "usage: mcp-provider PORT|stdio FILE")?;
    let book = Book {
        file: File::options().create(true).append(true).open(&path)?,
        path,
    };
    if port == "stdio" {
        return serve_stdio(book).await;
    }
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port.parse()?)).await?;
    // An event stream is many small writes, each of which would otherwise wait for a delayed
    // acknowledgement.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, router("127.0.0.1", book)).await?)
}
