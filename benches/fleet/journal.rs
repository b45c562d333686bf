//! What a large journal costs: a write beside a pending change, and questions to a long history.

use std::time::Duration;

use crate::proxy::Proxy;
use crate::report::{Report, figure};
use crate::shards::{Servers, Size};
use crate::support::{Cluster, Moment, PATIENCE, Verdict, eventually};
use crate::timing::{Side, compare, timed};
use crate::writes::{new_tag, tag_statement};

const PENDING_STREAMS: u32 = 20_000;
const CHANGES: u32 = 100_000;
const LARGE_CHANGES: u32 = 62;

pub fn beside_a_pending_change(report: &mut Report, time: Duration) {
    let cluster = Cluster::builder().moment(Moment::Empty).only(&[100, 300, 400]).start();
    cluster.shards.iter().for_each(|shard| _ = shard.add_stream("move", ""));
    const COLUMNS: &str = "workflow, source, pos, max_tps, max_replication_lag, time_updated, \
        transaction_timestamp, state, db_name, options";
    cluster.shard(100).admin().execute(&format!(
        "set cte_max_recursion_depth = {PENDING_STREAMS}; insert into vreplication ({COLUMNS}) \
         with recursive n (i) as (select 2 union all select i + 1 from n where i < {PENDING_STREAMS}) \
         select {COLUMNS} from vreplication, n"
    ));
    let relay = cluster.shard(100).relay();
    let [mut held, empty] = [(); 2].map(|()| Proxy::start(&cluster.config().via(100, &relay)));
    relay.intercept(|_, _, bytes| {
        let is_commit = String::from_utf8_lossy(bytes).contains("/* commit */");
        if is_commit { Verdict::Cut } else { Verdict::Pass }
    });
    let large = tag_statement("large").replace("customer", "commerce");
    assert!(held.another_client().attempt(&large).is_err());
    let pending = held.run("select streams from vrproxy.changes where status = 'pending'");
    assert_eq!(Vec::from_iter(pending.rows()), [[PENDING_STREAMS.to_string()]]);

    let side = |name, mut proxy: Proxy| {
        Side::new(name, move || {
            let statement = tag_statement(&new_tag());
            let (answer, time) = timed(|| proxy.run(&statement));
            assert_eq!(answer.affected, 2);
            time
        })
    };
    let [held, empty] = compare([side("pending", held), side("empty", empty)], time * 2);
    report.figure(
        "A write beside a pending change of 20,000 streams",
        format!("{} × its time with an empty journal", figure(held.median() / empty.median())),
    );
}

pub fn history(report: &mut Report, servers: &Servers) {
    const RUNS: u32 = 20;
    let mut proxy = servers.fleet(Size { shards: 128, streams: 128 }).proxy();
    (0..LARGE_CHANGES).for_each(|_| drop(proxy.run(&tag_statement(&new_tag()))));
    proxy.run("update _vt.vreplication set tags = '' where stream_key = 'customer/-02/1'");

    let journal = rusqlite::Connection::open(proxy.journal()).unwrap();
    journal.busy_timeout(PATIENCE).unwrap();
    let small = LARGE_CHANGES + 1;
    let copies = format!(
        "begin immediate; \
         with recursive n (i) as (select {small} + 1 union all select i + 1 from n where i < {CHANGES}) \
         insert into vrproxy_changes \
         select i, i, time_ms, status, stream_count, checksum, user_name, statement, streams \
         from n, vrproxy_changes where id = {small}; \
         update vrproxy_journal set last_change = {CHANGES}; commit"
    );
    journal.execute_batch(&copies).unwrap();
    eventually("the proxy has indexed the changes", || {
        let last = "select ifnull(max(change_id), 0) from vrproxy_subjects";
        journal.query_row(last, [], |row| row.get(0)) == Ok(CHANGES)
    });

    let who = "select c.id, c.time, c.user, s.column_name, s.old_value, s.new_value \
        from vrproxy.changes c join vrproxy.change_streams s on s.change_id = c.id where";
    let questions = [
        (format!("{who} s.stream_key = 'customer/02-04/5' order by c.id desc"), LARGE_CHANGES),
        (format!("{who} c.id = 50000"), 1),
        ("select * from vrproxy.changes where status = 'pending'".into(), 0),
    ];
    let times = questions.map(|(query, rows)| {
        let before = proxy.processor_time();
        (0..RUNS).for_each(|_| assert_eq!(proxy.run(&query).count(), rows as usize));
        figure(((proxy.processor_time() - before) / RUNS).as_secs_f64() * 1e3)
    });
    report.figure(
        "History by stream, by id and by status, at 100,000 changes",
        format!("{} ms of the proxy's processor time", times.join(", ")),
    );
}
