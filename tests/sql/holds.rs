//! What the shards show of Vitess's work beside the streams' own rows: VDiffs, index builds, a halt
//! at a DDL.

use crate::stage::*;
use crate::support::*;

const STOP: &str = "workflow customer.move_events stop";
const PROTECTED: &str = "select protected from vreplication where workflow = 'move_events'";

fn vdiff(state: &str, auto_retry: bool, error: &str) -> String {
    format!(
        r#"delete from vdiff;
           insert into vdiff (vdiff_uuid, workflow, keyspace, shard, db_name, state, options, last_error)
           values ('u-1', 'move_events', 'customer', '80-', 'vt_customer', '{state}',
                   '{{"core_options": {{"auto_retry": {auto_retry}}}}}', '{error}')"#
    )
}

#[test]
fn with_listed_shards_the_table_of_locks_says_that_it_sees_none() {
    let mut s = Stage::new();
    assert!(s.db.rows("select * from vrproxy.locks").is_empty());
    assert!(s.db.warnings()[0].message.contains("[vitess]"));
}

#[test]
fn a_vdiff_on_any_shard_rules_out_a_stop_and_nothing_else() {
    let mut s = Stage::new();
    for running in [
        vdiff("pending", false, ""),
        vdiff("started", false, ""),
        vdiff("error", true, "lost (errno 2013) (sqlstate HY000)"),
        vdiff("error", true, "no tablet"),
    ] {
        s.directly(400, &running);
        assert_eq!(s.db.column(PROTECTED), ["vdiff"; 2], "{running}");
        s.db.refused(1644, STOP).mentions("VDiff u-1").mentions("VDiff stop");
        s.refuses([(
            1644,
            "update vreplication set state = 'Stopped' where stream_key = 'customer/-80/3'",
        )]);
    }
    s.db.execute("update vreplication set cell = 'c', tags = 't' where workflow = 'move_events'");
    s.changed_each(EVENTS, &["cell=c", "tags=t"]);

    for over in [
        vdiff("completed", true, ""),
        vdiff("stopped", true, ""),
        vdiff("error", false, "no tablet"),
        vdiff("error", true, "no such table (errno 1146) (sqlstate 42S02)"),
        vdiff("started", true, "").replace("vt_customer", "vt_other"),
    ] {
        s.directly(400, &over);
        assert_eq!(s.db.column(PROTECTED), ["NULL"; 2], "{over}");
    }
    s.db.execute(STOP);
    s.changed_each(EVENTS, &["state=Stopped"]);
}

#[test]
fn a_commit_and_an_undo_honour_a_vdiff_too() {
    let mut s = Stage::new();
    s.db.execute(&format!("{STOP}; workflow customer.move_events start; begin; {STOP}"));
    s.cluster.shard(400).admin().execute(&vdiff("started", true, ""));
    s.db.refused(1213, "commit").mentions("VDiff u-1");
    s.db.refused(1644, "undo change 2").mentions("VDiff u-1");
    assert_eq!(s.cluster.column("move_events", "state"), ["Running"; 2]);
}

#[test]
fn a_stop_of_what_vitess_has_stopped_and_will_start_is_refused() {
    let mut s = Stage::new();
    for message in ["stopped for cutover", "for vdiff"] {
        for uid in [300, 400] {
            s.directly(
                uid,
                &format!(
                    "update vreplication set state = 'Stopped', message = '{message}' where id = 3"
                ),
            );
        }
        let with_tags =
            "update vreplication set state = 'Stopped', tags = 't' where workflow = 'move_events'";
        s.refuses([(1644, STOP), (1644, with_tags)]);
        for state in ["'stopped'", "upper(state)"] {
            let alone = with_tags.replace(", tags = 't'", "");
            s.refuses([with_tags, &alone].map(|it| (1644, it.replace("'Stopped'", state))));
        }
    }
    assert_eq!(s.db.execute("workflow customer.cust2cust stop").affected, 0);
}

#[test]
fn the_undo_of_a_start_is_a_stop_even_where_vitess_has_stopped_the_streams() {
    let mut s = Stage::new();
    s.db.execute(&format!("{STOP}; workflow customer.move_events start"));
    s.changed_each(EVENTS, &["state=Running"]);
    let mut stop_directly = |message| {
        for uid in [300, 400] {
            let set = format!("state = 'Stopped', message = '{message}'");
            s.directly(uid, &format!("update vreplication set {set} where id = 3"));
        }
        s.db.run("undo change 2").map(|table| table.done.affected).map_err(|failure| failure.code)
    };
    assert_eq!(stop_directly("for vdiff"), Err(1644));
    assert_eq!(stop_directly("stopped for cutover"), Err(1644));
    assert_eq!(stop_directly(""), Ok(0));
}

#[test]
fn an_index_build_protects_its_stream_only_while_it_runs() {
    let mut s = Stage::new();
    let log = |table| {
        format!(
            "insert into vreplication_log (vrepl_id, type, state, message) values
             (3, 'Started Copy Phase', 'Copying', 'Executing 1 post copy action(s) for {table} table')"
        )
    };
    s.directly(
        400,
        "insert into post_copy_action (vrepl_id, table_name, action) values (3, 'b', '{}')",
    );
    assert_eq!(s.db.column(PROTECTED), ["NULL"; 2]);
    s.directly(400, &log("a"));
    assert_eq!(s.db.column(PROTECTED), ["NULL"; 2]);

    s.directly(400, &log("b"));
    assert_eq!(s.db.column(PROTECTED), ["NULL", "index build"]);
    s.db.refused(1644, STOP).mentions("indexing 'b'");
    s.refuses([(1644, "update vreplication set on_ddl = 'STOP' where workflow = 'move_events'")]);
    s.directly(400, "delete from post_copy_action");
    s.db.execute(STOP);
    s.changed_each(EVENTS, &["state=Stopped"]);
}

#[test]
fn a_table_that_the_account_is_denied_is_not_taken_for_one_that_an_old_vitess_lacks() {
    let mut s = Stage::on(Cluster::builder().vitess(300, 14).start());
    assert_eq!(s.db.execute(STOP).warnings, 0);
    s.db.execute("undo change 1");
    assert!(s.db.rows("select * from vrproxy.vdiffs").is_empty());

    let (shard, account) = (s.cluster.shard(400), &s.cluster.account);
    let mut admin = shard.admin();
    admin.execute(&format!("revoke select on {}.* from {account}", shard.sidecar));
    let tables = [
        "vreplication",
        "copy_state",
        "vreplication_log",
        "vdiff",
        "vdiff_table",
        "post_copy_action",
    ];
    for table in tables {
        admin.execute(&format!("grant select on {table} to {account}"));
    }
    // A connection keeps the privileges that it has on a database.
    s.proxy.restart();
    s.db = s.proxy.client();
    let mut deny = |table| admin.execute(&format!("revoke select on {table} from {account}"));

    deny("vdiff_table");
    s.db.refused(1429, "select * from vrproxy.vdiffs").mentions("vrproxy check");
    assert_eq!(s.db.execute(STOP).warnings, 0);
    for (table, denied) in [("vdiff", "vdiff"), ("post_copy_action", "vdiff and post_copy_action")]
    {
        deny(table);
        // The last is told by the stream on the other shard.
        let own_shard =
            "update vreplication set state = 'Stopped' where stream_key = 'customer/-80/3'";
        for statement in [STOP, PROTECTED, own_shard] {
            s.db.execute(statement);
            assert_warned(&mut s.db, &format!("may not read {denied} on customer/80-,"));
        }
    }
    // Nor is a column that it is denied taken for NULL.
    deny("vreplication");
    admin.execute(&format!(
        "grant select (id, db_name, workflow, state) on vreplication to {account}"
    ));
    s.db.refused(1429, STOP).mentions("vrproxy check");
    s.changed_each(EVENTS, &["state=Stopped"]);
}

#[test]
fn a_start_skips_a_ddl_only_by_name() {
    const DDL: &str = "alter table customer add note text";
    let mut s = Stage::new();
    s.db.execute("workflow commerce.pii_customer stop");
    s.changed_each(PII, &["state=Stopped"]);
    let halt = format!(
        "update vreplication set state = 'Stopped', message = 'Stopped at DDL {DDL}' where id = 4"
    );
    s.directly(100, &halt);
    let start = |condition| format!("update vreplication set state = 'Running' where {condition}");
    s.db.refused(1644, &start("has_tag(tags, 'pii')")).mentions("commerce/0/4").mentions(DDL);
    s.add_stream(200, "pii_customer", "state = 'Running'");
    let found = "stream_key in (select stream_key from vreplication where id = 4 and shard = '0' and keyspace = 'commerce')";
    s.refuses([
        (1644, start(found)),
        (1644, start("workflow = 'sales' or has_tag(tags, 'pii')")),
        (1644, start("has_tag(tags, 'pii') or (tablet = 'zone1-200' and id = 4)")),
        (1644, start("has_tag(tags, 'pii') or (keyspace, shard, id) in (('customer', '0', 4), ('commerce', '0', 3))")),
        (1644, start("has_tag(tags, 'pii') or (keyspace = 'customer' and workflow = 'pii_customer')")),
        (1644, start("keyspace = 'commerce' and (has_tag(tags, 'pii') or workflow = 'pii_customer' and source_shard = '-80')")),
        (1644, "undo change 1".into()),
    ]);

    for named in [
        "stream_key = 'commerce/0/4'",
        "tablet = 'zone1-100' and id = 4",
        "workflow = 'pii_customer' and keyspace = 'commerce' and source_shard = '80-'",
        "source_shard = '80-' and (has_tag(tags, 'pii') or tablet = 'zone1-100' and id = 4)",
    ] {
        s.db.execute(&start(named));
        assert_warned(&mut s.db, DDL);
        s.changed(&["commerce/0/4 state=Running"]);
        s.directly(100, &halt);
    }
}

#[test]
fn a_workflow_has_to_be_in_the_keyspace_that_its_own_branch_names() {
    let mut s = Stage::new();
    let tag = |condition| format!("update vreplication set tags = 't' where {condition}");
    for misplaced in [
        "(keyspace, workflow) in (('commerce', 'sales'), ('customer', 'sales'))",
        "keyspace = 'commerce' and workflow = 'pii_customer' or keyspace = 'customer' and workflow = 'sales'",
    ] {
        s.db.refused(1032, &tag(misplaced)).mentions("'sales' here. It is on commerce/0.");
    }
    s.db.execute(&tag(
        "keyspace in ('commerce', 'customer') and workflow in ('sales', 'move_events')",
    ));
    s.changed_each(&[SALES, EVENTS].concat(), &["tags=t"]);
}

#[test]
fn a_start_that_cannot_last_gets_a_warning() {
    let mut s = Stage::new();
    s.add_stream(
        100,
        "once",
        "state = 'Stopped', source = concat(source, ' stop_after_copy:true')",
    );
    s.db.execute("workflow commerce.once start");
    assert_warned(&mut s.db, "stop_after_copy");
    assert_eq!(s.db.execute("workflow commerce.once stop").warnings, 0);
    assert_eq!(s.db.execute("workflow commerce.sales start").warnings, 0);
}

#[test]
fn a_healthy_stream_is_neither_lagging_nor_its_workflows_message() {
    let mut s = Stage::new();
    let idle = "time_updated = unix_timestamp() - 45, time_heartbeat = time_updated";
    s.add_stream(100, "idle", &format!("{idle}, message = 'Picked source tablet: zone1-200'"));
    assert_eq!(
        s.db.lines("select state, message from vrproxy.workflows where workflow = 'idle'"),
        ["Running|"]
    );
}

#[test]
fn an_error_about_several_shards_says_how_to_leave_them_all_out() {
    let cluster = Cluster::start();
    let nobody = ReservedPort::new().unwrap();
    let private = Server::private(&[]);
    let config = cluster.config().set_shard(200, "mysql", nobody.address().to_string());
    let proxy = config.set_shard(300, "mysql", private.address().to_string()).start();
    let update = "update vreplication set tags = 'x' where workflow = 'sales'";
    let mut db = proxy.client();
    let failure = db.refused(1429, update);
    let condition = "AND tablet NOT IN ('zone1-0000000300', 'zone1-0000000200')";
    failure
        .mentions("customer/-80 (zone1-0000000300) lacks the proxy's account")
        .mentions(condition);
    assert_eq!(db.execute(&format!("{update} {condition}")).affected, 2);

    // MySQL picks the plugin that it pretends an unknown account has by the account's name.
    for name in 0..12 {
        let config = cluster.config().set("mysql.user", format!("nobody{name}"));
        config.start().client().refused(1429, update).mentions("lacks the proxy's account");
    }
}
