//! When a connection to a server uses TLS, and what it checks.
//!
//! The drivers' own default takes any certificate and falls back to plain text, so it protects
//! against nobody.

use std::net::IpAddr;

use sqlx::{
    ConnectOptions,
    mysql::{MySqlConnectOptions, MySqlSslMode},
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

use crate::OpenError;

const MODE: [&str; 2] = ["sslmode", "ssl-mode"];
const POSTGRES_AUTHORITY: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];
const MYSQL_AUTHORITY: [&str; 2] = ["sslca", "ssl-ca"];

pub(crate) fn postgres(url: &Url) -> Result<PgConnectOptions, OpenError> {
    let options = PgConnectOptions::from_url(url).map_err(|_| OpenError::Url)?;
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let has_mode = has(url, &MODE)
        || variable("PGSSLMODE").is_some_and(|mode| mode.parse::<PgSslMode>().is_ok());
    let has_authority = has(url, &POSTGRES_AUTHORITY) || variable("PGSSLROOTCERT").is_some();
    let address = url
        .query_pairs()
        .find(|(key, _)| key == "hostaddr")
        .map(|(_, address)| address.into_owned());
    let host = address
        .or_else(|| variable("PGHOSTADDR"))
        .unwrap_or_else(|| options.get_host().to_owned());
    let is_local = options.get_socket().is_some() || is_this_machine(&host);
    let mode = match options.get_ssl_mode() {
        PgSslMode::Require if has_authority => PgSslMode::VerifyCa,
        named if has_mode => named,
        _ if is_local && !mentions_tls(url) => PgSslMode::Disable,
        _ => PgSslMode::VerifyFull,
    };
    Ok(options.ssl_mode(mode))
}

pub(crate) fn mysql(url: &Url) -> Result<MySqlConnectOptions, OpenError> {
    let options = MySqlConnectOptions::from_url(url).map_err(|_| OpenError::Url)?;
    let is_local = options.get_socket().is_some() || is_this_machine(options.get_host());
    let mode = match options.get_ssl_mode() {
        MySqlSslMode::Required if has(url, &MYSQL_AUTHORITY) => MySqlSslMode::VerifyCa,
        named if has(url, &MODE) => named,
        _ if is_local && !mentions_tls(url) => MySqlSslMode::Disabled,
        _ => MySqlSslMode::VerifyIdentity,
    };
    Ok(options.ssl_mode(mode))
}

/// Whether the server offered no TLS, or the handshake was refused.
pub(crate) fn caused(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Tls(_) => true,
        sqlx::Error::Io(error) => error
            .get_ref()
            .is_some_and(|cause| cause.is::<rustls::Error>()),
        _ => false,
    }
}

fn has(url: &Url, keys: &[&str]) -> bool {
    url.query_pairs().any(|(key, _)| keys.contains(&&*key))
}

/// The drivers skip other clients' spellings, such as `ssl=true`. Whoever wrote one must not get
/// plain text.
fn mentions_tls(url: &Url) -> bool {
    let mut keys = url.query_pairs().map(|(key, _)| key.to_ascii_lowercase());
    keys.any(|key| key.contains("ssl") || key.contains("tls"))
}

fn is_this_machine(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.starts_with('/')
        || host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|it| it.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn modes(rest: &str) -> String {
        let url = |scheme| Url::parse(&format!("{scheme}://user@{rest}")).unwrap();
        let postgres = postgres(&url("postgres")).unwrap().get_ssl_mode();
        format!(
            "{postgres:?} {:?}",
            mysql(&url("mysql")).unwrap().get_ssl_mode()
        )
    }

    #[test]
    fn a_server_on_another_machine_must_prove_its_name() {
        for rest in [
            "db.example/app",
            "192.0.2.1/app",
            "localhost.example/app",
            "localhost/app?ssl=true",
        ] {
            assert_eq!(modes(rest), "VerifyFull VerifyIdentity", "{rest}");
        }
        for rest in ["localhost/app", "127.0.0.1:7000/app", "[::1]/app"] {
            assert_eq!(modes(rest), "Disable Disabled", "{rest}");
        }
    }
}
