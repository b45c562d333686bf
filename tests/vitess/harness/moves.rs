//! MoveTables workflows from the unsharded `commerce` (tablet 100) to the unsharded `customer` (200).

use serde_json::Value;

use super::{Flow, Table, Vitess};
use crate::support::eventually;

/// The workflow that moves one table, in both directions.
#[derive(Clone, Copy)]
pub struct Move {
    pub table: &'static str,
    pub forward: Flow,
    pub reverse: Flow,
}

impl Move {
    /// The workflow has the table's name.
    pub fn of(table: &'static str) -> Self {
        let source = Table { name: format!("vt_commerce.{table}").leak(), tablets: &[100] };
        let target = Table { name: format!("vt_customer.{table}").leak(), tablets: &[200] };
        let workflow = format!("{table}_reverse").leak();
        Self {
            table,
            forward: Flow { keyspace: "customer", workflow: table, source, target },
            reverse: Flow { keyspace: "commerce", workflow, source: target, target: source },
        }
    }

    /// A cluster of the two keyspaces.
    pub fn cluster() -> Vitess {
        let mut vitess = Vitess::start();
        vitess.add_shards(&[(100, "commerce/0"), (200, "customer/0")]);
        vitess
    }

    /// The `vtctldclient` command for an action, such as `switchtraffic`.
    pub fn command(self, action: &str) -> String {
        format!("MoveTables --target-keyspace customer --workflow {} {action}", self.table)
    }

    pub fn create(self, vitess: &Vitess, flags: &str) {
        vitess.run(&self.command(&format!(
            "create --source-keyspace commerce --tables {} {flags}",
            self.table
        )));
    }

    /// Whether a dry run of SwitchTraffic goes ahead.
    pub fn would_switch(self, vitess: &Vitess) -> bool {
        vitess.attempt(&self.command("switchtraffic --dry-run")).is_ok()
    }

    /// The workflow that replicates, before or after writes are switched.
    pub fn flow(self, switched: bool) -> Flow {
        if switched { self.reverse } else { self.forward }
    }
}

impl Flow {
    /// Begins a VDiff, and returns its uuid.
    pub fn begin_vdiff(self, vitess: &Vitess) -> Result<String, String> {
        let Self { keyspace, workflow, .. } = self;
        let created = vitess.attempt(&format!(
            "VDiff --target-keyspace {keyspace} --workflow {workflow} --format json create --tablet-types primary"
        ))?;
        Ok(serde_json::from_str::<Value>(&created).unwrap()["UUID"].as_str().unwrap().to_owned())
    }

    #[track_caller]
    pub fn wait_for_vdiff(self, vitess: &Vitess, uuid: &str) {
        let mut admin = vitess.tablet(self.target.tablets[0]).admin();
        let state = format!("select state, last_error from _vt.vdiff where vdiff_uuid = '{uuid}'");
        eventually("the VDiff has ended", || {
            let found = admin.rows(&state).remove(0);
            assert_ne!(found[0], "error", "{found:?}");
            found[0] == "completed"
        });
    }
}
