//! An agent or a plugin on loopback.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::Value;

pub struct Peer {
    pub url: String,
    asked: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Peer {
    /// Answers each of these paths with its status and body, and any other with 404.
    pub fn answering(routes: &[(&'static str, u16, &str)]) -> Self {
        let routes = Vec::from_iter(
            routes
                .iter()
                .map(|&(path, status, body)| (path, status, body.to_owned())),
        );
        let (listener, url) = listen();
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = asked.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                // The host may exit in the middle of an `attempted` request.
                let Some((path, body)) = read_request(&socket) else {
                    continue;
                };
                let (status, reply) = routes
                    .iter()
                    .find(|route| route.0 == path)
                    .map_or((404, ""), |it| (it.1, &it.2));
                log.lock().unwrap().push((path, body));
                let head = format!(
                    "HTTP/1.1 {status} Status\r\nconnection: close\r\ncontent-length: {}",
                    reply.len()
                );
                let _ = socket.write_all(format!("{head}\r\n\r\n{reply}").as_bytes());
            }
        });
        Self { url, asked }
    }

    /// The bodies that were posted to `path`.
    pub fn asked(&self, path: &str) -> Vec<Value> {
        self.asked
            .lock()
            .unwrap()
            .iter()
            .filter(|asked| asked.0 == path)
            .map(|asked| asked.1.clone())
            .collect()
    }
}

/// A listener, which takes connections and says nothing until it is served, and its URL.
pub fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

pub fn read_request(socket: &TcpStream) -> Option<(String, Value)> {
    let mut reader = BufReader::new(socket);
    let head = Vec::from_iter(
        reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty()),
    );
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
    Some((
        head[0].split(' ').nth(1)?.to_owned(),
        serde_json::from_reader(reader.take(length)).ok()?,
    ))
}
