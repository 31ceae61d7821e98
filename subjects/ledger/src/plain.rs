//! One plain HTTP exchange.

use serde::de::IgnoredAny;
use subject_http::{
    Bytes, Client,
    http::{self, HeaderMap, Method, Response, StatusCode, header},
};

use crate::{Category, Endpoint, State, record::Answer};

/// The largest response that is read, and so the largest result that is stored.
pub(crate) const MAX_RESPONSE_BYTES: usize = 16 * 1024 * 1024;

pub(crate) async fn exchange(
    client: &Client,
    to: &Endpoint,
    method: Method,
    body: Bytes,
) -> Result<Answer, Category> {
    let response = client
        .send(request(to, method, body), MAX_RESPONSE_BYTES)
        .await?;
    Category::check_status(response.status())?;
    if !is_valid(&response) {
        return Err(Category::Invalid);
    }
    Ok(Answer {
        state: State::Done,
        body: response.into_body(),
    })
}

pub(crate) fn request(to: &Endpoint, method: Method, body: Bytes) -> http::Request<Bytes> {
    let mut request = http::Request::new(body);
    *request.method_mut() = method;
    *request.uri_mut() = to.uri.clone();
    *request.headers_mut() = to.headers.clone();
    request
}

/// The content type without its parameters, in lower case.
pub(crate) fn media_type(headers: &HeaderMap) -> String {
    let value = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    value
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase()
}

pub(crate) fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// A body that ends only because its connection does is whole unless it can be seen not to be.
fn is_valid(response: &Response<Bytes>) -> bool {
    let headers = response.headers();
    let media_type = media_type(headers);
    if media_type != "application/json" && !media_type.ends_with("+json") {
        return true;
    }
    if !response.body().is_empty() {
        return serde_json::from_slice::<IgnoredAny>(without_bom(response.body())).is_ok();
    }
    response.status() == StatusCode::NO_CONTENT
        || headers.contains_key(header::CONTENT_LENGTH)
        || headers.contains_key(header::TRANSFER_ENCODING)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn valid(headers: &[(&str, &str)], body: &'static str) -> bool {
        let head = headers
            .iter()
            .fold(Response::builder(), |head, (name, value)| {
                head.header(*name, *value)
            });
        is_valid(&head.body(body.into()).unwrap())
    }

    #[test]
    fn a_body_that_says_that_it_is_json_must_be_whole_json() {
        assert!(!valid(&[("content-type", "application/json")], ""));
        assert!(valid(
            &[
                ("content-type", "application/json"),
                ("content-length", "0")
            ],
            ""
        ));
        assert!(valid(&[("content-length", "7")], "receipt"));
        assert!(valid(
            &[("content-type", "Application/JSON; charset=utf-8")],
            "\u{feff}{}"
        ));
        assert!(!valid(
            &[
                ("content-type", "application/ld+json"),
                ("content-length", "5")
            ],
            r#"{"id""#
        ));
    }
}
