//! Looks at a move. A shard that does not answer costs only its own part, since an outage has to be
//! mended without it.

use std::collections::{BTreeMap, BTreeSet};

use super::complete::{Remains, old_name};
use super::scene::{Scene, Side, StreamState, cutover_id};
use super::{Migration, Switching};
use crate::cluster::ShardName;
use crate::error::{Result, bail, excerpt};
use crate::fleet::{Filter, ShardFaults, ShardRead, shard_sql};
use crate::operation::routes::{Share, TableRoutes, locks, no_cell};
use crate::operation::view::{ClusterView, gap, untold};
use crate::statement::Direction;
use crate::stream::{Column, Columns, Protection, Stream};
use crate::workflow::VitessLock;
use crate::workflow::facts::Fact;

/// Where traffic goes.
struct Routes {
    switched: [Share; 3],
    has_rules: bool,
    closed: BTreeSet<ShardName>,
}

pub(super) async fn of_switch(task: &Switching, look: &ClusterView<'_>) -> Result<Scene> {
    scene(&task.of, task.cutover_id.map(|id| (task.direction, id)), look).await
}

/// `known_id` stands in for a cutover's id if its leader cannot be read.
pub(super) async fn scene(
    it: &Migration,
    known_id: Option<(Direction, i64)>,
    look: &ClusterView<'_>,
) -> Result<Scene> {
    let mut all = locks(it, look).await?;
    let (routes, (streams, faults)) = tokio::try_join!(routes(it, look), streams(it, look))?;
    let side = |direction| {
        let known_id = known_id.filter(|(known, _)| *known == direction).map(|(_, id)| id);
        side(it, direction, &routes, (&streams, &faults), known_id, look)
    };
    let (forward, back) = tokio::try_join!(side(Direction::Forward), side(Direction::Back))?;
    for lock in locks(it, look).await? {
        if !all.iter().any(|earlier| earlier.lease == lock.lease) {
            all.push(lock);
        }
    }
    let keys = it.keys();
    let is_own = |lock: &VitessLock| keys.iter().any(|key| lock.holds(key));
    let (locks, other_locks): (Vec<_>, Vec<_>) = all.into_iter().partition(is_own);
    Ok(Scene {
        switched: routes.switched,
        has_rules: routes.has_rules,
        forward,
        back,
        locks,
        other_locks,
    })
}

async fn routes(it: &Migration, look: &ClusterView<'_>) -> Result<Routes> {
    let (vtctld, mut closed) = (&look.cx.vtctld, BTreeSet::new());
    if it.is_reshard() {
        let cells = vtctld.serving(&it.keyspace).await.map_err(untold("the serving shards"))?;
        cells.first().ok_or_else(|| no_cell(&it.keyspace))?;
        let name =
            |shard: &String| ShardName { keyspace: it.keyspace.clone(), shard: shard.clone() };
        closed.extend(cells.iter().flat_map(|cell| &cell.closed).map(name));
        let switched =
            [0, 1, 2].map(|ty| {
                Share::of(cells.iter().flat_map(|cell| {
                    it.sources.iter().map(move |old| !cell.shards[ty].contains(old))
                }))
            });
        return Ok(Routes { switched, has_rules: false, closed });
    }
    let routes = TableRoutes::read(&it.source_keyspace, &it.keyspace, look).await?;
    closed.extend(routes.denying(&it.tables).cloned());
    let rules = routes.rules(&it.tables);
    if rules.iter().flatten().flatten().any(|to| ![&it.keyspace, &it.source_keyspace].contains(to))
    {
        bail!(Protected, "A table of '{}' is routed to a third keyspace.", excerpt(&it.workflow));
    }
    let has_rules = rules.iter().flatten().any(Option::is_some);
    let switched =
        rules.map(|rules| Share::of(rules.into_iter().map(|to| to == Some(&it.keyspace))));
    Ok(Routes { switched, has_rules, closed })
}

/// The streams of both workflows. A Reshard's cutover stops all others on its shards too.
async fn streams(it: &Migration, look: &ClusterView<'_>) -> Result<(Vec<Stream>, ShardFaults)> {
    let names = it.shards();
    let mut reads = look.reads(&it.keys());
    reads.retain(|read| names.contains(&read.shard.name()));
    if it.is_reshard() {
        reads.iter_mut().for_each(|read| read.filter = Filter::default());
    }
    look.survey(&reads, Columns::of(&[Column::Workflow, Column::Status, Column::Protected])).await
}

async fn side(
    it: &Migration,
    direction: Direction,
    routes: &Routes,
    (streams, faults): (&[Stream], &ShardFaults),
    known_id: Option<i64>,
    look: &ClusterView<'_>,
) -> Result<Side> {
    let (leader, follower, origin) =
        (it.key(direction), it.key(direction.opposite()), it.origin(direction));
    let is_closed = origin.iter().any(|shard| routes.closed.contains(shard));
    let answered = it.destination(direction).iter().try_for_each(|name| {
        let shard = look.shard(name)?;
        faults
            .0
            .iter()
            .find(|(silent, _)| silent == shard)
            .map_or(Ok(()), |(_, it)| Err(gap(shard, it)))
    });
    let row = |it: &Stream| StreamState {
        key: it.key(),
        is_frozen: it.is_frozen(),
        is_stopped: it.is_stopped(),
        is_well: it.is_live() && !it.is_failing(),
    };
    let rows = answered
        .map(|()| Vec::from_iter(streams.iter().filter(|it| it.workflow_key() == leader).map(row)));
    let id = match &rows {
        Ok(rows) => Ok((!rows.is_empty()).then(|| cutover_id(&leader.keyspace, rows))),
        Err(gap) => known_id.map(Some).ok_or_else(|| gap.clone()),
    };
    let is_committed = match &id {
        Ok(Some(id)) => is_journalled(*id, &origin, look).await?,
        Ok(None) => Ok(false),
        Err(gap) => Err(gap.clone()),
    };
    let is_halted = |stream: &&Stream| {
        let is_migrated = it.is_reshard()
            && origin.contains(&stream.shard.name())
            && stream.workflow_key() != follower;
        match Protection::of(stream) {
            Some(Protection::Cutover) => is_migrated || stream.workflow_key() == leader,
            // With an open origin, that is more likely a VDiff's.
            Some(Protection::StopPosition) => is_migrated && is_closed,
            _ => false,
        }
    };
    let halted = streams.iter().filter(is_halted).map(Stream::key).collect();
    Ok(Side { is_closed, streams: rows, id: id.ok().flatten(), is_committed, halted })
}

/// Whether any of these shards has a cutover's row in its `resharding_journal`.
async fn is_journalled(
    id: i64,
    shards: &[ShardName],
    look: &ClusterView<'_>,
) -> Result<Fact<bool>> {
    let read = |name| Ok(ShardRead { shard: look.shard(name)?.clone(), filter: Filter::ids([id]) });
    let reads = match shards.iter().map(read).collect::<Fact<Vec<_>>>() {
        Ok(reads) => reads,
        Err(gap) => return Ok(Err(gap)),
    };
    let answers = look.gatherer().sidecar_answers("cutovers", &reads, shard_sql::cutovers).await?;
    if answers.iter().flatten().any(|answer| answer.rows.rows().next().is_some()) {
        return Ok(Ok(true));
    }
    let silent = reads
        .iter()
        .zip(&answers)
        .find_map(|(read, it)| Some(gap(&read.shard, it.as_ref().err()?)));
    Ok(silent.map_or(Ok(false), Err))
}

/// What a completion has yet to remove of the source.
pub(super) async fn remains(it: &Migration, look: &ClusterView<'_>) -> Result<Remains> {
    if it.is_reshard() {
        let records =
            look.cx.vtctld.records(&it.keyspace).await.map_err(untold("the shards' records"))?;
        let left = Share::of(it.sources.iter().map(|shard| records.contains_key(shard)));
        return Ok(Remains { left, in_the_way: BTreeMap::new(), renamed: Vec::new() });
    }
    let wanted =
        Vec::from_iter(it.tables.iter().flat_map(|table| [table.clone(), old_name(table)]));
    let (mut present, mut in_the_way, mut renamed) = (Vec::new(), BTreeMap::new(), Vec::new());
    for name in it.origin(Direction::Forward) {
        let schema = look.schema(&name, &wanted).await?;
        for table in &it.tables {
            present.push(schema.contains_key(table));
            match (schema.contains_key(table), schema.contains_key(&old_name(table))) {
                (true, true) => _ = in_the_way.insert(old_name(table), name.clone()),
                (false, true) => renamed.push((name.clone(), table.clone())),
                (_, false) => {}
            }
        }
    }
    Ok(Remains { left: Share::of(present), in_the_way, renamed })
}
