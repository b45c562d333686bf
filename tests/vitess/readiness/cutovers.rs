//! Switches there and back, and what they leave behind.

use std::time::Duration;

use serde_json::json;

use super::{SOON, within};
use crate::shop::mishaps::*;
use crate::shop::{COMMERCE, Ids, Migration, Plan, definition};
use crate::support::eventually;

#[test]
fn a_workflow_that_is_left_alone_is_ready_in_both_directions() {
    let it = Migration::ready("calm", Plan { ids: Ids::Sequence, ..Plan::SMALL });
    it.switch_safely().unwrap();
    it.verify();
    it.assert_ready();
    it.switch_safely().unwrap();
}

#[test]
fn a_sequence_that_fell_behind_after_a_reversal_keeps_it_from_being_ready() {
    let mut it = Migration::copied("overtaken", Plan { ids: Ids::AutoIncrement, ..Plan::SMALL });
    assert_eq!(it.assert_catches(SEQUENCE_OVERTAKEN, "sequence").vdiff, "clean");
    // It is no problem yet, since the switch can raise it.
    assert!(it.problems().is_empty(), "{:?}", it.problems());
    it.assert_mends(SEQUENCE_OVERTAKEN);
    it.switch_safely().unwrap();
}

#[test]
fn a_sequence_that_is_behind_after_the_switch_is_a_problem() {
    let mut it = Migration::copied("behind", Plan { ids: Ids::AutoIncrement, ..Plan::SMALL });
    it.shop.on(COMMERCE, "update behind_seq set next_id = 1");
    it.switch("");
    assert!(it.assert_problem(SOON, "sequence").detail.contains("behind_seq"));
    it.raise_sequence();
    it.proxy.restart();
    within(SOON, "the problem should be gone", || it.problems(), Vec::is_empty);
}

#[test]
fn a_wait_just_after_a_cutover_counts_the_members_that_are_due_their_tags() {
    let it = Migration::copied("due", Plan::SMALL);
    it.order("tags 'due'");
    it.switch("");
    let mut db = it.proxy.client();
    // No VDiff has compared the reverse workflow.
    db.refused(3024, "workflows tagged 'due' wait until ready or phase = 'frozen' timeout '3s'")
        .mentions("due_reverse")
        .mentions("vdiff: ");
    let members = db.rows("workflows tagged 'due' status").into_iter().map(|row| row[1].clone());
    assert_eq!(Vec::from_iter(members), ["due_reverse", "due"]);
    assert_eq!(it.streams("tags"), [""; 2], "a verb that reads has written");
}

#[test]
fn a_reader_that_vitess_halted_at_a_cutover_is_a_problem() {
    let it = Migration::copied("spanned", Plan::SMALL);
    let tables = [it.first_table(), "spanned_rest"];
    it.shop.apply(COMMERCE, &definition(tables[1], false));
    let settings = tables.map(|table| {
        let copy = format!("{table}_copy");
        let (select, create) = (format!("select * from {table}"), definition(&copy, false));
        json!({"target_table": copy, "source_expression": select, "create_ddl": create})
    });
    it.shop.run(&format!(
        "Materialize --target-keyspace commerce --workflow reader create --source-keyspace commerce
         --tablet-types primary --table-settings «{}»",
        json!(settings)
    ));
    let reader = |columns| it.shop.tablet(100).streams("reader", columns).concat();
    eventually("it has copied", || reader("state, pos <> '', time_heartbeat > 0") == "Running|1|1");
    it.switch("");
    eventually("Vitess halts it", || reader("message").contains("tables were partially matched"));
    let kinds = "select kind from vrproxy.problems where workflow = 'reader'";
    assert_eq!(it.proxy.client().column(kinds), ["halted"]);
}

#[test]
fn the_way_back_needs_a_tablet_to_read_from() {
    let mut it = Migration::ready("stranded", Plan::SMALL);
    it.assert_catches(NO_TABLET_FOR_WAY_BACK, "way back");
    it.assert_dry_run_fails("no tablets were available to stream from");
    within(Duration::ZERO, "that should be no problem", || it.problems(), Vec::is_empty);
    it.assert_mends(NO_TABLET_FOR_WAY_BACK);
}
