//! The cluster that most tests share, one at a time: the keyspace `customer` just after a split
//! from `0` into `-80` and `80-`, beside an unsharded `commerce`.
//!
//! | tablet | shard | streams |
//! | --- | --- | --- |
//! | 100 | commerce/0 | [`SALES`] twice |
//! | 200 | customer/0, no longer serving | [`REVERSE`] twice, [`AUDIT`] |
//! | 300, 400 | customer/-80, customer/80- | `cust2cust`, frozen; [`CATALOG`] |

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Flow, Table, Traffic, Vitess};

const ITEM: Table = Table { name: "vt_customer.item", tablets: &[300, 400] };
const PRODUCT: Table = Table { name: "vt_commerce.product", tablets: &[100] };

/// The workflow of the report: two streams on one tablet.
pub const REVERSE: Flow = Flow {
    keyspace: "customer",
    workflow: "cust2cust_reverse",
    source: ITEM,
    target: Table { tablets: &[200], ..ITEM },
};
/// A neighbour of [`REVERSE`] on the same tablet.
pub const AUDIT: Flow = Flow {
    keyspace: "customer",
    workflow: "audit",
    source: PRODUCT,
    target: Table { name: "vt_customer.audit", tablets: &[200] },
};
/// One stream on each of two shards.
pub const CATALOG: Flow = Flow {
    keyspace: "customer",
    workflow: "catalog",
    source: PRODUCT,
    target: Table { name: "vt_customer.product", tablets: &[300, 400] },
};
/// A workflow in another keyspace.
pub const SALES: Flow = Flow {
    keyspace: "commerce",
    workflow: "sales",
    source: ITEM,
    target: Table { name: "vt_commerce.sale", tablets: &[100] },
};

const FLOWS: [Flow; 4] = [REVERSE, AUDIT, CATALOG, SALES];

/// The shared cluster, with every workflow as it was made and rows flowing. A test may change the
/// streams as it likes, and must put back any process that it stops.
pub struct Fixture {
    traffic: Option<Traffic>,
    shared: MutexGuard<'static, Option<Shared>>,
}

struct Shared {
    vitess: Vitess,
    settings: Vec<(u32, String)>,
}

impl Fixture {
    /// Waits for the cluster's turn. After a test that failed, it is built anew.
    pub fn take() -> Self {
        static SHARED: Mutex<Option<Shared>> = Mutex::new(None);
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let Shared { vitess, settings: original } = shared.take().unwrap_or_else(build);
        let now = settings(&vitess);
        for (uid, statement) in original.iter().filter(|setting| !now.contains(setting)) {
            vitess.exec(*uid, statement);
        }
        let traffic = Traffic::start(&vitess, &[ITEM, PRODUCT]);
        FLOWS.iter().for_each(|flow| flow.assert_flows(&vitess));
        *shared = Some(Shared { vitess, settings: original });
        Self { traffic: Some(traffic), shared }
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        self.traffic = None;
        if std::thread::panicking() {
            *self.shared = None;
        }
    }
}

impl Deref for Fixture {
    type Target = Vitess;

    fn deref(&self) -> &Vitess {
        &self.shared.as_ref().unwrap().vitess
    }
}

impl DerefMut for Fixture {
    fn deref_mut(&mut self) -> &mut Vitess {
        &mut self.shared.as_mut().unwrap().vitess
    }
}

fn build() -> Shared {
    let mut vitess = Vitess::start();
    vitess.add_shards(&[(100, "commerce/0"), (200, "customer/0")]);
    vitess.create_tables("commerce", &["product", "sale"]);
    vitess.create_tables("customer", &["item", "product", "audit"]);
    vitess.shard_keyspace("customer", &["item", "product", "audit"]);
    vitess.add_shards(&[(300, "customer/-80"), (400, "customer/80-")]);
    let reshard = "Reshard --target-keyspace customer --workflow cust2cust";
    vitess.retry(&format!("{reshard} create --source-shards 0 --target-shards=-80,80-"));
    vitess.retry(&format!("{reshard} switchtraffic"));
    CATALOG.materialize(&vitess);
    SALES.materialize(&vitess);
    // No command creates a workflow on a shard that does not serve.
    vitess.exec(
        200,
        r#"insert into _vt.vreplication (workflow, source, pos, max_tps, max_replication_lag,
               time_updated, transaction_timestamp, state, db_name, options)
           values ('audit', 'keyspace:"commerce" shard:"0"
               filter:{rules:{match:"audit" filter:"select id from product"}}',
               '', 0, 0, 0, 0, 'Running', 'vt_customer', '{}')"#,
    );
    let settings = settings(&vitess);
    Shared { vitess, settings }
}

/// For each stream but the frozen ones, its tablet and the statement that gives it its settings.
fn settings(vitess: &Vitess) -> Vec<(u32, String)> {
    const QUERY: &str = "select concat('update _vt.vreplication set state = ',
            quote(if(state in ('Init', 'Copying'), 'Running', state)), ', tags = ', quote(tags),
            ', cell = ', quote(cell), ', tablet_types = ', quote(tablet_types),
            ', source = ', quote(source), ', options = ', quote(options), ' where id = ', id)
        from _vt.vreplication where workflow <> 'cust2cust'";
    let statements = vitess.tablets().flat_map(|tablet| {
        tablet.admin().column(QUERY).into_iter().map(|statement| (tablet.uid, statement))
    });
    statements.collect()
}
