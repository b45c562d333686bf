//! Streams that Vitess is at work on, or has frozen: they can be tagged, and nothing else.

use crate::stage::*;
use crate::support::*;

const STOP_EVENTS: &str =
    "update vreplication set state = 'Stopped' where workflow = 'move_events'";

#[test]
fn the_samples_protected_streams_take_tags_only() {
    let mut s = Stage::new();
    let ddl = "dde40d40_0038_11f2_b5fb_b6a0f3764575";
    let protected = s.db.rows("select distinct workflow, protected from vreplication where protected is not null order by 1");
    assert_eq!(protected[..2], [["cust2cust", "frozen"], [ddl, "online ddl"]]);
    assert_eq!((protected[2][0].as_str(), protected.len()), ("email_lookup", 3));

    for workflow in ["cust2cust", "email_lookup"] {
        s.refuses(
            [
                "state = 'Running'",
                "cell = 'x'",
                "tablet_types = 'rdonly'",
                "on_ddl = 'EXEC'",
                "message = ''",
                "tags = 't', cell = 'x'",
            ]
            .map(|set| {
                (1644, format!("update vreplication set {set} where workflow = '{workflow}'"))
            }),
        );
    }
    s.db.refused(1644, &format!("workflow commerce.{ddl} stop"));
    s.db.refused(1644, "workflow customer.cust2cust start")
        .mentions("cust2cust")
        .mentions("omplete");
    s.db.execute(
        "update vreplication set tags = 't' where workflow in ('cust2cust', 'email_lookup')",
    );
    s.changed_each(&[CUST2CUST, &["commerce/0/9", "commerce/0/10"]].concat(), &["tags=t"]);
}

#[test]
fn each_of_vitess_signs_protects() {
    let mut s = Stage::new();
    let reset = "update vreplication set message = '', stop_pos = null, workflow_type = 1, workflow_sub_type = 0 where id = 3";
    for (sign, reason) in [
        ("message = 'FROZEN'", "frozen"),
        ("message = 'stopped for cutover'", "cutover"),
        ("message = 'for cutover'", "cutover"),
        ("message = 'synchronizing for cutover'", "cutover"),
        ("message = 'for vdiff'", "vdiff"),
        ("message = 'synchronizing for vdiff'", "vdiff"),
        ("message = 'stopped for online DDL cutover'", "online ddl"),
        ("workflow_type = 5", "online ddl"),
        ("workflow_sub_type = 2", "atomic copy"),
        ("stop_pos = pos", ""),
    ] {
        s.directly(400, &format!("{reset}; update vreplication set {sign} where id = 3"));
        let shown =
            s.db.value("select protected from vreplication where stream_key = 'customer/80-/3'");
        assert!(shown != "NULL" && shown.contains(reason), "{sign}: {shown}");
        s.refuses([(1644, STOP_EVENTS)]);
    }

    // Neither of these is a sign: the copy is over, and the workflow is no lookup index.
    s.directly(400, &format!("{reset}; delete from copy_state"));
    s.directly(400, "update vreplication set workflow_sub_type = 2, message = 'Stopped after copy.' where id = 3");
    s.db.execute(STOP_EVENTS);
    s.changed_each(EVENTS, &["state=Stopped"]);
}

#[test]
fn one_frozen_stream_protects_its_whole_workflow_and_no_namesake() {
    let mut s = Stage::new();
    s.directly(400, "update vreplication set message = 'FROZEN' where id = 3");
    s.add_stream(100, "move_events", "");
    for predicate in [
        "stream_key = 'customer/-80/3'",
        "tablet = 'zone1-300' and id = 3",
        "workflow = 'move_events' and shard = '-80'",
    ] {
        assert_eq!(
            s.db.value(&format!("select protected from vreplication where {predicate}")),
            "frozen"
        );
        s.refuses([(1644, format!("update vreplication set state = 'Stopped' where {predicate}"))]);
    }
    s.refuses([(
        1644,
        r#"VReplicationExec zone1-300 "update _vt.vreplication set cell = 'x' where id = 3""#,
    )]);
    s.db.execute("use `customer/-80`");
    s.refuses([(1644, STOP_EVENTS)]);

    s.db.execute("use commerce");
    s.db.execute(STOP_EVENTS);
    s.changed(&["commerce/0/12 state=Stopped"]);
}

#[test]
fn a_group_with_a_protected_member_fails_whole_and_says_how_to_leave_it_out() {
    let mut s = Stage::new();
    s.directly(300, "update vreplication set tags = 'pii' where id = 1");
    let update = "update vreplication set cell = 'c' where has_tag(tags, 'pii')";
    s.db.refused(1644, update).mentions("cust2cust").mentions("protected IS NULL");
    s.unchanged();
    s.db.execute(&format!("{update} and protected IS NULL"));
    s.changed_each(PII, &["cell=c"]);
}

#[test]
fn a_frozen_move_leaves_its_reverse_free() {
    let mut s = Stage::on(Cluster::builder().moment(Moment::Moved).start());
    s.refuses([(1644, "workflow customer.commerce2customer start")]);
    s.db.execute("workflow commerce.commerce2customer_reverse stop");
    s.changed(&["commerce/0/2 state=Stopped"]);
}
