//! Workflow locks, within one proxy and between several.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use futures_util::poll;

use super::super::store::BatchKind;
use super::*;

on_both![
    a_lock_is_all_or_none,
    namesakes_in_two_keyspaces_do_not_wait_for_each_other,
    any_names_and_thousands_of_them,
    locks_go_in_order_of_arrival,
    crossing_locks_exclude_each_other_without_deadlock,
    a_stop_goes_ahead_of_waiters_and_of_a_holder_that_can_start_again,
    a_lease_from_before_the_clock_was_put_back_lapses,
    a_lock_is_renewed,
    a_lapsed_lock_writes_nothing,
    a_lock_tells_of_pending_changes,
    a_lock_that_is_dropped_or_no_longer_awaited_is_released,
];

async fn try_lock(journal: &Journal, workflows: &[&str]) -> Result<WorkflowLock, Error> {
    acquire(journal, &names(workflows), Duration::ZERO).await
}

async fn number(journal: &Journal, query: &str) -> u64 {
    journal.run(BatchKind::Read, vec![query.to_owned()]).await.unwrap()[0].number(0).unwrap()
}

async fn until_tickets(journal: &Journal, count: u64) {
    let query = "SELECT COUNT(DISTINCT ticket) FROM vrproxy_turns";
    eventually(async || number(journal, query).await == count).await;
}

async fn a_lock_is_all_or_none(site: Site) {
    let (one, two) = tokio::join!(site.open(), site.open());
    let mut held = try_lock(&one, &["b", "c"]).await.unwrap();
    assert!(held.is_held() && held.covers(&names(&["b"])) && !held.covers(&names(&["a", "b"])));
    for (journal, who) in [(&one, "Another statement"), (&two, "Another proxy")] {
        let words = format!("{who} is changing workflow 'b'");
        assert_fails(try_lock(journal, &["a", "b"]).await, Kind::LockTimeout, &words);
        let waited = acquire(journal, &names(&["a", "b"]), Duration::from_millis(50)).await;
        assert_fails(waited, Kind::LockTimeout, &words);
        try_lock(journal, &["a", "B", "b "]).await.unwrap().release().await;
    }
    held.release().await;
    try_lock(&two, &["a", "b", "c"]).await.unwrap();
}

async fn namesakes_in_two_keyspaces_do_not_wait_for_each_other(site: Site) {
    let (one, two) = (site.open().await, site.open().await);
    let namesake = [WorkflowKey { keyspace: "other".into(), name: "w".into() }].into();
    let _held = lock(&one, &["w"]).await;
    for journal in [&one, &two] {
        acquire(journal, &namesake, Duration::ZERO).await.unwrap().release().await;
    }
}

async fn any_names_and_thousands_of_them(site: Site) {
    let (one, two) = (site.open().await, site.open().await);
    let odd = ["", "'; --\0\\", "😀", &"x".repeat(100_000)];
    let mut all = names(&odd);
    all.extend((0..5000).flat_map(|n| names(&[&n.to_string()])));
    let mut held = acquire(&one, &all, Duration::ZERO).await.unwrap();
    for name in odd.into_iter().chain(["4999"]) {
        assert_fails(try_lock(&two, &[name]).await, Kind::LockTimeout, "Another proxy");
    }
    assert_fails(acquire(&two, &all, Duration::ZERO).await, Kind::LockTimeout, "Another proxy");
    held.release().await;
    acquire(&two, &all, Duration::ZERO).await.unwrap();
}

async fn locks_go_in_order_of_arrival(site: Site) {
    let (one, two) = (site.open().await, site.open().await);
    let mut held = lock(&one, &["w"]).await;
    let write = async |journal| record(journal, &lock(journal, &["w"]).await).await.unwrap();
    let ids = async {
        until_tickets(&one, 2).await;
        let mut here = std::pin::pin!(join_all([write(&one), write(&one), write(&one)]));
        assert!(poll!(&mut here).is_pending());
        held.release().await;
        here.await
    };
    assert_eq!(tokio::join!(write(&two), ids), (1, vec![2, 3, 4]));
}

async fn crossing_locks_exclude_each_other_without_deadlock(site: Site) {
    let journals = [site.open().await, site.open().await];
    let busy: Arc<[AtomicBool; 3]> = Arc::default();
    let clients = (0..6).map(|client| {
        let (journal, busy) = (journals[client % 2].clone(), busy.clone());
        tokio::spawn(async move {
            for round in client..client + 10 {
                let wanted = [round % 3, (round + 1) % 3];
                let lock = lock(&journal, &wanted.map(|n| ["a", "b", "c"][n])).await;
                assert!(wanted.iter().all(|&n| !busy[n].swap(true, Ordering::SeqCst)));
                record(&journal, &lock).await.unwrap();
                wanted.iter().for_each(|&n| busy[n].store(false, Ordering::SeqCst));
            }
        })
    });
    join_all(clients).await.into_iter().for_each(Result::unwrap);
    let ids: Vec<_> = journals[0].pending().await.unwrap().iter().map(|change| change.id).collect();
    assert_eq!(ids, Vec::from_iter(1..=60));
}

async fn a_stop_goes_ahead_of_waiters_and_of_a_holder_that_can_start_again(site: Site) {
    let (one, two, three) = (site.open().await, site.open().await, site.open().await.urgent());
    let mut held = lock(&one, &["w"]).await;
    let _unyielding = lock(&one, &["x"]).await;
    let stop = async {
        until_tickets(&one, 3).await;
        let (yielded, mut stop) =
            tokio::join!(held.give_way(std::future::pending::<()>()), lock(&three, &["w"]));
        assert!(yielded.is_none() && !held.is_held());
        // Not to another stop, though.
        let other = site.open().await.urgent();
        let waited = acquire(&other, &names(&["w"]), Duration::from_millis(100)).await;
        assert_fails(waited, Kind::LockTimeout, "Another proxy");
        assert_eq!(stop.give_way(std::future::ready(7)).await, Some(7));
    };
    tokio::select! {
        _ = lock(&two, &["w", "x"]) => panic!("granted twice"),
        () = stop => {}
    }
}

async fn a_lease_from_before_the_clock_was_put_back_lapses(mut site: Site) {
    site.limits.turn_lease = Duration::from_secs(1);
    let journal = site.open().await;
    let key = super::super::lock::key(names(&["w"]).first().unwrap());
    let next_hour = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() + 3_600_000;
    site.tamper(&format!("INSERT INTO vrproxy_turns VALUES (2, {key}, 0, {next_hour})")).await;
    assert_fails(try_lock(&journal, &["w"]).await, Kind::LockTimeout, "Another proxy");
    lock(&journal, &["w"]).await;
}

async fn a_lock_is_renewed(mut site: Site) {
    site.limits.turn_lease = Duration::from_secs(5);
    let (one, two) = (site.open().await, site.open().await);
    let held = lock(&one, &["w"]).await;
    let waited = acquire(&two, &names(&["w"]), Duration::from_secs(6)).await;
    assert_fails(waited, Kind::LockTimeout, "Another proxy");
    assert!(held.is_held());
    record(&one, &held).await.unwrap();
}

async fn a_lapsed_lock_writes_nothing(mut site: Site) {
    site.limits.turn_lease = Duration::from_secs(5);
    let (one, two) = (site.open().await, site.open().await);
    let mut stale = lock(&one, &["w"]).await;
    let id = record(&one, &stale).await.unwrap();
    site.tamper("UPDATE vrproxy_turns SET expires_ms = expires_ms - 5001").await;

    assert_refused(record(&one, &stale).await, "ended this proxy's lock");
    let fresh = try_lock(&two, &["w"]).await.unwrap();
    let saved = one.save_progress(&stale, id, &tagging([Progress::Applied; 2])).await;
    assert_fails(saved, Kind::Journal, "ended this proxy's lock");
    assert_eq!(two.pending().await.unwrap().len(), 1);
    eventually(async || !stale.is_held()).await;
    stale.release().await;
    assert_eq!(record(&two, &fresh).await.unwrap(), 2);
}

async fn a_lock_tells_of_pending_changes(site: Site) {
    let (one, two) = (site.open().await, site.open().await);
    let mut held = lock(&one, &["w"]).await;
    assert!(!held.found_pending());
    let id = record(&one, &held).await.unwrap();
    assert!(lock(&two, &["other"]).await.found_pending());

    one.save_progress(&held, id, &tagging([Progress::Applied; 2])).await.unwrap();
    held.release().await;
    assert!(!held.is_held());
    assert!(!try_lock(&two, &["w"]).await.unwrap().found_pending());
}

async fn a_lock_that_is_dropped_or_no_longer_awaited_is_released(mut site: Site) {
    site.limits.turn_lease = 10 * PATIENCE;
    let (one, two) = (site.open().await, site.open().await);
    let held = lock(&one, &["w"]).await;
    tokio::select! {
        _ = lock(&one, &["w"]) => panic!("granted twice"),
        _ = lock(&two, &["w"]) => panic!("granted twice"),
        () = until_tickets(&one, 2) => drop(held),
    }
    until_tickets(&one, 0).await;
    lock(&one, &["w"]).await.release().await;
    lock(&two, &["w"]).await;
}
