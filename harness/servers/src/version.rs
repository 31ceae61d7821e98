//! Which servers are supported. Others answer to the same names and protocols, and would fail later
//! and obscurely.

use crate::error::{Error, Result};

pub struct Supported {
    /// The first major version, as a number and as it is shown.
    pub oldest: (u32, &'static str),
    /// Those that answer in its name.
    pub other_products: &'static [&'static str],
}

impl Supported {
    pub fn check(&self, title: &str, text: &str) -> Result<()> {
        let (oldest, shown) = self.oldest;
        let text = without_path(text);
        let is_named = |product: &&&str| text.to_lowercase().contains(&product.to_lowercase());
        let other = self.other_products.iter().find(is_named);
        let number = number(text).unwrap_or_default();
        let major = number
            .split(|c: char| !c.is_ascii_digit())
            .next()
            .and_then(|major| major.parse::<u32>().ok());
        let name = match other {
            Some(product) => product.to_string(),
            None if major.is_some_and(|major| major < oldest) => format!("{title} {number}"),
            None => return Ok(()),
        };
        Err(Error::new(format!("{name} is not supported"))
            .hint(format!("Use {title} {shown} or later.")))
    }
}

pub(crate) fn number(text: &str) -> Option<&str> {
    without_path(text)
        .split([' ', '=', '\n'])
        .find(|word| word.starts_with(|first: char| first.is_ascii_digit()))
}

/// A server may print its own path first.
fn without_path(text: &str) -> &str {
    text.split_once(" Ver ").map_or(text, |(_, rest)| rest)
}
