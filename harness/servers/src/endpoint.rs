//! Where a server is and how to log in, and the rule that it must be on this machine.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use url::Url;

use crate::error::{Context, Error, Result};
use crate::product::Product;

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// With these, a client would go round the link or leave the trial's database.
const REDIRECTS: &[&str] = &[
    "host",
    "hostaddr",
    "port",
    "socket",
    "unix_socket",
    "dbname",
    "database",
    "service",
];
/// With these, a client would log in as another account than the one before the `@`.
const LOGIN: &[&str] = &["user", "username", "password", "passwd", "passfile"];

#[derive(Clone)]
pub struct Endpoint {
    pub product: &'static Product,
    pub address: SocketAddr,
    pub url: Url,
}

impl Endpoint {
    /// A server of the harness's own.
    pub fn own(product: &'static Product, port: u16, password: &str) -> Result<Endpoint> {
        let login = product.superuser.map(|user| format!("{user}:{password}@"));
        let login = login.unwrap_or_default();
        let url = format!(
            "{}://{login}127.0.0.1:{port}/{}",
            product.schemes[0], product.first_database
        );
        let url = Url::parse(&url).map_err(Error::new)?;
        Ok(Endpoint {
            product,
            address: (Ipv4Addr::LOCALHOST, port).into(),
            url,
        })
    }

    /// A server of the user's, which must be listening.
    pub fn find(product: &'static Product, text: &str, allow_remote: bool) -> Result<Endpoint> {
        let url = parse(product, text)?;
        let host = host(&url);
        let port = url.port().unwrap_or(product.usual_port);
        let addresses: Vec<SocketAddr> = match loopback(host) {
            Some(ips) => ips.into_iter().map(|ip| (ip, port).into()).collect(),
            None if allow_remote => (host, port)
                .to_socket_addrs()
                .context(format!("cannot find {host}"))?
                .collect(),
            None => {
                let remote =
                    format!("the {product} server {host} is remote: it is not on this machine");
                let hint = "A fault run repeats writes on purpose. If that is safe there, \
                            pass --allow-remote.";
                return Err(Error::new(remote).hint(hint));
            }
        };
        let mut refusal = None;
        for address in addresses {
            match TcpStream::connect_timeout(&address, CONNECT_LIMIT) {
                Ok(_) => {
                    return Ok(Endpoint {
                        product,
                        address,
                        url,
                    });
                }
                Err(error) => drop(refusal.get_or_insert(error)),
            }
        }
        let cause = refusal.map_or("it has no address".into(), |error| error.to_string());
        Err(Error::new(format!(
            "cannot reach the {product} server at {host}:{port}: {cause}"
        ))
        .hint("Start it, or leave its URL out to get a throw-away server."))
    }

    pub fn database(&self, name: &str) -> Endpoint {
        let mut endpoint = self.clone();
        endpoint.url.set_path(&name.replace('%', "%25"));
        endpoint
    }

    /// Of one of the harness's own databases, whose names need no escaping.
    pub fn database_name(&self) -> &str {
        self.url.path().trim_start_matches('/')
    }

    /// The same server and options, with nothing left of this login.
    pub fn account(&self, name: &str, password: &str) -> Endpoint {
        let mut endpoint = self.clone();
        // Both fail only on a URL with no host.
        let _ = endpoint.url.set_username(name);
        let _ = endpoint.url.set_password(Some(password));
        let is_kept = |pair: &&str| {
            let key = pair.split('=').next().unwrap_or_default();
            !LOGIN.contains(&key.to_lowercase().as_str())
        };
        let pairs = self.url.query().unwrap_or_default().split('&');
        let kept = pairs.filter(is_kept).collect::<Vec<_>>().join("&");
        endpoint.url.set_query((!kept.is_empty()).then_some(&kept));
        endpoint
    }

    pub fn url_at(&self, address: SocketAddr) -> String {
        let mut url = self.url.clone();
        // Both fail only on a URL with no host.
        let _ = url.set_ip_host(address.ip());
        let _ = url.set_port(Some(address.port()));
        url.into()
    }
}

/// Errors do not repeat the text, which may hold a password.
fn parse(product: &'static Product, text: &str) -> Result<Url> {
    let scheme = product.schemes[0];
    let port = product.usual_port;
    let hint = format!("Write it as {scheme}://USER:PASSWORD@localhost:{port}.");
    let wrong = |what: String| Error::new(format!("the {product} URL {what}")).hint(&hint);
    let url = Url::parse(text.trim()).map_err(|error| wrong(format!("cannot be read: {error}")))?;
    // SQLAlchemy names its driver after a plus sign.
    let written = url.scheme().split('+').next().unwrap_or_default();
    if !product.schemes.contains(&written) {
        return Err(wrong(format!("does not start with {scheme}://")));
    }
    if host(&url).is_empty() || host(&url).contains(['%', ',']) {
        return Err(wrong("must name one host, to be reached by TCP".into()));
    }
    if let Some((key, _)) = url
        .query_pairs()
        .find(|(key, _)| REDIRECTS.contains(&key.to_lowercase().as_str()))
    {
        return Err(wrong(format!("may not have the parameter `{key}`")));
    }
    let insists = |value: &str| {
        ["require", "verify"]
            .iter()
            .any(|word| value.to_lowercase().starts_with(word))
    };
    if url
        .query_pairs()
        .any(|(key, value)| key.starts_with("ssl") && insists(&value))
    {
        return Err(wrong("requires TLS, which links do not speak".into()));
    }
    Ok(url)
}

fn host(url: &Url) -> &str {
    url.host_str()
        .unwrap_or_default()
        .trim_start_matches('[')
        .trim_end_matches(']')
}

/// Asks no resolver, not even about `localhost`.
fn loopback(host: &str) -> Option<Vec<IpAddr>> {
    if host.eq_ignore_ascii_case("localhost") {
        return Some(vec![
            Ipv4Addr::LOCALHOST.into(),
            std::net::Ipv6Addr::LOCALHOST.into(),
        ]);
    }
    host.parse::<IpAddr>()
        .ok()
        .filter(|ip| ip.to_canonical().is_loopback())
        .map(|ip| vec![ip])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn postgres() -> &'static Product {
        crate::engine("postgres").unwrap().product()
    }

    #[test]
    fn only_localhost_and_loopback_addresses_are_this_machine() {
        for host in "localhost LOCALHOST 127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1".split(' ') {
            assert!(loopback(host).is_some(), "{host}");
        }
        for host in "localhost.invalid 127.0.0.1.invalid 192.0.2.1 0.0.0.0 :: 127.1".split(' ') {
            assert!(loopback(host).is_none(), "{host}");
        }
    }

    #[test]
    fn a_url_that_cannot_work_is_refused_without_showing_its_password() {
        for (url, cause) in [
            (
                "mysql://u:hunter2@localhost",
                "does not start with postgresql://",
            ),
            ("postgres://u:hunter2@localhost:port", "cannot be read"),
            ("postgres://u:hunter2@%2Frun%2Fpostgresql/db", "one host"),
            (
                "postgres://u:hunter2@localhost/db?hostaddr=192.0.2.1",
                "`hostaddr`",
            ),
            (
                "postgres://u:hunter2@localhost/db?sslmode=verify-full",
                "TLS",
            ),
        ] {
            let error = parse(postgres(), url).unwrap_err().to_string();
            assert!(
                error.contains(cause) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }

    fn endpoint(url: &str) -> Endpoint {
        Endpoint {
            product: postgres(),
            address: ([127, 0, 0, 1], 1).into(),
            url: parse(postgres(), url).unwrap(),
        }
    }

    #[test]
    fn another_account_gets_nothing_of_the_users_login() {
        let users = endpoint("postgres://u:p@localhost/a?user=u&options=-c%20x=1&password=p");
        assert_eq!(
            users.account("ours", "key").url.as_str(),
            "postgres://ours:key@localhost/a?options=-c%20x=1"
        );
    }

    #[test]
    fn a_url_through_a_link_keeps_the_login_and_the_parameters() {
        let users = endpoint("postgresql+psycopg://u:p%40ss@[::1]/app?sslmode=disable");
        assert_eq!(
            users.database("own").url_at(([127, 0, 0, 1], 7000).into()),
            "postgresql+psycopg://u:p%40ss@127.0.0.1:7000/own?sslmode=disable"
        );
    }
}
