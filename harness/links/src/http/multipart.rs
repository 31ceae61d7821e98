//! Multipart bodies (RFC 7578). Clients make up a new boundary for each try, so it is no part of what was sent.

use memchr::memmem;

use super::head::RequestHead;

/// RFC 2046 allows 70 characters.
const LONGEST_BOUNDARY: usize = 200;

/// What comes before each part: two dashes and the boundary. `None` if the body is not multipart.
pub(super) fn delimiter(head: &RequestHead) -> Option<Vec<u8>> {
    let kind = head.headers.get("content-type").filter(|kind| kind.to_ascii_lowercase().starts_with("multipart/"))?;
    let boundary = parameter(&kind, "boundary").filter(|boundary| (1..=LONGEST_BOUNDARY).contains(&boundary.len()))?;
    Some(format!("--{boundary}").into_bytes())
}

fn parameter<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut parameters = header.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, value) = parameters.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"'))
}

/// The name and contents of each part.
pub(super) fn fields<'a>(body: &'a [u8], delimiter: &[u8]) -> Vec<(&'a str, &'a [u8])> {
    let starts = memmem::find_iter(body, delimiter).map(|at| at + delimiter.len());
    let ends = memmem::find_iter(body, delimiter).skip(1);
    starts.zip(ends).filter_map(|(start, end)| field(&body[start..end])).collect()
}

fn field(part: &[u8]) -> Option<(&str, &[u8])> {
    let (head, rest) = part.split_at(memmem::find(part, b"\r\n\r\n")?);
    let mut lines = head.split(|byte| *byte == b'\n').filter_map(|line| line.utf8_chunks().next());
    let disposition = lines.find(|line| line.valid().to_ascii_lowercase().starts_with("content-disposition"))?;
    let contents = &rest[4..];
    Some((parameter(disposition.valid(), "name")?, contents.strip_suffix(b"\r\n").unwrap_or(contents)))
}

/// Takes the boundaries out of a body as it streams by.
#[derive(Clone)]
pub(super) struct Stripper {
    delimiter: Vec<u8>,
    /// What may turn out to be the start of a delimiter.
    undecided: Vec<u8>,
}

impl Stripper {
    pub fn new(delimiter: Vec<u8>) -> Stripper {
        Stripper { delimiter, undecided: Vec::new() }
    }

    pub fn strip(&mut self, bytes: &[u8]) -> Vec<u8> {
        let input = [&self.undecided, bytes].concat();
        let (mut stripped, mut done) = (Vec::with_capacity(input.len()), 0);
        for at in memmem::find_iter(&input, &self.delimiter) {
            stripped.extend_from_slice(&input[done..at + "--".len()]);
            done = at + self.delimiter.len();
        }
        let rest = &input[done..];
        let open = (1..self.delimiter.len()).rev().find(|length| rest.ends_with(&self.delimiter[..*length]));
        let (decided, undecided) = rest.split_at(rest.len() - open.unwrap_or(0));
        stripped.extend_from_slice(decided);
        self.undecided = undecided.to_vec();
        stripped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boundaries_are_taken_out_however_the_body_is_split() {
        let body = b"----b1\r\na ----b --\r\n----b1--\r\n";
        for stride in 1..=body.len() {
            let mut stripper = Stripper::new(b"----b1".to_vec());
            let stripped: Vec<u8> = body.chunks(stride).flat_map(|bytes| stripper.strip(bytes)).collect();
            assert_eq!(stripped, b"--\r\na ----b --\r\n----\r\n");
        }
    }
}
