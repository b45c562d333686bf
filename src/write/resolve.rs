//! From an UPDATE to a change set: which streams match, and whether each may have its new values.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;

use super::checks::{Checked, check_writable};
use super::named;
use crate::change::{ChangeSet, Intent};
use crate::cluster::{Rpc, ShardSpec, StreamKey};
use crate::error::{Error, Result, bail};
use crate::plan::{Route, UpdatePlan};
use crate::read::{Access, Gathered, Reader};
use crate::row::{Level, Warning};
use crate::stream::{Column, Columns, Stream};

/// A write, ready to be resolved.
#[derive(Clone, Copy)]
pub(crate) enum Request<'a> {
    /// With `strict`, a warning from its expressions is an error, as in MySQL.
    Update {
        plan: &'a UpdatePlan,
        strict: bool,
    },
    Undo(u64),
}

/// What a write would do to the streams as they are now.
#[derive(Default)]
pub(crate) struct Resolved {
    pub set: ChangeSet,
    /// For each shard that has a matching stream.
    pub tallies: Vec<Tally>,
    pub warnings: Vec<Warning>,
    /// The columns that it assigns.
    pub(super) assigned: Columns,
}

/// The rows of one shard that a write matched, and changed.
#[derive(Clone, Debug)]
pub(crate) struct Tally {
    pub shard: Arc<ShardSpec>,
    pub matched: u64,
    pub changed: u64,
}

impl Request<'_> {
    pub async fn resolve(self, reader: &Reader<'_>) -> Result<Resolved> {
        let resolved = match self {
            Self::Update { plan, strict } => resolve_update(plan, strict, reader).await?,
            Self::Undo(id) => super::undo::resolve(id, reader).await?,
        };
        Ok(Resolved { warnings: reader.restart(), ..resolved })
    }

    /// The workflows that it is known to concern before any stream is read.
    pub(super) async fn workflows(&self, reader: &Reader<'_>) -> Result<BTreeSet<String>> {
        Ok(match self {
            Self::Update { plan, .. } => plan.named.iter().map(|it| it.name.clone()).collect(),
            Self::Undo(id) => {
                super::undo::find(reader.journal, *id, reader.scope.user).await?.workflows()
            }
        })
    }

    /// Whether a stream is on a shard that it reads.
    pub(super) fn may_touch(&self, key: &StreamKey) -> bool {
        let Self::Update { plan, .. } = self else { return true };
        plan.read.sources[0].route.reads.iter().any(|read| key.is_on(&read.shard))
    }

    /// The shards that it must not contact.
    pub(super) fn left_out(&self) -> &[Arc<ShardSpec>] {
        match self {
            Self::Update { plan, .. } => &plan.read.sources[0].route.left_out,
            Self::Undo(_) => &[],
        }
    }
}

async fn resolve_update(plan: &UpdatePlan, strict: bool, reader: &Reader<'_>) -> Result<Resolved> {
    let (target, subqueries) = (&plan.read.sources[0], &plan.read.sources[1..]);
    // Preparing meanwhile saves a round trip. Its error waits, since a shard's says more.
    let prepare = async {
        Ok(match plan.read.shortcut {
            None => Some(reader.prepare(&plan.read, Access::Write).await),
            Some(_) => None,
        })
    };
    let (gathered, others, prepared) = tokio::try_join!(
        reader.streams(&target.route, plan.gathered, Access::Write),
        try_join_all(subqueries.iter().map(|it| reader.relation(it))),
        prepare,
    )?;
    named::check(plan, &gathered.streams, reader).await?;

    let relation = reader.relation_of(&gathered.streams, target)?;
    let within_guard: Vec<_> = relation.rows().map(|row| target.may_select(row)).collect();
    let relations = [relation].into_iter().chain(others).collect();
    let answer = match prepared {
        Some(prepared) => reader.evaluate(prepared?, &plan.read, relations).await?,
        None => reader.answer(&plan.read, relations).await?,
    };
    if let Some(warning) = reader.warnings().into_iter().find(|it| strict && fails_strict(it)) {
        return Err(Error::from_evaluator(warning.code, "22007", warning.message));
    }
    let mut matched = HashMap::with_capacity(answer.rows.len());
    for row in answer.rows.rows() {
        let Some(key) = row.get(0).bytes() else {
            bail!(InvalidAggregate, "Invalid use of group function.");
        };
        matched.insert(key, row);
    }

    let mut resolved = Resolved { assigned: Columns::of(&plan.assigned), ..Resolved::default() };
    resolved.set.left_out.clone_from(&target.route.left_out);
    let mut checked = Checked::default();
    for (stream, within_guard) in gathered.streams.iter().zip(within_guard) {
        let key = stream.value(Column::StreamKey).unwrap_or_default();
        let Some(row) = matched.remove(&key[..]) else { continue };
        // The guard judged the WHERE as the proxy reads it. MySQL must not have read more into it.
        if !within_guard {
            bail!(
                Unbounded,
                "The evaluator matched stream {}, which the WHERE does not name. Nothing changed.",
                stream.key()
            );
        }
        let mut writes = Vec::new();
        for (column, value) in plan.assigned.iter().zip(row.cells().skip(1)) {
            writes.extend(
                checked
                    .write(stream, *column, value.bytes(), reader)?
                    .map(|new| (*column, Some(new))),
            );
        }
        resolved.add(stream, plan.compared, writes, plan.restates(), reader)?;
    }
    if resolved.set.is_empty() {
        reader.warn(Warning::new("No stream matches."));
    } else if resolved.assigned.contains(Column::State) {
        resolved.warn_of_parts(&gathered, &target.route, reader);
    }
    Ok(resolved)
}

/// Whether MySQL would fail an UPDATE for this warning, in a strict `sql_mode`.
fn fails_strict(warning: &Warning) -> bool {
    /// Truncated or invalid values, a cut GROUP_CONCAT, a result too large, a division by zero.
    const CODES: [u16; 9] = [1260, 1264, 1265, 1292, 1300, 1301, 1365, 1366, 1411];
    warning.level == Level::Warning && CODES.contains(&warning.code)
}

impl Resolved {
    /// Adds a matched stream, if it may take these writes. With `restates`, it is reloaded even
    /// without any.
    pub(super) fn add(
        &mut self,
        stream: &Stream,
        compared: Columns,
        writes: Vec<(Column, Option<Bytes>)>,
        restates: bool,
        reader: &Reader,
    ) -> Result<()> {
        let mut intent = Intent::new(stream, compared);
        let changed = !writes.is_empty();
        for (column, value) in writes {
            check_writable(stream, column, reader)?;
            intent.reload |= column.needs_reload();
            intent.write(column, value);
        }
        if restates && !changed && stream.protection().is_none() {
            check_writable(stream, Column::State, reader)?;
            intent.reload = true;
            intent.write(Column::State, stream.get(Column::State));
        }
        intent.reload &= stream.shard.rpc != Rpc::NoTablet;
        // The keys of one shard share its names.
        let last = self.set.streams.keys().next_back().filter(|last| last.is_on(&stream.shard));
        let key =
            last.map_or_else(|| stream.key(), |last| StreamKey { id: stream.id, ..last.clone() });
        self.set.add(key, intent);

        if !self.tallies.last().is_some_and(|tally| Arc::ptr_eq(&tally.shard, &stream.shard)) {
            self.tallies.push(Tally { shard: stream.shard.clone(), matched: 0, changed: 0 });
        }
        if let Some(tally) = self.tallies.last_mut() {
            tally.matched += 1;
            tally.changed += u64::from(changed);
        }
        Ok(())
    }

    /// Warns where a change of state covers only some streams of a workflow.
    fn warn_of_parts(&self, gathered: &Gathered, route: &Route, reader: &Reader) {
        let mut counts = BTreeMap::<_, (usize, usize)>::new();
        for stream in gathered.streams.iter().chain(&gathered.siblings) {
            let (matched, all) =
                counts.entry((&stream.shard.keyspace, stream.workflow())).or_default();
            *matched += usize::from(self.set.streams.contains_key(&stream.key()));
            *all += 1;
        }
        for ((keyspace, workflow), (matched, all)) in counts {
            let unseen = route.left_out.iter().any(|shard| shard.keyspace == *keyspace);
            let least = if unseen { "at least " } else { "" };
            if matched > 0 && matched < all {
                reader.warn(Warning::new(format!(
                    "The state was set on {matched} of {least}{all} streams of {keyspace}.{workflow}."
                )));
            }
        }
    }
}
