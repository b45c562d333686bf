//! Whether the cost of a group's statements follows the group, and not the cluster around it.

use std::cell::RefCell;
use std::time::Duration;

use crate::reads::FIVE;
use crate::report::{Report, figure};
use crate::shards::{Fleet, Servers, Size};
use crate::timing::{Side, compare, compare_in_rounds, timed};

const GROUP: &str = "workflows tagged 'few'";
const MEMBERS: usize = 10;

/// The processor time of each verb, beside that of a plain SELECT of the same streams.
pub fn among_many_streams(report: &mut Report, servers: &Servers, time: Duration) {
    /// The kernel counts processor time in hundredths of a second, so a sample has many statements.
    const REPEATS: usize = 10;
    let fleet = servers.fleet(Size { shards: 256, streams: 625 });
    fleet.on_each_shard("update vreplication set workflow = concat('w', id)");
    let streams = MEMBERS * fleet.shards.len();
    let proxy = RefCell::new(fleet.quiet_proxy());
    let run = |sql: &str| proxy.borrow_mut().run(sql);
    for member in 1..=MEMBERS {
        run(&format!("workflow customer.w{member} tags 'few'"));
    }

    let processor_time = |sql: &str, rows: usize| {
        let before = proxy.borrow().processor_time();
        assert_eq!(run(sql).count(), rows, "{sql}");
        proxy.borrow().processor_time() - before
    };
    let read = |name, sql: String, rows| {
        Side::new(name, move || (0..REPEATS).map(|_| processor_time(&sql, rows)).sum())
    };
    let stop = || {
        let spent = processor_time(&format!("{GROUP} stop"), 0);
        fleet.assert_all(&format!("(state = 'Stopped') = (id <= {MEMBERS})"));
        run(&format!("{GROUP} start"));
        spent
    };
    let sides = [
        read(
            "SELECT",
            format!("select {FIVE} from _vt.vreplication where has_tag(tags, 'few')"),
            streams,
        ),
        read("SHOW", format!("{GROUP} show"), streams),
        read("STATUS", format!("{GROUP} status"), MEMBERS),
        read("WAIT", format!("{GROUP} wait until phase = 'replicating' timeout '0s'"), 0),
        Side::new("STOP", || (0..REPEATS).map(|_| stop()).sum()),
    ];
    let [select, verbs @ ..] = compare_in_rounds(sides, time, 3);
    let ratios = verbs.map(|verb| figure(verb.median() / select.median()));
    report.figure(
        "SHOW, STATUS, one look of WAIT and STOP, of 10 workflows among 160,000 streams",
        format!(
            "{} × the {} ms of processor time of a SELECT with `has_tag`",
            ratios.join(", "),
            figure(select.median() / REPEATS as f64)
        ),
    );
}

pub fn ready_of_many_workflows(report: &mut Report, servers: &Servers, time: Duration) {
    let side = |name, streams| {
        let fleet = servers.fleet(Size { shards: 20, streams });
        fleet.on_each_shard("update vreplication set workflow = concat(database(), '_', id)");
        add_vdiffs(&fleet, "select workflow from vreplication", "started");
        let (mut proxy, workflows) = (fleet.quiet_proxy(), fleet.size.total());
        Side::new(name, move || {
            let (answer, time) = timed(|| proxy.run("select vdiff, ready from vrproxy.progress"));
            assert_eq!(answer.rows().filter(|row| row == &["running", "0"]).count(), workflows);
            time
        })
    };
    let [many, few] = compare([side("10,000", 500), side("1,000", 50)], time);
    report.figure(
        "`ready` of 10,000 workflows with VDiffs under way",
        format!(
            "{} ms, {} × that of 1,000",
            figure(many.median()),
            figure(many.median() / few.median())
        ),
    );
}

pub fn beside_old_vdiffs(report: &mut Report, servers: &Servers) {
    let fleet = servers.fleet(Size { shards: 1, streams: 3 });
    let mut proxy = fleet.quiet_proxy();
    add_vdiffs(&fleet, "select 'move'", "completed");
    let mut rows_read = || {
        let before = fleet.rows_read();
        assert_eq!(proxy.run("workflow customer.move status").count(), 1);
        fleet.rows_read() - before
    };
    let _warm_up = rows_read();
    let alone = rows_read();
    let old = "with recursive n (i) as (select 0 union all select i + 1 from n where i < 999)
               select concat('old', a.i, '_', b.i) from n a, n b where b.i < 5";
    add_vdiffs(&fleet, old, "completed");
    report.figure(
        "STATUS of one workflow, beside 5,000 old VDiffs",
        format!("{} rows read, and {alone} without them", rows_read()),
    );
}

/// Gives every shard a VDiff of both tables for each workflow that the query `workflows` names.
fn add_vdiffs(fleet: &Fleet, workflows: &str, state: &str) {
    fleet.on_each_shard(&format!(
        "insert into vdiff (vdiff_uuid, workflow, keyspace, shard, db_name, state, options, started_at)
         select md5(name), name, 'customer', '', 'vt_customer', '{state}', '{{}}', now()
         from ({workflows}) workflows (name);
         insert ignore into vdiff_table (vdiff_id, table_name, state, rows_compared, mismatch)
         select id, name, state, 10, 0
         from vdiff, (values row('customer'), row('corder')) names (name);
         analyze table vdiff, vdiff_table"
    ));
}
