//! A client's transaction: private until COMMIT, all or nothing, and holding no lock meanwhile.

use crate::stage::*;
use crate::support::*;

fn tag(workflow: &str, tag: &str) -> String {
    format!("update vreplication set tags = tag_add(tags, '{tag}') where workflow = '{workflow}'")
}

const EVENT_TAGS: &str = "select distinct tags from vreplication where workflow = 'move_events'";

#[test]
fn writes_are_private_and_lock_nothing_until_commit() {
    let mut s = Stage::new();
    for (n, begin) in ["begin", "start transaction", "set autocommit = 0"].into_iter().enumerate() {
        let (before, after) = (s.db.value(EVENT_TAGS), format!("t{n}"));
        s.db.execute(begin);
        s.db.execute("select * from vreplication where workflow = 'move_events' for update");
        let done = s.db.execute(&format!(
            "update vreplication set tags = '{after}' where workflow in ('move_events', 'sales')"
        ));
        assert_eq!(done.affected, 4);
        assert_eq!(s.db.value(EVENT_TAGS), after);
        assert_eq!(s.proxy.client().value(EVENT_TAGS), before);
        for shard in &s.cluster.shards {
            shard.admin().execute("select id from vreplication for update nowait");
        }
        s.unchanged();
        s.db.execute("commit");
        s.changed_each(&[EVENTS, SALES].concat(), &[&format!("tags={after}")]);
    }
    assert_eq!(s.db.column("select streams from vrproxy.changes"), ["4"; 3]);
}

#[test]
fn a_transaction_reads_its_own_writes_on_every_path() {
    let mut s = Stage::new();
    s.db.execute("begin");
    s.db.execute(&tag("move_events", "a"));
    s.db.execute("update vreplication set tags = concat(tags, ',b'), state = 'Stopped', on_ddl = 'EXEC' where has_tag(tags, 'a')");
    s.db.execute("update vreplication set tags = '' where tags = 'reshard'");
    for (query, expected) in [
        ("count(*) from vreplication where tags = 'a,b'", "2"),
        ("count(*) from vreplication where tags = 'reshard'", "0"),
        ("count(*) from vreplication where state = 'Copying'", "0"),
        ("count(*) from vreplication where state = 'Stopped' and workflow = 'move_events'", "2"),
        ("count(*) from vreplication where status = 'Stopped' and on_ddl = 'EXEC'", "2"),
        ("count(*) from vreplication where source like '%on_ddl:EXEC'", "2"),
        (
            "concat(state, ' ', tags) from vrproxy.workflows where workflow = 'move_events'",
            "Stopped a,b",
        ),
        ("workflow from vrproxy.tags where tag = 'b'", "move_events"),
    ] {
        assert_eq!(s.db.value(&format!("select {query}")), expected, "{query}");
    }
    assert_eq!(s.db.execute(&tag("move_events", "b")).affected, 0);
    s.db.execute("rollback");
    assert_eq!(s.db.value(EVENT_TAGS), "");
    s.unchanged();
}

#[test]
fn what_is_not_committed_is_lost() {
    let mut s = Stage::new();
    let mut leaving = s.proxy.client();
    leaving.execute("begin");
    leaving.execute(&tag("move_events", "left"));
    drop(leaving);
    eventually("the client is gone", || s.db.rows("show processlist").len() == 1);

    s.db.execute("begin");
    s.db.execute(&tag("move_events", "reset"));
    block_on(s.db.conn().reset()).unwrap();
    s.db.execute("commit");

    s.db.execute("begin");
    s.db.execute(&tag("move_events", "undone"));
    s.db.execute("update vreplication set tags = '' where workflow = 'move_events'");
    s.db.execute("commit");
    s.unchanged();
}

#[test]
fn begin_and_autocommit_commit_what_is_open() {
    let mut s = Stage::new();
    s.db.execute("begin");
    s.db.execute(&tag("move_events", "a"));
    s.db.execute("begin");
    s.changed_each(EVENTS, &["tags=a"]);
    s.db.execute("rollback");

    s.db.execute("set autocommit = 0");
    s.db.execute(&tag("move_events", "b"));
    s.unchanged();
    s.db.execute("set autocommit = 1");
    s.changed_each(EVENTS, &["tags=a,b"]);
}

#[test]
fn savepoints_nest_and_a_failed_statement_spoils_nothing() {
    let mut s = Stage::new();
    s.db.execute("begin");
    for name in ["a", "b", "c"] {
        s.db.execute(&tag("move_events", name));
        s.db.execute(&format!("savepoint {name}"));
    }
    s.db.execute("rollback to savepoint B");
    assert_eq!(s.db.value(EVENT_TAGS), "a,b");
    s.db.refused(1305, "rollback to c");
    s.db.execute(&tag("move_events", "d"));
    s.db.execute("rollback to b");
    s.db.execute(&tag("move_events", "e"));
    s.db.execute("release savepoint a");
    s.db.refused(1305, "rollback to b");
    s.db.refused(1048, "update vreplication set tags = if(shard = '80-', null, 'half') where workflow = 'move_events'");
    s.db.execute("commit");
    s.changed_each(EVENTS, &["tags=a,b,e"]);
    s.db.refused(1305, "rollback to a");
}

#[test]
fn the_status_flags_are_true() {
    use mysql_async::consts::StatusFlags;
    let mut s = Stage::new();
    for (statement, in_transaction, autocommit) in [
        ("select 1", false, true),
        ("begin", true, true),
        (EVENT_TAGS, true, true),
        ("commit and chain", true, true),
        ("commit", false, true),
        (&tag("sales", "a"), false, true),
        ("set autocommit = 0", false, false),
        (&tag("sales", "b"), true, false),
        ("rollback", false, false),
    ] {
        s.db.execute(statement);
        let flags = s.db.conn().last_ok_packet().unwrap().status_flags();
        let told = [StatusFlags::SERVER_STATUS_IN_TRANS, StatusFlags::SERVER_STATUS_AUTOCOMMIT];
        assert_eq!(
            told.map(|flag| flags.contains(flag)),
            [in_transaction, autocommit],
            "{statement}"
        );
    }
}

#[test]
fn a_read_only_transaction_cannot_write() {
    let mut s = Stage::new();
    s.db.execute("start transaction read only");
    s.refuses([(1792, tag("sales", "a"))]);
    s.db.execute("commit");
    assert_eq!(s.db.execute(&tag("sales", "a")).affected, 2);
}

#[test]
fn a_conflict_at_commit_applies_nothing_and_ends_the_transaction() {
    let mut s = Stage::new();
    for interference in [
        "update vreplication set tags = 'theirs' where id = 3",
        "update vreplication set workflow = 'other' where id = 3",
        "delete from vreplication where id = 3",
    ] {
        s.db.execute("begin");
        s.db.execute(&tag("sales", "mine"));
        s.db.execute("update vreplication set tags = tag_add(tags, 'mine') where stream_key in ('customer/-80/3', 'customer/80-/3')");
        s.directly(400, interference);
        assert_eq!(s.db.refused(1213, "commit").sqlstate, "40001");
        s.db.execute("commit");
        s.unchanged();
    }
}

#[test]
fn commit_checks_what_a_statement_read_and_no_more() {
    let mut s = Stage::new();
    let stop = "update vreplication set state = 'Stopped' where has_tag(tags, 'reporting')";
    for interference in ["tags = ''", "message = 'FROZEN'"] {
        s.db.execute("begin");
        s.db.execute(stop);
        s.directly(100, &format!("update vreplication set {interference} where id = 6"));
        s.refuses([(1213, "commit")]);
        s.directly(100, "update vreplication set tags = 'reporting', message = '' where id = 6");
    }

    s.db.execute("begin");
    s.db.execute(stop);
    s.directly(
        100,
        "update vreplication set cell = 'theirs', pos = 'moved', state = 'Copying' where id = 6",
    );
    s.db.execute("commit");
    s.changed_each(SALES, &["state=Stopped"]);
}

#[test]
fn for_update_makes_commit_check_the_rows_that_were_read() {
    let mut s = Stage::new();
    for (read, write) in [("move_events", "move_events"), ("move_events", "sales")] {
        s.db.execute("begin");
        s.db.execute(&format!(
            "select tags from vreplication where workflow = '{read}' for update"
        ));
        s.directly(300, "update vreplication set tags = concat(tags, 'x') where id = 3");
        // The conflict may show at either statement.
        let update = format!("update vreplication set tags = 'mine' where workflow = '{write}'");
        let outcome = s.db.run(&update).and_then(|_| s.db.run("commit"));
        assert_eq!(outcome.map(drop).map_err(|failure| failure.code), Err(1213));
        s.unchanged();
    }
}

#[test]
fn read_then_write_loses_no_increment() {
    const CLIENTS: usize = 4;
    const ROUNDS: usize = 5;
    let mut s = Stage::new();
    s.db.execute("workflow customer.move_events tags '0'");
    std::thread::scope(|scope| {
        for mut db in [(); CLIENTS].map(|()| s.proxy.client()) {
            scope.spawn(move || {
                let mut committed = 0;
                while committed < ROUNDS {
                    db.execute("begin");
                    let read = "select tags from vreplication where stream_key = 'customer/-80/3' for update";
                    let next = db.value(read).parse::<usize>().unwrap() + 1;
                    let write = format!("workflow customer.move_events tags '{next}'");
                    match db.run(&write).and_then(|_| db.run("commit")) {
                        Ok(_) => committed += 1,
                        Err(failure) => assert_eq!(failure.code, 1213, "{failure:?}"),
                    }
                }
            });
        }
    });
    s.changed_each(EVENTS, &[&format!("tags={}", CLIENTS * ROUNDS)]);
}

#[test]
fn a_shard_lost_before_commit_leaves_the_others_alone() {
    let cluster = Cluster::start();
    let relay = cluster.shard(400).relay();
    let mut s = Stage::with(cluster, |config| config.via(400, &relay));
    s.db.execute("begin");
    s.db.execute(&tag("move_events", "a"));
    relay.cut();
    s.db.refused(1429, "commit").mentions("customer/80-");
    s.unchanged();
}

#[test]
fn a_statement_that_fails_after_its_implicit_commit_says_that_it_has_committed() {
    let mut s = Stage::new();
    let tag =
        |tags| format!("begin; update vreplication set tags = '{tags}' where workflow = 'sales'");
    s.db.execute(&tag("a"));
    let failure = s.db.refused(1146, "lock tables nosuch read");
    assert!(
        failure.message.ends_with("The transaction had been committed by then."),
        "{failure:?}"
    );
    assert!(!failure.message.contains("changed"), "{failure:?}");
    s.changed_each(SALES, &["tags=a"]);

    // These fail before they commit, and the transaction goes on.
    s.db.execute(&tag("b"));
    for (code, statement) in
        [(1235, "lock tables vreplication write"), (1193, "set autocommit = 1, nosuch = 1")]
    {
        assert!(!s.db.refused(code, statement).message.contains("The transaction"));
    }
    s.directly(100, "update vreplication set tags = 'c' where workflow = 'sales'");
    s.db.refused(1213, "lock tables nosuch read").mentions("The transaction was rolled back.");
    s.unchanged();
}
