//! Copies that last long enough to be watched.

use super::{Flow, Table, Vitess};
use crate::support::Client;

/// The tablets' flags under which every copy comes in small batches, and is counted often.
pub const SMALL_BATCHES: [&str; 3] = [
    "--vstream-packet-size=200",
    "--vstream-dynamic-packet-size=false",
    "--vreplication-copy-phase-duration=2s",
];

/// Keeps a copy slow until it is dropped.
pub struct Brake(Vec<Client>);

impl Vitess {
    /// Gives an unsharded table this many rows, in both halves of the key range, and fresh statistics.
    pub fn fill(&self, table: Table, rows: usize) {
        let ids = (0..rows as u64).map(|id| format!("({})", (id % 2) << 63 | (5_000_000 + id)));
        let (name, ids) = (table.name, Vec::from_iter(ids).join(","));
        self.tablet(table.tablets[0])
            .admin()
            .execute(&format!("insert into {name} (id) values {ids}; analyze table {name}"));
    }

    /// Has a workflow that has not started yet copy some twenty rows a second, and count them often.
    /// It counts them when it catches up, so its source has to be getting writes.
    pub fn slow_down(&self, flow: Flow, proxy: &mut Client) -> Brake {
        proxy.execute(&format!(
            r#"update vreplication set overrides = '{{"vstream-packet-size": 200,
               "vstream-dynamic-packet-size": false, "vreplication-copy-phase-duration": "2s"}}' where {}"#,
            flow.named()
        ));
        self.brake(flow.target)
    }

    /// Has a table take some twenty rows a second.
    pub fn brake(&self, target: Table) -> Brake {
        let brake = |uid: &u32| {
            let (mut admin, table) = (self.tablet(*uid).admin(), target.name);
            admin.execute(&format!(
                "set sql_log_bin = 0; do get_lock('brake', 0);
                 create trigger {table}_brake before insert on {table} for each row
                 do sleep(if(is_free_lock('brake'), 0, 0.05))"
            ));
            admin
        };
        Brake(target.tablets.iter().map(brake).collect())
    }
}

impl Drop for Brake {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|admin| _ = admin.run("do release_lock('brake')"));
    }
}
