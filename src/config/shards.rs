//! `[[shards]]`: the topology, listed by hand.
//!
//! The usual slip is a copied block with one line left as it was. That would show one shard's
//! streams twice and another's never, or reload the wrong tablet, so each is refused.

use std::collections::HashMap;

use super::address::{self, GRPC_PORT, MYSQL_PORT, canonical};
use super::table::{Checked, Section, TomlTable, TomlValue};
use crate::cluster::{Address, Rpc, ShardSpec, TabletAlias};

pub(super) static SHARD: Section = Section {
    header: "[[shards]]",
    keys: &["keyspace", "shard", "tablet", "mysql", "rpc", "db_name", "sidecar"],
};

/// What no two shards may have in common.
#[derive(PartialEq, Eq, Hash)]
enum Claim {
    Name { keyspace: String, shard: String },
    Rows { mysql: Address, sidecar: String, db_name: String },
    Tablet(TabletAlias),
    Rpc(Address),
}

impl Claim {
    fn all(spec: &ShardSpec) -> impl Iterator<Item = Self> + use<> {
        let ShardSpec { keyspace, shard, tablet, mysql, rpc, db_name, sidecar } = spec.clone();
        let rows = mysql.map(|mysql| Self::Rows { mysql: canonical(&mysql), sidecar, db_name });
        let rpc = if let Rpc::At(rpc) = rpc { Some(Self::Rpc(canonical(&rpc))) } else { None };
        [Some(Self::Name { keyspace, shard }), rows, tablet.map(Self::Tablet), rpc]
            .into_iter()
            .flatten()
    }

    /// The key to point at, what is repeated, and why that is wrong.
    fn clash(&self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Name { .. } => {
                ("shard", "and `keyspace` repeat", "List a shard once, by its primary")
            }
            Self::Rows { .. } => {
                ("mysql", "with `sidecar` and `db_name` repeats", "Its streams would show twice")
            }
            Self::Tablet(_) => ("tablet", "repeats", "A tablet serves one shard"),
            Self::Rpc(_) => ("rpc", "repeats", "The wrong tablet would be told to reload"),
        }
    }
}

pub(super) fn read(list: TomlValue) -> Checked<Vec<ShardSpec>> {
    let mut claims = HashMap::new();
    let mut shards = Vec::new();
    for item in list.items() {
        let table = item.table(&SHARD)?;
        let shard = shard(&table)?;
        for claim in Claim::all(&shard) {
            let (key, repeats, why) = claim.clash();
            let value = table.required(key)?;
            if let Some(first) = claims.insert(claim, value) {
                return Err(value.fault(format_args!("{repeats} line {}. {why}.", first.line())));
            }
        }
        shards.push(shard);
    }
    if shards.is_empty() { Err(list.fault("is empty.")) } else { Ok(shards) }
}

fn shard(table: &TomlTable) -> Checked<ShardSpec> {
    let keyspace = name(table.required("keyspace")?)?;
    Ok(ShardSpec {
        shard: name(table.required("shard")?)?,
        tablet: Some(tablet(table.required("tablet")?)?),
        mysql: Some(address::remote(table.required("mysql")?, MYSQL_PORT)?),
        rpc: table.optional("rpc", rpc)?.unwrap_or(Rpc::Unconfigured),
        db_name: table.optional("db_name", TomlValue::string)?.unwrap_or(format!("vt_{keyspace}")),
        sidecar: table.optional("sidecar", TomlValue::string)?.unwrap_or("_vt".into()),
        keyspace,
    })
}

/// The name of a keyspace or a shard. A slash would make `keyspace/shard/id` ambiguous.
pub(super) fn name(value: TomlValue) -> Checked<String> {
    let name = value.string()?;
    if name.bytes().all(|byte| byte.is_ascii_graphic() && !b"/,".contains(&byte)) {
        return Ok(name);
    }
    Err(value.fault("must be one name in plain ASCII, with no space, comma or slash."))
}

fn tablet(value: TomlValue) -> Checked<TabletAlias> {
    let malformed = || value.fault("must be a tablet's alias, as in \"zone1-100\".");
    TabletAlias::parse(value.text()?).ok_or_else(malformed)
}

fn rpc(value: TomlValue) -> Checked<Rpc> {
    if value.text()?.eq_ignore_ascii_case("none") {
        return Ok(Rpc::NoTablet);
    }
    address::remote(value, GRPC_PORT).map(Rpc::At)
}
