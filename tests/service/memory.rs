//! All clients together stay within `limits.memory_bytes`, and an operator can still write.
//!
//! The proxy runs under a cap on its address space, past which it would abort.

use mysql_async::prelude::Queryable;
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::*;

const MIB: u64 = 1 << 20;
const LIMIT: u64 = 256 * MIB;

struct Capped {
    proxy: Proxy,
    monitor: Monitor,
    /// What the process holds before any client has asked for much.
    at_rest: u64,
    cluster: Cluster,
}

impl Capped {
    /// With 1,000 streams of the workflow `wide`, whose sources are 40 MB in all.
    fn start() -> Self {
        let cluster = customer();
        let id = cluster.shard(300).add_stream("wide", "source = concat(source, space(40000))");
        cluster.shard(300).admin().execute(&format!(
            "insert into vreplication (workflow, source, pos, max_tps, max_replication_lag,
                 time_updated, transaction_timestamp, state, db_name, options)
             with recursive n (i) as (select 2 union all select i + 1 from n where i < 1000)
             select workflow, source, pos, 0, 0, 0, 0, state, db_name, options
             from vreplication, n where id = {id}"
        ));
        let config = cluster.config().set("limits.memory_bytes", LIMIT as i64);
        let (proxy, monitor) = Monitor::start(config.set("limits.client_timeout", "1h"));
        proxy.client().execute("select count(*) + 1 from vreplication");
        let cap = Some(proxy.status_bytes("VmSize") + 4 * LIMIT);
        let process = Pid::from_raw(proxy.id() as i32);
        prlimit(process, Resource::As, Rlimit { current: cap, maximum: cap }).unwrap();
        Self { at_rest: proxy.status_bytes("VmRSS"), proxy, monitor, cluster }
    }

    /// Sends a query, and reads no more of its result than the beginning.
    fn stall(&self, user: &str, query: &str) -> Result<Client, Failure> {
        let mut client = self.proxy.client_as(user);
        block_on(async { client.conn().query_iter(query).await.map(drop) })?;
        Ok(client)
    }

    fn reserved(&self) -> u64 {
        self.monitor.metric("reserved_memory_bytes").unwrap() as u64
    }

    /// Asserts that the process stayed near its limit, and that all is given back. The allocator
    /// keeps what was freed for a moment, which the limit does not count.
    fn assert_bounded(&self) {
        let peak = self.proxy.status_bytes("VmHWM") - self.at_rest;
        assert!(peak < LIMIT + LIMIT / 2, "the proxy grew by {} MiB", peak / MIB);
        eventually("no memory is reserved", || self.reserved() == 0);
    }
}

#[test]
fn results_that_nobody_reads_fill_the_limit_and_an_operator_still_writes() {
    const WIDE: &str = "select source from vreplication";
    let capped = Capped::start();
    let attempts = (0..40).map(|n| capped.stall(["reader", "operator"][n % 2], WIDE));
    let (stalled, refused): (Vec<_>, Vec<_>) = attempts.partition(Result::is_ok);
    assert!(stalled.len() >= 2 && refused.len() >= 30, "{} were answered", stalled.len());
    for refusal in refused.into_iter().filter_map(Result::err) {
        assert_eq!(refusal.mentions("limits.memory_bytes").code, 1041);
    }
    assert!(capped.reserved() > 80 * MIB);

    // With a lower limit, what is held already is all that ordinary statements may have.
    let lower = (capped.reserved() + 8 * MIB) as i64;
    let config = capped.cluster.config().set("metrics", "127.0.0.1:0");
    capped
        .proxy
        .rewrite(&config.set("limits.memory_bytes", lower).set("limits.client_timeout", "1h"));
    capped.proxy.signal(Signal::HUP);
    capped.proxy.wait_for_log("configuration reloaded");
    let stop = "update vreplication set state = 'Stopped' where workflow = 'wide'";
    capped.proxy.client_as("tagger").refused(1041, TAG);
    let mut operator = capped.proxy.client();
    operator.refused(1041, "select id from vreplication");
    operator.execute("set names utf8mb4; select @@version_comment limit 1; show processlist");
    assert_eq!(operator.execute(stop).affected, 1000);
    operator.execute(&format!("begin; {}; commit", TAG.replace("'a,b'", "tag_add(tags, 'x')")));
    assert_eq!(capped.cluster.column("wide", "state"), ["Stopped"; 1000]);
    assert_eq!(capped.cluster.column("cust2cust", "tags"), ["reshard,x"; 2]);

    for line in operator.rows("show processlist").iter().filter(|line| line[4] == "Sleep") {
        operator.run(&format!("kill {}", line[0])).ok();
    }
    capped.assert_bounded();
}

#[test]
fn many_long_statements_at_once_wait_or_are_refused() {
    let capped = Capped::start();
    let keys: Vec<_> = (0..20_000).map(|id| format!("'customer/80-/{id}'")).collect();
    let query =
        format!("select count(*) from vreplication where stream_key in ({})", keys.join(", "));
    let answers: Vec<_> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..40).map(|_| capped.proxy.client_as("reader")).collect();
        let send = |mut client: Client| client.run(&query).map(|table| table.lines());
        let running: Vec<_> = clients.into_iter().map(|it| scope.spawn(move || send(it))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(answers.iter().any(Result::is_ok));
    for answer in answers {
        match answer {
            Ok(lines) => assert_eq!(lines, ["3"]),
            Err(refusal) => assert_eq!(refusal.mentions("limits.memory_bytes").code, 1041),
        }
    }
    capped.assert_bounded();
}

#[test]
fn a_statement_counts_each_of_its_short_queries_and_items() {
    let capped = Capped::start();
    let mut reader = capped.proxy.client_as("reader");
    let list = |start, item: &str, count| format!("{start} {}", vec![item; count].join(", "));
    let nested = format!("exists {}select 1{}", "(".repeat(40), ")".repeat(40));
    for statement in [
        list("select", "(select 1)", 39_000),
        list("select", "(table t)", 39_000),
        list("select", &nested, 2300),
        list("set", "@a = 1", 39_000),
        list("select 1 order by", "1", 99_000),
    ] {
        let refusal = reader.run(&statement);
        capped.assert_bounded();
        assert_eq!(refusal.unwrap_err().mentions("limits.memory_bytes").code, 1104);
    }
    reader.execute(&list("set", "@a = 1", 1000));
}

#[test]
fn open_transactions_count_until_they_end() {
    let capped = Capped::start();
    let tag = |n| format!("update vreplication set tags = '{n:0>1000}' where workflow = 'wide'");
    let mut tagger = capped.proxy.client_as("tagger");
    tagger.execute("begin");
    let refusal = (0..150).find_map(|n| tagger.run(&tag(n)).err()).expect("all were kept");
    assert_eq!(refusal.mentions("limits.memory_bytes").mentions("Nothing changed").code, 1041);
    tagger.execute("rollback");
    capped.assert_bounded();
    assert_eq!(tagger.execute(&tag(0)).affected, 1000);
}

#[test]
fn a_long_value_is_not_parsed_whether_a_client_or_a_shard_sends_it() {
    let cluster = customer();
    // 4 MB, which take over 300 MiB as a tree.
    let json = format!(r#"{{"a": [{}0]}}"#, r#"{"":0},"#.repeat(600_000));
    // Each has a proxy of its own, since the allocator keeps what another has freed.
    let assert_bounded = |work: &dyn Fn(&mut Client)| {
        let proxy = cluster.config().set("limits.memory_bytes", 128 * MIB as i64).start();
        let at_rest = proxy.status_bytes("VmRSS");
        work(&mut proxy.client());
        let peak = proxy.status_bytes("VmHWM") - at_rest;
        assert!(peak < 192 * MIB, "the proxy grew by {} MiB", peak / MIB);
    };
    let update = |set| format!("update vreplication set {set} where stream_key = 'customer/-80/2'");
    for (code, set) in [
        (1406, "overrides = ?"),
        (1406, "tags = tags, overrides = ?"),
        (1143, "tags = tags, options = ?"),
        (1406, "cell = ?"),
    ] {
        assert_bounded(&|db| {
            assert_eq!(db.prepared(&update(set), (&json,)).unwrap_err().code, code)
        });
    }

    let store =
        "update vreplication set options = json_object('config', cast(? as json)) where id = 2";
    cluster.shard(300).admin().prepared(store, (&json,)).unwrap();
    assert_bounded(&|db| {
        let read = "select overrides from vreplication where stream_key = 'customer/-80/2'";
        assert!(db.value(read).len() > json.len());
        assert_eq!(
            db.value("select uniform from vrproxy.workflows where workflow = 'move_reviews'"),
            "0"
        );
    });
    assert_bounded(&|db| assert_eq!(db.execute(&update("overrides = '{}'")).affected, 1));
}
