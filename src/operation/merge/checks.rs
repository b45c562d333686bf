//! Whether a merge may begin.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use super::{Course, Merging, Pair, decide, look};
use crate::cluster::{ShardName, WorkflowKey};
use crate::error::{Result, bail, excerpt};
use crate::fleet::shard_sql;
use crate::operation::migration::{Migration, Portion};
use crate::operation::plan::{Checks, Plan, Work};
use crate::operation::saved::Task;
use crate::operation::view::ClusterView;
use crate::row::Warning;
use crate::stream::{Column, Stream, WorkflowType, shown, source, tags};
use crate::workflow::checks::{health, history, incomplete, locks, state, throttled};
use crate::workflow::{Facts, Need, Purpose, Tables, Workflow};

/// Lag is no obstacle: the members that are ahead wait.
const FIT: Purpose = Purpose::Only(&[
    state::STATE,
    health::ERROR,
    health::HALTED_AT_DDL,
    health::HALTED,
    throttled::HELD_BACK,
    incomplete::INCOMPLETE,
    history::PENDING,
    locks::UNLOCKED,
]);

/// A plan for each member, and last that of the merge, unless the members are of no one move.
pub(in crate::operation) async fn plan(
    members: &[Workflow<'_>],
    into: &str,
    look: &ClusterView<'_>,
) -> Result<Vec<Plan>> {
    let [kept, _, ..] = members else {
        bail!(InvalidValue, "MERGE needs a group of two workflows or more, and this has one.");
    };
    for keyspace in members.iter().filter_map(Workflow::source_keyspace) {
        look.cx.require_visible(keyspace)?;
    }
    let mut owners = BTreeMap::new();
    let mut checks = Vec::from_iter(members.iter().map(|it| compare(it, kept, &mut owners)));
    let mut joint = None;
    if checks.iter().all(Checks::are_met) {
        let (assessments, facts) = look.assess(members, FIT, &[Need::Serving]).await?;
        for ((checks, member), assessment) in checks.iter_mut().zip(members).zip(&assessments) {
            checks.0.extend(Checks::of(member, FIT, assessment).0);
        }
        let task = task(members, into)?;
        let are_fit = checks.iter().all(Checks::are_met);
        let whole = Box::pin(check_whole(&task, members, are_fit, look)).await?;
        warn_of_losses(members, &facts, look);
        joint = Some(Plan::joint(&task.of.clone(), whole, Task::Merge(Box::new(task))));
    }
    let plans = members.iter().zip(checks).map(|(it, checks)| Plan::new(it, checks, Work::Served));
    Ok(plans.chain(joint).collect())
}

/// Holds a member against the one that is kept. `owners` has the tables of those before it.
fn compare(member: &Workflow, kept: &Workflow, owners: &mut BTreeMap<String, String>) -> Checks {
    let mut checks = Checks::default();
    let is_named = member.tables().is_ok_and(|it| !it.has_pattern && !it.named.is_empty());
    let wrong = match member.type_name().unwrap_or("workflow of an unknown type") {
        other if !member.is_of_type(WorkflowType::MoveTables) => {
            Some(format!("it is a {other}, and no MoveTables"))
        }
        _ if member.key.is_reverse() => Some("it is a reverse workflow".into()),
        _ if member.moves_by_shard() || member.moves_one_tenant() => {
            Some("it moves some shards or one tenant".into())
        }
        _ if !is_named => Some("its rules do not name their tables".into()),
        _ if member.key.name.contains(char::REPLACEMENT_CHARACTER) => {
            Some("its name is not UTF-8".into())
        }
        _ => None,
    };
    checks.add("type", wrong);
    if checks.are_met() && kept.is_of_type(WorkflowType::MoveTables) {
        let kept_name = excerpt(&kept.key.name);
        checks.add(
            "agreement",
            difference(member, kept).map(|it| format!("it differs from '{kept_name}' in {it}")),
        );
        let tables = member.tables().into_iter().flat_map(|it| &it.named);
        let mut shared =
            tables.filter_map(|it| Some((it, owners.insert(it.clone(), member.key.name.clone())?)));
        let shared = shared.next().map(|(table, other)| {
            format!("'{}' moves table '{}' too", excerpt(&other), excerpt(table))
        });
        checks.add("agreement", shared);
    }
    checks
}

fn difference(member: &Workflow, kept: &Workflow) -> Option<String> {
    let way =
        |it: &Workflow| format!("{} to {}", it.source_keyspace().unwrap_or("?"), it.key.keyspace);
    if way(member) != way(kept) {
        return Some(format!("its keyspaces: {}, and not {}", way(member), way(kept)));
    }
    let pairs: usize = member.links().values().map(BTreeSet::len).sum();
    if member.links() != kept.links() || member.streams.len() != pairs {
        return Some("the shards that its streams join".into());
    }
    let (models, tables) = (by_pair(kept), member.tables().ok().map(|it| &it.named));
    by_pair(member).into_iter().find_map(|(pair, stream)| {
        let (model, own) = (models.get(&pair)?, stream.bytes(Column::Source));
        if Tables::of(own).as_ref().map(|it| &it.named) != tables {
            return Some("that its own streams have different tables".into());
        }
        if stream.bytes(Column::WorkflowSubType) != model.bytes(Column::WorkflowSubType) {
            return Some(Column::WorkflowSubType.to_string());
        }
        let options = (options(stream) != options(model)).then(|| Column::Options.to_string());
        options.or_else(|| source::difference(own, model.bytes(Column::Source)))
    })
}

/// Without the overrides, on which members need not agree.
fn options(stream: &Stream) -> serde_json::Map<String, serde_json::Value> {
    let mut all: serde_json::Map<_, _> =
        serde_json::from_slice(stream.bytes(Column::Options)).unwrap_or_default();
    all.remove("config");
    all
}

/// By their target and their source.
fn by_pair<'a>(workflow: &Workflow<'a>) -> BTreeMap<(ShardName, ShardName), &'a Stream> {
    let entry = |it: &&'a Stream| Some(((it.shard.name(), it.source_shard()?), *it));
    workflow.streams.iter().filter_map(entry).collect()
}

/// The members agree.
fn task(members: &[Workflow<'_>], into: &str) -> Result<Merging> {
    let (mut portions, mut pairs) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for member in members {
        let Migration { workflow, tables, .. } = Migration::of(member)?;
        portions.push(Portion { workflow, tables });
        by_pair(member)
            .into_iter()
            .for_each(|(pair, it)| pairs.entry(pair).or_default().push(it.id));
    }
    let mut tables = Vec::from_iter(portions.iter().flat_map(|it| it.tables.clone()));
    tables.sort();
    let of = Migration { workflow: into.into(), tables, ..Migration::of(&members[0])? };
    let pair = |((target, source), ids): ((ShardName, ShardName), _)| Pair {
        target: target.shard,
        source: source.shard,
        ids,
    };
    Ok(Merging {
        of,
        members: portions,
        pairs: pairs.into_iter().map(pair).collect(),
        course: Course::Forward,
    })
}

async fn check_whole(
    task: &Merging,
    members: &[Workflow<'_>],
    are_fit: bool,
    look: &ClusterView<'_>,
) -> Result<Checks> {
    let (mut checks, new_keys) = (Checks::default(), task.of.keys());
    let reverses = BTreeSet::from_iter(members.iter().filter_map(Workflow::partner));
    let found = look.find(&(&new_keys | &reverses)).await?;
    let (taken, reverses): (Vec<_>, Vec<_>) =
        found.workflows().into_iter().map(|it| it.key).partition(|it| new_keys.contains(it));
    let promised = look.promised().await?;
    let taken =
        BTreeSet::from_iter(taken.iter().chain(promised.iter().filter(|it| new_keys.contains(it))));
    let full = |it: &WorkflowKey| look.cx.show(it);
    checks.add_for("name", "it has to be new, and is in use", taken.into_iter().map(full));
    checks.add_for("traffic", "a member has a reverse workflow", reverses.iter().map(full));

    let all_tags = tags::union(members.iter().map(Workflow::tags));
    let too_long =
        format!("together the members' tags are longer than {} bytes", tags::LONGEST_LIST);
    checks.add("tags", (all_tags.len() > tags::LONGEST_LIST).then_some(too_long));
    if !are_fit || !checks.are_met() {
        return Ok(checks);
    }

    // A parked stream's deletion would take their definitions along.
    let reads = look.reads(&task.workflows());
    let left =
        look.gatherer().sidecar_rows("indexes left", &reads, shard_sql::indexes_left).await?;
    let left = left
        .iter()
        .flat_map(|rows| rows.rows().map(|row| shown(row.get(0).bytes().unwrap_or_default())));
    checks.add_for("indexes", "some are yet to be built", BTreeSet::from_iter(left));

    let scene = look::scene(task, look).await?;
    if let Some(silence) = &scene.silence {
        bail!(Unreachable, "MERGE cannot be checked: {silence}.");
    }
    checks.add("lock", scene.locks.first().map(ToString::to_string));
    let unfitness = scene.pairs.iter().find_map(|pair| decide::unfitness(pair, task));
    checks.add("members", scene.obstacle.clone().or(unfitness));
    checks.add("position", look::errant_gtid(task, &scene, look).await?);
    Ok(checks)
}

/// What the members have, and the merged workflow will not.
fn warn_of_losses(members: &[Workflow<'_>], facts: &Facts, look: &ClusterView<'_>) {
    let (kept, name) = (&members[0], |it: &Workflow| excerpt(&it.key.name));
    for column in [Column::Cell, Column::TabletTypes, Column::Overrides] {
        let values =
            |it: &Workflow| BTreeSet::from_iter(it.streams.iter().map(|it| it.get(column)));
        if let Some(other) = members.iter().find(|it| values(it) != values(kept)) {
            look.cx.warn(Warning::new(format!(
                "'{}' and '{}' differ in {column}. The merged workflow has the first one's.",
                name(kept),
                name(other)
            )));
        }
    }
    let cells = facts.serving.get(&kept.key.keyspace).into_iter().flatten();
    let has_rule = |it: &&Workflow| {
        cells.clone().any(|cell| cell.throttler.rule(&it.key.name, SystemTime::now()).is_some())
    };
    for member in members.iter().filter(has_rule) {
        let text = format!(
            "The throttler's rule for '{}' does not pass to the merged workflow.",
            name(member)
        );
        look.cx.warn(Warning::new(text));
    }
}
