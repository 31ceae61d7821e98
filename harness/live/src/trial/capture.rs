//! Keeps the head and the tail of what a program prints, and looks for secrets in all of it.

use std::collections::{BTreeSet, VecDeque};

use memchr::memmem;
use tokio::io::{AsyncRead, AsyncReadExt};

/// How much of each end a report gets.
const END: usize = 3 * 1024;

/// More is kept until credentials have been taken out, so that no cut leaves half of one.
const MARGIN: usize = 5 * 1024;

#[derive(Default)]
pub(super) struct Captured {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// The variables whose values were printed.
    pub disclosed: BTreeSet<String>,
}

impl Captured {
    pub async fn read(mut pipe: impl AsyncRead + Unpin, secrets: Vec<(String, String)>) -> Captured {
        let overlap = secrets.iter().map(|(_, value)| value.len() - 1).max().unwrap_or(0);
        let (mut captured, mut window) = (Captured::default(), Vec::with_capacity(16 * 1024 + overlap));
        let mut known = 0;
        while matches!(pipe.read_buf(&mut window).await, Ok(1..)) {
            let printed = secrets.iter().filter(|(_, value)| memmem::find(&window, value.as_bytes()).is_some());
            captured.disclosed.extend(printed.map(|(variable, _)| variable.clone()));
            captured.keep(&window[known..]);
            window.drain(..window.len().saturating_sub(overlap));
            known = window.len();
        }
        captured
    }

    fn keep(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(END + MARGIN - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        self.tail.drain(..self.tail.len().saturating_sub(END + MARGIN));
    }

    /// The two ends, joined. Pass it through [`trim`] before it is shown.
    pub fn text(&self) -> String {
        let bytes: Vec<u8> = self.head.iter().chain(&self.tail).copied().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

pub(super) fn trim(text: &str) -> String {
    if text.len() <= 2 * END {
        return text.to_owned();
    }
    let (head, tail) = (&text[..text.floor_char_boundary(END)], &text[text.ceil_char_boundary(text.len() - END)..]);
    format!("{head}\n[... output left out ...]\n{tail}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_secret_is_seen_across_reads_in_the_part_that_is_not_kept() {
        let filler = vec![b'.'; 100_000];
        let pipe =
            b"first".chain(&filler[..]).chain(&b"hun"[..]).chain(&b"ter2"[..]).chain(&filler[..]).chain(&b"last"[..]);
        let captured = Captured::read(pipe, vec![("TOKEN".into(), "hunter2".into())]).await;
        let text = trim(&captured.text());
        assert_eq!(Vec::from_iter(captured.disclosed), ["TOKEN"]);
        assert!(text.starts_with("first") && text.ends_with("last") && text.len() < 3 * END);
    }
}
