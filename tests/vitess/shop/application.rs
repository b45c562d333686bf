//! The shop's application, with the little of vtgate that it needs: a write goes where the routing
//! rules say, and gets its id from the sequence that the vschema names.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, RwLock};

use super::query_service::QueryService;
use super::{COMMERCE, CUSTOMER, Shop, Side};

/// Where the first table's ids come from. Those of the others are always given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ids {
    /// The application chooses them.
    Given,
    /// AUTO_INCREMENT in `commerce`, and a sequence in `customer`.
    AutoIncrement,
    /// One sequence on both sides.
    Sequence,
}

#[derive(Clone)]
pub struct Application {
    first_table: String,
    ids: Ids,
    tablets: BTreeMap<u32, QueryService>,
    route: Arc<RwLock<Route>>,
}

#[derive(Clone)]
struct Route {
    side: Side,
    sequence: Option<String>,
}

/// A number that no row has yet, and greater than those before it.
pub fn fresh_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Application {
    pub fn new(shop: &Shop, first_table: &str, ids: Ids) -> Self {
        let uids = COMMERCE.primaries.iter().chain(CUSTOMER.primaries);
        let tablets = uids.map(|uid| (*uid, QueryService::of(shop, *uid))).collect();
        let route = Arc::new(RwLock::new(Route { side: COMMERCE, sequence: None }));
        let application = Self { first_table: first_table.into(), ids, tablets, route };
        application.follow_routing(shop);
        application
    }

    /// Reads the routing rules and the vschema again, as a cell has them.
    pub fn follow_routing(&self, shop: &Shop) {
        let (served, table) = (shop.json("GetSrvVSchema zone1"), &self.first_table);
        let mut rules = served["routing_rules"]["rules"].as_array().into_iter().flatten();
        let moved = format!("customer.{table}");
        let is_moved = rules.any(|it| it["from_table"] == **table && it["to_tables"][0] == moved);
        let side = if is_moved { CUSTOMER } else { COMMERCE };
        let described = &served["keyspaces"][side.keyspace]["tables"][table];
        let sequence = described["auto_increment"]["sequence"].as_str();
        let sequence = sequence.map(|name| name.trim_start_matches("commerce.").to_owned());
        *self.route.write().unwrap() = Route { side, sequence };
    }

    /// The keyspace that gets the writes.
    pub fn side(&self) -> Side {
        self.route.read().unwrap().side
    }

    /// Writes a row for each half of the key range, and returns their shoppers.
    pub fn write(&self, table: &str) -> Result<[u64; 2], String> {
        self.write_with(table, &[("note".into(), "'hello'".into())])
    }

    /// As [`Self::write`], with these values, in SQL, for these columns.
    pub fn write_with(&self, table: &str, values: &[(String, String)]) -> Result<[u64; 2], String> {
        Ok([self.insert(table, 0, values)?, self.insert(table, 1 << 63, values)?])
    }

    /// Takes so many ids from a sequence, and returns the first.
    pub fn take_ids(&self, sequence: &str, count: u64) -> Result<String, String> {
        let next = format!("select next {count} values from {sequence}");
        Ok(self.tablets[&COMMERCE.primaries[0]].execute(&next)?.unwrap())
    }

    fn insert(&self, table: &str, half: u64, values: &[(String, String)]) -> Result<u64, String> {
        let Route { side, sequence } = self.route.read().unwrap().clone();
        let (number, mut values) = (fresh_number(), values.to_vec());
        let shopper = half | number;
        values.push(("shopper".into(), shopper.to_string()));
        if table != self.first_table || self.ids == Ids::Given {
            values.push(("id".into(), number.to_string()));
        } else if let Some(sequence) = sequence {
            values.push(("id".into(), self.take_ids(&sequence, 1)?));
        }
        let (columns, values): (Vec<_>, Vec<_>) = values.into_iter().unzip();
        let insert =
            format!("insert into {table} ({}) values ({})", columns.join(", "), values.join(", "));
        self.tablets[&side.primaries[side.shard_of(shopper)]].execute(&insert)?;
        Ok(shopper)
    }
}
