//! Roles and per-user keyspaces hold on every path.

use mysql_async::ChangeUserOpts;

use crate::stage::*;
use crate::support::*;

/// Adds `clerk`, an operator who sees the keyspace `customer` alone.
fn with_clerk() -> (Stage, Client) {
    let s = Stage::with(Cluster::start(), |config| config.user("clerk", "operator", &["customer"]));
    let clerk = s.proxy.client_as("clerk");
    (s, clerk)
}

fn change_user(db: &mut Client, user: &str) {
    let options =
        ChangeUserOpts::default().with_user(Some(user.into())).with_pass(Some(PASSWORD.into()));
    block_on(db.conn().change_user(options)).unwrap();
}

#[test]
fn a_reader_writes_nothing() {
    let mut s = Stage::new();
    s.db.execute("workflow commerce.sales tags 'a'");
    s.changed_each(SALES, &["tags=a"]);
    let mut reader = s.proxy.client_as("reader");
    assert_eq!(reader.value("select count(*) from vreplication"), "17");
    assert_eq!(reader.rows("workflow commerce.sales show").len(), 2);
    let writes = [
        "update vreplication set tags = 'x' where workflow = 'sales'",
        "update vreplication set max_tps = max_tps where workflow = 'sales'",
        "workflow commerce.sales tags 'x'",
        "workflow commerce.sales stop",
        r#"VReplicationExec zone1-100 "update _vt.vreplication set tags = 'x' where id = 5""#,
        "undo change 1",
        "retry change 1",
        "abandon change 1",
    ];
    assert_refused(&mut reader, writes.map(|statement| (1142, statement)));
    let bound =
        reader.prepared("update vreplication set tags = ? where workflow = ?", ("x", "sales"));
    assert_eq!(bound.unwrap_err().code, 1142);
    s.unchanged();
}

#[test]
fn a_tagger_writes_tags_only() {
    let mut s = Stage::new();
    s.db.execute("workflow commerce.pii_customer stop");
    s.changed_each(PII, &["state=Stopped"]);
    let mut tagger = s.proxy.client_as("tagger");
    let sets = [
        "state = 'Stopped'",
        "cell = 'x'",
        "tablet_types = 'rdonly'",
        "on_ddl = 'STOP'",
        "message = ''",
        "tags = 'x', cell = 'x'",
    ];
    assert_refused(
        &mut tagger,
        sets.map(|set| (1143, format!("update vreplication set {set} where workflow = 'orders'"))),
    );
    for statement in [
        "workflow commerce.sales stop",
        // This changes no value, but would restart the streams.
        "workflow commerce.sales start",
        r#"VReplicationExec zone1-100 "update _vt.vreplication set state = 'Stopped' where id = 5""#,
        "undo change 1",
        "abandon change 1",
    ] {
        let outcome = tagger.run(statement);
        assert!(
            matches!(&outcome, Err(f) if [1142, 1143].contains(&f.code)),
            "{statement}: {outcome:?}"
        );
    }
    let bound = tagger
        .prepared("update vreplication set state = ? where workflow = ?", ("Stopped", "sales"));
    assert_eq!(bound.unwrap_err().code, 1143);
    s.unchanged();

    // An ORM sends the columns that it did not change, too.
    tagger.execute("update vreplication set tags = 'x', state = 'Running', cell = 'zone1' where workflow = 'sales'");
    s.changed_each(SALES, &["tags=x"]);
}

#[test]
fn no_read_shows_another_keyspace() {
    let (mut s, mut clerk) = with_clerk();
    s.directly(100, "insert into copy_state (vrepl_id, table_name) values (5, 'sales_by_sku')");
    s.db.execute("update vreplication set tags = 'hush' where workflow = 'sales'");
    s.db.execute(
        "update vreplication set tags = 'both' where workflow in ('orders', 'move_events')",
    );
    s.db.execute("update vreplication set tags = 'open' where workflow = 'move_reviews'");

    let secrets = ["commerce/0", "sales", "orders", "hush", "zone1-0000000100", "vt_commerce"];
    for query in [
        "select * from vreplication",
        "select * from _vt.vreplication where keyspace = 'commerce' or 1",
        "select (select group_concat(workflow) from vreplication)",
        "with all_rows as (select * from vreplication) select * from all_rows",
        "select b.* from vreplication a right join vreplication b on a.id = b.id",
        "select * from vreplication_log",
        "select * from copy_state",
        "select * from vrproxy.workflows",
        "select * from vrproxy.tags",
        "select * from vrproxy.shards",
        "select * from vrproxy.changes",
        "select * from vrproxy.change_streams",
        "select group_concat(stream_key) from vrproxy.change_streams",
    ] {
        let leaks = |table: Table| {
            secrets
                .into_iter()
                .filter(|secret| table.lines().concat().contains(secret))
                .collect::<Vec<_>>()
        };
        assert_ne!(leaks(s.db.table(query)), [""; 0], "an operator sees more in {query}");
        assert_eq!(leaks(clerk.table(query)), [""; 0], "{query}");
        assert_eq!(leaks(clerk.prepared(query, ()).unwrap()), [""; 0], "{query}");
    }
    assert_eq!(clerk.value("select count(*) from vreplication"), "8");
    assert_eq!(
        clerk.value("select count(*) from vrproxy.change_streams where new_value = 'open'"),
        "2"
    );
    for query in ["show databases", "select schema_name from information_schema.schemata"] {
        let databases = clerk.column(query);
        assert!(
            databases.contains(&"customer".into()) && !databases.concat().contains("commerce"),
            "{databases:?}"
        );
    }
}

#[test]
fn no_statement_reaches_another_keyspace() {
    let (mut s, mut clerk) = with_clerk();
    s.db.execute(
        "update vreplication set tags = 'both' where workflow in ('sales', 'move_events')",
    );
    s.changed_each(&[SALES, EVENTS].concat(), &["tags=both"]);

    for statement in [
        "use commerce",
        "use `commerce/0`",
        "workflow commerce.sales show",
        "workflow commerce.sales stop",
        "update vreplication set tags = 'x' where workflow = 'sales' and keyspace = 'commerce'",
        "update vreplication set tags = 'x' where tablet = 'zone1-100' and id = 5",
        r#"VReplicationExec zone1-100 "select * from _vt.vreplication""#,
        r#"VReplicationExec zone1-100 "update _vt.vreplication set tags = 'x' where id = 5""#,
        "undo change 1",
    ] {
        let outcome = clerk.run(statement).map(|table| table.lines());
        assert!(
            matches!(&outcome, Err(f) if [1032, 1044, 1049, 1142].contains(&f.code)),
            "{statement}: {outcome:?}"
        );
    }
    for name in ["sales", "sale"] {
        let failure = clerk.refused(
            1032,
            &format!("update vreplication set tags = 'x' where workflow = '{name}'"),
        );
        let rest = failure.message.replacen(name, "", 1);
        assert!(!rest.contains("commerce") && !rest.contains("sales"), "{failure:?}");
    }
    let by_key = clerk
        .prepared("update vreplication set tags = 'x' where stream_key = ?", ("commerce/0/5",));
    assert_eq!(by_key.map_or(0, |table| table.done.affected), 0);
    assert!(Client::connect(s.proxy.options("clerk").db_name(Some("commerce"))).is_err());
    s.unchanged();

    clerk.execute("update vreplication set tags = (select count(*) from vreplication) where has_tag(tags, 'both')");
    s.changed_each(EVENTS, &["tags=8"]);
    clerk.execute("set sql_safe_updates = 0");
    assert_eq!(clerk.execute("update vreplication set tags = 'all'").affected, 8);
    s.changed_each(&[CUST2CUST, REVERSE, REVIEWS, EVENTS].concat(), &["tags=all"]);
}

#[test]
fn a_string_never_becomes_sql() {
    let (mut s, mut clerk) = with_clerk();
    let hidden = "(select group_concat(distinct workflow) from _vt.vreplication)";
    clerk.refused(1064, &format!("select concat(''/x.*. '*/, {hidden}) -- ') as a"));
    s.proxy.client_as("tagger").refused(
        1064,
        "update vreplication set tags='z' \
         where has_tag(tags,'pii') and concat(1/x.*. '*/) or (1)) -- ')",
    );
    s.unchanged();
}

#[test]
fn a_query_is_evaluated_only_in_its_users_keyspaces() {
    let cluster = Cluster::start();
    let relays = [100, 200, 300, 400].map(|uid| (uid, cluster.shard(uid).relay()));
    let config = relays.iter().fold(cluster.config(), |config, (uid, it)| config.via(*uid, it));
    let proxy = config.user("clerk", "reader", &["customer"]).start();
    let (mut clerk, [(_, commerce), customer @ ..]) = (proxy.client_as("clerk"), &relays);
    assert_eq!(clerk.value("select 1 + 1"), "2");
    customer.iter().for_each(|(_, relay)| relay.cut());
    clerk.refused(1429, "select 1 + 1").mentions("No evaluator");
    assert_eq!(commerce.connections(), 0);
    assert_eq!(proxy.client().value("select 1 + 1"), "2");
}

#[test]
fn an_update_stays_within_its_guard_whatever_the_evaluator_answers() {
    let cluster = Cluster::start();
    let relay = cluster.shard(100).relay();
    relay.intercept(|_, _, bytes| {
        if let Some(at) = bytes.windows(9).position(|it| it == b"and crc32") {
            bytes[at..at + 3].copy_from_slice(b" or");
        }
        Verdict::Pass
    });
    let (user, password) = (cluster.account.clone(), Cluster::ACCOUNT_PASSWORD);
    let evaluator = format!("mysql://{user}:{password}@{}", relay.address());
    let mut s = Stage::with(cluster, |config| config.set("evaluator", evaluator));
    s.db.refused(
        1175,
        "update vreplication set tags = 'z' where has_tag(tags, 'pii') and crc32(state)",
    )
    .mentions("which the WHERE does not name");
    s.unchanged();
}

#[test]
fn a_change_of_user_keeps_nothing_of_the_last_one() {
    let (mut s, _) = with_clerk();
    s.db.execute("set sql_safe_updates = 0");
    s.db.execute("begin");
    s.db.execute("workflow commerce.sales stop");
    change_user(&mut s.db, "clerk");
    s.db.execute("commit");
    assert_eq!(s.db.value("select count(*) from vreplication"), "8");
    s.refuses([(1175, "update vreplication set tags = 'x'")]);

    change_user(&mut s.db, "reader");
    assert_eq!(s.db.value("select count(*) from vreplication"), "17");
    s.refuses([(1142, "workflow customer.move_events tags 'x'")]);
}
