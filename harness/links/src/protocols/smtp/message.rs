//! A message, from DATA to its last dot: its bytes, for an upstream, and what makes it the same
//! mail when it is built and sent again.

use std::collections::HashSet;
use std::io;

use atmostonce_model::Field;
use mail_parser::{HeaderValue, MessageParser, PartType};
use xxhash_rust::xxh3::Xxh3;

use super::wire::Wire;
use crate::core::spool::Spool;

/// This much of a message is parsed, for its headers and its text. All of it is compared.
const PARSED: usize = 1 << 20;
/// No server takes a message of this size.
const LARGEST: u64 = 1 << 30;
const BLOCK: usize = 64 * 1024;
const MOST_HEADERS: usize = 256;
const MOST_BOUNDARIES: usize = 1000;
/// RFC 2046 allows 70 characters.
const LONGEST_BOUNDARY: usize = 200;

/// The headers that are made anew each time that a mail is built or passed on. A content type has
/// the boundary in it.
const OF_A_TRY: [&str; 8] = [
    "date",
    "message-id",
    "resent-date",
    "resent-message-id",
    "received",
    "dkim-signature",
    "content-type",
    "content-id",
];

#[derive(Default)]
pub(super) struct Message {
    /// As it was sent, with its doubled dots and its last line.
    pub sent: Spool,
    /// Names in lower case, and values on one line.
    pub headers: Vec<(String, String)>,
    pub text: Option<String>,
    pub html: Option<String>,
    body_hash: u64,
}

impl Message {
    /// `None` if the client leaves before the end. One that ended its DATA with a bare line feed
    /// may end the message so too.
    pub async fn read(client: &mut Wire, bare_line_ends: bool) -> io::Result<Option<Message>> {
        let mut message = Message::default();
        let mut block = Vec::new();
        let mut start = Vec::new();
        let mut body = BodyHasher::default();
        let mut last_two = *b"\r\n";
        while let Some(line) = client.line().await {
            block.extend_from_slice(&line);
            let starts_line = last_two[1] == b'\n';
            let is_end = match &line[..] {
                b".\r\n" => last_two == *b"\r\n" || (starts_line && bare_line_ends),
                b".\n" => starts_line && bare_line_ends,
                _ => false,
            };
            if is_end || block.len() >= BLOCK {
                message.sent.push(&std::mem::take(&mut block))?;
            }
            if is_end {
                message.body_hash = body.hash.digest();
                message.parse(&start);
                return Ok(Some(message));
            }
            if message.sent.len() > LARGEST {
                let why = "a message is larger than 1 GiB, which no mail server takes";
                return Err(io::Error::new(io::ErrorKind::Unsupported, why));
            }
            last_two = match line[..] {
                [.., before, last] => [before, last],
                _ => [last_two[1], b'\n'],
            };
            let unstuffed = line.strip_prefix(b".").filter(|_| starts_line);
            let line = unstuffed.unwrap_or(&line);
            start.extend_from_slice(&line[..line.len().min(PARSED - start.len())]);
            body.add(line);
        }
        Ok(None)
    }

    fn parse(&mut self, start: &[u8]) {
        let parser = MessageParser::new().with_mime_headers();
        let Some(parsed) = parser.default_header_text().parse(start) else {
            return;
        };
        for header in parsed.headers().iter().take(MOST_HEADERS) {
            let value = match &header.value {
                HeaderValue::Text(decoded) => decoded.clone(),
                _ => {
                    let place = header.offset_start as usize..header.offset_end as usize;
                    String::from_utf8_lossy(start.get(place).unwrap_or_default())
                }
            };
            let words: Vec<&str> = value.split_whitespace().collect();
            let name = header.name().to_ascii_lowercase();
            self.headers.push((name, words.join(" ")));
        }
        for part in &parsed.parts {
            match &part.body {
                PartType::Text(text) => self.text.get_or_insert_with(|| text.trim().to_owned()),
                PartType::Html(html) => self.html.get_or_insert_with(|| html.trim().to_owned()),
                _ => continue,
            };
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        let (_, value) = headers.find(|(own, _)| own.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// The values that stay the same when it is sent again.
    pub fn fields(&self) -> Vec<Field> {
        let headers = self.headers.iter();
        let lasting = headers.filter(|(name, _)| !OF_A_TRY.contains(&name.as_str()));
        let fields = lasting.filter_map(|(name, value)| {
            Field::lasting(&format!("header.{name}"), value.as_bytes())
        });
        let body = Field::new("body", &self.body_hash.to_le_bytes());
        fields.chain([body]).collect()
    }
}

/// Hashes what follows the headers, but for the boundaries and the ids of its parts.
#[derive(Default)]
struct BodyHasher {
    hash: Xxh3,
    has_begun: bool,
    boundaries: HashSet<Vec<u8>>,
}

impl BodyHasher {
    fn add(&mut self, line: &[u8]) {
        let line = line.trim_ascii_end();
        let mut kept = line;
        if let Some((at, boundary)) = declared_boundary(line) {
            if self.boundaries.len() < MOST_BOUNDARIES {
                self.boundaries.insert(boundary.to_vec());
            }
            kept = &line[..at];
        } else if self.is_boundary(line) || starts_with(line, b"content-id:") {
            kept = b"--";
        }
        // A message need have no headers.
        let is_header = line.contains(&b':') || line.first().is_some_and(u8::is_ascii_whitespace);
        self.has_begun |= !is_header;
        if self.has_begun {
            self.hash.update(kept);
            self.hash.update(b"\n");
        }
    }

    fn is_boundary(&self, line: &[u8]) -> bool {
        line.strip_prefix(b"--").is_some_and(|rest| {
            let closed = rest.strip_suffix(b"--").unwrap_or(rest);
            self.boundaries.contains(rest) || self.boundaries.contains(closed)
        })
    }
}

fn starts_with(line: &[u8], start: &[u8]) -> bool {
    let own = line.get(..start.len());
    own.is_some_and(|own| own.eq_ignore_ascii_case(start))
}

/// Where a line of a Content-Type has its `boundary=`, and the value.
fn declared_boundary(line: &[u8]) -> Option<(usize, &[u8])> {
    const NAME: &[u8] = b"boundary=";
    if !starts_with(line, b"content-type:") && !line.first()?.is_ascii_whitespace() {
        return None;
    }
    let at = (0..line.len()).find(|at| starts_with(&line[*at..], NAME))?;
    let value = match &line[at + NAME.len()..] {
        [b'"', quoted @ ..] => quoted.split(|byte| *byte == b'"').next()?,
        bare => bare.split(|byte| b"; ".contains(byte)).next()?,
    };
    (value.len() <= LONGEST_BOUNDARY).then_some((at, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    use tokio::io::{AsyncWriteExt, duplex};

    #[tokio::test]
    async fn only_the_start_of_a_long_message_is_parsed() {
        let (near, mut far) = duplex(4 * PARSED);
        let lines = format!("{}\r\n", "x".repeat(998)).repeat(2 * PARSED / 1000);
        far.write_all(format!("\r\n{lines}.\r\n").as_bytes())
            .await
            .unwrap();
        let message = Message::read(&mut Wire::new(Box::new(near)), false).await;
        let parsed = message.unwrap().unwrap().text.unwrap().len();
        assert!((PARSED - 4..=PARSED).contains(&parsed), "{parsed}");
    }
}
