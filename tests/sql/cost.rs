//! No query makes a shard's server hold 512 MiB, and no row makes the proxy hold more than its limit.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::support::*;

const MIB: u64 = 1 << 20;
const LIMIT: u64 = 512 * MIB;

const ON_WORKFLOW: &str = "vreplication v join vreplication_log l using (workflow)";

/// A size from a process's status: `VmRSS` is its memory now, and `VmHWM` the most so far.
fn memory(pid: u32, key: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(key)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
}

/// The bytes of a mysqld's open temporary files.
fn temporary_files(pid: u32) -> u64 {
    let size = |file: fs::DirEntry| {
        let target = fs::read_link(file.path()).ok()?.display().to_string();
        let temporary = target.ends_with("(deleted)") || target.contains("#innodb_temp");
        Some(fs::metadata(file.path()).ok().filter(|_| temporary)?.len())
    };
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten().filter_map(size).sum()
}

/// One shard on a server of its own.
struct Fleet {
    cluster: Cluster,
    server: Arc<Server>,
}

impl Fleet {
    /// Streams are dealt to the workflows in turn, and each has as many rows in the log.
    fn new(streams: u32, workflows: u32, log_rows_each: u32) -> Self {
        let server = Server::private(&[]);
        let cluster = Cluster::builder().only(&[100]).on(100, &server).start();
        let numbers = |count| {
            format!(
                "(with recursive n (i) as (select 1 union all select i + 1 from n where i < {count}) \
                 select i from n) n"
            )
        };
        cluster.shard(100).admin().execute(&format!(
            r#"delete from vreplication; delete from vreplication_log; delete from copy_state;
               set cte_max_recursion_depth = {streams};
               insert into vreplication (id, workflow, db_name, source, pos, max_tps,
                   max_replication_lag, state, message, tags, time_updated, transaction_timestamp,
                   options)
               select i, concat('workflow', i % {workflows}), 'vt_commerce',
                   'keyspace:"product" shard:"0" filter:{{rules:{{match:"/.*"}}}}',
                   concat('MySQL56/', uuid(), ':1-', i), 0, 0, 'Running', '', 'nightly,pii',
                   unix_timestamp(), 0, '{{}}'
               from {};
               insert into vreplication_log (vrepl_id, type, state, message)
               select id, 'State Changed', 'Running', concat('Step ', i, ' of stream ', id, ' is done')
               from vreplication, {}"#,
            numbers(streams),
            numbers(log_rows_each),
        ));
        Self { cluster, server }
    }

    /// By how much the server's memory and its temporary files grow at most while `work` runs.
    fn growth(&self, work: impl FnOnce()) -> u64 {
        let pid_file = self.server.admin().value("select @@pid_file");
        let pid = fs::read_to_string(pid_file).unwrap().trim().parse().unwrap();
        let before = memory(pid, "VmRSS") + temporary_files(pid);
        fs::write(format!("/proc/{}/clear_refs", pid), "5").unwrap();
        let (files, done) = (AtomicU64::new(temporary_files(pid)), AtomicBool::new(false));
        let outcome = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    files.fetch_max(temporary_files(pid), Relaxed);
                    std::thread::sleep(Duration::from_millis(20));
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            done.store(true, Relaxed);
            outcome
        });
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let growth = (memory(pid, "VmHWM") + files.into_inner()).saturating_sub(before);
        println!("the server grew by {} MiB", growth / MIB);
        growth
    }

    fn with_evaluator(&self) -> ProxyConfig {
        self.cluster.config().set("evaluator", self.server.new_database())
    }
}

/// Ten values of 60 MB.
fn long_row() -> String {
    format!("select {}", ["repeat('a', 60000000)"; 10].join(", "))
}

/// So many CTEs, each of which computes its `a` from that of the one before.
fn chained(levels: usize, first: &str, step: &str) -> String {
    let ctes: String =
        (0..levels).map(|at| format!(", c{} as (select {step} a from c{at})", at + 1)).collect();
    format!("with c0 as (select {first} a){ctes} select a from c{levels}")
}

/// Asserts that each query is refused for the cause that goes with it, and reports all that are not.
#[track_caller]
fn assert_too_costly(db: &mut Client, cases: &[(&str, String)]) {
    let mut faults = Vec::new();
    for (cause, sql) in cases {
        match db.run(sql).map(|table| table.rows().len()) {
            Err(it)
                if it.code == 1104
                    && [cause, "evaluator"].iter().all(|words| it.message.contains(words)) => {}
            other => faults.push(format!("{sql:.200}\n    should blame {cause}: {other:?}")),
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn a_join_that_multiplies_rows_is_refused_wherever_they_would_be_kept() {
    let fleet = Fleet::new(2000, 10, 10);
    let proxy = fleet.cluster.proxy();
    let mut db = proxy.client();
    let pairs = format!("select v.id, l.message from {ON_WORKFLOW}");
    let document = "json_arrayagg(json_object('id', v.id, 'message', l.message))";
    let sorted = |from: &str| format!("select v.id, l.message from {from} order by 2, 1");
    let queries = [
        format!("select {document} from {ON_WORKFLOW}"),
        format!("{pairs} order by l.message"),
        format!("{pairs} order by l.message limit 1"),
        format!("select count(*) from ({pairs} limit 99999999) d"),
        format!("with c as ({pairs}) select count(*) from c"),
        format!("{pairs} union select 1, 'a'"),
        format!("select distinct v.id, l.message from {ON_WORKFLOW}"),
        format!("select count(*) from {ON_WORKFLOW} group by v.id, l.message"),
        format!("select count(distinct v.id, l.message) from {ON_WORKFLOW}"),
        format!("select group_concat(l.message order by v.id) from {ON_WORKFLOW}"),
        format!("select json_objectagg(concat(v.id, l.message), 1) from {ON_WORKFLOW}"),
        format!("select rank() over (order by l.message) from {ON_WORKFLOW}"),
        format!("select sql_buffer_result v.id, l.message from {ON_WORKFLOW}"),
        format!("select (1, 'a') in ({pairs})"),
        format!("select (select json_arrayagg(l.message)) from {ON_WORKFLOW}"),
        format!(
            "update vreplication set tags = (select length({document}) from {ON_WORKFLOW}) where workflow = 'workflow1'"
        ),
        sorted("vreplication v, vreplication_log l where v.workflow = l.workflow"),
        sorted(
            "vreplication v natural join (select workflow, message m, 1 x from vreplication_log) l",
        )
        .replace("l.message", "m"),
        sorted("vreplication v left join vreplication_log l on v.id < l.id"),
        sorted("vreplication v join vreplication_log l on v.stream_key = l.stream_key or l.id"),
        sorted(
            "vreplication v, lateral (select message from vreplication_log where workflow = v.workflow) l",
        ),
        // Text that is compared with a number is 0, however many different texts there are.
        sorted("vreplication v join vreplication_log l on v.max_tps = l.stream_key"),
        // Outside, the name of a unique column stands for one that is not.
        sorted(
            "(select id, workflow stream_key from vreplication) v join (select workflow, message from vreplication_log) l (stream_key, message) using (stream_key)",
        ),
    ];
    let cases = queries.map(|sql| ("the join of `v` with `l`", sql));
    assert!(fleet.growth(|| assert_too_costly(&mut db, &cases)) < 32 * MIB);

    // With fewer streams it still holds too much for a shard, but not for an evaluator.
    let smaller =
        format!("select json_length({document}) from {ON_WORKFLOW} where workflow = 'workflow1'");
    db.refused(1104, &smaller).mentions("the join of `v` with `l`");
    let proxy = fleet.with_evaluator().start();
    assert_eq!(proxy.client().value(&smaller), "400000");
}

#[test]
fn a_value_that_grows_is_refused_before_any_server_builds_it() {
    let fleet = Fleet::new(2000, 10, 1);
    let proxy = fleet.cluster.proxy();
    let mut db = proxy.client();
    db.execute("set group_concat_max_len = 4000000000");
    let doubling_ctes: String = (0..20)
        .map(|at| format!(", c{} as (select 1 from c{at} x, c{at} y limit 1)", at + 1))
        .collect();
    let doubling_aliases: String =
        (0..30).map(|at| format!(", (select concat(a{at}, a{at})) a{}", at + 1)).collect();
    let ten = |value: &str| format!("select {}", [value; 10].join(", "));
    let numbers = "concat('[', repeat('1,', 5000), '1]'), '$[*]' columns (n int path '$')";
    let cases = [
        ("one row", long_row()),
        ("repeat", "select repeat(source, time_updated) from vreplication".into()),
        ("repeat", "show tables where repeat('a', 999999999) = ''".into()),
        ("repeat", "update vreplication set tags = repeat('a', 999999999) where workflow = 'workflow1'".into()),
        ("one row", ten("space(60000000)")),
        ("one row", ten("lpad('', 60000000, 'a')")),
        ("one row", ten("rpad('', 6000 * 10000, 'a')")),
        ("one row", ten("cast('a' as binary(60000000))")),
        ("repeat", "select case when repeat('a', 999999999) = '' then 1 end".into()),
        ("one row", ten("case 1 when 2 then '' else case when 1 then space(60000000) end end")),
        ("replace", chained(5, "'aaaaaaaa'", "replace(a, 'a', a)")),
        ("replace", chained(30, "'a'", "replace(a, 'a', 'aa')")),
        ("tag_add", chained(30, "'a'", "tag_add(a, a)")),
        ("json_set", chained(30, "'{}'", "json_set(a, '$.a', a, '$.b', a)")),
        ("regexp_replace", "select regexp_replace(space(99999), '(?=(.*))', '$1')".into()),
        ("hex", chained(30, "'a'", "hex(a)")),
        ("json_quote", chained(30, "'a'", "json_quote(a)")),
        ("concat", chained(30, "'a'", "concat(a, a)")),
        ("concat", "select concat(b, b, b, b) from (select concat(a, a, a, a) b from (select space(9000000) a) x) y".into()),
        ("concat", format!("select 'a' a0{doubling_aliases}")),
        ("json_depth", "select json_depth(concat('[', repeat('[[]],', 3000000), '1]'))".into()),
        ("st_buffer", "select st_buffer(point(0, 0), 1)".into()),
        ("group_concat", "select group_concat(space(1000000)) from vreplication".into()),
        ("ORDER BY", "select id from vreplication order by concat(id, space(1000000))".into()),
        ("`j`", format!("select n from vreplication, json_table({numbers}) j order by n + id")),
        ("too many parts", format!("with c0 as (select 1){doubling_ctes} table c20")),
        (
            "recursive CTE",
            "with recursive r (n) as (select 1 union all select id from r, vreplication) select count(*) from r".into(),
        ),
    ];
    assert!(fleet.growth(|| assert_too_costly(&mut db, &cases)) < 32 * MIB);

    // A CASE is as long as a result, however many tests it has. JDBC's catalogue queries are like this.
    let tests = "when upper(source) = upper(pos) then 1 ".repeat(300);
    let sorted = format!("select case {tests} else 2 end, id from vreplication order by id + 1");
    assert_eq!(db.column(&sorted), ["2"; 2000]);

    // A count may be a parameter or a column, and a recursion may be short.
    let repeated = db.prepared("select repeat('ab', ?), space(?)", (2, "1")).unwrap();
    assert_eq!(repeated.lines(), ["abab| "]);
    assert_eq!(db.value("select repeat('#', count(*) / 500) from vreplication"), "####");
    let doubling = |rounds| {
        format!(
            "with recursive r (n) as (select 1 union all select n + 1 from r, (select 1 union select 2) two \
             where n < {rounds}) select count(*) from r"
        )
    };
    assert_eq!(db.value(&doubling(5)), "31");
    assert_too_costly(&mut db, &[("recursive CTE goes on", doubling(40))]);
}

#[test]
fn nested_edits_of_tags_add_up_and_do_not_multiply() {
    const BEFORE: &str = "nightly,reporting";
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let assign = |call: &dyn Fn(String, usize) -> String| {
        let nested = (0..40).fold("tags".into(), call);
        proxy
            .client()
            .execute(&format!("update vreplication set tags = {nested} where workflow = 'sales'"));
        cluster.column("sales", "tags")
    };
    let all = |name: &str| (0..40).fold(BEFORE.to_owned(), |it, n| format!("{it},{name}{n}x"));
    assert_eq!(assign(&|it, n| format!("tag_add({it}, 'old{n}x')")), [&*all("old"); 2]);
    assert_eq!(assign(&|it, n| format!("replace({it}, 'old{n}x', 'new{n}x')")), [&*all("new"); 2]);
    assert_eq!(assign(&|it, n| format!("tag_remove({it}, 'new{n}x')")), [BEFORE; 2]);
}

/// A query at the largest size, to within a tenth, at which it is not refused. The search runs none:
/// it sends each after a subquery that fails at once.
fn largest_accepted(db: &mut Client, query: impl Fn(u64) -> String) -> String {
    let mut accepts = |size| {
        let probe = format!("select (select 1 union select 2) union all ({})", query(size));
        db.run(&probe).unwrap_err().code != 1104
    };
    let (mut low, mut high) = (1_u64, 1 << 30);
    while high > low + low / 10 + 1 {
        let middle = (low * high).isqrt().max(low + 1);
        *if accepts(middle) { &mut low } else { &mut high } = middle;
    }
    query(low)
}

#[test]
fn the_largest_queries_that_run_stay_under_the_limit() {
    let fleet = Fleet::new(300, 1, 1);
    let proxy = fleet.cluster.proxy();
    let mut db = proxy.client();
    let pairs = "vreplication v, (select message from vreplication_log limit SIZE) l";
    let long = "(select id, concat(id, space(SIZE)) s from vreplication) d";
    for template in [
        format!(
            "select length(json_arrayagg(json_object('id', v.id, 'a', 1, 'b', 2, 'c', 3, 'd', 4, 'e', 5, 'f', 6, 'g', 7, 'h', 8, 'i', 9, 'j', 0, 'k', 1, 'l', 2, 'message', l.message))) n from {pairs}"
        ),
        format!(
            "select length(group_concat(v.workflow, v.tags, l.message order by v.id)) n from {pairs}"
        ),
        format!("select length(max(s)) n from (select s from {long} order by s limit 299) e"),
        format!("select max(crc32(r)) n from (select lag(s) over (order by id) r from {long}) e"),
        "select json_depth(concat('[', repeat('[[[[[]]]]],', SIZE), '1]')) n".into(),
        "select length(tag_remove(tag_remove(repeat('a,', SIZE), 'b'), 'c')) n".into(),
        "select length(regexp_replace(space(SIZE), 'b', '')) n".into(),
    ] {
        let sql = largest_accepted(&mut db, |size| template.replace("SIZE", &size.to_string()));
        // Otherwise the query could take the memory that the one before has freed.
        fleet.server.restart();
        fleet.server.admin().execute("set global regexp_time_limit = 0");
        let growth = fleet.growth(|| drop(db.value(&sql)));
        assert!((32 * MIB..LIMIT).contains(&growth), "{sql}");
    }
}

#[test]
fn heavy_queries_take_turns_and_an_update_waits_for_none() {
    let fleet = Fleet::new(300, 1, 1);
    let proxy = fleet.cluster.proxy();
    let heavy = "select json_depth(concat('[', repeat('[[[[[]]]]],', 250000), '1]'))";
    let growth = fleet.growth(|| {
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(proxy.client().value(heavy), "6"));
            }
        });
    });
    assert!(growth < LIMIT);

    let (mut db, mut sleeper) = (proxy.client(), proxy.client());
    let id = sleeper.id();
    std::thread::scope(|scope| {
        let query = scope.spawn(|| sleeper.run("select sleep(80), length(space(60000000))"));
        let is_asleep = || fleet.cluster.running_statements().iter().any(|it| it.contains("sleep"));
        eventually("the query runs", is_asleep);
        assert_eq!(db.value("select count(*) + 1 from vreplication"), "301");
        let update = "update vreplication set tags = length(space(60000000)) where stream_key = 'commerce/0/1'";
        assert_eq!(db.execute(update).affected, 1);
        db.execute(&format!("kill query {id}"));
        assert_eq!(query.join().unwrap().unwrap_err().code, 1317);
    });
}

#[test]
fn work_that_keeps_nothing_runs_and_writes_no_files() {
    let fleet = Fleet::new(200, 1, 1);
    let proxy = fleet.cluster.proxy();
    let mut db = proxy.client();
    // A hash join would write 8,000,000 rows of the first three tables to files.
    let product = "select count(*) from vreplication a, vreplication b, vreplication c \
                   join (select 1 n union select 2) d on c.id + d.n = 3 where a.pos < b.pos or c.pos = ''";
    assert!(fleet.growth(|| assert_eq!(db.value(product), "39800")) < 32 * MIB);
}

#[test]
fn ordinary_joins_run_over_a_large_fleet() {
    let fleet = Fleet::new(16_384, 256, 2);
    let proxy = fleet.cluster.proxy();
    let mut db = proxy.client();
    let log = "vreplication v join vreplication_log l using (stream_key)";
    let latest = "(select stream_key, max(id) id from vreplication_log group by stream_key) m";
    for (rows, sql) in [
        (16_384, "select * from vreplication order by lag_seconds + 0, stream_key".into()),
        (9, format!("select v.workflow, l.message from {log} order by l.created_at desc limit 9")),
        (256, format!("select v.workflow, count(distinct l.stream_key), json_arrayagg(l.id) from {log} group by 1")),
        (16_384, format!("select l.message from vreplication_log l join {latest} using (stream_key, id) order by 1")),
        (16_384, "select v.stream_key, w.streams from vreplication v, vrproxy.workflows w \
             where v.keyspace = w.keyspace and v.workflow = w.workflow order by 2, 1".into()),
        // Left to itself, MySQL would begin with every pair of a workflow and a log row.
        (256, format!("select w.workflow, count(*) from {log} join vrproxy.workflows w on w.workflow = v.workflow \
             where w.streams > 0 and w.shards < 9 and l.id > 0 and l.count < 9 group by 1")),
        (256, "select distinct workflow from vreplication where workflow in (select workflow from vrproxy.tags) \
             and stream_key in (select stream_key from vreplication_log)".into()),
        (256, "select distinct workflow from vreplication v \
             where exists (select 1 from vreplication_log l where l.stream_key = v.stream_key) \
             and not exists (select 1 from vrproxy.tags t where t.workflow = v.workflow and tag = 'x')".into()),
        (2, "select tag, count(*) from vreplication, json_table(concat('[\"', replace(tags, ',', '\",\"'), '\"]'), \
             '$[*]' columns (tag varchar(99) path '$')) t group by tag".into()),
    ] {
        assert!(fleet.growth(|| assert_eq!(db.rows(&sql).len(), rows, "{sql}")) < LIMIT, "{sql}");
    }
}

#[test]
fn the_proxy_reads_no_row_that_it_has_no_room_for() {
    let fleet = Fleet::new(1, 1, 1);
    let config = fleet.with_evaluator().set("limits.gathered_bytes", "64MiB");
    let proxy = config.clone().start();
    let before = memory(proxy.id(), "VmHWM");
    proxy.client().refused(1104, &long_row()).mentions("limits.gathered_bytes");
    let growth = memory(proxy.id(), "VmHWM") - before;
    assert!(growth < (2 * 64 + 32) * MIB, "{growth}");

    let proxy = config.set("limits.memory_bytes", "64MiB").start();
    let (mut db, before) = (proxy.client(), memory(proxy.id(), "VmHWM"));
    db.refused(1104, &long_row()).mentions("limits.memory_bytes");
    assert!(memory(proxy.id(), "VmHWM") - before < 16 * MIB);
    // Each of these reserves most of the memory, and gives it back.
    for _ in 0..3 {
        assert_eq!(db.value("select space(7000000)").len(), 7_000_000);
    }
}
