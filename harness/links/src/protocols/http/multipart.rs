//! Multipart bodies (RFC 7578). Clients make up a new boundary for each try, so it is no part of
//! what was sent.

use memchr::memmem;

use super::head::RequestHead;

/// RFC 2046 allows 70 characters.
const LONGEST_BOUNDARY: usize = 200;

/// What comes before each part: two dashes and the boundary. `None` if the body is not multipart.
pub(super) fn delimiter(head: &RequestHead) -> Option<Vec<u8>> {
    let kind = head
        .headers
        .get("content-type")
        .filter(|kind| kind.to_ascii_lowercase().starts_with("multipart/"))?;
    let boundary = parameter(&kind, "boundary")
        .filter(|boundary| (1..=LONGEST_BOUNDARY).contains(&boundary.len()))?;
    Some(format!("--{boundary}").into_bytes())
}

fn parameter<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut parameters = header
        .split(';')
        .filter_map(|parameter| parameter.split_once('='));
    let (_, value) = parameters.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"'))
}

/// The name and contents of each part.
pub(super) fn fields<'a>(body: &'a [u8], delimiter: &[u8]) -> Vec<(&'a str, &'a [u8])> {
    let starts = memmem::find_iter(body, delimiter).map(|at| at + delimiter.len());
    let ends = memmem::find_iter(body, delimiter).skip(1);
    starts
        .zip(ends)
        .filter_map(|(start, end)| field(&body[start..end]))
        .collect()
}

fn field(part: &[u8]) -> Option<(&str, &[u8])> {
    let (head, rest) = part.split_at(memmem::find(part, b"\r\n\r\n")?);
    let mut lines = head
        .split(|byte| *byte == b'\n')
        .filter_map(|line| line.utf8_chunks().next());
    let disposition = lines.find(|line| {
        line.valid()
            .to_ascii_lowercase()
            .starts_with("content-disposition")
    })?;
    let contents = &rest[4..];
    Some((
        parameter(disposition.valid(), "name")?,
        contents.strip_suffix(b"\r\n").unwrap_or(contents),
    ))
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
        Stripper {
            delimiter,
            undecided: Vec::new(),
        }
    }

    /// `boundary` is told where in the result each part begins.
    pub fn strip(&mut self, bytes: &[u8], mut boundary: impl FnMut(usize)) -> Vec<u8> {
        let input = [&self.undecided, bytes].concat();
        let mut stripped = Vec::with_capacity(input.len());
        let mut done = 0;
        for at in memmem::find_iter(&input, &self.delimiter) {
            stripped.extend_from_slice(&input[done..at + "--".len()]);
            boundary(stripped.len());
            done = at + self.delimiter.len();
        }
        let rest = &input[done..];
        let open = (1..self.delimiter.len())
            .rev()
            .find(|length| rest.ends_with(&self.delimiter[..*length]));
        let (decided, undecided) = rest.split_at(rest.len() - open.unwrap_or(0));
        stripped.extend_from_slice(decided);
        self.undecided = undecided.to_vec();
        stripped
    }
}

/// The names and lengths of a body's parts, gathered as it streams by without its boundaries.
#[derive(Clone, Default)]
pub(super) struct Parts {
    ended: Vec<Part>,
    /// The start of the one that is being read, and its length.
    start: Vec<u8>,
    length: usize,
}

#[derive(Clone)]
struct Part {
    name: String,
    is_file: bool,
    length: usize,
}

impl Parts {
    const MOST: usize = 1000;
    const LONGEST_HEAD: usize = 4096;

    pub fn add(&mut self, bytes: &[u8]) {
        self.start
            .extend(&bytes[..bytes.len().min(Parts::LONGEST_HEAD - self.start.len())]);
        self.length += bytes.len();
    }

    pub fn end_one(&mut self) {
        let start = std::mem::take(&mut self.start);
        let length = std::mem::take(&mut self.length);
        if let Some(head) =
            memmem::find(&start, b"\r\n\r\n").filter(|_| self.ended.len() < Parts::MOST)
        {
            self.ended.push(Part {
                name: field(&start)
                    .map(|(name, _)| name.to_owned())
                    .unwrap_or_default(),
                is_file: memmem::find(&start[..head], b"filename").is_some(),
                length: length.saturating_sub(head + "\r\n\r\n\r\n--".len()),
            });
        }
    }

    /// Whether these are those parts again, built around files of which some had been read to their
    /// ends.
    pub fn are_spent(&self, whole: &Parts) -> bool {
        let pairs = || self.ended.iter().zip(&whole.ended);
        let is_spent = |(ours, theirs): (&Part, &Part)| ours.length == 0 && theirs.length > 0;
        let is_alike = |(ours, theirs): (&Part, &Part)| {
            ours.name == theirs.name
                && (!ours.is_file || ours.length == 0 || ours.length == theirs.length)
        };
        let has_files = whole.ended.iter().any(|part| part.is_file);
        self.ended.len() == whole.ended.len()
            && pairs().all(is_alike)
            && pairs().any(|pair| is_spent(pair) && (pair.1.is_file || !has_files))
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
            let stripped: Vec<u8> = body
                .chunks(stride)
                .flat_map(|bytes| stripper.strip(bytes, |_| ()))
                .collect();
            assert_eq!(stripped, b"--\r\na ----b --\r\n----\r\n");
        }
    }
}
