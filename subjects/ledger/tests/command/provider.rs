//! A server on loopback that answers each request with raw bytes and hangs up.

use std::{
    io::{BufRead, BufReader, Read, Write},
    iter::repeat_n,
    net::TcpListener,
    sync::{
        Arc,
        mpsc::{Receiver, channel},
    },
};

const MAX_REQUESTS: usize = 16;

pub struct Provider {
    pub url: String,
    /// Each request, head and body, queued before it is answered.
    pub requests: Receiver<String>,
}

impl Provider {
    pub fn answering(reply: impl Into<String>) -> Self {
        let reply = reply.into();
        Self::new(move |_| reply.clone())
    }

    pub fn new(answer: impl Fn(&str) -> String + Send + 'static) -> Self {
        Self::closing_after(MAX_REQUESTS, answer)
    }

    /// It has stopped listening by the time that it answers the last of `count` requests.
    pub fn closing_after(count: usize, answer: impl Fn(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, requests) = channel();
        std::thread::spawn(move || {
            for listener in repeat_n(Arc::new(listener), count) {
                let mut socket = BufReader::new(listener.accept().unwrap().0);
                drop(listener);
                let mut request = String::new();
                while !request.ends_with("\r\n\r\n") && socket.read_line(&mut request).unwrap() > 0
                {
                }
                let length = request
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                socket
                    .by_ref()
                    .take(length.unwrap_or(0))
                    .read_to_string(&mut request)
                    .unwrap();
                let reply = answer(&request);
                seen.send(request).unwrap();
                // A caller may stop reading a reply that is too long.
                let _ = socket.get_mut().write_all(reply.as_bytes());
            }
        });
        Self { url, requests }
    }
}

/// A whole response. Each of `headers` ends with CRLF.
pub fn response(status: u16, headers: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} Status\r\nconnection: close\r\n{headers}content-length: \
         {}\r\n\r\n{body}",
        body.len()
    )
}
