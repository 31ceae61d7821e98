//! A server's reply, as the link makes one or reads one.

use bytes::Bytes;

use super::wire::Wire;

const LONGEST: usize = 256 * 1024;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Reply {
    pub status: u16,
    /// All its lines, as they are sent.
    pub bytes: Bytes,
}

/// What a server sent is no reply.
#[derive(Debug)]
pub(super) struct NotSmtp;

impl Reply {
    /// Each line of the text becomes a line of the reply.
    pub fn new(status: u16, text: &str) -> Reply {
        let mut lines: Vec<&str> = text.split(['\r', '\n']).collect();
        lines.retain(|line| !line.is_empty());
        let last = lines.pop().unwrap_or_default();
        let mut all = String::new();
        for line in lines {
            all += &format!("{status}-{line}\r\n");
        }
        all += &format!("{status} {last}\r\n");
        let bytes = all.into();
        Reply { status, bytes }
    }

    /// `None` if the server closes first.
    pub async fn read(server: &mut Wire) -> Result<Option<Reply>, NotSmtp> {
        let mut bytes = Vec::new();
        while let Some(line) = server.line().await {
            bytes.extend_from_slice(&line);
            let [a @ b'2'..=b'5', b @ b'0'..=b'9', c @ b'0'..=b'9', mark, ..] = line[..] else {
                return Err(NotSmtp);
            };
            let digits = [a, b, c].map(|digit| u16::from(digit - b'0'));
            let status = digits[0] * 100 + digits[1] * 10 + digits[2];
            match mark {
                _ if bytes.len() > LONGEST || !line.ends_with(b"\n") => return Err(NotSmtp),
                b'-' => {}
                b' ' | b'\r' | b'\n' => {
                    let bytes = bytes.into();
                    return Ok(Some(Reply { status, bytes }));
                }
                _ => return Err(NotSmtp),
            }
        }
        Ok(None)
    }

    pub fn is_success(&self) -> bool {
        self.status / 100 == 2
    }

    /// The server closes the connection after it.
    pub fn is_last(&self) -> bool {
        matches!(self.status, 221 | 421 | 521)
    }

    /// The text of each line.
    pub fn lines(&self) -> Vec<String> {
        let all = String::from_utf8_lossy(&self.bytes);
        let text = |line: &str| line.get(4..).unwrap_or_default().to_owned();
        all.lines().map(text).collect()
    }
}
