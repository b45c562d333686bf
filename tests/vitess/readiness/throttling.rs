//! The proxy reads the throttler's rules as the tablets do.

use std::time::Duration;

use super::{SOON, within};
use crate::shop::mishaps::*;
use crate::shop::{CUSTOMER, Migration, Plan};

#[test]
fn a_paused_workflow_is_not_ready() {
    let mut it = Migration::ready("paused", Plan::SMALL);
    assert_eq!(it.assert_catches(PAUSED, "throttled").throttled, "1");
    it.assert_problem(SOON, "throttled");
    it.assert_mends(PAUSED);
}

#[test]
fn a_vdiff_of_a_paused_workflow_is_refused() {
    let mut it = Migration::copied("hanging", Plan::SMALL);
    (PAUSED.strike)(&mut it);
    it.proxy.client().refused(1644, &it.statement("vdiff"));
    assert_eq!(
        it.shop.on(CUSTOMER, "select id from _vt.vdiff where workflow = 'hanging'"),
        [""; 0]
    );
    it.order("stop");
    assert_eq!(it.streams("state"), ["Stopped"; 2]);
}

#[test]
fn a_throttle_is_refused_where_vreplication_is_exempt() {
    let it = Migration::copied("exempt", Plan::ALONE);
    it.shop.throttler(CUSTOMER, "--throttle-app vreplication --throttle-app-exempt");
    it.proxy.client().refused(1644, &it.statement("throttle"));
    assert_eq!(rule(&it), None);

    // A rule that someone makes all the same holds nothing back.
    it.shop.throttler(CUSTOMER, "--throttle-app exempt");
    it.shop.await_throttler(CUSTOMER, "exempt", "APP_DENIED");
    it.await_delivery();
    let progress = it.progress();
    assert!(!progress.fails("throttled"), "{progress:?}");
    assert!(it.problems().is_empty(), "{:?}", it.problems());

    it.shop.throttler(CUSTOMER, "--unthrottle-app vreplication");
    await_pause(&it);
    it.assert_blocked(Duration::ZERO, "throttled");
}

#[test]
fn a_ratio_does_not_release_what_a_rule_on_all_has_paused() {
    let mut it = Migration::copied("loosened", Plan::ALONE);
    (ALL_PAUSED.strike)(&mut it);
    it.proxy.client().refused(1644, &it.statement("throttle ratio 0.5"));
    assert_eq!(rule(&it), None);
    it.assert_stands_still();
    it.assert_blocked(Duration::ZERO, "throttled");

    // A rule of its own does release it.
    it.shop.throttler(CUSTOMER, "--throttle-app loosened --throttle-app-ratio 0.1");
    it.await_delivery();
    within(SOON, "it should not be paused", || it.progress(), |it| !it.fails("throttled"));
    (ALL_PAUSED.mend)(&mut it);
    it.shop.await_throttler(CUSTOMER, "vreplication", "OK");
}

#[test]
fn unthrottle_lifts_a_rule_that_only_the_cells_have() {
    const RECORD: &str = "/vitess/global/keyspaces/customer/Keyspace";
    let mut it = Migration::copied("leftover", Plan::ALONE);
    // As after a call that removed the rule from the keyspace's record, and then failed.
    let record = it.shop.get_key(RECORD);
    (PAUSED.strike)(&mut it);
    it.shop.put_key(RECORD, record);
    assert_eq!(rule(&it), None);
    it.assert_stands_still();
    let paused = it.progress();

    assert_ne!(it.order("unthrottle")[0][2], "unchanged");
    it.await_delivery();
    assert!(paused.fails("throttled"), "{paused:?}");
    assert_eq!(it.order("unthrottle")[0][2], "unchanged");
}

/// The workflow's own rule in the keyspace's record.
fn rule(it: &Migration) -> Option<serde_json::Value> {
    let keyspace = it.shop.json("GetKeyspace customer");
    keyspace["keyspace"]["throttler_config"]["throttled_apps"].get(&it.name).cloned()
}
