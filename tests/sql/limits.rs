//! Past each limit on a statement comes a clear refusal, and the proxy and the shards carry on.

use crate::stage::*;
use crate::support::*;

/// Hours of work for MySQL, on very few gathered rows.
const HEAVY: &str = "select count(*) from vreplication a, vreplication b, vreplication c, vreplication d, \
    vreplication e, vreplication f, vreplication g, vreplication h, vreplication i \
    where crc32(concat(a.id, b.id, c.id, d.id, e.id, f.id, g.id, h.id, i.id)) = 7";

fn limited(key: &str, value: impl Into<toml::Value>) -> Stage {
    Stage::with(Cluster::start(), |config| config.set(&format!("limits.{key}"), value))
}

#[test]
fn long_lists_and_chains_are_ordinary() {
    let mut s = Stage::new();
    let keys = |count: u32| (5..count).map(|id| format!("'commerce/0/{id}'")).collect::<Vec<_>>();
    let list = format!("stream_key in ({})", keys(20_005).join(", "));
    let chain = format!("stream_key = {}", keys(2005).join(" or stream_key = "));
    for (n, predicate) in [list, chain].iter().enumerate() {
        assert_eq!(
            s.db.value(&format!("select count(*) from vreplication where {predicate}")),
            "7"
        );
        let update = format!("update vreplication set tags = concat('t', {n}) where {predicate}");
        assert_eq!(s.db.execute(&update).affected, 7);
    }
}

#[test]
fn tokens_and_nesting_are_bounded() {
    let mut s = Stage::with(Cluster::start(), |config| {
        config.set("limits.tokens", 1000).set("limits.nesting", 10)
    });
    let list = |length: usize| {
        format!("select count(*) from vreplication where id in ({}1)", "1,".repeat(length))
    };
    assert_eq!(s.db.value(&list(400)), "2");
    s.db.refused(1153, &list(600)).mentions("limits.tokens");
    let nested = |depth: usize| format!("select {}7{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(s.db.value(&nested(10)), "7");
    s.db.refused(1153, &nested(11)).mentions("limits.nesting");
}

#[test]
fn no_shape_of_statement_ends_the_proxy() {
    let mut s = Stage::new();
    let from = "select 1 from vreplication";
    for size in [45, 700, 19_000] {
        for (head, piece, middle, tail) in [
            ("select ", "(", "1", ")"),
            ("select ", "(select ", "1", ")"),
            ("select * from ", "(select hex(a) a from ", "(select 1 a) d", ") d"),
            ("select ", "(with c as (select 1) select 1, ", "1", " from c)"),
            ("select ", "not ", "1", ""),
            ("select ", "- ", "1", ""),
            ("select ", "binary ", "1", ""),
            ("select ", "case when 1 then ", "1", " end"),
            ("select ", "interval ", "1", " day"),
            ("select ", "cast(", "1", " as char)"),
            ("select ", "tag_add(", "'a'", ", 'b')"),
            ("select ", "tag_remove('a', ", "'a'", ")"),
            ("select ", "has_tag(", "'a'", ", 'b')"),
            ("select ", "1 + ", "1", ""),
            ("select ", "1 xor ", "1", ""),
            ("select 1", " is null", "", ""),
            ("select 1", " union select 1", "", ""),
            ("select * from ", "(", "vreplication", ")"),
            (from, " join vreplication", "", ""),
            (from, " join vreplication", "", " on 1"),
            ("select 1 from vreplication where ", "id = 1 or ", "0", ""),
            ("select 1 from vreplication where ", "(shard = '0' or id = 1) and ", "1", ""),
            (
                "update vreplication set max_tps = max_tps where ",
                "(workflow = 'sales' or workflow = 'orders') and ",
                "1",
                "",
            ),
            ("", "explain ", "select 1", ""),
        ] {
            let statement = format!("{head}{}{middle}{}", piece.repeat(size), tail.repeat(size));
            if let Err(failure) = s.db.run(&statement) {
                assert!(![0, 1429].contains(&failure.code), "{size} times {piece:?}: {failure:?}");
            }
        }
    }
    assert_eq!(s.db.value("select count(*) from vreplication"), "17");
    assert!(!s.proxy.log().contains("panicked"));
    s.unchanged();
}

#[test]
fn gathered_rows_and_results_are_bounded() {
    let mut s = limited("gathered_rows", 10);
    assert_eq!(s.db.rows("select * from vreplication where keyspace = 'commerce'").len(), 9);
    for query in [
        "select id from vreplication",
        "select count(*) from vreplication where id + 0 = 1",
        "select a.id from vreplication a, vreplication b where a.workflow = 'sales' and b.keyspace = 'customer'",
        "with recursive n (i) as (select 1 union all select i + 1 from n where i < 11) select * from n",
    ] {
        s.db.refused(1104, query).mentions("limits.gathered_rows");
    }
    s.db.execute("set vrproxy_partial_reads = 1, sql_safe_updates = 0");
    s.refuses([
        (1104, "select id from vreplication"),
        (1104, "update vreplication set tags = 'x'"),
    ]);
    assert_eq!(s.db.execute("workflow commerce.sales tags 'x'").affected, 2);
}

#[test]
fn gathered_bytes_and_results_are_bounded() {
    let mut s = limited("gathered_bytes", 100_000);
    s.directly(300, "update vreplication set source = concat(source, space(200000)) where id = 3");
    s.directly(400, "update vreplication set pos = compress(space(50000000)) where id = 3");
    for query in [
        "select source from vreplication",
        "select length(pos) from vreplication",
        "select space(10000) from vreplication",
    ] {
        s.db.refused(1104, query).mentions("limits.gathered_bytes");
    }
    assert_eq!(s.db.rows("select stream_key, tags from vreplication").len(), 17);
    assert_eq!(s.db.execute("workflow customer.move_events tags 'x'").affected, 2);
}

#[test]
fn a_transaction_is_bounded_and_survives_the_refusal() {
    let mut s = limited("transaction_streams", 5);
    s.db.execute("begin");
    s.db.execute("update vreplication set tags = 'x' where workflow in ('sales', 'orders')");
    s.db.refused(1197, "workflow customer.move_events tags 'x'")
        .mentions("limits.transaction_streams");
    s.db.refused(1197, "select id from vreplication for update");
    s.db.execute("commit");
    s.changed_each(&[SALES, ORDERS].concat(), &["tags=x"]);
}

#[test]
fn no_query_outlasts_its_time_on_a_primary() {
    let mut s = limited("statement_timeout", "2s");
    let hinted = HEAVY.replacen(
        "select",
        "select /*+ MAX_EXECUTION_TIME(9999999) SET_VAR(max_execution_time = 0) */",
        1,
    );
    for statement in
        [HEAVY, &format!("update vreplication set tags = ({HEAVY}) where workflow = 'sales'")]
    {
        s.db.refused(3024, statement);
        eventually("the primaries are idle", || s.cluster.running_statements().is_empty());
    }
    // MySQL ends these without an error, and with a wrong answer.
    for statement in
        [&hinted, "select sleep(1000) from vreplication", "select benchmark(1e12, md5('a'))"]
    {
        let outcome = s.db.run(statement).map(|table| table.lines());
        assert!(
            matches!(&outcome, Err(f) if [1235, 3024].contains(&f.code)),
            "{statement}: {outcome:?}"
        );
        eventually("the primaries are idle", || s.cluster.running_statements().is_empty());
    }
    s.unchanged();
}

fn is_evaluating(cluster: &Cluster) -> bool {
    cluster.running_statements().iter().any(|statement| statement.contains("crc32"))
}

#[test]
fn a_query_ends_on_the_primary_even_if_the_proxy_dies_or_freezes() {
    let mut s = limited("statement_timeout", "4s");
    for signal in [Signal::STOP, Signal::KILL] {
        let mut db = s.proxy.client();
        std::thread::scope(|scope| {
            scope.spawn(|| db.run(HEAVY).unwrap_err());
            eventually("the query runs", || is_evaluating(&s.cluster));
            s.proxy.signal(signal);
            eventually("the query has ended", || !is_evaluating(&s.cluster));
            s.proxy.kill();
        });
        s.proxy.restart();
    }
}

#[test]
fn a_heavy_query_starves_no_one_and_ends_when_killed() {
    let mut s = Stage::with(Cluster::start(), |config| {
        config.set("limits.statement_timeout", "10m").set("limits.shard_connections", 1)
    });
    let mut heavy = s.proxy.client();
    let id = heavy.id();
    std::thread::scope(|scope| {
        let query = scope.spawn(|| heavy.run(HEAVY));
        eventually("the query runs", || is_evaluating(&s.cluster));
        assert_eq!(s.db.value("select count(distinct workflow) from vreplication"), "9");
        s.db.execute("update vreplication set tags = upper('x') where workflow = 'sales'");
        s.changed_each(SALES, &["tags=X"]);
        assert!(!query.is_finished());

        s.db.execute(&format!("kill query {id}"));
        assert_eq!(query.join().unwrap().unwrap_err().code, 1317);
    });
    eventually("the query has ended", || !is_evaluating(&s.cluster));
    assert_eq!(heavy.value("select count(*) from vreplication"), "17");
}
