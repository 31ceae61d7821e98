//! Writes trusted certificates in the JKS format, which every Java reads as its `cacerts`.

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use rustls::pki_types::CertificateDer;

const MAGIC: u32 = 0xfeed_feed;
const VERSION: u32 = 2;
const TRUSTED_CERTIFICATE: u32 = 2;
/// That of every `cacerts`. It only seals the file.
const PASSWORD: &str = "changeit";
/// The format's own constant.
const SALT: &[u8] = b"Mighty Aphrodite";

pub(super) fn key_store(certificates: &[CertificateDer]) -> Vec<u8> {
    let mut store = Vec::new();
    for word in [MAGIC, VERSION, certificates.len() as u32] {
        store.extend(word.to_be_bytes());
    }
    for (index, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        write_text(&mut store, &format!("root{index}"));
        let created_at = 0_u64;
        store.extend(created_at.to_be_bytes());
        write_text(&mut store, "X.509");
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend_from_slice(certificate);
    }
    let mut seal = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    for unit in PASSWORD.encode_utf16() {
        seal.update(&unit.to_be_bytes());
    }
    seal.update(SALT);
    seal.update(&store);
    store.extend(seal.finish().as_ref());
    store
}

fn write_text(store: &mut Vec<u8>, text: &str) {
    store.extend((text.len() as u16).to_be_bytes());
    store.extend(text.as_bytes());
}
