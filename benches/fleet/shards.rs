//! Fleets of shards on a few MySQL servers. Each shard is a sidecar database of its own, which holds
//! the streams of one workflow.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use vrproxy::sandbox::{Moment, NEWEST_VITESS, Sidecar};

use crate::client::Connection;
use crate::proxy::Proxy;
use crate::relay::Network;
use crate::support::{Client, ProxyConfig, Server, block_on, login};

const SERVERS: usize = 4;
pub const ACCOUNT: &str = "vrproxy";
pub const PASSWORD: &str = "shard-secret";

/// The WHERE that names the workflow to the proxy, and the one that names it to a shard.
pub const WORKFLOW: &str = "workflow = 'move' and keyspace = 'customer'";
pub const WORKFLOW_ON_SHARD: &str = "workflow = 'move' and db_name = 'vt_customer'";

/// A binary log with GTIDs, as every Vitess primary has, and room for the rows.
const OPTIONS: [&str; 7] = [
    "--max-connections=4000",
    "--log-bin=binlog",
    "--gtid-mode=ON",
    "--enforce-gtid-consistency",
    "--innodb-flush-method=fsync",
    "--innodb-buffer-pool-size=256M",
    "--innodb-redo-log-capacity=256M",
];

/// Whether a commit waits for the disk. It does by the defaults of MySQL, which Vitess keeps.
pub fn set_sync(admin: &mut Client, sync: bool) {
    let (binlog, redo) = if sync { (1, 1) } else { (0, 2) };
    admin.execute(&format!(
        "set global sync_binlog = {binlog}, global innodb_flush_log_at_trx_commit = {redo}"
    ));
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub shards: u32,
    /// On each shard.
    pub streams: u32,
}

impl Size {
    pub fn total(self) -> usize {
        (self.shards * self.streams) as usize
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} × {}", self.shards, self.streams)
    }
}

/// The servers. They start, and get their sidecars, as fleets need them.
pub struct Servers {
    sync: bool,
    started: [OnceCell<Arc<Server>>; SERVERS],
    sidecars: RefCell<HashSet<String>>,
}

impl Servers {
    pub fn new(sync: bool) -> Self {
        Self { sync, started: Default::default(), sidecars: RefCell::default() }
    }

    pub fn fleet(&self, size: Size) -> Fleet {
        eprintln!("{size} streams");
        let digits = if size.shards <= 256 { 2 } else { 4 };
        let bound = |at: u32| match at % size.shards {
            0 => String::new(),
            at => format!("{:0digits$x}", (at << (4 * digits)) / size.shards),
        };
        let servers = self.started.iter().take(size.shards as usize);
        let servers: Vec<_> =
            servers.map(|it| it.get_or_init(|| Server::private(&OPTIONS))).collect();
        let shard = |at: u32| Shard {
            name: format!("{}-{}", bound(at), bound(at + 1)),
            sidecar: format!("vt_{}_{at}", size.streams),
            server: at as usize % SERVERS,
        };
        let shards: Vec<_> = (0..size.shards).map(shard).collect();

        let mut admins: Vec<_> = servers.iter().map(|server| server.admin()).collect();
        admins.iter_mut().for_each(|admin| set_sync(admin, false));
        for shard in &shards {
            if self.sidecars.borrow_mut().insert(shard.sidecar.clone()) {
                shard.create(&mut admins[shard.server], size.streams);
            }
        }
        admins.iter_mut().for_each(|admin| set_sync(admin, self.sync));

        let addresses: Vec<_> = servers.iter().map(|server| server.address()).collect();
        for address in &addresses {
            // Puts the password into the server's cache, for `Connection::open`.
            Client::connect(login(*address, ACCOUNT, PASSWORD)).unwrap();
        }
        Fleet { size, shards, addresses, admins: RefCell::new(admins) }
    }
}

pub struct Shard {
    pub name: String,
    pub sidecar: String,
    server: usize,
}

impl Shard {
    /// Creates the sidecar, with the running streams of a MoveTables of two tables.
    fn create(&self, admin: &mut Client, streams: u32) {
        let sidecar = Sidecar { name: self.sidecar.clone(), vitess: NEWEST_VITESS };
        block_on(sidecar.create(admin.conn(), 0, Moment::Empty)).unwrap();
        block_on(sidecar.grant(admin.conn(), ACCOUNT, PASSWORD)).unwrap();
        let rules = ["customer", "corder"].map(|table| {
            let range = "in_keyrange(customer_id, ''customer.xxhash'', ''40-80'')";
            format!(r#"rules:{{match:"{table}" filter:"select * from {table} where {range}"}}"#)
        });
        let rules = rules.join(" ");
        admin.execute(&format!(
            r#"insert into vreplication (workflow, source, pos, max_tps, max_replication_lag, cell,
                   tablet_types, time_updated, time_heartbeat, transaction_timestamp, state, message,
                   db_name, rows_copied, workflow_type, options)
               with recursive n (i) as (select 1 union all select i + 1 from n where i < {streams})
               select 'move', concat('keyspace:"commerce" shard:"', i, '" filter:{{{rules}}}'),
                   concat('MySQL56/', uuid(), ':1-', 1000000 + i), ~0 >> 1, ~0 >> 1,
                   concat('zone', 1 + i % 3), 'in_order:replica,primary', unix_timestamp(),
                   unix_timestamp(), unix_timestamp() - i, 'Running', '', 'vt_customer', 1000 * i,
                   1, '{{}}'
               from n"#
        ));
    }
}

/// The keyspace `customer`.
pub struct Fleet {
    pub size: Size,
    pub shards: Vec<Shard>,
    /// Where the sides reach each server.
    addresses: Vec<SocketAddr>,
    /// For the checks, which use no side's connections.
    admins: RefCell<Vec<Client>>,
}

impl Fleet {
    /// From now on, sides connect through a relay that adds `delay` to each round trip.
    pub fn behind_relay(&mut self, delay: Duration) -> Network {
        let mut network = Network::new(delay);
        self.addresses.iter_mut().for_each(|address| *address = network.relay(*address));
        network
    }

    pub fn address(&self, shard: &Shard) -> SocketAddr {
        self.addresses[shard.server]
    }

    pub fn proxy(&self) -> Proxy {
        Proxy::start(&self.config())
    }

    /// The sides that are proxies: the binary that is measured, and then the baseline if there is one.
    pub fn proxies(&self) -> impl Iterator<Item = (&'static str, Proxy)> + use<> {
        let own = ("vrproxy", self.proxy());
        [own].into_iter().chain(Proxy::baseline(&self.config()).map(|proxy| ("baseline", proxy)))
    }

    /// One that sends the shards only what its clients cause, for counting.
    pub fn quiet_proxy(&self) -> Proxy {
        Proxy::without_monitor(&self.config())
    }

    fn config(&self) -> ProxyConfig {
        let entry = |(at, shard): (usize, &Shard)| {
            let (tablet, mysql) = (format!("zone1-{}", 100 + at), self.address(shard).to_string());
            let (name, sidecar) = (shard.name.as_str(), shard.sidecar.as_str());
            toml::toml! {
                keyspace = "customer"
                shard = name
                tablet = tablet
                mysql = mysql
                sidecar = sidecar
                rpc = "none"
            }
        };
        ProxyConfig::without_shards()
            .set("mysql.user", ACCOUNT)
            .set("mysql.password", PASSWORD)
            .set("shards", self.shards.iter().enumerate().map(entry).collect::<Vec<_>>())
    }

    /// A connection with the proxy's own account.
    pub fn connect(&self, shard: &Shard) -> Connection {
        Connection::open(self.address(shard), ACCOUNT, PASSWORD)
    }

    pub fn connect_all(&self) -> Vec<Connection> {
        self.shards.iter().map(|shard| self.connect(shard)).collect()
    }

    /// A statement for each shard, made from the name of its table.
    pub fn statements(&self, statement: impl Fn(&str) -> String) -> Vec<String> {
        let table = |shard: &Shard| format!("{}.vreplication", shard.sidecar);
        self.shards.iter().map(|shard| statement(&table(shard))).collect()
    }

    /// Runs statements in each shard's sidecar, to set the scene.
    pub fn on_each_shard(&self, sql: &str) {
        for shard in &self.shards {
            self.admins.borrow_mut()[shard.server]
                .execute(&format!("use {}; {sql}", shard.sidecar));
        }
    }

    /// How many rows the servers have read since they started.
    pub fn rows_read(&self) -> usize {
        let count = |admin: &mut Client| {
            admin.rows("show global status like 'Innodb_rows_read'")[0][1].parse::<usize>().unwrap()
        };
        self.admins.borrow_mut().iter_mut().map(count).sum()
    }

    /// Asserts that every stream of the fleet meets `condition`, by asking the servers.
    #[track_caller]
    pub fn assert_all(&self, condition: &str) {
        let counts =
            self.statements(|table| format!("select count(*) from {table} where {condition}"));
        let mut found = 0;
        for (server, admin) in self.admins.borrow_mut().iter_mut().enumerate() {
            let own = self.shards.iter().zip(&counts).filter(|(shard, _)| shard.server == server);
            let union =
                own.map(|(_, count)| count.as_str()).collect::<Vec<_>>().join(" union all ");
            found +=
                admin.column(&union).iter().map(|n| n.parse::<usize>().unwrap()).sum::<usize>();
        }
        assert_eq!(found, self.size.total(), "streams with {condition}");
    }
}
