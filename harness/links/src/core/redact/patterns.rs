//! Finds credentials by where they stand, or by their form: after a name or a flag, in a URL, or
//! with a known prefix.
//!
//! The text may be a command, a log, JSON or a traceback. A NUL divides the words of an argument
//! list.

use std::ops::Range;

use super::vocabulary::{self, holds_credential, is_identifier, is_opaque};

const QUOTES: [char; 2] = ['"', '\''];

/// What a language may print before a value, as Go does for a header and Rust for an option.
const WRAPPERS: [&str; 3] = ["[", "Some(", "String("];

/// How well-known tokens start, and the least that follows.
const PREFIXES: [(&str, usize); 6] = [
    ("sk_live_ sk_test_ rk_live_ rk_test_ whsec_", 1),
    (
        "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxb- xoxp- xoxa- xoxr- xapp- shpat_ shpss_ \
         dop_v1_",
        8,
    ),
    ("AKIA ASIA", 16),
    ("sk- hvs. ya29. SG. npm_ pypi- hf_", 20),
    ("AIza", 30),
    ("eyJ", 30),
];

/// What follows a flag's name in a sentence about it.
const PROSE: &str = "is or and to was must needs requires option flag argument not cannot with for \
    if takes expects";

pub(super) struct Found {
    /// The name that it stands beside, if it does.
    pub name: String,
    pub value: Range<usize>,
    /// False for a password that is also its user's name or its database's, which are not hidden.
    pub is_private: bool,
}

/// A word of the text, and what is around it.
struct Word<'a> {
    text: &'a str,
    before: &'a str,
    word: &'a str,
    after: &'a str,
}

pub(super) fn find(bytes: &[u8]) -> Vec<Found> {
    // Only ASCII has a meaning here, and this way every index is the same as in the bytes.
    let ascii = |byte: &u8| char::from(if byte.is_ascii() { *byte } else { b'x' });
    let text: String = bytes.iter().map(ascii).collect();
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let mut found = Vec::new();
    let mut rest = text.as_str();
    while let Some(start) = rest.find(is_in_word) {
        let before = &text[..text.len() - rest.len() + start];
        rest = rest[start..].trim_start_matches(is_in_word);
        let word = Word {
            text: &text,
            before,
            word: &text[before.len()..text.len() - rest.len()],
            after: rest,
        };
        let rules = [
            Word::pair,
            Word::long_flag,
            Word::short_flag,
            Word::phrase,
            Word::address,
            Word::token,
            Word::private_key,
        ];
        let values = rules
            .iter()
            .filter_map(|rule| rule(&word))
            .filter(|value| !is_reference(value));
        found.extend(values.map(|value| Found {
            name: word.name().to_owned(),
            value: word.place(value),
            is_private: true,
        }));
        found.extend(word.url());
    }
    found.retain(|found| !found.value.is_empty());
    found
}

impl<'a> Word<'a> {
    /// `part` is a slice of the text.
    fn place(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        start..start + part.len()
    }

    fn name(&self) -> &'a str {
        if self.word == "-b" {
            "cookie"
        } else {
            self.word
        }
    }

    /// `name=value`, `name: value`, `"name": "value"`, `('name', 'value')` or `<name>value`.
    fn pair(&self) -> Option<&'a str> {
        let after = self.after.strip_prefix(']');
        let after = after
            .or(self.after.strip_prefix("%5D"))
            .unwrap_or(self.after);
        let unquoted = after
            .strip_prefix(QUOTES)
            .map(|rest| rest.strip_prefix(']').unwrap_or(rest));
        let spaced = unquoted.unwrap_or(after).trim_start_matches(' ');
        let divider = ["=>", ":=", "=", ":", ",", ">"]
            .into_iter()
            .find(|divider| spaced.starts_with(divider))?;
        vocabulary::confidence(self.word)?;
        let tight = &spaced[divider.len()..];
        let rest = tight.trim_start_matches([' ', '\t']);
        let unwrapped = WRAPPERS
            .iter()
            .find_map(|wrapper| rest.strip_prefix(wrapper));
        let rest = unwrapped
            .filter(|rest| !rest.starts_with("redacted"))
            .unwrap_or(rest);
        let quoted = quoted(rest);
        let value = match quoted {
            Some(value) => &value[vocabulary::scheme_length(value)..],
            None if self.word.starts_with("--") && self.before.ends_with('\0') => {
                until(tight, &['\0'])
            }
            None => self.unquoted_value(rest),
        };
        let is_value = match divider {
            "," => {
                unquoted.is_some()
                    && quoted.is_some()
                    && (self.word.starts_with("--") || !is_identifier(value))
            }
            ">" => self.before.ends_with('<'),
            _ if rest.starts_with(['=', ':', '/']) && divider != "=" || rest.starts_with('=') => {
                false
            }
            _ if quoted.is_some() => true,
            ":" if unquoted.is_none() => !is_identifier(value) || self.is_whole_field(rest, value),
            "=" if rest.len() == tight.len() => {
                !is_code(value) && !value.eq_ignore_ascii_case(self.word)
            }
            _ => !is_identifier(value) && !is_code(value),
        };
        (is_value && holds_credential(self.word, value)).then_some(value)
    }

    fn unquoted_value(&self, rest: &'a str) -> &'a str {
        let line = until(rest, &['\r', '\n', '\0', '\'', '\\']);
        // Double quotes end the header, unless they are around one of its parameters.
        let closing = line.match_indices('"').map(|(at, _)| at).find(|at| {
            !line[..*at].ends_with('=') && line[..*at].matches('"').count().is_multiple_of(2)
        });
        let line = &line[..closing.unwrap_or(line.len())];
        let scheme = vocabulary::scheme_length(line);
        let first = bare(&rest[scheme..]);
        let has_parameters = scheme > 0 || vocabulary::is_cookie(self.word);
        if has_parameters && first.contains('=') && (!first.ends_with('=') || line.contains("=\""))
        {
            line[scheme..].trim_end()
        } else {
            first
        }
    }

    /// Tells `password: swordfish` and `Authorization: Bearer abc` from `invalid token: expired`.
    fn is_whole_field(&self, rest: &str, value: &str) -> bool {
        let before = self.before.strip_suffix(' ');
        let follows_a_word = before.is_some_and(|it| it.ends_with(char::is_alphabetic));
        let is_last = !self.text[self.place(value).end..].starts_with(' ');
        let has_scheme = self.place(value).start > self.place(rest).start;
        let is_header = self.word.contains(['-', '_']);
        has_scheme || (is_last && !is_code(value) && (is_header || !follows_a_word))
    }

    /// The next word of a command.
    fn argument(&self) -> Option<&'a str> {
        if let Some(rest) = self.after.strip_prefix('\0') {
            return Some(until(rest, &['\0']));
        }
        // As a language prints a list.
        let unquoted = self.after.strip_prefix(QUOTES);
        if let Some(rest) = unquoted.and_then(|rest| rest.strip_prefix(',')) {
            return quoted(rest.trim_start_matches(' '));
        }
        let rest = self.after.strip_prefix([' ', '='])?.trim_start_matches(' ');
        Some(quoted(rest).unwrap_or_else(|| shell_word(rest)))
            .filter(|value| !PROSE.split(' ').any(|it| it == *value))
    }

    /// `--password x`, or `--user name:x`.
    fn long_flag(&self) -> Option<&'a str> {
        let is_name = |name: &&str| name.len() > 1 && !name.starts_with("-no-");
        let name = self.word.strip_prefix('-').filter(is_name)?;
        let value = self.argument().filter(|value| !value.starts_with('-'))?;
        if ["-user", "-proxy-user", "-auth"].contains(&name) && value.contains(':') {
            return self.login(value);
        }
        let is_long = name.starts_with('-') || name.len() > 4;
        (is_long && holds_credential(name, value)).then_some(value)
    }

    /// What a letter means depends on the program, unless the value leaves no doubt.
    fn short_flag(&self) -> Option<&'a str> {
        let letters = self.word.strip_prefix('-');
        let letters = letters.filter(|letters| !letters.starts_with('-'))?;
        let attached = || {
            let rest = self.text.get(self.before.len() + 2..)?;
            let value = match quoted(rest) {
                None if self.before.ends_with('\0') => until(rest, &['\0']),
                quoted => quoted.unwrap_or_else(|| shell_word(rest)),
            };
            Some(value).filter(|value| !value.is_empty())
        };
        let argument = || attached().or_else(|| self.argument());
        match letters.as_bytes() {
            [b'p', ..] if self.is_for(&["sshpass", "docker login", "docker\0login", "mongosh"]) => {
                argument()
            }
            [b'p', ..] => attached().filter(|value| {
                self.is_for(&["mysql", "mariadb"])
                    || (is_opaque(value) && !value.contains([':', '=', '/']))
            }),
            b"a" if self.is_for(&["redis-cli", "valkey-cli"]) => self.argument(),
            b"b" if self.is_for(&["curl"]) => {
                self.argument().filter(|cookies| cookies.contains('='))
            }
            [b'u' | b'U', ..] => self.login(argument()?),
            [.., b'u'] | b"a" => self.login(self.argument()?),
            _ => None,
        }
    }

    /// The password of `name:password`, or the name if that is the key.
    fn login(&self, login: &'a str) -> Option<&'a str> {
        let (user, password) = login.split_once(':')?;
        let secret = match password {
            "" => user,
            _ if password.len() == 1 && is_opaque(user) => user,
            _ => password,
        };
        let is_account = user
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "$_-.@/\\{}".contains(c));
        (is_account && !password.starts_with("//") && (self.is_for(&["curl"]) || is_opaque(secret)))
            .then_some(secret)
    }

    /// Whether this word is an argument of one of these programs.
    fn is_for(&self, programs: &[&str]) -> bool {
        const LONGEST_COMMAND: usize = 4000;
        let near = &self.before[self.before.len().saturating_sub(LONGEST_COMMAND)..];
        let Some(start) = programs.iter().filter_map(|it| near.rfind(it)).max() else {
            return false;
        };
        let is_argument_list = self.before.ends_with('\0');
        let mut quote = None;
        let mut previous = ' ';
        for c in near[start..].chars() {
            match c {
                '"' | '\'' if quote.is_none() => quote = Some(c),
                _ if quote == Some(c) => quote = None,
                ';' | '|' | '&' | '\n'
                    if quote.is_none() && previous != '\\' && !is_argument_list =>
                {
                    return false;
                }
                _ => {}
            }
            previous = c;
        }
        true
    }

    /// `API key x` in a sentence, and SQL's `PASSWORD 'x'` and `IDENTIFIED BY 'x'`.
    fn phrase(&self) -> Option<&'a str> {
        let rest = self.after.strip_prefix(' ')?;
        let is = |word: &str| self.word.eq_ignore_ascii_case(word);
        if is("identified") {
            return quoted(rest.strip_prefix("BY ").or(rest.strip_prefix("by "))?);
        }
        let kinds = ["api ", "API ", "secret "];
        let is_api_key = is("key") && kinds.iter().any(|kind| self.before.ends_with(kind));
        let is_named = is_api_key || is("bearer") || is("password");
        let in_sentence = || Some(bare(rest)).filter(|value| is_named && is_opaque(value));
        quoted(rest).filter(|_| is("password")).or_else(in_sentence)
    }

    /// Addresses with a credential in an unusual place: Slack's webhooks, Telegram's bots, and Go's
    /// MySQL driver's.
    fn address(&self) -> Option<&'a str> {
        if self.word == "hooks.slack.com" {
            return self.after.strip_prefix("/services/").map(bare);
        }
        let rest = bare(self.after.strip_prefix(':')?);
        let bot = self.word.strip_prefix("bot");
        let bot = bot.filter(|number| number.parse::<u64>().is_ok());
        let login = rest.split_once("@tcp(").or(rest.split_once("@unix("));
        bot.map(|_| until(rest, &['/']))
            .or(login.map(|(password, _)| password))
    }

    fn token(&self) -> Option<&'a str> {
        let word = self.word.trim_end_matches('.');
        let fits = |prefix: &str, least: usize| {
            let rest = word.strip_prefix(prefix).filter(|rest| rest.len() >= least);
            // Any JSON in base 64 starts as a JWT does.
            rest.is_some_and(|rest| {
                (least < 16 || is_opaque(rest)) && (prefix != "eyJ" || rest.contains(".eyJ"))
            })
        };
        let is_token = |(prefixes, least): &(&str, usize)| {
            let mut prefixes = prefixes.split_ascii_whitespace();
            prefixes.any(|prefix| fits(prefix, *least))
        };
        (word.len() >= 9 && PREFIXES.iter().any(is_token)).then_some(word)
    }

    /// What stands between the first and the last line of a PEM key, or as much of it as there is.
    fn private_key(&self) -> Option<&'a str> {
        if !self.word.ends_with("-----BEGIN") {
            return None;
        }
        let (label, body) = self.after.split_once("-----")?;
        let body = body.split("-----END").next()?;
        let body = until(body, &['"', '\'', '\0']);
        (label.contains("PRIVATE KEY") && !label.contains('\n')).then(|| body.trim())
    }

    /// The password before a URL's host, or a token that stands there alone.
    fn url(&self) -> Option<Found> {
        let rest = self.after.strip_prefix("://")?;
        let url = until(rest, &[' ', '\t', '\r', '\n', '\0', '"', '\'']);
        let authority = until(url, &['/', '?', '#']);
        // People leave a password's `/` or `#` unescaped. Then what follows the colon is no port.
        let is_cut = authority.rsplit_once(':').is_some_and(|(user, port)| {
            !user.contains(['@', '['])
                && !port.contains('@')
                && !port.bytes().all(|byte| byte.is_ascii_digit())
        });
        let (login, place) = if is_cut {
            url.split_once('@')?
        } else {
            url.split_at(authority.rfind('@')?)
        };
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let secret = if password.len() <= 1 && is_opaque(user) {
            user
        } else {
            password
        };
        let is_private = secret != password
            || (password != user && !place.split(['/', '?']).any(|it| it == password));
        let found = || Found {
            name: String::new(),
            value: self.place(secret),
            is_private,
        };
        (!secret.is_empty() && !is_reference(secret)).then(found)
    }
}

fn until<'a>(text: &'a str, ends: &[char]) -> &'a str {
    &text[..text.find(ends).unwrap_or(text.len())]
}

/// What is between the quotes that the text starts with. A quote before a space or a comma ends a
/// string instead.
fn quoted(text: &str) -> Option<&str> {
    let text = text
        .strip_prefix(['b', 'f', 'r', 'u'])
        .filter(|rest| rest.starts_with(QUOTES))
        .unwrap_or(text);
    let quote = text.chars().next().filter(|first| QUOTES.contains(first))?;
    let line = until(&text[1..], &['\r', '\n', '\0']);
    let end = line
        .match_indices(quote)
        .map(|(at, _)| at)
        .find(|at| !line[..*at].ends_with('\\'));
    Some(if line.starts_with([' ', ',', ')', ';']) {
        &line[..0]
    } else {
        &line[..end.unwrap_or(line.len())]
    })
}

fn shell_word(text: &str) -> &str {
    let ends = |c| " \t\r\n\0\"'&;|<>)".contains(c);
    &text[..text.find(ends).unwrap_or(text.len())]
}

/// A value with no quotes, without the punctuation that follows it.
fn bare(text: &str) -> &str {
    let ends = [' ', '\t', '\r', '\n', '\0', '"', '\'', '&', '<', '>', '\\'];
    let word = until(text, &ends);
    let next_pair = word
        .find([';', ','])
        .filter(|at| word[*at..].contains(['=', ':']));
    word[..next_pair.unwrap_or(word.len())].trim_end_matches([',', ';', ':', '.', ')', '}', ']'])
}

/// A variable, a template or a mark, which stands for a credential and is none.
fn is_reference(value: &str) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_uppercase() || *byte == b'_';
    let is_expansion = |rest: &str| {
        rest.starts_with(['(', '{']) || rest.bytes().take_while(is_in_name).count() > 1
    };
    value.starts_with(['$', '`', '{', '[', '<', '('])
        || ["%s", "%(", "#{"].iter().any(|it| value.starts_with(it))
        || value.contains("=$")
        || value.split('$').skip(1).any(is_expansion)
}

/// As in `self.token` or `read_token()`.
fn is_code(value: &str) -> bool {
    let name = until(value, &['(', '[']);
    is_identifier(name) && (name.len() < value.len() || name.contains('.'))
}
