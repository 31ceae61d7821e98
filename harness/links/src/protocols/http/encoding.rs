//! Compressed bodies. They pass as they came, and are only read through their `Content-Encoding`.

use std::borrow::Cow;
use std::io::Read;

use super::head::Headers;

/// The most that a body is inflated to.
const LONGEST: u64 = 16 * 1024 * 1024;

pub(super) fn is_compressed(headers: &Headers) -> bool {
    ["gzip", "x-gzip", "deflate", "br", "zstd"]
        .iter()
        .any(|coding| headers.lists("content-encoding", coding))
}

/// The body as its sender wrote it. `None` if it is damaged or inflates past 16 MiB.
pub(super) fn decoded<'a>(headers: &Headers, body: &'a [u8]) -> Option<Cow<'a, [u8]>> {
    undo(&headers.get("content-encoding").unwrap_or_default(), body)
}

/// The same, given the list of codings.
pub(super) fn undo<'a>(codings: &str, body: &'a [u8]) -> Option<Cow<'a, [u8]>> {
    let codings = codings.to_ascii_lowercase();
    let mut body = Cow::Borrowed(body);
    for coding in codings.rsplit(',') {
        let decoder: Box<dyn Read> = match coding.trim() {
            "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(&*body)),
            "deflate" => Box::new(flate2::read::ZlibDecoder::new(&*body)),
            "br" => Box::new(brotli_decompressor::Decompressor::new(&*body, 4096)),
            "zstd" => Box::new(ruzstd::decoding::StreamingDecoder::new(&*body).ok()?),
            _ => continue,
        };
        let mut plain = Vec::new();
        decoder
            .take(LONGEST + 1)
            .read_to_end(&mut plain)
            .ok()
            .filter(|length| *length as u64 <= LONGEST)?;
        body = Cow::Owned(plain);
    }
    Some(body)
}
