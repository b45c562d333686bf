//! A VDiff is `clean` only if it speaks for every row, as the rows are now.

use std::time::Duration;

use super::SOON;
use crate::shop::mishaps::*;
use crate::shop::{CUSTOMER, Migration, Plan};
use crate::support::eventually;

#[test]
fn a_mismatch_stands_until_its_table_is_compared_again() {
    let mut it = Migration::copied("hidden", Plan::TWO_TABLES);
    assert_eq!(it.assert_catches(MISMATCH_THEN_OTHER_TABLE, "vdiff").vdiff, "mismatch");
    it.assert_problem(Duration::ZERO, "vdiff mismatch");
    (MISMATCH_THEN_OTHER_TABLE.mend)(&mut it);
    it.vdiff(&format!("--tables {}", it.last_table()));
    it.assert_ready();
}

#[test]
fn a_run_that_leaves_rows_out_is_partial() {
    let it = Migration::copied("limited", Plan::SMALL);
    it.corrupt();
    it.vdiff("--limit 2");
    assert_eq!(it.assert_blocked(Duration::ZERO, "vdiff").vdiff, "partial");
}

#[test]
fn a_resumed_run_clears_no_mismatch() {
    let mut it = Migration::ready("resumed", Plan::SMALL);
    assert_eq!(it.assert_catches(MISMATCH_THEN_RESUMED, "vdiff").vdiff, "mismatch");
    it.assert_problem(Duration::ZERO, "vdiff mismatch");
}

#[test]
fn a_mismatch_that_a_resumed_run_finds_counts() {
    let mut it = Migration::ready("refound", Plan::SMALL);
    assert_eq!(it.assert_catches(RESUMED_FINDS_MISMATCH, "vdiff").vdiff, "mismatch");
    it.assert_problem(Duration::ZERO, "vdiff mismatch");
}

#[test]
fn a_run_from_before_a_duplicate_key_is_stale_though_it_is_resumed() {
    let mut it = Migration::copied("collided", Plan::SMALL);
    let earlier = it.vdiff("");
    it.assert_ready();
    assert_eq!(it.assert_catches(DUPLICATE_KEY, "vdiff").vdiff, "stale");
    (DUPLICATE_KEY.mend)(&mut it);
    it.resume_vdiff(&earlier);
    assert_eq!(it.assert_blocked(Duration::ZERO, "vdiff").vdiff, "stale");
    it.verify();
    it.assert_ready();
}

#[test]
fn the_run_of_a_deleted_namesake_is_stale() {
    let mut it = Migration::ready("namesake", Plan::SMALL);
    assert_eq!(it.assert_catches(NAMESAKE, "vdiff").vdiff, "stale");
    (NAMESAKE.mend)(&mut it);
    it.verify();
    it.assert_ready();
}

#[test]
fn a_run_that_can_never_begin_does_not_keep_a_workflow_from_being_stopped() {
    let it = Migration::copied("typo", Plan::SMALL);
    it.shop.run(&it.vdiff_command("create --tablet-types primary --tables typo"));
    let states = || it.shop.on(CUSTOMER, "select state from _vt.vdiff where workflow = 'typo'");
    eventually("the VDiff has failed", || states() == ["error"; 2]);
    it.order("vdiff stop");
    it.order("stop");

    // A tablet tries a failed VDiff again every 30 s, and one that runs starts the streams.
    let logged = "select count(*) from _vt.vdiff_log join _vt.vdiff on vdiff.id = vdiff_id
                  where workflow = 'typo' and state in ('pending', 'started', 'error')";
    let before = it.shop.admins(CUSTOMER).into_iter().map(|mut it| (it.value(logged), it));
    for (entries, mut admin) in Vec::from_iter(before) {
        eventually("it is over, or tried again", || {
            entries == "0" || admin.value(logged) != entries
        });
    }
    it.assert_stands_still();
    assert_eq!(it.streams("state"), ["Stopped"; 2]);
    it.assert_blocked(SOON, "state");
}
