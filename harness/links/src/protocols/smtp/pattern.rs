//! Which mail a route, or an entry of `harmless`, is for.

use std::fmt;
use std::str::FromStr;

use atmostonce_model::{Unreadable, general_path};
use wildmatch::WildMatch;

/// `DATA`, or `DATA to *@example.com`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Pattern {
    recipients: Option<String>,
}

impl Pattern {
    pub fn matches(&self, recipient: &str) -> bool {
        self.recipients.as_ref().is_none_or(|glob| {
            WildMatch::new(glob).matches(recipient) || *glob == general_address(recipient)
        })
    }
}

/// The address, with `{id}` for each part before the `@` that looks generated.
pub(super) fn general_address(address: &str) -> String {
    let (local, domain) = address.split_at(address.rfind('@').unwrap_or(address.len()));
    let parts: Vec<String> = local.split('+').map(general_path).collect();
    parts.join("+") + domain
}

impl FromStr for Pattern {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Pattern, Unreadable> {
        let lower = text.to_lowercase();
        let recipients = match lower.split_whitespace().collect::<Vec<_>>()[..] {
            ["data"] | ["data", "to"] => None,
            ["data", "to", glob] | ["data", glob] => Some(glob.to_owned()),
            _ => {
                return Err(Unreadable(format!(
                    "{text:?} is no mail; write \"DATA\" for all, or \"DATA to *@example.com\" for \
                     some recipients"
                )));
            }
        };
        Ok(Pattern { recipients })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.recipients {
            None => out.write_str("DATA"),
            Some(glob) => write!(out, "DATA to {glob}"),
        }
    }
}
