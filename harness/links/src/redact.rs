//! Keeps credentials out of text that reaches a report.

use std::ops::Range;

const MARK: &str = "[redacted]";

/// A credential that was only seen in passing is hidden from this length on. Hiding `x` would ruin every line.
const SHORTEST: usize = 5;

/// How the names of headers that hold credentials end, as `Set-Cookie` and `X-Goog-Api-Key` do.
const HEADERS: [&str; 5] = ["authorization", "cookie", "api-key", "auth-token", "x-amz-security-token"];

/// What `Set-Cookie` has beside its cookie. Hiding a path or a host would ruin the lines that name it.
const COOKIE_ATTRIBUTES: [&str; 5] = ["path", "domain", "expires", "max-age", "samesite"];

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
        let header = header.to_ascii_lowercase();
        HEADERS.iter().any(|end| header.ends_with(end))
    }

    /// Hears of a header, a query parameter or a field of a body, and remembers its value if it is a credential.
    pub(crate) fn overhear(&mut self, name: &str, value: &str) {
        if Redactor::is_credential(name) {
            self.learn(value);
        }
    }

    /// Remembers the value of a credential header, and the tokens in it.
    fn learn(&mut self, value: &str) {
        const MOST: usize = 1000;
        let token = value.split_once(' ').map(|(_, token)| token).filter(|_| !value.contains(';'));
        let is_attribute = |name: &str| COOKIE_ATTRIBUTES.iter().any(|word| word.eq_ignore_ascii_case(name.trim()));
        let pairs = value.split(';').filter_map(|pair| pair.split_once('='));
        let cookies = pairs.filter(|(name, _)| !is_attribute(name)).map(|(_, cookie)| cookie);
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

/// Replaces these parts of the text. One that starts inside an earlier one is left to that.
fn hide_ranges(text: &str, ranges: impl Iterator<Item = Range<usize>>) -> String {
    let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
    ranges.sort_by_key(|range| range.start);
    let (mut clean, mut done) = (String::new(), 0);
    for range in ranges {
        if range.start >= done {
            clean.extend([&text[done..range.start], MARK]);
            done = range.end;
        }
    }
    clean + &text[done..]
}

/// Before the host, or as a parameter, which is where JDBC has it. A shell variable is no credential.
fn hide_url_passwords(text: &str) -> String {
    let (mut passwords, mut start) = (Vec::new(), 0);
    for (index, part) in text.split("://").enumerate() {
        let url = part.split(|c: char| c.is_whitespace() || "\"'".contains(c)).next().filter(|_| index > 0);
        let url = url.unwrap_or_default();
        let authority = url.split('/').next().unwrap_or_default();
        let login = authority.rfind('@').and_then(|at| Some(authority[..at].find(':')? + 1..at));
        let parameters = url.match_indices("password=").map(|(at, name)| at + name.len());
        let parameters = parameters.map(|at| at..url[at..].find('&').map_or(url.len(), |length| at + length));
        let literal = login.into_iter().chain(parameters).filter(|range| !url[range.clone()].starts_with('$'));
        passwords.extend(literal.map(|range| start + range.start..start + range.end));
        start += part.len() + "://".len();
    }
    hide_ranges(text, passwords.into_iter())
}

fn hide_header_values(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let names = HEADERS.iter().flat_map(|name| lower.match_indices(name).map(|(at, name)| at + name.len()));
    hide_ranges(text, names.filter_map(|end| header_value(text, end)))
}

/// The value after a header's name, as in `Authorization: Bearer abc` or `"Authorization": "Bearer abc"`, up to the
/// end of the line or of the quotes. A shell variable is no credential, nor is the start of a string that goes on.
fn header_value(text: &str, end_of_name: usize) -> Option<Range<usize>> {
    const QUOTES: [char; 2] = ['"', '\''];
    let unquoted = text[end_of_name..].strip_prefix(QUOTES);
    let after_colon = unquoted.unwrap_or(&text[end_of_name..]).strip_prefix(':')?.trim_start_matches(' ');
    let quoted = after_colon.strip_prefix(QUOTES);
    let rest = quoted.or(unquoted.is_none().then_some(after_colon))?;
    let value = rest.split(['\r', '\n', '"', '\'', '\\']).next()?;
    let start = text.len() - rest.len();
    let is_whole = quoted.is_none() || (value.trim() == value && rest[value.len()..].starts_with(QUOTES));
    (is_whole && !value.contains(['$', '`'])).then_some(start..start + value.len())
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

    #[test]
    fn a_password_among_a_urls_parameters_is_hidden() {
        let text = "jdbc:mysql://db/x?user=a&password=hunter2&ssl=false, or ://db?password=$P; password=typed";
        assert_eq!(Redactor::default().name(text), text.replace("hunter2", MARK));
    }

    #[test]
    fn a_header_in_a_printed_map_is_hidden_but_code_that_makes_one_is_kept() {
        let redactor = Redactor::default();
        for text in [r#"{"Authorization": "Bearer abc"}"#, "{'x-goog-api-key':'Bearer abc'}", "cookie: 'Bearer abc'"] {
            assert_eq!(redactor.text(text), text.replace("Bearer abc", MARK));
        }
        for code in ["{'Authorization': 'Bearer ' + t}", "{'Authorization': f'Bearer {t}'}", "-H 'Cookie:' -d 'a'"] {
            assert_eq!(redactor.text(code), code);
        }
    }

    #[test]
    fn a_cookies_attributes_are_no_credentials() {
        let mut redactor = Redactor::default();
        redactor.learn("session=s3cr3t; Path=/orders; Domain=localhost");
        assert_eq!(redactor.text("s3cr3t for localhost/orders"), "[redacted] for localhost/orders");
    }
}
