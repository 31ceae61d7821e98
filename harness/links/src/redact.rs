//! Keeps credentials out of text that reaches a report.

pub(crate) const MARK: &str = "[redacted]";

/// A credential that was only seen in passing is hidden from this length on. Hiding `x` would ruin every line.
const SHORTEST: usize = 5;

const HEADERS: [&str; 7] =
    ["authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key", "api-key", "x-amz-security-token"];

#[derive(Debug, Clone, Default)]
pub struct Redactor {
    declared: Vec<String>,
    seen: Vec<String>,
}

impl Redactor {
    /// `secrets` are the values that the scenario declared secret.
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Redactor {
        let mut declared: Vec<String> = secrets.into_iter().filter(|secret| !secret.is_empty()).collect();
        declared.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Redactor { declared, seen: Vec::new() }
    }

    pub(crate) fn is_credential(header: &str) -> bool {
        HEADERS.iter().any(|name| name.eq_ignore_ascii_case(header))
    }

    /// Remembers the value of a credential header, and the tokens in it.
    pub(crate) fn learn(&mut self, value: &str) {
        const MOST: usize = 1000;
        let token = value.split_once(' ').map(|(_, token)| token).filter(|_| !value.contains(';'));
        let cookies = value.split(';').filter_map(|pair| Some(pair.split_once('=')?.1));
        for part in [value].into_iter().chain(token).chain(cookies).map(str::trim) {
            if part.len() >= SHORTEST && self.seen.len() < MOST && !self.seen.iter().any(|seen| seen == part) {
                self.seen.push(part.to_owned());
            }
        }
    }

    /// For the names of points and effects, which must not depend on what a trial has seen so far.
    pub fn name(&self, text: &str) -> String {
        hide_url_passwords(&hide(text, &self.declared))
    }

    /// For what programs print, and for commands.
    pub fn text(&self, text: &str) -> String {
        let mut all: Vec<String> = self.declared.iter().chain(&self.seen).cloned().collect();
        all.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        hide_header_values(&hide_url_passwords(&hide(text, &all)))
    }
}

fn hide(text: &str, secrets: &[String]) -> String {
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MARK))
}

fn hide_url_passwords(text: &str) -> String {
    let mut parts = text.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part.split(|c: char| c.is_whitespace() || "/\"'".contains(c)).next().unwrap_or_default();
        let password = authority.rfind('@').and_then(|at| Some(authority[..at].find(':')? + 1..at));
        clean.push_str("://");
        match password.filter(|range| !range.is_empty() && !part[range.clone()].starts_with('$')) {
            Some(range) => clean.extend([&part[..range.start], MARK, &part[range.end..]]),
            None => clean.push_str(part),
        }
    }
    clean
}

/// `Authorization: Bearer abc`, up to the end of the line or of the quotes. A shell variable is no credential.
fn hide_header_values(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let mut starts: Vec<usize> = HEADERS
        .iter()
        .flat_map(|name| lower.match_indices(name).map(|(at, name)| at + name.len()))
        .filter(|end| text[*end..].starts_with(':'))
        .collect();
    starts.sort_unstable();
    let (mut clean, mut done) = (String::new(), 0);
    for colon in starts {
        let value = text[colon + 1..].split(['\r', '\n', '"', '\'', '\\']).next().unwrap_or_default();
        if colon >= done && !value.trim().is_empty() && !value.contains(['$', '`']) {
            clean.extend([&text[done..=colon], " ", MARK]);
            done = colon + 1 + value.len();
        }
    }
    clean + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_seen_in_a_header_is_hidden_wherever_it_is_printed() {
        let mut redactor = Redactor::default();
        redactor.learn("Bearer tok_12345");
        redactor.learn("theme=dark; session=s3cr3t-value");
        assert_eq!(redactor.text("using tok_12345 and s3cr3t-value, dark"), "using [redacted] and [redacted], dark");
    }

    #[test]
    fn a_password_in_a_url_is_hidden_and_a_port_is_not() {
        let text = "postgres://app:p@ss@db:5432/x http://localhost:80/a@b";
        assert_eq!(Redactor::default().text(text), "postgres://app:[redacted]@db:5432/x http://localhost:80/a@b");
    }

    #[test]
    fn a_printed_header_is_hidden_but_a_shell_variable_is_kept() {
        let redactor = Redactor::default();
        assert_eq!(redactor.text("> Set-Cookie: a=b\r\n> Accept: */*"), "> Set-Cookie: [redacted]\r\n> Accept: */*");
        assert_eq!(redactor.text("-H \"Authorization: Bearer $TOKEN\""), "-H \"Authorization: Bearer $TOKEN\"");
    }
}
