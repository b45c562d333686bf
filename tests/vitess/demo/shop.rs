//! The demo's cluster: an application with four tables in `commerce`, and the two empty shards of `customer`.

use crate::harness::{Application, Gate, Ledger, Route, SMALL_BATCHES, Shape, Vitess};

/// Each table, and the seconds for which its rows hold up the copy.
const TABLES: [(&str, u32); 4] =
    [("customers", 2), ("orders", 7), ("order_lines", 13), ("events", 20)];
/// What each target shard takes of a copy. At full speed, nobody would be in time to look.
const ROWS_PER_SECOND: u32 = 50;

pub struct Shop {
    /// Declared first, so that the writing ends before the servers do.
    pub application: Application,
    _gate: Gate,
    pub vitess: Vitess,
}

impl Shop {
    pub fn open() -> Self {
        let (vitess, gate) = Ledger::cluster(Shape::SHARDED_TARGET, &SMALL_BATCHES);
        let names = TABLES.map(|(name, _)| name);
        vitess.create_tables("commerce", &names);
        vitess.create_tables("customer", &names);
        vitess.shard_keyspace("customer", &names);
        for (name, seconds) in TABLES {
            fill(&vitess, name, seconds * ROWS_PER_SECOND);
            slow_down(&vitess, name);
        }
        let mut route = Route::default();
        let application = Application::start(&gate, move |client, number| {
            // The top bit picks the shard.
            let id = (number % 2) << 63 | number;
            for name in names {
                route
                    .run(client, name, |table| format!("insert into {table} (id) values ({id})"))?;
            }
            Ok(id)
        });
        Self { application, _gate: gate, vitess }
    }
}

/// Gives the source so many rows for each target shard, with ids that the application never reaches.
fn fill(vitess: &Vitess, table: &str, rows: u32) {
    vitess.primaries("commerce")[0].admin().execute(&format!(
        "use vt_commerce; set cte_max_recursion_depth = {rows};
         insert into {table} (id)
         with recursive n (i) as (select 1 union all select i + 1 from n where i < {rows})
         select (half << 63) + (1 << 62) + i from n, (select 0 as half union select 1) halves;
         analyze table {table}"
    ));
}

/// Delays the rows of [`fill`], and none of the application's.
fn slow_down(vitess: &Vitess, table: &str) {
    for target in vitess.primaries("customer") {
        target.admin().execute(&format!(
            "use vt_customer; set sql_log_bin = 0;
             create trigger pace_{table} before insert on {table}
             for each row do sleep((new.id >> 62 & 1) / {ROWS_PER_SECOND})"
        ));
    }
}
