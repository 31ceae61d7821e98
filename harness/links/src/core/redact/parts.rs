//! Takes a header's or a field's value apart, into what is worth hiding wherever it stands.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::known::SHORTEST;
use super::vocabulary::{self, is_opaque, is_ordinary};

/// What `Set-Cookie` has beside its cookie. Hiding a path or a host would ruin the lines that name
/// it.
const COOKIE_ATTRIBUTES: [&str; 5] = ["path", "domain", "expires", "max-age", "samesite"];

/// `value` is a credential, and `name` is what it stood beside.
pub(super) fn of(name: &str, value: &str) -> Vec<String> {
    let value = value.trim();
    let (scheme, token) = value.split_at(vocabulary::scheme_length(value));
    let has_parameters = !scheme.is_empty() && token.trim_end_matches('=').contains('=');
    let mut parts = if vocabulary::is_cookie(name) || has_parameters {
        pairs(token)
    } else {
        vec![token.to_owned()]
    };
    if name.ends_with(['s', 'S']) && token.contains([',', ' ', ';']) {
        parts.extend(token.split([',', ' ', ';']).map(str::to_owned));
    }
    if scheme.trim().eq_ignore_ascii_case("basic") {
        parts.extend(login(token).unwrap_or_default());
    }
    parts
        .retain(|part| part.len() >= SHORTEST && !is_ordinary(part) && !part.contains("[redacted"));
    parts
}

/// Many providers take their key as the user.
fn login(encoded: &str) -> Option<Vec<String>> {
    let login = STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?;
    let login = String::from_utf8_lossy(&login);
    let (user, password) = login.split_once(':')?;
    let parts = [
        (password != user).then_some(password),
        (password.is_empty() || is_opaque(user)).then_some(user),
    ];
    Some(parts.into_iter().flatten().map(str::to_owned).collect())
}

/// Cookies, or the parameters of a signature.
fn pairs(text: &str) -> Vec<String> {
    if !text.contains('=') {
        return vec![text.to_owned()];
    }
    let secret = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let name = name.trim().to_ascii_lowercase();
        let value = value.trim().trim_matches('"');
        let is_named = name.contains("sess")
            || name.contains("sid")
            || vocabulary::holds_credential(&name, value);
        let is_secret = !COOKIE_ATTRIBUTES.contains(&name.as_str())
            && (is_named || !vocabulary::is_identifier(value));
        is_secret.then(|| value.to_owned())
    };
    text.split([';', ',']).filter_map(secret).collect()
}
