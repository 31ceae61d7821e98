//! A server on loopback that gives every request the same bytes and hangs up.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::mpsc::{Receiver, channel},
};

const MAX_REQUESTS: usize = 16;

pub struct Provider {
    pub url: String,
    /// The head of each request, queued before the request is answered.
    pub heads: Receiver<String>,
}

impl Provider {
    pub fn answering(reply: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, heads) = channel();
        std::thread::spawn(move || {
            for socket in listener.incoming().take(MAX_REQUESTS) {
                let (mut socket, mut head) = (BufReader::new(socket.unwrap()), String::new());
                while !head.ends_with("\r\n\r\n") && socket.read_line(&mut head).unwrap() > 0 {}
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                socket.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
                seen.send(head).unwrap();
                socket.get_mut().write_all(reply.as_bytes()).unwrap();
            }
        });
        Self { url, heads }
    }
}
