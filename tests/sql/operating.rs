//! Stopping, starting and reconfiguring, as far as the rows go. `tests/vitess` shows the tablets' side.

use crate::stage::*;
use crate::support::*;

#[test]
fn a_workflow_stops_and_starts_on_every_stream() {
    let mut s = Stage::new();
    for (statement, state) in [
        (
            "update vreplication set state = 'stopped' where workflow = 'cust2cust_reverse'",
            "Stopped",
        ),
        (
            "update vreplication set state = 'RUNNING' where workflow = 'cust2cust_reverse'",
            "Running",
        ),
        ("WORKFLOW customer.cust2cust_reverse STOP", "Stopped"),
        ("workflow customer.cust2cust_reverse start", "Running"),
    ] {
        let done = s.db.execute(statement);
        assert_eq!((done.affected, done.warnings), (2, 0), "{statement}");
        s.changed_each(REVERSE, &[&format!("state={state}")]);
    }
    s.db.execute("update vreplication set state = 'Stopped' where has_tag(tags, 'nightly')");
    s.changed_each(&[PII, SALES].concat(), &["state=Stopped"]);

    let shown = s.db.rows("workflow customer.cust2cust_reverse show");
    assert_eq!(shown.len(), 2);
    assert!(shown.iter().all(|row| row.contains(&"Running".into())), "{shown:?}");
    s.refuses([(1032, "workflow customer.nothing stop"), (1032, "workflow customer.nothing show")]);
}

#[test]
fn starting_a_copy_stores_running_and_shows_copying() {
    let mut s = Stage::new();
    s.db.execute("workflow customer.move_events stop");
    s.changed_each(EVENTS, &["state=Stopped"]);
    s.db.execute("workflow customer.move_events start");
    s.changed_each(EVENTS, &["state=Running"]);
    assert_eq!(
        s.db.value("select state from vrproxy.workflows where workflow = 'move_events'"),
        "Copying"
    );
}

#[test]
fn stopping_part_of_a_workflow_warns() {
    let mut s = Stage::new();
    let done = s
        .db
        .execute("update vreplication set state = 'Stopped' where stream_key = 'customer/-80/3'");
    assert_eq!((done.affected, done.warnings), (1, 1));
    assert_warned(&mut s.db, "1 of 2");
    s.changed(&["customer/-80/3 state=Stopped"]);
}

#[test]
fn cells_and_tablet_types_are_stored_in_vitess_form() {
    let mut s = Stage::new();
    for (assignment, stored) in [
        ("cell = 'cell1,cell2'", "cell=cell1,cell2"),
        ("cell = ' zone1 , cell2 '", "cell=zone1,cell2"),
        ("cell = ''", "cell="),
        ("tablet_types = 'RDONLY'", "tablet_types=rdonly"),
        ("tablet_types = ' IN_ORDER: Replica , PRIMARY '", "tablet_types=in_order:replica,primary"),
        ("tablet_types = ''", "tablet_types="),
    ] {
        s.db.execute(&format!(
            "update vreplication set {assignment} where workflow = 'move_events'"
        ));
        s.changed_each(EVENTS, &[stored]);
    }
}

#[test]
fn on_ddl_changes_its_field_of_the_source_and_no_other_byte() {
    let mut s = Stage::new();
    let original = s.cluster.column("pii_customer", "source");
    assert!(original.iter().all(|source| source.matches("on_ddl:STOP").count() == 2));
    for (value, field) in [
        ("exec", " on_ddl:EXEC"),
        ("EXEC_IGNORE", " on_ddl:EXEC_IGNORE"),
        ("IGNORE", ""),
        ("Stop", " on_ddl:STOP"),
    ] {
        s.db.execute(&format!(
            "update vreplication set on_ddl = '{value}' where workflow = 'pii_customer'"
        ));
        let change = |n: usize| {
            format!(
                "{} source={}{field}",
                PII[n],
                original[n].strip_suffix(" on_ddl:STOP").unwrap()
            )
        };
        s.changed(&[&change(0), &change(1)]);
        let shown =
            s.db.value("select distinct on_ddl from vreplication where workflow = 'pii_customer'");
        assert_eq!(shown, value.to_uppercase());
    }
}

#[test]
fn on_ddl_is_never_written_where_it_no_longer_stands() {
    let mut s = Stage::new();
    let set = |action| {
        format!("update vreplication set on_ddl = '{action}' where stream_key = 'commerce/0/6'")
    };
    let source = |text| format!("update vreplication set source = '{text}' where id = 6");
    s.directly(100, &source(r#"shard:"0" on_ddl:STOP"#));

    s.db.execute(&format!("begin; {}; {}", set("IGNORE"), set("EXEC")));
    s.directly(100, &source(r#"shard:"-80" on_ddl:STOP"#));
    s.db.execute("commit");
    s.changed(&[r#"commerce/0/6 source=shard:"-80" on_ddl:EXEC"#]);

    s.db.execute(&format!("begin; {}", set("STOP")));
    s.directly(100, &source(r#"on_ddl:EXEC shard:"-80""#));
    s.refuses([(1213, "commit")]);
}

#[test]
fn a_source_that_does_not_parse_is_not_edited() {
    let mut s = Stage::new();
    s.directly(
        100,
        r#"update vreplication set source = 'keyspace:"k" filter:{rules:{match:"' where id = 6"#,
    );
    assert_eq!(s.db.rows("select * from vreplication where workflow = 'sales'").len(), 2);
    let update = "update vreplication set on_ddl = 'STOP' where workflow = 'sales'";
    s.db.refused(1366, update).mentions("commerce/0/6");
    s.unchanged();
}

#[test]
fn columns_change_together_and_an_old_error_can_be_cleared() {
    let mut s = Stage::new();
    s.db.execute(
        "update vreplication set state = 'Running', message = '' where workflow = 'orders'",
    );
    s.changed(&["commerce/0/7 state=Running", "commerce/0/7 message="]);
    let done = s.db.execute(
        "update vreplication set tags = 't', state = 'Stopped', cell = 'c', tablet_types = 'primary' \
         where workflow = 'move_events'",
    );
    assert_eq!(done.affected, 2);
    s.changed_each(EVENTS, &["tags=t", "state=Stopped", "cell=c", "tablet_types=primary"]);
}

#[test]
fn with_no_rpc_address_only_tags_are_writable() {
    let mut s = Stage::with(Cluster::start(), |config| config.unset_shard(400, "rpc"));
    s.db.run("workflow customer.move_events stop")
        .unwrap_err()
        .mentions("customer/80-")
        .mentions("rpc");
    s.unchanged();
    s.db.execute("workflow customer.move_events tags 'a'");
    s.changed_each(EVENTS, &["tags=a"]);
}

#[test]
fn what_a_stream_keeps_moving_never_makes_a_conflict() {
    let s = Stage::new();
    let (mut db, mut stream) = (s.proxy.client(), s.cluster.shard(200).admin());
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            for n in 0..30 {
                let update = format!(
                    "update vreplication set cell = 'c{n}' \
                     where workflow = 'cust2cust_reverse' and rows_copied >= 0 and pos <> ''"
                );
                assert_eq!(db.execute(&update).affected, 2);
            }
        });
        while !writer.is_finished() {
            stream.execute(
                "update vreplication set pos = uuid(), time_updated = time_updated + 1, message = '', \
                 rows_copied = rows_copied + 1, state = if(state = 'Running', 'Copying', 'Running')",
            );
        }
    });
    assert_eq!(s.cluster.column("cust2cust_reverse", "cell"), ["c29", "c29"]);
}
