//! An [`Application`] whose two tables a MoveTables or a Reshard moves, judged by the shards' own rows.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Application, Gate, Vitess};
use crate::support::eventually;

const TARGETS: &[u32] = &[300, 400];

pub struct Store {
    /// Of the workflow, which is in the keyspace `customer`, and the start of the tables' names.
    pub name: &'static str,
    pub source_keyspace: &'static str,
    pub application: Application,
}

impl Store {
    /// The unsharded `commerce` on tablet 100, and `customer` on 300 and 400. There, each of these stores'
    /// orders get their ids from a sequence, which is at 1.
    pub fn cluster_for_moves(names: &[&str]) -> (Vitess, Gate) {
        let mut vitess = Vitess::start();
        vitess.add_shards(&[(100, "commerce/0"), (300, "customer/-80"), (400, "customer/80-")]);
        let mut admin = vitess.tablet(100).admin();
        for name in names {
            admin.execute(&format!(
                "use vt_commerce; {}
                 create table {name}_seq (id int primary key, next_id bigint, cache bigint) comment 'vitess_sequence';
                 insert into {name}_seq values (0, 1, 100)",
                schema(name)
            ));
        }
        vitess.run("ReloadSchemaKeyspace --include-primary commerce");
        let sequences =
            names.iter().map(|name| (format!("{name}_seq"), json!({"type": "sequence"})));
        let vschema = json!({"tables": Value::Object(sequences.collect())});
        vitess.run(&format!("ApplyVSchema --vschema «{vschema}» commerce"));
        apply_sharding(&vitess, names, true);
        vitess.run("RebuildKeyspaceGraph commerce customer");
        let gate = Gate::start(&vitess);
        (vitess, gate)
    }

    /// Creates the MoveTables, and waits for its copy.
    pub fn moving(name: &'static str, vitess: &Vitess, gate: &Gate) -> Self {
        let application = take_orders(gate, format!("commerce.{name}"), false);
        let store = Self { name, source_keyspace: "commerce", application };
        vitess.run(&store.command(&format!(
            "create --source-keyspace commerce --tables {name}_line,{name}_order"
        )));
        store.await_copy(vitess);
        store
    }

    /// A cluster in which `customer` is being split, from tablet 100 to 300 and 400.
    pub fn resharding(name: &'static str) -> (Vitess, Gate, Self) {
        let mut vitess = Vitess::start();
        vitess.add_shards(&[(100, "customer/0")]);
        vitess.retry(&format!("ApplySchema --sql «{}» customer", schema(name)));
        apply_sharding(&vitess, &[name], false);
        vitess.run("RebuildKeyspaceGraph customer");
        vitess.add_shards(&[(300, "customer/-80"), (400, "customer/80-")]);
        let gate = Gate::start(&vitess);
        let application = take_orders(&gate, format!("customer.{name}"), true);
        let store = Self { name, source_keyspace: "customer", application };
        vitess.retry(&store.command("create --source-shards 0 --target-shards=-80,80-"));
        store.await_copy(&vitess);
        (vitess, gate, store)
    }

    fn await_copy(&self, vitess: &Vitess) {
        let copied =
            "state = 'Running' and pos <> '' and id not in (select vrepl_id from _vt.copy_state)";
        eventually("it has copied", || self.streams(vitess, false, copied) == ["1"; 2]);
    }

    /// The `vtctldclient` command for an action, such as `switchtraffic`.
    pub fn command(&self, action: &str) -> String {
        let kind = if self.source_keyspace == "customer" { "Reshard" } else { "MoveTables" };
        format!("{kind} --target-keyspace customer --workflow {} {action}", self.name)
    }

    /// The proxy's statement for a verb.
    pub fn statement(&self, verb: &str) -> String {
        format!("workflow customer.{} {verb}", self.name)
    }

    /// The tablets of the target, or of the source, with their database.
    pub fn side(&self, target: bool) -> (&'static [u32], String) {
        if target {
            (TARGETS, "vt_customer".into())
        } else {
            (&[100], format!("vt_{}", self.source_keyspace))
        }
    }

    /// Columns of the workflow's streams, or of its reverse's, read directly.
    pub fn streams(&self, vitess: &Vitess, reverse: bool, columns: &str) -> Vec<String> {
        let name = format!("{}{}", self.name, if reverse { "_reverse" } else { "" });
        self.side(!reverse)
            .0
            .iter()
            .flat_map(|uid| vitess.tablet(*uid).streams(&name, columns))
            .collect()
    }

    /// What `status` says is switched: `none`, `reads`, `writes` or `all`.
    #[track_caller]
    pub fn traffic(&self, vitess: &Vitess) -> &'static str {
        let mut command = self.command("status --format json");
        if self.streams(vitess, false, "id").is_empty() {
            let reverse = format!("{} --workflow {}_reverse", self.source_keyspace, self.name);
            command = command.replace(&format!("customer --workflow {}", self.name), &reverse);
        }
        let status: Value = serde_json::from_str(&vitess.run(&command)).unwrap();
        match status["traffic_state"].as_str().unwrap() {
            "Reads Not Switched. Writes Not Switched" => "none",
            "All Reads Switched. Writes Not Switched" => "reads",
            "Reads Not Switched. Writes Switched" => "writes",
            "All Reads Switched. Writes Switched" => "all",
            other => panic!("{other}"),
        }
    }

    /// Asserts that Vitess has switched this much, that the application can write, and that both sides
    /// get every order and line that it was told are stored.
    #[track_caller]
    pub fn assert_sound(&self, vitess: &Vitess, traffic: &str) {
        assert_eq!(self.traffic(vitess), traffic);
        self.assert_stored(vitess, matches!(traffic, "writes" | "all"));
        let acknowledged = BTreeSet::from_iter(self.application.acknowledged());
        for target in [false, true] {
            eventually("the other side has every order", || {
                self.lacking(vitess, target, &acknowledged).is_empty()
            });
        }
    }

    /// Asserts that the application can write, and that this side has all its orders, each once.
    #[track_caller]
    pub fn assert_stored(&self, vitess: &Vitess, target: bool) {
        self.application.assert_writes();
        let all = self.application.acknowledged();
        let distinct = BTreeSet::from_iter(all.iter().copied());
        assert_eq!(distinct.len(), all.len(), "an id was given twice");
        assert_eq!(self.lacking(vitess, target, &distinct), [0; 0], "these orders are lost");
    }

    fn lacking(&self, vitess: &Vitess, target: bool, ids: &BTreeSet<u64>) -> Vec<u64> {
        let ((tablets, database), name) = (self.side(target), self.name);
        let query = format!(
            "select id from {database}.{name}_order join {database}.{name}_line on order_id = id"
        );
        let stored = tablets.iter().flat_map(|uid| vitess.tablet(*uid).admin().column(&query));
        let stored: BTreeSet<u64> = stored.map(|id| id.parse().unwrap()).collect();
        ids.difference(&stored).copied().collect()
    }
}

/// The statements that create the tables `<name>_order` and `<name>_line`.
fn schema(name: &str) -> String {
    format!(
        "create table {name}_order (id bigint not null auto_increment primary key, note int);
         create table {name}_line (order_id bigint not null primary key);"
    )
}

/// Writes an order and its line in each transaction. `name` is as `commerce.shop`. The database gives
/// the order its id, unless the application has `own_ids`.
fn take_orders(gate: &Gate, name: String, own_ids: bool) -> Application {
    Application::start(gate, move |client, number| {
        client.run(&match own_ids {
            true => format!("insert into {name}_order (id, note) values ({number}, 1)"),
            false => format!("insert into {name}_order (note) values (1)"),
        })?;
        let id = if own_ids { number } else { client.conn().last_insert_id().unwrap() };
        client.run(&format!("insert into {name}_line (order_id) values ({id})")).map(|_| id)
    })
}

fn apply_sharding(vitess: &Vitess, names: &[&str], has_sequences: bool) {
    let by = |column| json!({"column_vindexes": [{"column": column, "name": "hash"}]});
    let mut tables = serde_json::Map::new();
    for name in names {
        let mut order = by("id");
        if has_sequences {
            order["auto_increment"] =
                json!({"column": "id", "sequence": format!("commerce.{name}_seq")});
        }
        tables.extend([(format!("{name}_order"), order), (format!("{name}_line"), by("order_id"))]);
    }
    let vschema =
        json!({"sharded": true, "vindexes": {"hash": {"type": "xxhash"}}, "tables": tables});
    vitess.run(&format!("ApplyVSchema --vschema «{vschema}» customer"));
}
