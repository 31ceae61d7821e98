//! What is remembered of a request's named values, to tell a repeat of it from another request. The
//! redactor hears of the credentials among them on the same walk.

use atmostonce_model::Field;
use serde_json::Value;

use crate::{Gate, fingerprint};

/// Fields beyond this many are remembered as one.
const MOST_FIELDS: usize = 256;

/// What is remembered of a document.
#[derive(Debug, Clone, Default)]
pub(crate) struct Digest {
    pub hash: u64,
    /// The fields that would be the same in a retry.
    lasting: Vec<Field>,
    /// A hash of those beyond the most.
    rest: u64,
}

impl Digest {
    pub fn add(&mut self, path: &str, value: &[u8]) {
        self.hash = self
            .hash
            .wrapping_add(fingerprint(&[path.as_bytes(), value]));
        match Field::lasting(path.trim_end_matches('#'), value) {
            Some(field) if self.lasting.len() < MOST_FIELDS => self.lasting.push(field),
            Some(field) => self.rest = self.rest.wrapping_add(Field::digest([&field])),
            None => {}
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = Field> {
        let rest = (self.rest != 0).then(|| Field::new("...", &self.rest.to_le_bytes()));
        self.lasting.iter().copied().chain(rest)
    }
}

/// Has the value kept out of reports, if its path shows it to be a credential.
pub(crate) fn overhear(gate: &Gate, path: &str, value: &[u8]) {
    let Ok(value) = str::from_utf8(value) else {
        return;
    };
    let mut names = path
        .rsplit(['.', '[', ']', '#'])
        .filter(|name| name.contains(char::is_alphabetic));
    let name = names.next().unwrap_or_default();
    let mut redactor = gate.injector.redactor.borrow_mut();
    redactor.overhear(name, value);
    // As in `"secrets": {"stripe": ...}`.
    if let Some(parent) = names.next() {
        redactor.overhear(&format!("{parent}.{name}"), value);
    }
}

/// Has the credentials among its values kept out of reports.
#[cfg(feature = "live")]
pub(crate) fn tell_credentials(json: &Value, gate: &Gate) {
    walk(json, &mut String::new(), &mut |path, value| {
        overhear(gate, path, value);
    });
}

/// Gives each value with its path. That of a value which is no string ends in `#`.
pub(crate) fn walk(json: &Value, path: &mut String, visit: &mut dyn FnMut(&str, &[u8])) {
    let length = path.len();
    let mut descend = |step: &str, inner: &Value| {
        path.extend([".", step]);
        walk(inner, path, visit);
        path.truncate(length);
    };
    match json {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(name, inner)| descend(name, inner))
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, inner) in items.iter().enumerate() {
                descend(&index.to_string(), inner);
            }
        }
        Value::String(text) => visit(path, text.as_bytes()),
        other => {
            // Rust writes the float 1.0 as `1`, and JSON does not tell the two apart.
            let float = other.as_f64().filter(|_| other.is_f64());
            let text = float.map_or_else(|| other.to_string(), |float| float.to_string());
            path.push('#');
            visit(path, text.as_bytes());
            path.truncate(length);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fields_beyond_the_most_are_one_which_still_tells_documents_apart() {
        let fields = |last: &[u8]| {
            let mut digest = Digest::default();
            (0..MOST_FIELDS).for_each(|at| digest.add(&format!("a.{at}"), b"x"));
            digest.add("b", b"x");
            digest.add("c", last);
            Vec::from_iter(digest.fields())
        };
        assert_eq!(fields(b"x").len(), MOST_FIELDS + 1);
        assert_ne!(fields(b"x"), fields(b"y"));
    }
}
