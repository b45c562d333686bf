//! `UNDO CHANGE`: the inverse of a change, as a change set like any other.

use std::collections::HashMap;

use bytes::Bytes;

use super::Resolved;
use super::checks::check_lasts;
use crate::change::{Change, ChangeStatus, Edit, Progress};
use crate::cluster::User;
use crate::error::{Error, Kind, Result, bail, listing};
use crate::fleet::Access;
use crate::gather::Gatherer;
use crate::journal::Journal;
use crate::plan::{Route, Scope};
use crate::row::Warning;
use crate::stream::{Column, Columns, Writable, values};

/// A change that this user may know of.
pub(super) async fn find(journal: &Journal, id: u64, user: &User) -> Result<Change> {
    match journal.change(id).await? {
        Some(change) if change.is_visible_to(user) => Ok(change),
        _ => Err(no_such_change(id)),
    }
}

pub(super) fn no_such_change(id: u64) -> Error {
    Kind::NotFound
        .error(format!("There is no change {id}. vrproxy.changes lists those that are kept."))
}

/// All of it or none: a stream that holds a third value refuses the whole undo, since undoing the
/// others would split its workflow.
pub(super) async fn resolve(
    id: u64,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
) -> Result<Resolved> {
    let Scope { user, shards, .. } = gatherer.scope;
    let change = find(journal, id, user).await?;
    if change.is_action() {
        bail!(
            NotSupported,
            "Change {id} is an action, which has no UNDO. Use THROTTLE, UNTHROTTLE, VDIFF STOP \
             or REVERSE TRAFFIC."
        );
    }
    if change.status == ChangeStatus::Pending {
        bail!(LockTimeout, "Change {id} is pending. RETRY or ABANDON it first.");
    }
    let written: Vec<_> =
        change.streams.iter().filter(|it| it.progress != Progress::Overtaken).collect();
    let assigned: Columns =
        written.iter().flat_map(|it| it.edits.iter()).map(|it| it.column).collect();
    let mut route = Route::to_streams(written.iter().map(|it| it.key.clone()), shards);
    let mut compared = assigned;
    if assigned != Columns::of(&[Column::Tags]) {
        compared = compared.with(Column::Protected);
        route = route.with_siblings(shards);
    }
    let mut columns = compared.with(Column::Workflow);
    if assigned.contains(Column::State) {
        // It says whether a start can last.
        columns = columns.with(Column::Source);
    }
    let gathered = gatherer.streams(&route, columns, Access::Write).await?;
    let streams: HashMap<_, _> =
        gathered.streams.iter().map(|stream| (stream.key(), stream)).collect();

    let mut resolved = Resolved::new(assigned, gatherer.budget);
    let (mut gone, mut moved_on) = (Vec::new(), Vec::new());
    for change in written {
        let Some(stream) =
            streams.get(&change.key).filter(|it| it.get(Column::Workflow) == change.workflow)
        else {
            gone.push(&change.key);
            continue;
        };
        let mut writes = Vec::new();
        for edit in change.edits.iter() {
            let (now, restored) = (stream.get(edit.column), restored(edit));
            let holds = |value: &Option<Bytes>| {
                values::equivalent(edit.column, now.as_deref(), value.as_deref())
            };
            if !edit.changes() {
                continue;
            } else if holds(&edit.old) || holds(&restored) {
                check_lasts(stream, edit.column, restored.as_deref())?;
            } else if holds(&edit.new) {
                writes.push((edit.column, restored));
            } else {
                moved_on.push(format!("{} ({})", change.key, edit.column));
            }
        }
        resolved.add(stream, compared, writes, user, || false)?;
    }
    if !moved_on.is_empty() {
        bail!(
            Conflict,
            "Change {id} cannot be undone: {} changed again since. Undo the later change first, \
             or set the old values from vrproxy.change_streams.",
            listing(moved_on)
        );
    }
    if !gone.is_empty() {
        resolved
            .warnings
            .push(Warning::new(format!("These streams no longer exist: {}.", listing(gone))));
    }
    Ok(resolved)
}

/// The value that undoing an edit stores.
pub(super) fn restored(edit: &Edit) -> Option<Bytes> {
    (Writable::of(edit.column)?.restore)(edit.old.clone())
}
