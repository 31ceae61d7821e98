//! A reply that the link gives itself: a route's, a stub's refusal, or a fault's.

use std::path::PathBuf;
use std::str::FromStr;

use atmostonce_model::Unreadable;

#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Body,
}

#[derive(Debug, Clone)]
pub enum Body {
    Json(serde_json::Value),
    Text(String),
    File(PathBuf),
}

impl Default for Reply {
    fn default() -> Reply {
        Reply {
            status: 200,
            headers: Vec::new(),
            body: Body::Json(serde_json::json!({})),
        }
    }
}

impl Reply {
    /// Refuses a header that would break the reply's head.
    pub fn check_header(name: &str, value: &str) -> Result<(), Unreadable> {
        let name_is = |own: &str| own.eq_ignore_ascii_case(name);
        if name_is("content-length") || name_is("transfer-encoding") {
            return Err(Unreadable(format!(
                "the link sets `{name}` itself; take it out"
            )));
        }
        if http::HeaderName::from_str(name).is_err()
            || http::HeaderValue::from_bytes(value.as_bytes()).is_err()
        {
            return Err(Unreadable(format!(
                "{name:?} is not a valid header: no spaces in a name, no line ends in a value"
            )));
        }
        Ok(())
    }

    pub(super) fn error(status: u16, message: &str) -> Reply {
        Reply {
            status,
            headers: Vec::new(),
            body: Body::Json(serde_json::json!({ "error": { "message": message } })),
        }
    }
}
