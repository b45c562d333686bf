//! `UNDO CHANGE`: the inverse of a change, as a change set like any other.

use std::collections::HashMap;

use bytes::Bytes;

use super::Resolved;
use crate::change::{Change, ChangeStatus, Edit, Progress};
use crate::cluster::User;
use crate::error::{Result, bail, listing};
use crate::journal::Journal;
use crate::plan::Route;
use crate::read::{Access, Reader};
use crate::row::Warning;
use crate::stream::{Column, Columns, values};

/// A change that this user may know of.
pub(super) async fn find(journal: &Journal, id: u64, user: &User) -> Result<Change> {
    match journal.change(id).await? {
        Some(change) if change.is_visible_to(user) => Ok(change),
        _ => bail!(NotFound, "There is no change {id}. vrproxy.changes lists those that are kept."),
    }
}

/// All of it or none: a stream that holds a third value refuses the whole undo, since undoing the
/// others would split its workflow.
pub(super) async fn resolve(id: u64, reader: &Reader<'_>) -> Result<Resolved> {
    let change = find(reader.journal, id, reader.scope.user).await?;
    if change.status == ChangeStatus::Pending {
        bail!(LockTimeout, "Change {id} is pending; nothing changed. RETRY or ABANDON it first.");
    }
    let written: Vec<_> =
        change.streams.iter().filter(|it| it.progress != Progress::Overtaken).collect();
    let assigned: Columns =
        written.iter().flat_map(|it| it.edits.iter()).map(|it| it.column).collect();
    let mut route =
        Route::to_streams(written.iter().map(|it| it.key.clone()), &reader.topology.shards);
    let mut compared = assigned;
    if assigned != Columns::of(&[Column::Tags]) {
        compared = compared.with(Column::Protected);
        route = route.with_siblings(&reader.topology.shards);
    }
    let gathered = reader.streams(&route, compared.with(Column::Workflow), Access::Write).await?;
    let streams: HashMap<_, _> =
        gathered.streams.iter().map(|stream| (stream.key(), stream)).collect();

    let mut resolved = Resolved { assigned, ..Resolved::default() };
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
            if !edit.changes() || holds(&edit.old) || holds(&restored) {
                continue;
            } else if holds(&edit.new) {
                writes.push((edit.column, restored));
            } else {
                moved_on.push(format!("{} ({})", change.key, edit.column));
            }
        }
        resolved.add(stream, compared, writes, false, reader)?;
    }
    if !moved_on.is_empty() {
        bail!(
            Conflict,
            "Change {id} cannot be undone: {} changed again since. Nothing changed. Undo the later \
             change first, or set the old values from vrproxy.change_streams.",
            listing(moved_on)
        );
    }
    if !gone.is_empty() {
        reader.warn(Warning::new(format!("These streams no longer exist: {}.", listing(gone))));
    }
    Ok(resolved)
}

/// The old value. Of the states, operators set only Running and Stopped; a stream finds its own way
/// back to Copying or Error.
fn restored(edit: &Edit) -> Option<Bytes> {
    match (edit.column, &edit.old) {
        (Column::State, Some(state)) if values::is_live(state) => Some("Running".into()),
        (Column::State, _) => Some("Stopped".into()),
        _ => edit.old.clone(),
    }
}
