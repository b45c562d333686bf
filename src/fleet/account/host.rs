//! The host part of an account: the proxy's address as a server sees it, and what admits that.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use tokio::net::{UdpSocket, lookup_host};

use crate::cluster::Address;

/// The client's host in a server's refusal of a login. Not every refusal has it.
pub(crate) fn refused_host(refusal: &str) -> Option<&str> {
    let rest = refusal.strip_prefix("Host '").or(refusal.rsplit_once("'@'").map(|(_, rest)| rest));
    rest?.split('\'').next()
}

/// The address that a server's refusal names, or else the one from which this machine reaches it.
pub(super) async fn own_address(server: &Address, refusal: &str) -> io::Result<IpAddr> {
    if let Some(Ok(seen)) = refused_host(refusal).map(str::parse) {
        return Ok(seen);
    }
    let server = lookup_host((server.host.as_str(), server.port)).await?.next();
    let server = server.ok_or(io::ErrorKind::NotFound)?;
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    // Connecting a UDP socket picks the route, and sends nothing.
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    Ok(socket.local_addr()?.ip())
}

/// Whether `host` is a network, as `10.0.0.0/8` or `10.0.0.0/255.0.0.0`, that has the address.
pub(super) fn is_network_of(host: &str, address: IpAddr) -> bool {
    let (Some((network, mask)), IpAddr::V4(address)) = (host.split_once('/'), address) else {
        return false;
    };
    let mask = match mask.parse::<u32>() {
        Ok(bits) => Ok(Ipv4Addr::from_bits(!u32::MAX.checked_shr(bits).unwrap_or(0))),
        Err(_) => mask.parse(),
    };
    matches!((network.parse::<Ipv4Addr>(), mask), (Ok(it), Ok(mask)) if address & mask == it & mask)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_is_read_in_both_of_mysql_s_spellings() {
        let has = |host| is_network_of(host, [10, 1, 2, 3].into());
        for host in ["10.0.0.0/8", "10.1.2.3/32", "0.0.0.0/0", "10.1.0.0/255.255.0.0"] {
            assert!(has(host), "{host}");
        }
        for host in ["10.0.0.0/16", "10.1.2.2/32", "10.2.0.0/255.255.0.0", "10.1.2.3/x", "/8"] {
            assert!(!has(host), "{host}");
        }
    }

    #[tokio::test]
    async fn the_server_s_word_counts_for_more_than_the_route() {
        let server = Address { host: "127.0.0.1".into(), port: 1 };
        for (refusal, address) in [
            ("Access denied for user 'p'@'10.0.0.5' (using password: YES)", "10.0.0.5"),
            ("Host '%' is not allowed to connect to this MySQL server", "127.0.0.1"),
            ("Plugin 'mysql_native_password' is not loaded", "127.0.0.1"),
        ] {
            assert_eq!(own_address(&server, refusal).await.unwrap().to_string(), address);
        }
    }
}
