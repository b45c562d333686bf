//! Addresses as people write them: with or without a port, as a name, IPv4 or IPv6.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use super::table::{Checked, TomlValue};
use crate::cluster::Address;

pub(super) const MYSQL_PORT: u16 = 3306;
/// Vitess has no default; its examples and its Kubernetes operator use this one.
pub(super) const GRPC_PORT: u16 = 15999;

/// A server to connect to.
pub(super) fn remote(value: TomlValue, default_port: u16) -> Checked<Address> {
    match parse(value.text()?, default_port).map_err(|cause| value.fault(cause))? {
        Address { port: 0, .. } => Err(value.fault("needs a port from 1 to 65535.")),
        address => Ok(address),
    }
}

/// An interface to listen on. A port alone is on loopback; `:port` is on every interface, IPv4
/// and IPv6, as in Vitess's flags.
pub(super) fn local(value: TomlValue, default_port: u16) -> Checked<SocketAddr> {
    let text = value.text()?;
    if let Ok(port) = text.parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    if let Some(Ok(port)) = text.strip_prefix(':').map(str::parse) {
        return Ok((Ipv6Addr::UNSPECIFIED, port).into());
    }
    let Address { host, port } = parse(text, default_port).map_err(|cause| value.fault(cause))?;
    if host == "localhost" {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = (host, port).to_socket_addrs().ok().and_then(|mut found| found.next());
    found.ok_or_else(|| value.fault("names a host that cannot be resolved. Give an IP address."))
}

/// Whether only this machine can connect.
pub(crate) fn is_private(listen: SocketAddr) -> bool {
    listen.ip().to_canonical().is_loopback()
}

/// One spelling for all those that can be told to mean the same server without asking DNS.
pub(super) fn canonical(address: &Address) -> Address {
    let host = match address.host.trim_end_matches('.') {
        "127.0.0.1" | "::1" => "localhost",
        host => host,
    };
    Address { host: host.into(), port: address.port }
}

pub(super) fn parse(text: &str, default_port: u16) -> Result<Address, &'static str> {
    const FORM: &str = "must be host:port, as in \"db1:3306\" or \"[2001:db8::1]:3306\".";
    const BRACKETS: &str = "needs brackets around an IPv6 address, as in \"[::1]:3306\".";
    let ipv6 = |text: &str| text.parse::<Ipv6Addr>().is_ok();
    if text.contains(['/', '@']) {
        return Err(FORM);
    }
    let (host, port) = if let Some(rest) = text.strip_prefix('[') {
        match rest.split_once(']').filter(|(host, _)| ipv6(host)).ok_or(FORM)? {
            (host, "") => (host, None),
            (host, port) => (host, Some(port.strip_prefix(':').ok_or(FORM)?)),
        }
    } else {
        match text.rsplit_once(':') {
            // `::1:3306` is an address too, but hardly the one that was meant.
            Some((host, port)) if ipv6(host) && port.len() >= 4 && is_number(port) => {
                return Err(BRACKETS);
            }
            Some(_) if ipv6(text) => (text, None),
            Some((host, port)) => (host, Some(port)),
            None => (text, None),
        }
    };
    let host = match host.parse::<IpAddr>() {
        Ok(ip) => ip.to_canonical().to_string(),
        Err(_) if is_host_name(host) => host.to_ascii_lowercase(),
        Err(_) => return Err(FORM),
    };
    let port = match port {
        None => default_port,
        Some(port) => port.parse().map_err(|_| "needs a port from 1 to 65535.")?,
    };
    Ok(Address { host, port })
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The resolver would read a name of numbers, such as `3306` or `10.0.1`, as some IP address.
fn is_host_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    text.bytes().all(allowed) && !text.split('.').all(is_number)
}
