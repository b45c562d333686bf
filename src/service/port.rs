//! A port to listen on.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::io::Errno;
use rustix::net::sockopt::set_ipv6_v6only;
use tokio::net::{TcpListener, TcpSocket};

use crate::error::{Kind, Result};

/// How many connections may wait to be accepted.
const BACKLOG: u32 = 1024;

pub(super) struct Port {
    pub listener: TcpListener,
    pub address: SocketAddr,
}

impl Port {
    /// `key` is where the configuration names the address.
    pub fn bind(key: &str, address: SocketAddr) -> Result<Self> {
        let failed = |error| {
            Kind::Internal.error(format!("Cannot listen on {address}, which is `{key}`: {error}."))
        };
        let listener = bound(address).and_then(|socket| socket.listen(BACKLOG)).map_err(failed)?;
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener })
    }
}

/// As in Go, and so in Vitess, `[::]` is every interface: those of IPv4 too, whatever the system's
/// default is, and only those on a kernel that has no IPv6.
fn bound(address: SocketAddr) -> io::Result<TcpSocket> {
    let everywhere = address.ip() == Ipv6Addr::UNSPECIFIED;
    let socket = match if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() } {
        Err(error) if everywhere && Errno::from_io_error(&error) == Some(Errno::AFNOSUPPORT) => {
            return bound((Ipv4Addr::UNSPECIFIED, address.port()).into());
        }
        socket => socket?,
    };
    if everywhere {
        set_ipv6_v6only(&socket, false)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing listens here, since a test's servers keep to loopback.
    #[test]
    fn every_interface_takes_the_port_of_both_families() {
        let socket = bound((Ipv6Addr::UNSPECIFIED, 0).into()).unwrap();
        let port = socket.local_addr().unwrap().port();
        let four = TcpSocket::new_v4().unwrap().bind((Ipv4Addr::LOCALHOST, port).into());
        assert_eq!(four.unwrap_err().kind(), io::ErrorKind::AddrInUse);
        assert_eq!(socket.local_addr().unwrap().is_ipv6(), TcpSocket::new_v6().is_ok());
    }
}
