//! One line of a client's, outside a message.

use bytes::Bytes;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Helo,
    Ehlo,
    StartTls,
    Auth,
    Mail,
    Rcpt,
    Data,
    Bdat,
    Rset,
    Noop,
    /// VRFY, EXPN and HELP.
    Query,
    Quit,
    Unknown,
}

#[derive(Debug, Clone)]
pub(super) struct Command {
    pub verb: Verb,
    pub argument: String,
    /// As it was sent.
    pub line: Bytes,
}

impl Command {
    pub fn parse(line: Bytes) -> Command {
        let text = String::from_utf8_lossy(line.trim_ascii());
        let (word, argument) = text.split_once(' ').unwrap_or((&text, ""));
        let verb = match word.to_ascii_uppercase().as_str() {
            "HELO" => Verb::Helo,
            "EHLO" => Verb::Ehlo,
            "STARTTLS" => Verb::StartTls,
            "AUTH" => Verb::Auth,
            "MAIL" => Verb::Mail,
            "RCPT" => Verb::Rcpt,
            "DATA" => Verb::Data,
            "BDAT" => Verb::Bdat,
            "RSET" => Verb::Rset,
            "NOOP" => Verb::Noop,
            "VRFY" | "EXPN" | "HELP" => Verb::Query,
            "QUIT" => Verb::Quit,
            _ => Verb::Unknown,
        };
        let argument = argument.trim().to_owned();
        Command {
            verb,
            argument,
            line,
        }
    }

    /// The address of a MAIL or a RCPT, in lower case, without its route and its parameters. A
    /// sender's may be empty.
    pub fn address(&self) -> Option<String> {
        let keyword = if self.verb == Verb::Mail {
            "FROM"
        } else {
            "TO"
        };
        let (word, path) = self.argument.split_once(':')?;
        let path = word.eq_ignore_ascii_case(keyword).then(|| path.trim())?;
        let mut address = match path.strip_prefix('<') {
            Some(rest) => &rest[..closing_bracket(rest)?],
            None => path.split_whitespace().next()?,
        };
        if address.starts_with('@') {
            (_, address) = address.split_once(':')?;
        }
        (self.verb == Verb::Mail || !address.is_empty()).then(|| address.to_lowercase())
    }
}

/// A quoted local part may have one of its own.
fn closing_bracket(path: &str) -> Option<usize> {
    let mut is_quoted = false;
    let mut bytes = path.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            b'>' if !is_quoted => return Some(at),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bracket_between_quotes_does_not_end_an_address_even_after_an_escaped_quote() {
        assert_eq!(closing_bracket(r#""a\">"@b> SIZE=1"#), Some(8));
    }
}
