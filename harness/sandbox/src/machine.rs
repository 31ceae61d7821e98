//! What this machine calls itself, for telling its own addresses from others'. Each fact is read
//! once, when it is first needed.

use std::net::IpAddr;
use std::sync::LazyLock;

use crate::tree;

pub(crate) static NAME: LazyLock<String> = LazyLock::new(|| {
    let name = tree::read("/proc/sys/kernel/hostname").unwrap_or_default();
    name.trim().to_ascii_lowercase()
});

static ADDRESSES: LazyLock<Vec<IpAddr>> = LazyLock::new(|| {
    let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let ips = interfaces.filter_map(|interface| {
        let address = interface.address?;
        let four = address.as_sockaddr_in().map(|four| four.ip().into());
        four.or_else(|| Some(address.as_sockaddr_in6()?.ip().into()))
    });
    ips.collect()
});

/// The names that `/etc/hosts` gives to this machine.
static ALIASES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let hosts = tree::read("/etc/hosts").unwrap_or_default();
    let names = hosts.lines().filter_map(|line| {
        let mut words = line.split('#').next()?.split_ascii_whitespace();
        has_address(words.next()?.parse().ok()?).then_some(words)
    });
    names.flatten().map(str::to_ascii_lowercase).collect()
});

pub(crate) fn has_address(ip: IpAddr) -> bool {
    ip.is_loopback() || ip.is_unspecified() || ADDRESSES.contains(&ip)
}

pub(crate) fn has_ipv4_beyond_loopback() -> bool {
    ADDRESSES.iter().any(|ip| ip.is_ipv4() && !ip.is_loopback())
}

pub(crate) fn is_called(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost") || name == *NAME
}

pub(crate) fn has_alias(name: &str) -> bool {
    ALIASES.iter().any(|alias| alias == name)
}
