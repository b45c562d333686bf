//! A vtgate.

use std::net::SocketAddr;

use super::Vitess;
use super::programs::serve;
use crate::support::{Client, Failure, Process, ReservedPort, eventually, login};

pub struct Gate {
    _process: Process,
    mysql: ReservedPort,
    _web: ReservedPort,
}

impl Gate {
    pub fn start(vitess: &Vitess) -> Self {
        let (mysql, web) = (ReservedPort::new().unwrap(), ReservedPort::new().unwrap());
        let mut arguments = vec![
            format!("--topo-global-server-address={}", vitess.etcd()),
            format!("--mysql-server-port={}", mysql.address().port()),
            format!("--port={}", web.address().port()),
        ];
        let fixed = [
            "--topo-implementation=etcd2",
            "--topo-global-root=/vitess/global",
            "--cell=zone1",
            "--cells-to-watch=zone1",
            "--tablet-types-to-wait=PRIMARY",
            "--tablet-refresh-interval=1s",
            "--healthcheck-retry-delay=100ms",
            "--mysql-server-bind-address=127.0.0.1",
            "--mysql-auth-server-impl=none",
        ];
        arguments.extend(fixed.map(String::from));
        let gate = Self { _process: serve("vtgate", &arguments), mysql, _web: web };
        eventually("vtgate listens", || connect(gate.address()).is_ok());
        gate
    }

    pub fn address(&self) -> SocketAddr {
        self.mysql.address()
    }
}

pub(super) fn connect(gate: SocketAddr) -> Result<Client, Failure> {
    Client::connect(login(gate, "application", ""))
}
