//! One MoveTables of tables of its own, with a proxy of its own, and what an operator does to it.

use serde_json::{Value, json};

use super::application::Application;
use super::{COMMERCE, CUSTOMER, Ids, Reach, Shop, Side, within};
use crate::support::{Client, PATIENCE, Proxy, eventually};

/// How many ids a tablet takes from a sequence's table at a time.
const CACHE: u64 = 1000;

#[derive(Clone, Copy)]
pub struct Plan {
    pub reach: Reach,
    pub ids: Ids,
    /// The ends of the tables' names. Each costs every VDiff some seconds.
    pub tables: &'static [&'static str],
}

impl Plan {
    pub const SMALL: Self = Self { reach: Reach::Workflow, ids: Ids::Given, tables: &["orders"] };
    pub const TWO_TABLES: Self = Self { tables: &["orders", "stock"], ..Self::SMALL };
    pub const ALONE: Self = Self { reach: Reach::Cluster, ..Self::SMALL };
}

/// *Source*, *target* and *workflow* follow the traffic: once writes are switched, they are those of
/// the reverse workflow.
pub struct Migration {
    pub name: String,
    pub tables: Vec<String>,
    pub application: Application,
    pub proxy: Proxy,
    /// Connections that hold locks, from a mishap until it is mended.
    pub held: Vec<Client>,
    /// Declared last, so that the turn ends last.
    pub shop: Shop,
}

impl Migration {
    /// Makes the tables in `commerce`, with some rows, and no workflow yet.
    pub fn prepare(name: &str, plan: Plan) -> Self {
        let (shop, ids) = (Shop::take(plan.reach), plan.ids);
        let tables = Vec::from_iter(plan.tables.iter().map(|end| format!("{name}_{end}")));
        let sequence = format!("{name}_seq");
        for (index, table) in tables.iter().enumerate() {
            let is_generated = index == 0 && ids != Ids::Given;
            shop.apply(COMMERCE, &definition(table, is_generated));
            if is_generated {
                let columns = "id int primary key, next_id bigint, cache bigint";
                let create =
                    format!("create table {sequence} ({columns}) comment 'vitess_sequence'");
                shop.apply(COMMERCE, &create);
                shop.on(COMMERCE, &format!("insert into {sequence} values (0, 1000000, {CACHE})"));
                shop.describe(COMMERCE, &sequence, json!({"type": "sequence"}));
                let sharded = with_sequence(&sequence);
                if ids == Ids::Sequence {
                    let unsharded = json!({"auto_increment": sharded["auto_increment"]});
                    shop.describe(COMMERCE, table, unsharded);
                }
                shop.describe(CUSTOMER, table, sharded);
            } else {
                shop.describe(CUSTOMER, table, by_shopper());
            }
        }
        let application = Application::new(&shop, &tables[0], ids);
        for table in &tables {
            (0..5).for_each(|_| _ = application.write(table).unwrap());
        }
        let proxy = shop.proxy();
        Self { name: name.into(), tables, application, proxy, held: Vec::new(), shop }
    }

    /// A workflow that has copied its tables.
    pub fn copied(name: &str, plan: Plan) -> Self {
        let it = Self::prepare(name, plan);
        it.create("");
        it.await_delivery();
        it
    }

    /// A workflow of which the proxy has said that it is ready, and has no problem.
    pub fn ready(name: &str, plan: Plan) -> Self {
        let it = Self::copied(name, plan);
        it.verify();
        it.assert_ready();
        it
    }

    pub fn is_switched(&self) -> bool {
        self.source().keyspace == CUSTOMER.keyspace
    }

    pub fn source(&self) -> Side {
        self.application.side()
    }

    pub fn target(&self) -> Side {
        if self.is_switched() { COMMERCE } else { CUSTOMER }
    }

    pub fn workflow(&self) -> String {
        format!("{}{}", self.name, if self.is_switched() { "_reverse" } else { "" })
    }

    pub fn first_table(&self) -> &str {
        &self.tables[0]
    }

    pub fn last_table(&self) -> &str {
        self.tables.last().unwrap()
    }

    /// The proxy's statement for a verb, such as `stop`.
    pub fn statement(&self, verb: &str) -> String {
        format!("workflow {}.{} {verb}", self.target().keyspace, self.workflow())
    }

    /// Sends the proxy a verb, which must succeed.
    #[track_caller]
    pub fn order(&self, verb: &str) -> Vec<Vec<String>> {
        self.proxy.client().rows(&self.statement(verb))
    }

    /// Sends the proxy a verb until it is accepted.
    #[track_caller]
    pub fn insist(&self, verb: &str) -> Vec<Vec<String>> {
        let send = || self.proxy.client().run(&self.statement(verb)).map(|answer| answer.rows());
        within(PATIENCE, &format!("{verb} should be accepted"), send, Result::is_ok).unwrap()
    }

    /// Has the proxy change the workflow's streams.
    #[track_caller]
    pub fn set(&self, assignments: &str) {
        let workflow = self.workflow();
        let update = format!("update vreplication set {assignments} where workflow = '{workflow}'");
        self.proxy.client().execute(&update);
    }

    /// The `vtctldclient MoveTables` command for an action, such as `cancel`.
    pub fn command(&self, action: &str) -> String {
        format!("MoveTables --target-keyspace customer --workflow {} {action}", self.name)
    }

    pub fn create(&self, flags: &str) {
        let (_routing, tables) = (self.shop.routing(), self.tables.join(","));
        self.shop.run(&self.command(&format!(
            "create --source-keyspace commerce --tables {tables} --tablet-types primary {flags}"
        )));
    }

    /// Deletes the streams through their tablets, and the target's tables. VDiffs stay behind.
    pub fn delete(&self) {
        let delete = format!("delete from _vt.vreplication where workflow = '{}'", self.name);
        CUSTOMER.primaries.iter().for_each(|uid| self.shop.exec(*uid, &delete));
        self.shop.apply(CUSTOMER, &format!("drop table if exists {}", self.tables.join(", ")));
    }

    /// Deletes the workflow, and has a new one of its name copy everything again.
    pub fn begin_anew(&self) {
        self.delete();
        self.create("");
        self.await_delivery();
    }

    /// Columns of each stream, read directly.
    pub fn streams(&self, columns: &str) -> Vec<String> {
        let tablets = self.target().primaries.iter().map(|uid| self.shop.tablet(*uid));
        tablets.flat_map(|tablet| tablet.streams(&self.workflow(), columns)).collect()
    }

    /// The name by which the streams ask their throttlers.
    pub fn throttled_app(&self) -> String {
        format!("vplayer:{}:vreplication", self.workflow())
    }

    /// Writes a row for each shard, and returns a count of those that have reached the target.
    #[track_caller]
    pub fn write(&self) -> impl Fn() -> usize {
        let table = self.first_table();
        let [low, high] = self.application.write(table).unwrap();
        let query = format!("select id from {table} where shopper in ({low}, {high})");
        move || self.shop.on(self.target(), &query).len()
    }

    /// Waits until the streams have applied all that has been written.
    #[track_caller]
    pub fn await_delivery(&self) {
        let replicates = "state = 'Running' and pos <> ''
                          and id not in (select vrepl_id from _vt.copy_state)";
        eventually("the streams replicate", || self.streams(replicates).iter().all(|it| it == "1"));
        let arrived = self.write();
        eventually("the rows arrive", || arrived() == 2);
    }

    /// Asserts that nothing arrives, in many times the time that a row takes.
    #[track_caller]
    pub fn assert_stands_still(&self) {
        let arrived = self.write();
        std::thread::sleep(std::time::Duration::from_secs(2));
        assert_eq!(arrived(), 0, "{} still delivers", self.workflow());
    }

    /// The `vtctldclient VDiff` command for an action, such as `create`.
    pub fn vdiff_command(&self, action: &str) -> String {
        let (keyspace, workflow) = (self.target().keyspace, self.workflow());
        format!("VDiff --target-keyspace {keyspace} --workflow {workflow} --format json {action}")
    }

    /// Runs a VDiff with `vtctldclient`, to its end, and returns its uuid.
    #[track_caller]
    pub fn vdiff(&self, flags: &str) -> String {
        let create = self.vdiff_command(&format!("create --tablet-types primary {flags}"));
        let created: Value = serde_json::from_str(&self.shop.retry(&create)).unwrap();
        let uuid = created["UUID"].as_str().unwrap();
        self.await_vdiff(uuid);
        uuid.into()
    }

    /// Has a VDiff that has ended compare the rows that were added since.
    #[track_caller]
    pub fn resume_vdiff(&self, uuid: &str) {
        self.shop.run(&self.vdiff_command(&format!("resume {uuid}")));
        self.await_vdiff(uuid);
    }

    /// Runs a VDiff with the proxy, to its end.
    #[track_caller]
    pub fn verify(&self) {
        let begun = self.insist("vdiff");
        assert_eq!(begun[0][2], "started", "{begun:?}");
        self.await_vdiff(&begun[0][3]);
    }

    #[track_caller]
    fn await_vdiff(&self, uuid: &str) {
        let state = format!("select state from _vt.vdiff where vdiff_uuid = '{uuid}'");
        let completed = vec!["completed"; self.target().primaries.len()];
        eventually("the VDiff is completed", || self.shop.on(self.target(), &state) == completed);
    }

    /// Changes the newest row of the last table on the target, behind the streams' back.
    pub fn corrupt(&self) {
        let update = "set note = 'corrupt' order by id desc limit 1";
        let update = format!("update {} {update}", self.last_table());
        assert_eq!(self.shop.admins(self.target())[0].execute(&update).affected, 1);
    }

    /// Copies the last table to the target by hand.
    pub fn repair(&self) {
        let (table, target) = (self.last_table(), self.target());
        let select = format!("select id, shopper, quote(note), quote(amount) from {table}");
        let mut admins = self.shop.admins(target);
        admins.iter_mut().for_each(|admin| _ = admin.execute(&format!("delete from {table}")));
        for row in self.shop.admins(self.source()).iter_mut().flat_map(|it| it.rows(&select)) {
            admins[target.shard_of(row[1].parse().unwrap())].execute(&format!(
                "insert into {table} (id, shopper, note, amount) values ({})",
                row.join(", ")
            ));
        }
    }

    pub fn sequence(&self) -> String {
        format!("{}_seq", self.name)
    }

    /// Puts the sequence far ahead of its table.
    pub fn raise_sequence(&self) {
        let sequence = self.sequence();
        self.shop.on(COMMERCE, &format!("update {sequence} set next_id = next_id + 1000000"));
        // The tablet would go on handing out the ids that it had taken before.
        self.application.take_ids(&sequence, CACHE).unwrap();
    }
}

impl Drop for Migration {
    /// Ends the streams, which would only cost the tests that follow processor time.
    fn drop(&mut self) {
        self.held.clear();
        if std::thread::panicking() && matches!(self.shop, Shop::Alone(_)) {
            // The cluster ends now, and its vtctld may be dead.
            return;
        }
        let names = format!("'{0}', '{0}_reverse'", self.name);
        let delete = format!("delete from _vt.vreplication where workflow in ({names})");
        for uid in COMMERCE.primaries.iter().chain(CUSTOMER.primaries) {
            let exec = format!("LegacyVtctlCommand -- VReplicationExec zone1-{uid} «{delete}»");
            _ = self.shop.attempt(&exec);
        }
    }
}

/// The CREATE TABLE of each of the shop's tables.
pub fn definition(table: &str, has_auto_increment: bool) -> String {
    format!(
        "create table {table} (id bigint unsigned {} primary key, shopper bigint unsigned not null,
             note varchar(16), amount int) charset utf8mb4",
        if has_auto_increment { "auto_increment" } else { "" }
    )
}

/// A table in the vschema of `customer`.
pub fn by_shopper() -> Value {
    json!({"column_vindexes": [{"column": "shopper", "name": "n"}]})
}

/// As [`by_shopper`], with ids from a sequence in `commerce`.
pub fn with_sequence(sequence: &str) -> Value {
    let mut table = by_shopper();
    table["auto_increment"] = json!({"column": "id", "sequence": format!("commerce.{sequence}")});
    table
}
