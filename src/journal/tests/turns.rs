//! Turns, within one proxy and between several.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use futures_util::poll;

use super::super::store::BatchKind;
use super::*;

on_both![
    a_turn_is_all_or_none,
    any_names_and_thousands_of_them,
    turns_go_in_order_of_arrival,
    crossing_turns_exclude_each_other_without_deadlock,
    a_turn_is_renewed,
    a_lapsed_turn_writes_nothing,
    a_turn_tells_of_pending_changes_and_ends_with_its_own,
    a_turn_that_is_dropped_or_no_longer_awaited_is_released,
];

async fn try_turn(journal: &Journal, workflows: &[&str]) -> Result<Turn, Error> {
    journal.take_turn(&names(workflows), Duration::ZERO).await
}

async fn number(journal: &Journal, query: &str) -> u64 {
    journal.run(BatchKind::Read, vec![query.into()]).await.unwrap()[0].number(0).unwrap()
}

async fn until_tickets(journal: &Journal, count: u64) {
    let query = "SELECT COUNT(DISTINCT ticket) FROM vrproxy_turns";
    eventually(async || number(journal, query).await == count).await;
}

async fn a_turn_is_all_or_none(site: Site) {
    let (one, two) = tokio::join!(site.open(), site.open());
    let held = try_turn(&one, &["b", "c"]).await.unwrap();
    assert!(held.is_held() && held.covers("b") && !held.covers("a"));
    for (journal, who) in [(&one, "Another statement"), (&two, "Another proxy")] {
        let words = format!("{who} is changing workflow 'b'");
        assert_fails(try_turn(journal, &["a", "b"]).await, Kind::LockTimeout, &words);
        let waited = journal.take_turn(&names(&["a", "b"]), Duration::from_millis(50)).await;
        assert_fails(waited, Kind::LockTimeout, &words);
        try_turn(journal, &["a", "B", "b "]).await.unwrap().release().await;
    }
    held.release().await;
    try_turn(&two, &["a", "b", "c"]).await.unwrap();
}

async fn any_names_and_thousands_of_them(site: Site) {
    let (one, two) = (site.open().await, site.open().await);
    let odd = ["", "'; --\0\\", "😀", &"x".repeat(100_000)];
    let mut all = names(&odd);
    all.extend((0..5000).map(|n| n.to_string()));
    let held = one.take_turn(&all, Duration::ZERO).await.unwrap();
    for name in odd.into_iter().chain(["4999"]) {
        assert_fails(try_turn(&two, &[name]).await, Kind::LockTimeout, "Nothing changed");
    }
    assert_fails(two.take_turn(&all, Duration::ZERO).await, Kind::LockTimeout, "Another proxy");
    held.release().await;
    two.take_turn(&all, Duration::ZERO).await.unwrap();
}

async fn turns_go_in_order_of_arrival(site: Site) {
    let (one, two) = (site.open().await, site.open().await);
    let held = turn(&one, &["w"]).await;
    let write = async |journal| record(journal, &turn(journal, &["w"]).await).await.unwrap();
    let ids = async {
        until_tickets(&one, 2).await;
        let mut here = std::pin::pin!(join_all([write(&one), write(&one), write(&one)]));
        assert!(poll!(&mut here).is_pending());
        held.release().await;
        here.await
    };
    assert_eq!(tokio::join!(write(&two), ids), (1, vec![2, 3, 4]));
}

async fn crossing_turns_exclude_each_other_without_deadlock(site: Site) {
    let journals = [site.open().await, site.open().await];
    let busy: Arc<[AtomicBool; 3]> = Arc::default();
    let clients = (0..6).map(|client| {
        let (journal, busy) = (journals[client % 2].clone(), busy.clone());
        tokio::spawn(async move {
            for round in client..client + 10 {
                let wanted = [round % 3, (round + 1) % 3];
                let turn = turn(&journal, &wanted.map(|n| ["a", "b", "c"][n])).await;
                assert!(wanted.iter().all(|&n| !busy[n].swap(true, Ordering::SeqCst)));
                record(&journal, &turn).await.unwrap();
                wanted.iter().for_each(|&n| busy[n].store(false, Ordering::SeqCst));
            }
        })
    });
    join_all(clients).await.into_iter().for_each(Result::unwrap);
    let ids: Vec<_> = journals[0].pending().await.unwrap().iter().map(|change| change.id).collect();
    assert_eq!(ids, Vec::from_iter(1..=60));
}

async fn a_turn_is_renewed(mut site: Site) {
    site.limits.turn_lease = Duration::from_secs(5);
    let (one, two) = (site.open().await, site.open().await);
    let held = turn(&one, &["w"]).await;
    let waited = two.take_turn(&names(&["w"]), Duration::from_secs(6)).await;
    assert_fails(waited, Kind::LockTimeout, "Another proxy");
    assert!(held.is_held());
    record(&one, &held).await.unwrap();
}

async fn a_lapsed_turn_writes_nothing(mut site: Site) {
    site.limits.turn_lease = Duration::from_secs(5);
    let (one, two) = (site.open().await, site.open().await);
    let stale = turn(&one, &["w"]).await;
    let id = record(&one, &stale).await.unwrap();
    site.tamper("UPDATE vrproxy_turns SET expires_ms = expires_ms - 5001").await;

    assert_refused(record(&one, &stale).await, "ended this proxy's turn");
    let fresh = try_turn(&two, &["w"]).await.unwrap();
    let settled = one.settle(&stale, id, &tagging([Progress::Applied; 2])).await;
    assert_fails(settled, Kind::Journal, "ended this proxy's turn");
    let concluded = one.conclude(&stale, id, &tagging([Progress::Applied; 2])).await;
    assert_fails(concluded, Kind::Journal, "ended this proxy's turn");
    assert_eq!(two.pending().await.unwrap().len(), 1);
    eventually(async || !stale.is_held()).await;
    stale.release().await;
    assert_eq!(record(&two, &fresh).await.unwrap(), 2);
}

async fn a_turn_tells_of_pending_changes_and_ends_with_its_own(site: Site) {
    let (one, two) = (site.open().await, site.open().await);
    let held = turn(&one, &["w"]).await;
    assert!(!held.found_pending);
    let id = record(&one, &held).await.unwrap();
    assert!(turn(&two, &["other"]).await.found_pending);

    one.conclude(&held, id, &tagging([Progress::Applied; 2])).await.unwrap();
    assert!(!held.is_held());
    assert!(!try_turn(&two, &["w"]).await.unwrap().found_pending);
}

async fn a_turn_that_is_dropped_or_no_longer_awaited_is_released(mut site: Site) {
    site.limits.turn_lease = 10 * PATIENCE;
    let (one, two) = (site.open().await, site.open().await);
    let held = turn(&one, &["w"]).await;
    tokio::select! {
        _ = turn(&one, &["w"]) => panic!("granted twice"),
        _ = turn(&two, &["w"]) => panic!("granted twice"),
        () = until_tickets(&one, 2) => drop(held),
    }
    until_tickets(&one, 0).await;
    turn(&one, &["w"]).await.release().await;
    turn(&two, &["w"]).await;
}
