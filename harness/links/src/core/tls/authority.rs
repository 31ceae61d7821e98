//! The certificate authority of one run. Its key exists only in this process's memory, so nothing
//! that is left behind can be used to deceive a program that trusted it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::NoServerSessionStorage;

use super::crypto::provider;

const NAME: &str = "atmostonce test authority";
/// The file in which OpenSSL looks for an authority called [`NAME`]: `openssl x509 -hash`.
pub(super) const HASHED_NAME: &str = "2971caf0.0";
/// X.509's limit. Clients go by the alternative name, which has none.
const LONGEST_COMMON_NAME: usize = 64;

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
    by_host: Mutex<HashMap<String, ServerConfig>>,
    /// Fingerprints of the clients that have accepted a certificate, in any trial.
    believers: Mutex<HashSet<u64>>,
}

impl Authority {
    pub fn new() -> io::Result<Authority> {
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let mut params = long_lived(CertificateParams::default(), NAME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate = params.self_signed(&key).map_err(io::Error::other)?;
        Ok(Authority {
            issuer: Issuer::new(params, key),
            certificate: certificate.into(),
            by_host: Mutex::default(),
            believers: Mutex::default(),
        })
    }

    pub(super) fn certificate(&self) -> &CertificateDer<'static> {
        &self.certificate
    }

    /// Its certificate, as a file of trusted roots holds it.
    pub fn pem(&self) -> String {
        let mut pem = "-----BEGIN CERTIFICATE-----\n".to_owned();
        for line in self.certificate.chunks(48) {
            BASE64_STANDARD.encode_string(line, &mut pem);
            pem.push('\n');
        }
        pem + "-----END CERTIFICATE-----\n"
    }

    /// A server's settings, with a certificate for this name or address.
    pub(super) fn server(&self, host: &str) -> io::Result<ServerConfig> {
        let mut by_host = lock(&self.by_host);
        if let Some(known) = by_host.get(host) {
            return Ok(known.clone());
        }
        tracing::debug!(host, "making a certificate");
        let (certificate, key) = self.issue(host).map_err(io::Error::other)?;

        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key.into())
            .map_err(io::Error::other)?;
        // A ticket makes an idle connection readable, which pools take for a closed one.
        config.send_tls13_tickets = 0;
        config.session_storage = Arc::new(NoServerSessionStorage {});
        by_host.insert(host.to_owned(), config.clone());
        Ok(config)
    }

    fn issue(
        &self,
        host: &str,
    ) -> Result<(CertificateDer<'static>, PrivatePkcs8KeyDer<'static>), rcgen::Error> {
        let fits = host.len() <= LONGEST_COMMON_NAME;
        let name = if fits { host } else { "atmostonce link" };
        let mut names = vec![host.to_owned()];
        // Node checks for this name when a client gives it none, as some do for an address.
        if host.parse::<std::net::IpAddr>().is_ok() {
            names.push("localhost".to_owned());
        }
        let mut params = long_lived(CertificateParams::new(names)?, name);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.is_ca = IsCa::ExplicitNoCa;
        // Python demands it from 3.13 on.
        params.use_authority_key_identifier_extension = true;
        // The serial number comes from the key, so each certificate has a key of its own.
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?;
        Ok((certificate.into(), key.serialize_der().into()))
    }

    pub(super) fn believers(&self) -> MutexGuard<'_, HashSet<u64>> {
        lock(&self.believers)
    }
}

/// A trial's clock jumps, and a program may set its own.
fn long_lived(mut params: CertificateParams, name: &str) -> CertificateParams {
    params.not_before = rcgen::date_time_ymd(1975, 1, 1);
    params.not_after = rcgen::date_time_ymd(4000, 1, 1);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// Each change is one insertion, so a panic elsewhere leaves nothing half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_its_certificates_common_name_too_if_it_fits() {
        let authority = Authority::new().unwrap();
        let mentions = |host: &str| {
            let (certificate, _) = authority.issue(host).unwrap();
            memchr::memmem::find_iter(&certificate, host).count()
        };
        assert_eq!(mentions(&format!("{}.test", "a".repeat(59))), 2);
        assert_eq!(mentions(&format!("{}.test", "a".repeat(60))), 1);
    }
}
