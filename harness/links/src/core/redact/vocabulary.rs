//! Which names and values look like credentials. Each list is of words with a space between them.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Confidence {
    /// As for `key` or `signature`: it depends on the value.
    Possible,
    Certain,
}

/// Words that name a credential, also at the end of a longer one, as in `PGPASSWORD`.
const ENDINGS: &str = "password passwd passphrase passcode secret token apikey secretkey accesskey \
    privatekey sshpass";

const WORDS: &str = "authorization cookie credential credentials jwt bearer otp totp cvc cvv";

/// These are credentials in a longer name, as in `DB_PASS`.
const ABBREVIATIONS: &str = "pass pwd pw auth pat";

const POSSIBLE_WORDS: &str =
    "key keys apikeys tokens secrets passwords signature sig session sessionid assertion pin";

/// A `key` after one of these is a credential.
const SECRET_KEYS: &str = "api secret access private subscription signing encryption master \
    license licence app application auth consumer functions service account admin ssh hmac jwt \
    session shared deploy honeycomb";

/// A `key` or a `token` after one of these is none.
const PLAIN_KINDS: &str = "idempotency idempotence idempotent dedupe dedup deduplication request \
    page next prev previous continuation pagination paging cursor resume start starting change \
    version fencing fence lock lease creation max min stop eos bos pad per public publishable";

/// A field's `key` after one of these is none. A variable's may be: some providers call their keys
/// so.
const RECORD_KEYS: &str = "partition sort range hash primary foreign unique cache routing object \
    s3 socket order message event job task row";

/// A name that ends with one of these says something about a credential, and does not hold it.
const DESCRIPTIONS: &str = "file path dir url uri endpoint host id ids name type kind ttl expires \
    expiry expiration at in length size count limit header sock mode method enabled required stdin \
    version prefix hint arn region scope policy";

/// The schemes of `Authorization`.
const SCHEMES: &str = "bearer basic token digest apikey api-key key bot oauth negotiate ntlm ssws \
    dpop aws4-hmac-sha256";

/// What stands where a credential could, and says that there is none.
const ABSENT: &str =
    "true false yes no on off none null nil undefined unset empty missing required string str";

/// The passwords of examples and test servers. They are hidden beside their name, and nowhere else.
const PLACEHOLDERS: &str = "postgres postgresql mysql mariadb redis atmostonce password passwd \
    secret token admin guest example changeme default dummy testing local localhost development \
    production enabled disabled always never include trust bearer basic failed unknown error \
    expired invalid pending";

fn is_in(list: &str, word: &str) -> bool {
    let mut words = list.split_ascii_whitespace();
    words.any(|each| each.eq_ignore_ascii_case(word))
}

/// `X-Api-Key`, `apiKey2` and `API_KEY` all end with `api` and `key`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for c in name.chars() {
        if previous.is_ascii_lowercase() && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphanumeric() {
            c.to_ascii_lowercase()
        } else {
            ' '
        });
        previous = c;
    }
    let mut words: Vec<String> = spaced.split_whitespace().map(str::to_owned).collect();
    words.retain(|word| word.contains(|c: char| c.is_ascii_alphabetic()));
    if let Some(last) = words.last_mut() {
        last.truncate(last.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    }
    words
}

/// Whether it could be a credential's name at all. Every header and field of every trial is asked
/// about, and this spares nearly all of them the lists.
fn has_stem(name: &str) -> bool {
    const STEMS: [&str; 18] = [
        "key",
        "token",
        "pass",
        "pw",
        "secret",
        "auth",
        "cookie",
        "cred",
        "jwt",
        "bearer",
        "sig",
        "session",
        "assertion",
        "otp",
        "cvc",
        "cvv",
        "pat",
        "pin",
    ];
    let lower = name.as_bytes().to_ascii_lowercase();
    let starts_at = |at: usize| {
        STEMS
            .iter()
            .any(|it| lower[at..].starts_with(it.as_bytes()))
    };
    (0..lower.len()).any(starts_at)
}

pub(super) fn confidence(name: &str) -> Option<Confidence> {
    if !has_stem(name) || name == "PWD" {
        return None;
    }
    let is_variable = !name.contains(|c: char| c.is_ascii_lowercase() || c == '-');
    let words = words(name);
    let of_word = |index: usize| {
        let word = words[index].as_str();
        let before = index
            .checked_sub(1)
            .map_or("", |before| words[before].as_str());
        let is_client_token = word == "token" && before == "client" && !is_variable;
        let is_plain = |kind: &str| is_in(PLAIN_KINDS, kind);
        let glued = ["token", "key", "tokens", "keys"]
            .iter()
            .find_map(|ending| word.strip_suffix(ending));
        if is_client_token
            || glued.is_some_and(|kind| is_plain(if kind.is_empty() { before } else { kind }))
        {
            return None;
        }
        if matches!(word, "key" | "keys") && is_in(RECORD_KEYS, before) {
            return is_variable.then_some(Confidence::Possible);
        }
        let is_certain = ENDINGS.split(' ').any(|ending| word.ends_with(ending))
            || is_in(WORDS, word)
            || (word == "key" && !before.is_empty() && (is_variable || is_in(SECRET_KEYS, before)))
            || (is_in(ABBREVIATIONS, word) && (!before.is_empty() || word.starts_with("pw")));
        let is_possible = is_in(ABBREVIATIONS, word)
            || is_in(POSSIBLE_WORDS, word)
            || (before == "session" && word == "id");
        is_certain
            .then_some(Confidence::Certain)
            .or(is_possible.then_some(Confidence::Possible))
    };
    let last = words.len().checked_sub(1)?;
    // As in `SECRET_KEY_BASE`, `token_for_ci` and `secrets.stripe`.
    let holds_some = |at: usize| {
        of_word(at) == Some(Confidence::Certain) || is_in("secrets passwords", &words[at])
    };
    let is_inside = !is_in(DESCRIPTIONS, &words[last]) && (0..last).any(holds_some);
    of_word(last).or(is_inside.then_some(Confidence::Possible))
}

pub(super) fn holds_credential(name: &str, value: &str) -> bool {
    match confidence(name) {
        Some(Confidence::Certain) => !is_absent(value) && !is_path(value),
        Some(Confidence::Possible) => is_opaque(value) && (!is_uuid(value) || is_key_header(name)),
        None => false,
    }
}

/// Elsewhere a key that is a UUID names a record.
fn is_key_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with("x-") && name.ends_with("-key")
}

pub(super) fn is_cookie(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with("cookie")
}

/// The length of `Bearer `, or of what else stands before the credential in an `Authorization`
/// header.
pub(super) fn scheme_length(value: &str) -> usize {
    let Some((first, rest)) = value.split_once(' ') else {
        return 0;
    };
    let is_name = first.starts_with(|c: char| c.is_ascii_uppercase()) && is_identifier(first);
    let is_scheme =
        is_in(SCHEMES, first) || (is_name && rest.split(' ').next().is_some_and(is_opaque));
    if is_scheme {
        value.len() - rest.trim_start_matches(' ').len()
    } else {
        0
    }
}

pub(super) fn is_absent(value: &str) -> bool {
    let is_count = value.len() <= 2 && value.bytes().all(|byte| byte.is_ascii_digit());
    is_count || is_in(ABSENT, value) || value.bytes().all(|byte| b"*?.-_ ".contains(&byte))
}

/// Whether hiding this wherever it stands would hide ordinary text.
pub(super) fn is_ordinary(value: &str) -> bool {
    let is_amount = value.len() < 6 && value.bytes().all(|byte| byte.is_ascii_digit());
    is_amount || is_absent(value) || is_in(PLACEHOLDERS, value)
}

fn is_path(value: &str) -> bool {
    let starts = ["/", "./", "../", "~/"];
    starts.iter().any(|start| value.starts_with(start)) && !is_opaque(value)
}

/// A word, or a name in a program.
pub(super) fn is_identifier(value: &str) -> bool {
    let is_short = value.split(['_', '.', '-']).all(|word| word.len() < 16);
    let is_in_name = |c: char| c.is_ascii_alphabetic() || "_.-".contains(c);
    is_short && !is_opaque(value) && value.chars().all(is_in_name)
}

/// Whether it has a stretch that looks generated: letters among digits, or more capitals than any
/// name has.
pub(super) fn is_opaque(value: &str) -> bool {
    let mut words = value.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| {
        let count = |test: fn(&u8) -> bool| word.bytes().filter(test).count();
        let is_mixed = (1..word.len()).contains(&count(u8::is_ascii_digit));
        let of_rarer_case = count(u8::is_ascii_uppercase).min(count(u8::is_ascii_lowercase));
        word.len() >= 7 && (is_mixed || of_rarer_case * 3 >= word.len())
    })
}

fn is_uuid(value: &str) -> bool {
    value.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}
