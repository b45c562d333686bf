//! From vtctld's records of shards and tablets to where each shard's streams are. No I/O.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::proto;
use crate::cluster::{Address, Replica, Rpc, ShardSpec, TabletAlias};

/// Where a primary's MySQL was when its tablet last told.
#[derive(Debug)]
pub(super) struct LastSeen {
    pub mysql: Address,
    pub time: Instant,
}

impl LastSeen {
    /// Long enough for a tablet's restart. An older address may well have gone to someone else.
    const LIFETIME: Duration = Duration::from_mins(10);
}

/// A shard, as the global topology has it.
pub(super) struct ShardRecord {
    keyspace: String,
    shard: String,
    sidecar: String,
    /// The primary that the shard's record names. A former primary's record may still claim the type.
    primary: Option<proto::TabletAlias>,
    has_had_primary: bool,
}

impl ShardRecord {
    /// A keyspace's shards, by name.
    pub fn all(
        named: &proto::NamedKeyspace,
        found: proto::FindAllShardsInKeyspaceResponse,
    ) -> impl Iterator<Item = Self> {
        found.shards.into_iter().map(|(name, it)| Self::new(named, name, it.shard))
    }

    fn new(named: &proto::NamedKeyspace, name: String, shard: proto::Shard) -> Self {
        let primary = shard.primary_alias.filter(|alias| !alias.cell.is_empty());
        let sidecar = &named.keyspace.sidecar_db_name;
        Self {
            keyspace: named.name.clone(),
            shard: name,
            sidecar: if sidecar.is_empty() { "_vt" } else { sidecar }.to_owned(),
            has_had_primary: primary.is_some() || shard.primary_term_start_time.is_some(),
            primary,
        }
    }

    pub fn primary_cell(&self) -> Option<&str> {
        self.primary.as_ref().map(|alias| alias.cell.as_str())
    }
}

/// The tablets of the cells that have been read so far.
pub(super) struct Tablets {
    by_keyspace_and_shard: HashMap<String, HashMap<String, Vec<proto::TabletInfo>>>,
    unread_cells: usize,
}

impl Tablets {
    pub fn of_cells(cells: usize) -> Self {
        Self { by_keyspace_and_shard: HashMap::new(), unread_cells: cells }
    }

    /// Takes in one cell's answer: `None` if it could not be read.
    pub fn add_cell(&mut self, listing: Option<Vec<proto::TabletInfo>>) {
        let Some(tablets) = listing else { return };
        self.unread_cells -= 1;
        for tablet in tablets {
            let shards = self.by_keyspace_and_shard.entry(tablet.keyspace.clone()).or_default();
            shards.entry(tablet.shard.clone()).or_default().push(tablet);
        }
    }

    /// Whether no further cell could change what [`Self::locate`] says of the shard.
    pub fn is_decided(&self, record: &ShardRecord) -> bool {
        match record.primary {
            Some(_) => self.primary(record).is_some(),
            None => !record.has_had_primary || !self.of(record).is_empty(),
        }
    }

    /// Where the shard's streams are, or `None` if it is certain that there can be none.
    pub fn locate(
        &self,
        record: &ShardRecord,
        last_seen: &HashMap<TabletAlias, LastSeen>,
    ) -> Option<ShardSpec> {
        let tablets = self.of(record);
        // Only a primary makes streams. A Reshard's new shard has none at first, and a snapshot's never.
        if !record.has_had_primary || (tablets.is_empty() && self.unread_cells == 0) {
            return None;
        }
        let alias = record.primary.clone().map(|it| TabletAlias { cell: it.cell, uid: it.uid });
        let primary = self.primary(record);
        let mysql = primary.and_then(|tablet| {
            mysql_address(tablet).or_else(|| {
                let seen = last_seen.get(alias.as_ref()?)?;
                (seen.time.elapsed() < LastSeen::LIFETIME).then(|| seen.mysql.clone())
            })
        });
        let db_name = match primary.or(tablets.first()) {
            Some(tablet) if !tablet.db_name_override.is_empty() => tablet.db_name_override.clone(),
            _ => format!("vt_{}", record.keyspace),
        };
        Some(ShardSpec {
            keyspace: record.keyspace.clone(),
            shard: record.shard.clone(),
            tablet: alias,
            mysql,
            rpc: primary.and_then(grpc_address).map_or(Rpc::Down, Rpc::At),
            db_name,
            sidecar: record.sidecar.clone(),
        })
    }

    /// The shard's replicas in the cells that have been read. A tablet that is being backed up,
    /// restored or drained has another type, and is not among them.
    pub fn replicas(&self, record: &ShardRecord) -> Vec<Replica> {
        let is_replica = |tablet: &&proto::TabletInfo| {
            matches!(tablet.tablet_type, proto::TabletInfo::REPLICA | proto::TabletInfo::RDONLY)
                && Some(&tablet.alias) != record.primary.as_ref()
        };
        let mut tablets: Vec<_> = self.of(record).iter().filter(is_replica).collect();
        tablets.sort_by_key(|tablet| (&tablet.alias.cell, tablet.alias.uid));
        let (keyspace, shard) = (&record.keyspace, &record.shard);
        let replica = |mysql| Replica { keyspace: keyspace.clone(), shard: shard.clone(), mysql };
        tablets.into_iter().filter_map(mysql_address).map(replica).collect()
    }

    fn of(&self, record: &ShardRecord) -> &[proto::TabletInfo] {
        let shards = self.by_keyspace_and_shard.get(&record.keyspace);
        shards.and_then(|shards| shards.get(&record.shard)).map_or(&[], Vec::as_slice)
    }

    fn primary(&self, record: &ShardRecord) -> Option<&proto::TabletInfo> {
        self.of(record).iter().find(|tablet| Some(&tablet.alias) == record.primary.as_ref())
    }
}

pub(super) fn grpc_address(tablet: &proto::TabletInfo) -> Option<Address> {
    address(&tablet.hostname, *tablet.port_map.get("grpc")?)
}

/// A tablet started with `--db-host 127.0.0.1` records that host. It means the tablet's machine,
/// and from the proxy's would reach another server or none.
fn mysql_address(tablet: &proto::TabletInfo) -> Option<Address> {
    let relative = is_loopback(&tablet.mysql_hostname) && !is_loopback(&tablet.hostname);
    address(if relative { &tablet.hostname } else { &tablet.mysql_hostname }, tablet.mysql_port)
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

fn address(host: &str, port: i32) -> Option<Address> {
    let port = u16::try_from(port).ok().filter(|port| *port != 0)?;
    let host = host.trim_start_matches('[').trim_end_matches(']');
    (!host.is_empty()).then(|| Address { host: host.to_owned(), port })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alias(uid: u32) -> proto::TabletAlias {
        proto::TabletAlias { cell: "zone1".into(), uid }
    }

    fn shard(primary: Option<u32>) -> ShardRecord {
        let keyspace = proto::NamedKeyspace { name: "customer".into(), ..Default::default() };
        ShardRecord::new(
            &keyspace,
            "-80".into(),
            proto::Shard {
                primary_alias: primary.map(alias),
                primary_term_start_time: Some(()),
                ..Default::default()
            },
        )
    }

    fn tablet(uid: u32) -> proto::TabletInfo {
        proto::TabletInfo {
            alias: alias(uid),
            hostname: format!("tablet{uid}"),
            port_map: [("grpc".into(), 16000)].into(),
            keyspace: "customer".into(),
            shard: "-80".into(),
            tablet_type: proto::TabletInfo::REPLICA,
            db_name_override: String::new(),
            mysql_hostname: format!("mysql{uid}"),
            mysql_port: 3306,
        }
    }

    fn cells<const N: usize>(listings: [Option<Vec<proto::TabletInfo>>; N]) -> Tablets {
        let mut tablets = Tablets::of_cells(N);
        listings.into_iter().for_each(|listing| tablets.add_cell(listing));
        tablets
    }

    /// The shard's MySQL and gRPC addresses, with `-` for none.
    fn addresses(tablets: &Tablets, record: &ShardRecord) -> Option<String> {
        let seen = |uid, age| {
            let (mysql, time) = (address("seen", 1).unwrap(), Instant::now().checked_sub(age)?);
            Some((TabletAlias { cell: "zone1".into(), uid }, LastSeen { mysql, time }))
        };
        let remembered = [seen(1, Duration::ZERO), seen(2, LastSeen::LIFETIME)];
        let spec = tablets.locate(record, &remembered.into_iter().flatten().collect())?;
        let mysql = spec.mysql.map_or("-".into(), |address| address.to_string());
        Some(match spec.rpc {
            Rpc::At(rpc) => format!("{mysql} {rpc}"),
            _ => format!("{mysql} -"),
        })
    }

    #[test]
    fn the_shard_names_its_primary_and_other_cells_are_not_needed() {
        let tablets = cells([Some(vec![tablet(1), tablet(2)]), None]);
        assert!(tablets.is_decided(&shard(Some(2))));
        assert_eq!(addresses(&tablets, &shard(Some(2))).unwrap(), "mysql2:3306 tablet2:16000");
    }

    #[test]
    fn a_shard_is_left_out_only_if_every_cell_says_it_has_no_tablets() {
        for record in [shard(None), shard(Some(1))] {
            assert_eq!(addresses(&cells([Some(vec![]), Some(vec![])]), &record), None);
            let one_unread = cells([Some(vec![]), None]);
            assert!(!one_unread.is_decided(&record));
            assert_eq!(addresses(&one_unread, &record).unwrap(), "- -");
        }
    }

    #[test]
    fn a_replica_does_not_stand_in_for_the_primary() {
        let tablets = cells([Some(vec![tablet(2)])]);
        assert_eq!(addresses(&tablets, &shard(None)).unwrap(), "- -");
        assert_eq!(addresses(&tablets, &shard(Some(1))).unwrap(), "- -");
    }

    #[test]
    fn the_replicas_are_those_that_serve_and_are_not_the_primary() {
        const BACKUP: i32 = 6;
        let typed = |uid, tablet_type| proto::TabletInfo { tablet_type, ..tablet(uid) };
        let all = vec![typed(4, proto::TabletInfo::RDONLY), tablet(1), tablet(2), typed(3, BACKUP)];
        let replicas = cells([Some(all)]).replicas(&shard(Some(1)));
        let hosts: Vec<_> = replicas.iter().map(|replica| &replica.mysql.host).collect();
        assert_eq!(hosts, ["mysql2", "mysql4"]);
    }

    #[test]
    fn an_alias_that_now_serves_another_shard_is_not_the_primary() {
        let moved = proto::TabletInfo { shard: "80-".into(), ..tablet(1) };
        assert_eq!(
            addresses(&cells([Some(vec![moved, tablet(2)])]), &shard(Some(1))).unwrap(),
            "- -"
        );
    }

    #[test]
    fn a_shard_that_has_never_had_a_primary_is_left_out() {
        let new = ShardRecord { has_had_primary: false, ..shard(None) };
        assert_eq!(addresses(&cells([Some(vec![tablet(1)]), None]), &new), None);
    }

    #[test]
    fn a_tablet_that_shut_down_keeps_its_mysql_address_for_a_while() {
        let blank = |uid| proto::TabletInfo {
            hostname: String::new(),
            mysql_hostname: String::new(),
            port_map: [].into(),
            ..tablet(uid)
        };
        let tablets = cells([Some(vec![blank(1), blank(2)])]);
        assert_eq!(addresses(&tablets, &shard(Some(1))).unwrap(), "seen:1 -");
        assert_eq!(addresses(&tablets, &shard(Some(2))).unwrap(), "- -");
    }

    #[test]
    fn a_loopback_mysql_host_means_the_tablets_machine() {
        for (tablet_host, mysql_host, expected) in [
            ("db7", "127.0.0.1", "db7:3306"),
            ("db7", "localhost", "db7:3306"),
            ("[fd00::7]", "::1", "[fd00::7]:3306"),
            ("localhost", "127.0.0.1", "127.0.0.1:3306"),
            ("db7", "rds", "rds:3306"),
        ] {
            let (hostname, mysql_hostname) = (tablet_host.into(), mysql_host.into());
            let tablet = proto::TabletInfo { hostname, mysql_hostname, ..tablet(1) };
            assert_eq!(mysql_address(&tablet).unwrap().to_string(), expected);
        }
    }
}
