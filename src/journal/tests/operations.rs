//! Operations: what is stored of them, and who may store it.

use super::*;
use crate::change::{ChangeStatus, Operation, WorkflowClaim};
use crate::journal::store::BatchKind;
use crate::journal::{Checkpoint, claims};

on_both![
    an_operation_is_stored_under_its_lock_until_it_ends,
    a_version_3_operation_of_any_kind_is_read_whole
];

fn checkpoint<'a>(status: ChangeStatus, streams: &'a [StreamChange], step: &str) -> Checkpoint<'a> {
    let claim = WorkflowClaim { protection: "cutover".into(), workflows: names(&["w"]) };
    let operation = Operation {
        kind: "switch traffic".into(),
        lock: "routing".into(),
        workflows: names(&["w", "w_reverse"]),
        claim: (step == "switch writes").then_some(claim),
        step: Some(step.into()),
        detail: "é ':id".into(),
    };
    Checkpoint { status, streams, operation, saved: step.into() }
}

async fn an_operation_is_stored_under_its_lock_until_it_ends(mut site: Site) {
    site.limits.history_age = Duration::ZERO;
    let (journal, other) = (site.open().await, site.open().await);
    let (mut held, streams) =
        (lock(&journal, &["routing"]).await, [stream("k/0/1", &[], Progress::Pending)]);
    let is_claimed = async || !claims(&other.pending().await.unwrap()).is_empty();
    let first = checkpoint(ChangeStatus::Pending, &streams, "switch writes");
    let id = journal.record_operation(&held, "dba", "switch", &first).await.unwrap();
    assert_eq!(pending(&other).await[0].operation, Some(first.operation.clone()));
    assert!(is_claimed().await);

    journal
        .save_operation(&held, id, &checkpoint(ChangeStatus::Pending, &streams, "switch reads"))
        .await
        .unwrap();
    assert!(!is_claimed().await);
    held.release().await;
    assert_fails(
        journal.save_operation(&held, id, &first).await,
        Kind::Journal,
        "has ended this proxy's lock",
    );
    assert_refused(journal.record_operation(&held, "dba", "switch", &first).await, "has ended");
    assert_eq!(other.saved(id).await.unwrap(), b"switch reads");

    let held = lock(&other, &["routing"]).await;
    other
        .save_operation(&held, id, &checkpoint(ChangeStatus::Done, &streams, "carry tags"))
        .await
        .unwrap();
    other.save_operation(&held, id, &first).await.unwrap();
    assert_eq!(
        (pending(&other).await, other.saved(id).await.unwrap()),
        (vec![], b"carry tags".into())
    );
    let left = || journal.run(BatchKind::Read, vec!["SELECT 1 FROM vrproxy_operations".to_owned()]);
    eventually(async || journal.prune().await.is_ok() && left().await.unwrap().is_empty()).await;
}

/// A later release may add kinds to this format. This one has to honour their claims.
async fn a_version_3_operation_of_any_kind_is_read_whole(site: Site) {
    let journal = site.open().await;
    site.tamper(include_str!("version-3/rows.sql")).await;
    let [change] = &pending(&journal).await[..] else { panic!("one is pending") };
    let operation = change.operation.as_ref().unwrap();
    assert_eq!(
        (&*operation.kind, operation.step.as_deref(), change.workflows().len()),
        ("merge", Some("align"), 2)
    );
    assert_eq!(journal.saved(1).await.unwrap(), br#"{"anything":[1]}"#);
    let claimed = names(&["new"]).pop_first().unwrap();
    let forbids = |is_stop| journal.last_claims().forbidding(&claimed, is_stop).is_some();
    assert!(forbids(false) && !forbids(true), "a merge takes only a stop");
    let keyspaces = Some(vec!["k".into()]);
    assert!(!change.is_visible_to(&User {
        name: "k".into(),
        password: "".into(),
        role: Role::Admin,
        keyspaces
    }));

    site.tamper("UPDATE vrproxy_operations SET saved = '{}'").await;
    assert_fails(journal.saved(1).await, Kind::Journal, "does not match its checksum");

    site.tamper("UPDATE vrproxy_operations SET summary = REPLACE(summary, 'merge', 'later')").await;
    pending(&journal).await;
    assert!(forbids(true), "a claim of an unknown kind takes no stop");
}
