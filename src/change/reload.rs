//! Has a tablet pick up what is stored. It builds a stream's controller from the row once, and
//! never looks again: without this, a row could say Stopped while its stream runs on.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::journal::Turn;
use super::{Progress, StreamChange, Writer};
use crate::config::ShardSpec;
use crate::fleet::{Fault, Intention};
use crate::plan::{Filter, ShardRead};
use crate::reply::Warning;
use crate::sql;
use crate::stream::{Column, Columns, Protection, UNPROTECTED, shown, values};

impl Writer {
    /// Reloads those of a shard's streams that wait for it, with no row lock held, and reads them
    /// back. Each one that is then as the change wants it counts as applied.
    pub(super) async fn reload(
        &self,
        shard: &Arc<ShardSpec>,
        part: &mut [StreamChange],
        turn: &Turn,
    ) -> Result<Vec<Warning>, Fault> {
        let due = part.iter_mut().filter(|change| change.progress == Progress::NotReloaded);
        let due: Vec<_> = due.collect();
        if due.is_empty() {
            return Ok(Vec::new());
        }
        let called = self.call_tablet(shard, &due, turn).await;
        called.inspect_err(|fault| self.shards.report(shard, fault))?;

        let read =
            ShardRead { shard: shard.clone(), filter: Filter::ids(due.iter().map(|it| it.key.id)) };
        let columns = Columns::of(&[Column::State, Column::Protected]);
        let streams = self.shards.streams(&read, columns, Intention::Read, &|_| Ok(())).await?;
        let (mut warnings, mut fault) = (Vec::new(), None);
        for change in due {
            let key = &change.key;
            let stream =
                streams.binary_search_by_key(&key.id, |it| it.id).ok().map(|at| &streams[at]);
            let Some(stream) = stream.filter(|it| it.get(Column::Workflow) == change.workflow)
            else {
                warnings.push(Warning::new(format!("Stream {key} was removed meanwhile.")));
                change.progress = Progress::Overtaken;
                continue;
            };
            let state = stream.bytes(Column::State);
            if let Some(protection) = Protection::of(stream) {
                fault =
                    Some(format!("Vitess has taken stream {key} in hand ({})", protection.name()));
            } else if change.stops() && values::is_live(state) {
                fault = Some(format!("stream {key} was started again meanwhile"));
            } else {
                change.progress = Progress::Applied;
                if change.sets_state() && !change.stops() && !values::is_live(state) {
                    let (state, message) = (shown(state), shown(stream.bytes(Column::Message)));
                    warnings
                        .push(Warning::new(format!("Stream {key} is {state} again: {message}")));
                }
            }
        }
        fault.map_or(Ok(warnings), |cause| Err(Fault::NotReloaded(cause)))
    }

    async fn call_tablet(
        &self,
        shard: &ShardSpec,
        due: &[&mut StreamChange],
        turn: &Turn,
    ) -> Result<(), Fault> {
        let Some(tablet) = self.shards.tablet(shard)? else { return Ok(()) };
        for statement in statements(shard, due) {
            // Out of turn, a restated stop could undo someone's later start.
            if !turn.is_held() {
                return Err(Fault::NotReloaded("the workflow's turn has lapsed".into()));
            }
            tablet
                .exec(&statement, self.shards.limits().reload_timeout)
                .await
                .map_err(Fault::Tablet)?;
        }
        Ok(())
    }
}

/// The tablet halts the streams that match, runs the UPDATE, and starts them from their rows.
///
/// A stop is restated, since a live stream may have written Running since the commit. A start is
/// not, which would override a stop by a DDL or a cutover.
fn statements(shard: &ShardSpec, due: &[&mut StreamChange]) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for change in due {
        groups.entry((change.stops(), &change.workflow)).or_default().push(change.key.id);
    }
    let statement = |((stops, workflow), ids): ((bool, &Option<bytes::Bytes>), Vec<i64>)| {
        format!(
            "update _vt.vreplication set state = {} where id in ({}) and db_name = {} \
             and workflow <=> {} and {UNPROTECTED}",
            if stops { "'Stopped'" } else { "state" },
            sql::list(ids),
            sql::bytes(shard.db_name.as_bytes()),
            workflow.as_deref().map_or("null".into(), sql::bytes),
        )
    };
    groups.into_iter().map(statement).collect()
}
