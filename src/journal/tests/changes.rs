//! Recording, saving progress, history and the stored format.

use std::time::SystemTime;

use super::super::store::BatchKind;
use super::*;
use crate::change::Progress::*;
use crate::change::{Change, ChangeStatus};
use crate::change::{Lineage, ShardLineage};

on_both![
    a_change_comes_back_whole,
    a_finished_change_is_never_reopened,
    history_is_chosen_by_id_and_bounded,
    a_search_reads_only_the_changes_that_it_may_find,
    pruning_spares_pending_changes_and_reuses_no_id,
    a_large_change_is_stored_compactly,
    a_version_1_journal_opens_whole,
    a_version_2_journal_opens_whole,
    a_version_2_journal_that_has_lost_a_table_is_not_upgraded,
    a_lineage_is_stored_under_its_lock_and_pruned_once_it_is_gone,
];

/// Every writable column, every progress, NULL, and bytes that are no text.
fn varied() -> Vec<StreamChange> {
    let tags = [edit(Column::Tags, Some(b"\xff\0'\"\\"), "é,😀".as_bytes())];
    let rest = [
        edit(Column::Cell, None, b"zone1"),
        edit(Column::TabletTypes, Some(b""), b"in_order:replica,primary"),
        edit(Column::State, Some(b"Stopped"), b"Stopped"),
        Edit { column: Column::Message, old: Some("error".into()), new: None },
        edit(Column::OnDdl, Some(b"IGNORE"), b"STOP"),
    ];
    vec![
        stream("commerce/0/1", &tags, Pending),
        stream("commerce/0/2", &tags, Pending),
        stream("commerce/0/3", &tags, Unknown),
        stream("customer/-80/1", &rest, NotReloaded),
        StreamChange { workflow: None, ..stream("customer/-80/2", &rest, Applied) },
        StreamChange {
            workflow: Some(Bytes::from_static(b"\xfe")),
            ..stream("customer/80-/1", &tags, Overtaken)
        },
        stream("customer/80-/2147483647", &[], Abandoned),
    ]
}

fn ids(history: &[(Change, usize)]) -> Vec<u64> {
    history.iter().map(|(change, _)| change.id).collect()
}

async fn a_change_comes_back_whole(site: Site) {
    let journal = site.open().await;
    let (user, statement) = ("o'neil\\", "update t set a = '\\''; -- é\0");
    let id = journal
        .record(&lock(&journal, &["w"]).await, user, statement, &varied(), &Lineages::new())
        .await
        .unwrap();

    let other = site.open().await;
    let change = other.change(id).await.unwrap().unwrap();
    assert_eq!((id, &*change.user, &*change.statement), (1, user, statement));
    assert_eq!((change.status, &change.streams), (ChangeStatus::Pending, &varied()));
    assert!(SystemTime::now().duration_since(change.time).unwrap() < PATIENCE);
    assert_eq!(pending(&other).await, [change]);
    assert_eq!(other.change(2).await.unwrap(), None);
    assert_eq!(other.change(u64::MAX).await.unwrap(), None);
}

async fn a_finished_change_is_never_reopened(site: Site) {
    let journal = site.open().await;
    let lock = lock(&journal, &["w"]).await;
    for (end, status) in [
        (Applied, ChangeStatus::Done),
        (Overtaken, ChangeStatus::Overtaken),
        (Abandoned, ChangeStatus::Abandoned),
    ] {
        let id = record(&journal, &lock).await.unwrap();
        journal.save_progress(&lock, id, &tagging([Applied, Unknown])).await.unwrap();
        assert_eq!(pending(&journal).await[0].streams, tagging([Applied, Unknown]));
        journal.save_progress(&lock, id, &tagging([Applied, end])).await.unwrap();
        journal.save_progress(&lock, id, &tagging([Pending, Pending])).await.unwrap();
        assert_eq!(pending(&journal).await, []);
        let change = journal.change(id).await.unwrap().unwrap();
        assert_eq!((change.status, change.streams), (status, tagging([Applied, end])));
    }
}

async fn history_is_chosen_by_id_and_bounded(mut site: Site) {
    site.limits.gathered_rows = 4;
    let journal = site.open().await;
    assert_eq!(history(&journal, all(), true).await.unwrap(), []);
    let lock = lock(&journal, &["w"]).await;
    for _ in 0..3 {
        record(&journal, &lock).await.unwrap();
    }
    let whole = history(&journal, all(), false).await.unwrap();
    assert_eq!(ids(&whole), [1, 2, 3]);
    assert_eq!((whole[0].0.streams.len(), whole[0].1), (0, 2));
    let some =
        history(&journal, Selection { ids: Some([i64::MIN, 1, 3, 9].into()), ..all() }, true)
            .await
            .unwrap();
    assert_eq!(ids(&some), [1, 3]);
    assert_eq!(some[1].0.streams, tagging([Pending; 2]));
    assert_eq!(
        history(&journal, Selection { ids: Some([].into()), ..all() }, true).await.unwrap(),
        []
    );
    assert_fails(history(&journal, all(), true).await, Kind::TooBig, "6 rows");

    site.limits.gathered_bytes = 17;
    assert_fails(
        history(&journal.with_limits(&site.limits), all(), false).await,
        Kind::TooBig,
        "18 bytes",
    );
}

async fn a_search_reads_only_the_changes_that_it_may_find(site: Site) {
    let journal = site.open().await;
    let (lock, none) = (lock(&journal, &["w"]).await, Lineages::new());
    let record = async |keys: &[&str], workflow: &'static str, progress| {
        let of_workflow =
            |it| StreamChange { workflow: Some(workflow.into()), ..stream(it, &[], progress) };
        let streams = Vec::from_iter(keys.iter().copied().map(of_workflow));
        journal.record(&lock, "dba", "update", &streams, &none).await.unwrap()
    };
    record(&["k/-80/1", "k/-80/2", "k/80-/1"], "a", Applied).await;
    record(&["k/-80/3", "k/80-/2"], "b", Applied).await;
    record(&["other/-80/2"], "b", Pending).await;
    journal.index().await.unwrap();
    record(&["k/-80/2"], "a", Applied).await;
    // Whoever reads this one fails.
    site.tamper("UPDATE vrproxy_changes SET checksum = 0 WHERE id = 2").await;

    let key = StreamKey::parse("k/-80/2").unwrap();
    let by_stream = Selection { streams: Some([key.clone()].into()), ..all() };
    let by_workflow = |name: &str| Selection { workflows: Some([name.into()].into()), ..all() };
    let by_status = Selection { statuses: Some(["pending".into(), "it's".into()].into()), ..all() };
    for _before_and_after_the_last_is_indexed in 0..2 {
        let found = history(&journal, by_stream.clone(), true).await.unwrap();
        assert_eq!((ids(&found), found[0].1), (vec![1, 4], 3));
        assert_eq!(Vec::from_iter(found[0].0.streams.iter().map(|it| &it.key)), [&key]);
        assert_eq!(ids(&history(&journal, by_workflow("a"), true).await.unwrap()), [1, 4]);
        assert_eq!(ids(&history(&journal, by_status.clone(), true).await.unwrap()), [3]);
        assert_fails(history(&journal, by_workflow("b"), true).await, Kind::Journal, "change 2");
        journal.index().await.unwrap();
    }
    // A change that was damaged before it was indexed might be about anything.
    site.tamper("DELETE FROM vrproxy_subjects").await;
    journal.index().await.unwrap();
    assert_fails(history(&journal, by_stream, true).await, Kind::Journal, "change 2");
}

async fn pruning_spares_pending_changes_and_reuses_no_id(site: Site) {
    let journal = site.open().await;
    let lock = lock(&journal, &["w"]).await;
    record(&journal, &lock).await.unwrap();
    for _ in 0..=super::super::PRUNED_AT_ONCE + 1 {
        journal
            .record(&lock, "dba", "update", &tagging([Applied; 2]), &Lineages::new())
            .await
            .unwrap();
    }
    let days = |days: u64| days * 86_400_000;
    site.tamper(&format!("UPDATE vrproxy_changes SET time_ms = time_ms - {}", days(89))).await;
    site.tamper(&format!(
        "UPDATE vrproxy_changes SET time_ms = time_ms - {} WHERE id <> 2",
        days(2)
    ))
    .await;
    journal.prune().await.unwrap();
    assert_eq!(ids(&history(&journal, all(), false).await.unwrap()), [1, 2]);
    assert_eq!(record(&journal, &lock).await.unwrap(), 204);
}

async fn a_large_change_is_stored_compactly(mut site: Site) {
    // The history counts stored bytes against this limit.
    site.limits.gathered_bytes = 5 * 16_384;
    let journal = site.open().await;
    let streams: Vec<_> = (0..16_384)
        .map(|n| format!("k/{:03}/{}", n / 128, n % 128))
        .map(|key| stream(&key, &[edit(Column::Tags, Some(b""), b"a,b")], Pending))
        .collect();
    journal
        .record(&lock(&journal, &["w"]).await, "dba", "update", &streams, &Lineages::new())
        .await
        .unwrap();
    assert!(history(&journal, all(), true).await.unwrap()[0].0.streams == streams);
}

/// `version-1/` and `version-2/` are what earlier releases stored. They are never regenerated.
async fn install(site: &Site, version: u32) {
    let tables = match &site.location {
        JournalLocation::Sqlite(_) => {
            [include_str!("version-1/sqlite.sql"), include_str!("version-2/sqlite.sql")]
        }
        JournalLocation::Mysql { .. } => {
            drop(site.open().await);
            site.tamper("DROP TABLE vrproxy_changes, vrproxy_turns, vrproxy_journal, vrproxy_workflows, vrproxy_subjects, vrproxy_operations").await;
            [include_str!("version-1/mysql.sql"), include_str!("version-2/mysql.sql")]
        }
    };
    let rows = [include_str!("version-1/rows.sql"), include_str!("version-2/rows.sql")];
    for (tables, rows) in tables.into_iter().zip(rows).take(version as usize) {
        site.tamper(tables).await;
        site.tamper(rows).await;
    }
}

async fn a_version_1_journal_opens_whole(site: Site) {
    install(&site, 1).await;
    assert_opens_whole(&site, 1, Lineages::new()).await;
}

async fn a_version_2_journal_opens_whole(site: Site) {
    install(&site, 2).await;
    let shards =
        [("-80".to_owned(), ShardLineage { tags: [(1, "a,b".into())].into(), last_id: 4 })].into();
    let lineage =
        Lineage { shards, unread: ["80-".into()].into(), seen_unfrozen: true, gone: false };
    assert_opens_whole(&site, 2, names(&["w"]).into_iter().zip([lineage]).collect()).await;
}

async fn a_version_2_journal_that_has_lost_a_table_is_not_upgraded(site: Site) {
    install(&site, 2).await;
    site.tamper("DROP TABLE vrproxy_workflows").await;
    assert_fails(site.open().await.ping().await, Kind::Journal, "is damaged");
}

async fn assert_opens_whole(site: &Site, version: u32, lineages: Lineages) {
    let (journal, other) = tokio::join!(site.open(), site.open());
    other.ping().await.unwrap();
    let stored =
        journal.run(BatchKind::Read, vec![super::super::schema::READ_VERSION.to_owned()]).await;
    assert_eq!(stored.unwrap()[0].text(0), "3");
    assert_eq!(journal.lineages(None).await.unwrap(), lineages);
    let change = |id: u64, status, streams| Change {
        id,
        time: SystemTime::UNIX_EPOCH + Duration::from_millis(1_798_188_000_000 + id),
        user: "dba".into(),
        statement: format!("statement {id}"),
        status,
        streams,
        operation: None,
    };
    let expected = [
        change(2, ChangeStatus::Done, tagging([Applied; 2])),
        change(3, ChangeStatus::Overtaken, tagging([Applied, Overtaken])),
        change(4, ChangeStatus::Abandoned, tagging([Applied, Abandoned])),
        change(5, ChangeStatus::Pending, varied()),
    ];
    let sized = expected.clone().map(|change| (change.clone(), change.streams.len()));
    assert_eq!(history(&journal, all(), true).await.unwrap(), sized);
    assert_eq!(pending(&journal).await, expected[3..]);
    // A lock of format 1 holds nobody up, and one of format 2 counts until it lapses.
    assert_eq!(acquire(&journal, &names(&["held"]), Duration::ZERO).await.is_ok(), version == 1);
    assert_eq!(record(&journal, &lock(&journal, &["w"]).await).await.unwrap(), 7);

    let held = acquire(&journal, &expected[3].unfinished_workflows(), PATIENCE).await.unwrap();
    let finished = varied().into_iter().map(|it| StreamChange { progress: Applied, ..it });
    journal.save_progress(&held, 5, &Vec::from_iter(finished)).await.unwrap();
    assert_eq!(journal.change(5).await.unwrap().unwrap().status, ChangeStatus::Done);
}

async fn a_lineage_is_stored_under_its_lock_and_pruned_once_it_is_gone(site: Site) {
    let journal = site.open().await;
    let tags = [(1, "é,'a'"), (2, ""), (3, "")].map(|(id, tags)| (id, tags.into())).into();
    let shards = [("-80".to_owned(), ShardLineage { tags, last_id: 9 })].into();
    let kept = Lineage { shards, unread: ["80-".into()].into(), seen_unfrozen: true, gone: false };
    let workflows = names(&["gone", "w"]);
    let both = workflows.iter().cloned().zip([Lineage { gone: true, ..kept.clone() }, kept]);
    let mut lineages: Lineages = both.collect();

    let mut held = acquire(&journal, &workflows, PATIENCE).await.unwrap();
    journal.record(&held, "dba", "update", &tagging([Applied; 2]), &lineages).await.unwrap();
    held.release().await;
    let emptied = workflows.iter().map(|it| (it.clone(), Lineage::default())).collect();
    assert_fails(
        journal.save_lineages(&held, &emptied).await,
        Kind::Journal,
        "ended this proxy's lock",
    );
    journal.prune().await.unwrap();
    assert_eq!(journal.lineages(Some(&workflows)).await.unwrap(), lineages);

    site.tamper("UPDATE vrproxy_workflows SET gone_ms = gone_ms - 91 * 86400000").await;
    journal.prune().await.unwrap();
    lineages.pop_first();
    assert_eq!(journal.lineages(None).await.unwrap(), lineages);
    let reverse = [WorkflowKey { keyspace: "source".into(), name: "w_reverse".into() }].into();
    assert_eq!(journal.lineages(Some(&reverse)).await.unwrap(), lineages);
}
