//! Keeps the head and the tail of what a program prints, and looks for secrets in all of it.

use std::collections::{BTreeSet, VecDeque};

use atmostonce_links::Redactor;
use tokio::io::{AsyncRead, AsyncReadExt};

/// How much of each end a report gets.
const END: usize = 3 * 1024;

/// More is kept until credentials have been taken out, so that no cut leaves half of one.
const MARGIN: usize = 5 * 1024;

/// How much is searched for secrets at a time.
const WINDOW: usize = 16 * 1024;

/// How many times as long a secret gets when it is escaped twice.
const MOST_GROWTH: usize = 8;

const GAP: &str = "\n[... output left out ...]\n";

#[derive(Default)]
pub(crate) struct Captured {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    has_gap: bool,
    /// The variables whose values were printed.
    pub disclosed: BTreeSet<String>,
}

impl Captured {
    pub async fn read(
        mut pipe: impl AsyncRead + Unpin,
        secrets: Vec<(String, String)>,
    ) -> Captured {
        let values: Vec<&str> = secrets.iter().map(|(_, value)| value.as_str()).collect();
        let longest = values.iter().map(|value| value.len()).max();
        let overlap = longest.unwrap_or(0) * MOST_GROWTH;
        let mut captured = Captured::default();
        let mut window = Vec::with_capacity(WINDOW + overlap);
        let mut is_open = true;
        while is_open {
            let known = window.len();
            is_open = matches!(pipe.read_buf(&mut window).await, Ok(1..));
            captured.keep(&window[known..]);
            if values.is_empty() {
                window.clear();
            } else if !is_open || window.len() >= WINDOW + overlap {
                let found = Redactor::disclosed(&window, &values);
                for ((variable, _), _) in secrets.iter().zip(found).filter(|(_, found)| *found) {
                    captured.disclosed.insert(variable.clone());
                }
                window.drain(..window.len().saturating_sub(overlap));
            }
        }
        captured
    }

    pub fn read_blocking(mut source: impl std::io::Read) -> Captured {
        let mut captured = Captured::default();
        let mut chunk = [0; 16 * 1024];
        while let Ok(length @ 1..) = source.read(&mut chunk) {
            captured.keep(&chunk[..length]);
        }
        captured
    }

    fn keep(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(END + MARGIN - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        self.has_gap |= self.tail.len() > END + MARGIN;
        self.tail
            .drain(..self.tail.len().saturating_sub(END + MARGIN));
    }

    /// The two ends, with no credential in them.
    pub fn shown(&self, redactor: &Redactor) -> String {
        let clean = |bytes: &[u8]| redactor.text(&String::from_utf8_lossy(bytes));
        let tail = Vec::from(self.tail.clone());
        if !self.has_gap {
            let whole = [self.head.as_slice(), &tail].concat();
            redactor.learn_from_output(&String::from_utf8_lossy(&whole));
            return trim(&clean(&whole));
        }
        for end in [&self.head, &tail] {
            redactor.learn_from_output(&String::from_utf8_lossy(end));
        }
        // An end read with its margin and without differs only from where the cut goes through a
        // credential.
        let longer = clean(&self.head);
        let head = clean(&self.head[..END]);
        let head = &head[..shared_length(head.chars(), longer.chars())];
        let longer = clean(&tail);
        let tail = clean(&tail[MARGIN..]);
        let tail = &tail[tail.len() - shared_length(tail.chars().rev(), longer.chars().rev())..];
        with_gap(head, tail)
    }
}

fn shared_length(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other)
        .take_while(|(a, b)| a == b)
        .map(|(shared, _)| shared.len_utf8())
        .sum()
}

fn trim(text: &str) -> String {
    if text.len() <= 2 * END {
        return text.to_owned();
    }
    with_gap(
        &text[..text.floor_char_boundary(END)],
        &text[text.ceil_char_boundary(text.len() - END)..],
    )
}

/// A word that the gap cuts goes too. A later trial may show it to be a credential, and a scrap
/// would not be known.
fn with_gap(head: &str, tail: &str) -> String {
    const LONGEST_SCRAP: usize = 64;
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "+/=_-.%".contains(c);
    let ends = [
        (head, head.trim_end_matches(is_in_word)),
        (tail, tail.trim_start_matches(is_in_word)),
    ];
    ends.map(|(end, trimmed)| {
        if end.len() - trimmed.len() <= LONGEST_SCRAP {
            trimmed
        } else {
            end
        }
    })
    .join(GAP)
}

/// The end of what a command printed, quoted to follow a message.
pub(crate) fn last_lines(shown: &str) -> String {
    const LINES: usize = 8;
    const LONGEST: usize = 1000;
    let lines: Vec<&str> = shown
        .lines()
        .filter(|line| !line.trim().is_empty() && line.len() < LONGEST)
        .collect();
    lines[lines.len().saturating_sub(LINES)..]
        .iter()
        .flat_map(|line| ["\n| ", line])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_secret_is_seen_across_reads_in_the_part_that_is_not_kept() {
        let filler = vec![b'.'; 100_000];
        let pipe = b"first"
            .chain(&filler[..])
            .chain(&b"hun"[..])
            .chain(&b"ter2"[..])
            .chain(&filler[..])
            .chain(&b"last"[..]);
        let captured = Captured::read(pipe, vec![("TOKEN".into(), "hunter2".into())]).await;
        let text = captured.shown(&Redactor::default());
        assert_eq!(Vec::from_iter(captured.disclosed), ["TOKEN"]);
        assert!(text.starts_with("first") && text.ends_with("last") && text.len() < 3 * END);
    }
}
