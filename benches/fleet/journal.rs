//! What a large journal costs: a write beside a pending change, and questions to a long history.

use std::time::Duration;

use crate::proxy::Proxy;
use crate::report::{Report, figure};
use crate::shards::{Servers, Size};
use crate::support::{
    Client, Cluster, Moment, PATIENCE, ProxyConfig, Scratch, Server, Verdict, eventually,
};
use crate::timing::{Side, compare, compare_all, timed};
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

/// A history whose first five changes are to `commerce`, and all others to `customer`.
struct History {
    changes: u32,
    config: ProxyConfig,
    proxy: Proxy,
    _folder: Scratch,
}

impl History {
    fn new(cluster: &Cluster, mysql: Option<&Server>, changes: u32) -> Self {
        let folder = Scratch::new().unwrap();
        let file = folder.path().join("history.db");
        let location = mysql.map_or(file.display().to_string(), Server::new_database);
        let config = (cluster.config().set("journal", &*location))
            .user("commerce", "reader", &["commerce"])
            .user("customer", "reader", &["customer"]);
        let mut proxy = Proxy::start(&config);
        for workflow in ["sales"; 5].into_iter().chain(["move_events"]) {
            proxy.run(&format!(
                "update vreplication set tags = '{}' where workflow = '{workflow}'",
                new_tag()
            ));
        }
        // Their rows in the index too, which the proxy would take long over in a debug build.
        let others = format!(
            "(with recursive n (i) as (select 7 union all select i + 1 from n where i < {changes}) \
             select i from n) as n"
        );
        let copies = format!(
            "begin; insert into vrproxy_changes \
             select i, i, time_ms, status, stream_count, checksum, user_name, statement, streams \
             from {others}, vrproxy_changes where id = 6; \
             insert into vrproxy_subjects select subject, i, first_id, last_id \
             from {others}, vrproxy_subjects where change_id = 6; \
             update vrproxy_journal set last_change = {changes}; commit"
        );
        let indexed = "select count(*) > 0 from vrproxy_subjects where change_id = 6";
        if let Some(server) = mysql {
            let options = server.admin_options().db_name(location.rsplit('/').next());
            let mut journal = Client::connect(options).unwrap();
            eventually("the changes are indexed", || journal.value(indexed) == "1");
            journal.execute(&format!("set cte_max_recursion_depth = {changes}; {copies}"));
            // As InnoDB does by itself while a table grows.
            journal.execute("analyze table vrproxy_changes, vrproxy_subjects");
        } else {
            let journal = rusqlite::Connection::open(file).unwrap();
            journal.busy_timeout(PATIENCE).unwrap();
            eventually("the changes are indexed", || {
                journal.query_row(indexed, [], |it| it.get(0)) == Ok(true)
            });
            journal.execute_batch(&copies).unwrap();
        }
        Self { changes, config, proxy, _folder: folder }
    }

    /// `None` if the proxy refuses the query.
    fn side(&self, proxy: &Proxy, user: &str, query: &'static str) -> Option<Side<'static>> {
        let newest = if user == "commerce" { 5 } else { self.changes }.to_string();
        let mut client = proxy.client_as(user);
        client.run(query).ok()?;
        Some(Side::new("", move || {
            let (rows, time) = timed(|| client.rows(query));
            assert_eq!(rows[0][0], newest);
            time
        }))
    }
}

pub fn end_of_history(report: &mut Report, time: Duration) {
    const QUERIES: [&str; 2] = [
        "select max(id) from vrproxy.changes",
        "select id, user, statement from vrproxy.changes order by id desc limit 5",
    ];
    let (cluster, server) = (Cluster::start(), Server::private(&[]));
    for (storage, mysql) in [("SQLite", None), ("MySQL", Some(&*server))] {
        let [long, short] = [200_000, 20].map(|changes| History::new(&cluster, mysql, changes));
        let baseline = Proxy::baseline(&long.config);
        let measure = |user, query| {
            let ours = [&long, &short].map(|it| it.side(&it.proxy, user, query).unwrap());
            let theirs = baseline.as_ref().map(|proxy| long.side(proxy, user, query));
            let is_refused = matches!(theirs, Some(None));
            let sides = ours.into_iter().chain(theirs.flatten().map(Side::slow));
            let medians = Vec::from_iter(compare_all(sides, time / 4).iter().map(|it| it.median()));
            let baseline = match medians.get(2) {
                Some(theirs) => format!(" (baseline {})", figure(theirs / medians[1])),
                None if is_refused => " (baseline refused)".into(),
                None => String::new(),
            };
            figure(medians[0] / medians[1]) + &baseline
        };
        for (user, whose) in [
            ("operator", "all keyspaces"),
            ("customer", "a busy keyspace"),
            ("commerce", "a keyspace with only the oldest"),
        ] {
            report.figure(
                &format!(
                    "`MAX(id)` and the last five of 200,000 changes on {storage}, for {whose}"
                ),
                format!(
                    "{} × their time with 20",
                    QUERIES.map(|it| measure(user, it)).join(" and ")
                ),
            );
        }
    }
}
