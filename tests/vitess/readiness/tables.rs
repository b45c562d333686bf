//! Tables, columns and streams that are missing or unfit, of which the streams' rows say nothing.

use std::time::Duration;

use super::{SOON, within};
use crate::shop::mishaps::*;
use crate::shop::{COMMERCE, CUSTOMER, Migration, Plan, by_shopper, definition};
use crate::support::eventually;

#[test]
fn a_table_that_the_target_has_lost_is_missed() {
    let mut it = Migration::copied("dropped", Plan::TWO_TABLES);
    (TABLE_DROPPED.strike)(&mut it);
    it.order("stop");
    it.order("start");
    // Vitess compares the tables that the target has, and finds no fault.
    it.vdiff("");
    assert_eq!(it.assert_blocked(TABLE_DROPPED.grace, "incomplete").vdiff, "partial");
    it.assert_problem(SOON, "incomplete");
    (TABLE_DROPPED.mend)(&mut it);
    it.verify();
    it.assert_ready();
}

#[test]
fn a_shard_that_has_lost_its_stream_is_missed() {
    let mut it = Migration::ready("halved", Plan::SMALL);
    it.assert_catches(DELETED_ON_ONE_SHARD, "incomplete");
    it.assert_problem(SOON, "incomplete");
    it.assert_dry_run_fails("mismatched shards");
}

#[test]
fn a_column_must_be_as_wide_on_the_target_as_on_the_source() {
    let mut it = Migration::ready("widened", Plan::SMALL);
    it.assert_catches(COLUMN_WIDENED, "schema");
    it.assert_problem(SOON, "schema");
    // A wider one does no harm.
    it.shop.apply(CUSTOMER, &alter(&it, "modify note varchar(200), modify amount bigint"));
    it.assert_ready();
    it.switch_safely().unwrap();
}

#[test]
fn a_cascading_key_must_not_lead_to_a_table_of_another_workflow() {
    let (parent, mut child) = ("cascade_parent", Migration::prepare("cascade", Plan::SMALL));
    let key = format!("foreign key (amount) references {parent} (amount) on delete cascade");
    child.shop.apply(COMMERCE, &definition(parent, false));
    child.shop.apply(COMMERCE, &format!("alter table {parent} add unique (amount)"));
    child.shop.apply(COMMERCE, &alter(&child, &format!("add constraint cascade_key {key}")));
    child.shop.describe(CUSTOMER, parent, by_shopper());
    let move_parent = |action: &str| {
        let _routing = child.shop.routing();
        child
            .shop
            .run(&format!("MoveTables --target-keyspace customer --workflow {parent} {action}"))
    };
    // The child cannot be created before the parent has its unique key.
    move_parent(&format!(
        "create --source-keyspace commerce --tables {parent} --defer-secondary-keys=false"
    ));
    child.create("");
    child.await_delivery();
    child.verify();
    child.assert_blocked(Duration::ZERO, "foreign key");
    child.assert_problem(SOON, "foreign key");

    move_parent("cancel --keep-data");
    for side in [COMMERCE, CUSTOMER] {
        child.shop.apply(side, &alter(&child, "drop foreign key cascade_key"));
    }
    child.proxy.restart();
    child.assert_ready();
}

#[test]
fn a_copy_that_has_stood_still_for_a_day_is_a_problem() {
    let mut it = Migration::prepare("stuck", Plan::SMALL);
    it.create("--auto-start=false");
    it.held = it.shop.admins(CUSTOMER);
    let block = format!("begin; select * from {} for update", it.first_table());
    it.held.iter_mut().for_each(|admin| _ = admin.execute(&block));
    it.order("start");
    let waiting =
        "select 1 from information_schema.processlist where info like 'insert into stuck%'";
    eventually("the copies wait", || it.shop.on(CUSTOMER, waiting).len() == 2);
    assert!(it.problems().is_empty(), "{:?}", it.problems());

    it.shop.on(
        CUSTOMER,
        "update _vt.vreplication set time_updated = time_updated - 86400,
             time_heartbeat = greatest(time_heartbeat - 86400, 0) where workflow = 'stuck'",
    );
    it.assert_problem(SOON, "lagging");
    it.assert_blocked(Duration::ZERO, "state");
    it.held.clear();
    it.await_delivery();
    within(SOON, "the problem should be gone", || it.problems(), Vec::is_empty);
}
