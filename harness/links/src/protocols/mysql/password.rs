//! How a client proves to MySQL that it knows a password, which the link does in a client's place.

use rsa::pkcs8::DecodePublicKey;
use rsa::{Oaep, PublicKey};
use sha1::Sha1;
use sha2::{Digest, Sha256};

pub(super) const CACHING_SHA2: &[u8] = b"caching_sha2_password";
const NATIVE: &[u8] = b"mysql_native_password";
const NONCE: usize = 20;

/// What the server last asked for.
#[derive(Clone, Default)]
pub(super) struct Challenge {
    pub plugin: Vec<u8>,
    nonce: Vec<u8>,
}

impl Challenge {
    pub fn new(plugin: &[u8], nonce: &[u8]) -> Self {
        Challenge {
            plugin: plugin.to_vec(),
            nonce: nonce[..nonce.len().min(NONCE)].to_vec(),
        }
    }

    pub fn scramble(&self, password: &[u8]) -> Result<Vec<u8>, String> {
        match &self.plugin[..] {
            _ if password.is_empty() => Ok(Vec::new()),
            CACHING_SHA2 => {
                let hash = Sha256::digest(password);
                let mask = Sha256::digest([&Sha256::digest(hash)[..], &self.nonce].concat());
                Ok(masked(&hash, &mask))
            }
            NATIVE => {
                let hash = Sha1::digest(password);
                let mask = Sha1::digest([&self.nonce, &Sha1::digest(hash)[..]].concat());
                Ok(masked(&hash, &mask))
            }
            other => Err(format!("it asks for `{}`", other.escape_ascii())),
        }
    }

    /// The whole password, for a server that has not cached it, under that server's public key.
    pub fn encrypt(&self, password: &[u8], pem: &[u8]) -> Result<Vec<u8>, String> {
        let key = PublicKey::from_public_key_pem(&String::from_utf8_lossy(pem));
        let key = key.map_err(|error| format!("its public key cannot be read ({error})"))?;
        let hidden = masked(&[password, b"\0"].concat(), &self.nonce);
        let encrypted = key.encrypt(&mut rand::rng(), Oaep::<Sha1>::new(), &hidden);
        encrypted.map_err(|error| error.to_string())
    }
}

fn masked(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    let pairs = bytes.iter().zip(mask.iter().cycle());
    pairs.map(|(byte, mask)| byte ^ mask).collect()
}
