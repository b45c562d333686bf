//! Processes that die or fall silent, and servers that lose what a workflow needs.

use std::time::Duration;

use super::within;
use crate::shop::mishaps::*;
use crate::shop::{Migration, Plan};
use crate::support::{PATIENCE, Relay};

#[test]
fn a_stream_whose_binary_logs_are_gone_is_never_ready() {
    let mut it = Migration::ready("purged", Plan::ALONE);
    (BINARY_LOGS_PURGED.strike)(&mut it);
    it.proxy.client().refused(3024, &it.statement("wait until ready timeout '5s'"));
    let problem = it.assert_problem(Duration::from_secs(20), "error");
    assert!(problem.detail.contains("binary logs"), "{problem:?}");
    it.assert_blocked(Duration::ZERO, "error");
}

#[test]
fn a_switch_that_died_with_the_source_closed_is_an_outage() {
    let mut it = Migration::copied("closed", Plan::ALONE);
    (VTCTLD_KILLED_IN_SWITCH.strike)(&mut it);
    it.assert_problem(Duration::from_secs(30), "writes refused");
    it.assert_blocked(Duration::ZERO, "writes refused");
    assert!(it.application.write(it.first_table()).unwrap_err().contains("denied tables"));

    (VTCTLD_KILLED_IN_SWITCH.mend)(&mut it);
    it.await_delivery();
    within(PATIENCE, "the problem should be gone", || it.problems(), Vec::is_empty);
}

#[test]
fn a_target_whose_tablet_is_dead_is_an_error() {
    let mut it = Migration::ready("orphaned", Plan::ALONE);
    (TARGET_TABLET_KILLED.strike)(&mut it);
    assert!(!it.progress().ready);
    it.assert_problem(Duration::from_secs(20), "error");
    it.assert_blocked(Duration::ZERO, "tablets");
    it.assert_mends(TARGET_TABLET_KILLED);
}

#[test]
fn a_dead_replica_keeps_it_from_being_ready() {
    let mut it = Migration::ready("unrefreshed", Plan::ALONE);
    it.assert_catches(REPLICA_KILLED, "tablets");
    it.assert_dry_run_fails("could not refresh all of the tablets");
    it.assert_mends(REPLICA_KILLED);
}

#[test]
fn the_way_back_needs_its_privileges() {
    let mut it = Migration::ready("forbidden", Plan::ALONE);
    it.assert_catches(NO_PRIVILEGE_FOR_WAY_BACK, "way back");
    it.assert_dry_run_fails("permission");
    it.assert_mends(NO_PRIVILEGE_FOR_WAY_BACK);
}

#[test]
fn what_a_silent_vtctld_would_tell_is_unchecked() {
    let mut it = Migration::copied("silent", Plan::SMALL);
    let relay = Relay::to(it.shop.vtctld());
    let config = it.shop.config().set("vitess.vtctld", relay.address().to_string());
    it.proxy = config.unset("limits.shard_timeout").unset("limits.lock_timeout").start();
    it.verify();
    for silence in [Relay::cut, Relay::hang] {
        it.assert_ready();
        silence(&relay);
        let progress = it.progress();
        // It is 1 for a moment when another test switches the keyspace's throttler on.
        assert!(!progress.ready && progress.throttled != "0", "{progress:?}");
        assert!(progress.blockers.contains("throttled: unchecked"), "{progress:?}");
        it.assert_problem(Duration::ZERO, "unchecked");
        relay.heal();
    }
    it.assert_ready();
}
