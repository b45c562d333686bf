//! The demo's cluster: three tables on their way from `commerce` to the two shards of `customer`.

use crate::harness::{Move, Table, Traffic, Vitess};
use crate::support::eventually;

const SOURCE: u32 = 100;
const TARGETS: [u32; 2] = [200, 300];

/// Each table, and the seconds that its copy is to take.
const TABLES: [(&str, u32); 3] = [("customers", 2), ("orders", 150), ("payments", 330)];
/// What each target shard takes of a copy. At full speed, nobody would be in time to look.
const ROWS_PER_SECOND: u32 = 50;
/// A copy then comes in batches of about a second, so that a stop is prompt.
const SMALL_BATCHES: [&str; 2] =
    ["--vstream-packet-size=1000", "--vstream-dynamic-packet-size=false"];

pub struct Migration {
    /// Declared first, so that the writing ends before the servers do.
    _traffic: Traffic,
    pub vitess: Vitess,
}

impl Migration {
    /// Returns once the first table is copied and the others are under way.
    pub fn begin() -> Self {
        let mut vitess = Vitess::start();
        let shards =
            [(SOURCE, "commerce/0"), (TARGETS[0], "customer/-80"), (TARGETS[1], "customer/80-")];
        vitess.add_replicas(&shards, &SMALL_BATCHES);
        shards.iter().for_each(|(uid, _)| vitess.promote(*uid));
        let names = TABLES.map(|(name, _)| name);
        vitess.create_tables("commerce", &names);
        vitess.create_tables("customer", &names);
        vitess.shard_keyspace("customer", &names);
        for (name, seconds) in TABLES {
            fill(&vitess, name, seconds * ROWS_PER_SECOND);
            slow_down(&vitess, name);
        }
        let sources: [Table; 3] = names.map(|name| Move::of(name).forward.source);
        let traffic = Traffic::start(&vitess, &sources);
        names.iter().for_each(|name| Move::of(name).create(&vitess, ""));

        // Vitess writes `rows_copied` only every 30 s. Until it has, there is no progress to show.
        for target in TARGETS.map(|uid| vitess.tablet(uid)) {
            eventually("the copies are under way", || {
                let states = names.map(|name| target.streams(name, "state, rows_copied > 0"));
                states[0][0].starts_with("Running") && states.iter().all(|it| it[0].ends_with('1'))
            });
        }
        Self { _traffic: traffic, vitess }
    }
}

/// Gives the source so many rows for each target shard, with ids that [`Traffic`] never reaches.
fn fill(vitess: &Vitess, table: &str, rows: u32) {
    vitess.tablet(SOURCE).admin().execute(&format!(
        "use vt_commerce; set cte_max_recursion_depth = {rows};
         insert into {table} (id)
         with recursive n (i) as (select 1 union all select i + 1 from n where i < {rows})
         select (half << 63) + (1 << 62) + i from n, (select 0 as half union select 1) halves;
         analyze table {table}"
    ));
}

fn slow_down(vitess: &Vitess, table: &str) {
    for uid in TARGETS {
        vitess.tablet(uid).admin().execute(&format!(
            "use vt_customer; set sql_log_bin = 0;
             create trigger pace_{table} before insert on {table}
             for each row do sleep((new.id >> 62 & 1) / {ROWS_PER_SECOND})"
        ));
    }
}
