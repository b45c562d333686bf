//! From a plan to a change set: which streams match, and whether each may have its new values.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use foldhash::HashMapExt;
use futures_util::future::{join_all, try_join_all};

use super::checks::{Known, new_value};
use super::plan::{Action, Plan};
use super::{Backends, Resolved, carry, named, protection, undo};
use crate::budget::{Budget, Pacer};
use crate::change::ChangeSet;
use crate::cluster::{User, WorkflowKey};
use crate::error::{Error, Result, bail, excerpt, listing};
use crate::fleet::{Access, tuning};
use crate::gather::{Caller, Gathered, Gatherer};
use crate::journal::Journal;
use crate::plan::{Route, UpdatePlan};
use crate::read::{self, Evaluator};
use crate::row::{Grid, Level, Warning};
use crate::statement::no_member;
use crate::stream::{Column, Columns, Stream};

/// With `only`, other workflows are left alone: see [`super::search`].
pub(super) async fn resolve(
    plan: &Plan<'_>,
    only: Option<&BTreeSet<WorkflowKey>>,
    Backends { shards, journal, evaluations, .. }: &Backends,
    caller: &Caller,
    budget: &Budget,
) -> Result<Resolved> {
    let Plan { action, topology, .. } = plan;
    // The gathered rows go with this attempt, and another may need the room.
    let _gathered = budget.memory.scope();
    let mut gatherer = Gatherer::new(shards, topology, caller, budget);
    let follows_tags = shards.config.monitor.carry_tags && !matches!(action, Action::Carry(_));
    gatherer.tagged = follows_tags.then(Mutex::default);
    let mut resolved = match action {
        Action::Update(plan) => {
            let evaluator = Evaluator::new(shards, evaluations, topology, caller, budget);
            let matches = find_matches(plan, &gatherer, &evaluator, journal).await?;
            let warnings = evaluator.take_warnings();
            if let Some(warning) = warnings.iter().find(|it| caller.strict && fails_strict(it)) {
                return Err(Error::from_evaluator(warning.code, "22007", &warning.message));
            }
            let known = learn(plan, &matches, &gatherer).await;
            let mut resolved =
                budget.compute(|| validate(plan, &matches, only, &caller.user, &known, budget))?;
            resolved.warnings.splice(0..0, warnings);
            resolved
        }
        Action::Undo(change) => undo::resolve(change.id, &gatherer, journal).await?,
        Action::Commit(set) => {
            protection::check_workflows(shards, topology, &set.changes(), &plan.reach()).await?;
            Resolved { set: Arc::clone(set), ..Resolved::new(Columns::default(), budget) }
        }
        Action::Carry(it) => carry::resolve(it, &gatherer, journal).await?,
    };
    if let Some(seen) = gatherer.tagged.take() {
        let seen = std::mem::take(&mut *crate::lock(&seen));
        carry::follow(&mut resolved, &seen, journal, &shards.config.monitor).await?;
        resolved.read = gatherer.contacted().answered;
    }
    if let Some(unread) = gatherer.unread_locks() {
        protection::check_blind(&resolved.set.changes(), &unread)?;
    }
    resolved.warnings.splice(0..0, gatherer.take_warnings());
    if let Some(only) = only {
        resolved.workflows.retain(|workflow| only.contains(workflow));
        resolved.to_carry.retain(|workflow| only.contains(workflow));
    }
    resolved.workflows.append(&mut resolved.set.workflows());
    // A carry may yet give the group a member.
    let is_empty = resolved.set.is_empty() && resolved.to_carry.is_empty();
    if is_empty && matches!(action, Action::Update(plan) if plan.needs_match) {
        return Err(no_member());
    }
    Ok(resolved)
}

/// What an UPDATE's WHERE and SET gave for the gathered streams.
struct Matches {
    gathered: Gathered,
    /// For each gathered stream, how the WHERE comes to it. `None` if it cannot, as the guard reads it.
    chosen: Vec<Option<Chosen>>,
    /// For each matching stream, its key and then its new values.
    rows: Grid,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Chosen {
    /// See [`UpdatePlan::names`].
    ByName,
    InGroup,
}

async fn find_matches(
    plan: &UpdatePlan,
    gatherer: &Gatherer<'_>,
    evaluator: &Evaluator<'_>,
    journal: &Journal,
) -> Result<Matches> {
    let (target, subqueries) = (&plan.read.sources[0], &plan.read.sources[1..]);
    let (gathered, others) = tokio::try_join!(
        gatherer.streams(&target.route, plan.gathered, Access::Write),
        try_join_all(subqueries.iter().map(|it| read::rows_of_source(it, gatherer, journal))),
    )?;
    named::check(plan, &gathered.streams, gatherer).await?;

    let budget = gatherer.budget;
    let relation = read::rows_of_streams(&gathered.streams, target.stream_columns(), budget)?;
    let choose = |row| {
        let chosen = if plan.names(row) { Chosen::ByName } else { Chosen::InGroup };
        target.may_select(row).then_some(chosen)
    };
    let chosen = budget.compute(|| {
        let pacer = Pacer::new(&budget.deadline);
        relation.rows().map(|row| pacer.step().map(|()| choose(row))).collect()
    })?;
    let relations = [relation].into_iter().chain(others).collect();
    let answer = read::answer(&plan.read, relations, Access::Write, gatherer, evaluator).await?;
    Ok(Matches { gathered, chosen, rows: answer.rows })
}

/// Finds out what the new values have to fit.
async fn learn<'a>(plan: &UpdatePlan, matches: &'a Matches, gatherer: &Gatherer<'a>) -> Known<'a> {
    let mut tuned = Vec::new();
    if plan.assigned.contains(&Column::Overrides) {
        tuned.extend(matches.gathered.streams.iter().map(|stream| &stream.shard));
        tuned.dedup();
    }
    let ask = async |shard: &'a Arc<_>| (&**shard, tuning::spelling(gatherer.shards, shard).await);
    let spellings = join_all(tuned.into_iter().map(ask).collect::<Vec<_>>()).await;
    Known { cells: gatherer.topology.cells.as_ref(), spellings: HashMap::from_iter(spellings) }
}

/// Checks each matching stream and each of its new values, however they were computed.
fn validate(
    plan: &UpdatePlan,
    Matches { gathered, chosen, rows }: &Matches,
    only: Option<&BTreeSet<WorkflowKey>>,
    user: &User,
    known: &Known,
    budget: &Budget,
) -> Result<Resolved> {
    plan.check_limit(rows.len())?;
    let mut by_key = foldhash::HashMap::with_capacity(rows.len());
    for (at, row) in rows.rows().enumerate() {
        let Some(key) = row.get(0).bytes() else {
            bail!(InvalidAggregate, "Invalid use of group function.");
        };
        by_key.insert(key, at);
    }
    let route = &plan.read.sources[0].route;
    let mut resolved = Resolved::new(Columns::of(&plan.assigned), budget);
    Arc::make_mut(&mut resolved.set).left_out.clone_from(&route.left_out);
    let (mut late, mut stated) = (BTreeSet::new(), BTreeSet::new());
    for (stream, chosen) in gathered.streams.iter().zip(chosen) {
        let key = stream.value(Column::StreamKey).unwrap_or_default();
        let Some(row) = by_key.remove(&key[..]).map(|at| rows.row(at)) else { continue };
        // The guard judged the WHERE as the proxy reads it. MySQL must not have read more into it.
        let Some(chosen) = *chosen else {
            let key = stream.key();
            bail!(Unbounded, "The evaluator matched stream {key}, which the WHERE does not name.");
        };
        if only.is_some_and(|only| !only.contains(&stream.workflow_key())) {
            late.insert(format!("{}.{}", stream.shard.keyspace, excerpt(&stream.workflow())));
            continue;
        }
        let mut writes = Vec::new();
        for (&column, value) in plan.assigned.iter().zip(row.cells().skip(1)) {
            let new = new_value(stream, column, value.bytes(), user, known)?;
            writes.extend(new.map(|new| (column, Some(new))));
        }
        // Setting the state that a row has already makes sure that its stream is in that state.
        if plan.restates() && writes.is_empty() && !stream.holds().any(|hold| hold.forbids(false)) {
            writes.push((Column::State, stream.get(Column::State)));
        }
        if writes.iter().any(|(column, _)| *column == Column::State) {
            stated.insert((&stream.shard.keyspace, stream.workflow()));
        }
        resolved.add(stream, plan.compared, writes, user, || chosen == Chosen::ByName)?;
    }
    // A workflow that is named needs its lock even if none of its streams matches: that may be so
    // only because another change to it is half done.
    let named = named::one_of_each(&gathered.streams).filter(|it| plan.names_workflow_of(it));
    resolved.workflows.extend(named.map(Stream::workflow_key));

    if !late.is_empty() {
        resolved.warnings.push(Warning::new(format!(
            "These workflows came to match while the statement ran, and were left alone: {}. Run it \
             again for them.",
            listing(late)
        )));
    }
    if resolved.set.is_empty() {
        resolved.warnings.push(Warning::new("No stream matches."));
    } else if !stated.is_empty() {
        resolved.warnings.extend(partly_covered(&resolved.set, &stated, gathered, route));
    }
    Ok(resolved)
}

/// Whether MySQL would fail an UPDATE for this warning, in a strict `sql_mode`.
fn fails_strict(warning: &Warning) -> bool {
    /// Truncated or invalid values, a cut GROUP_CONCAT, a result too large, a division by zero.
    const CODES: [u16; 9] = [1260, 1264, 1265, 1292, 1300, 1301, 1365, 1366, 1411];
    warning.level == Level::Warning && CODES.contains(&warning.code)
}

/// A warning for each workflow of which a change of state covers only some streams. `stated` has
/// the keyspace and name of those whose state is written: a form assigns it as it stands.
fn partly_covered(
    set: &ChangeSet,
    stated: &BTreeSet<(&String, Cow<str>)>,
    gathered: &Gathered,
    route: &Route,
) -> Vec<Warning> {
    let mut counts = BTreeMap::<_, (usize, usize)>::new();
    for stream in gathered.streams.iter().chain(&gathered.siblings) {
        let (matched, all) = counts.entry((&stream.shard.keyspace, stream.workflow())).or_default();
        *matched += usize::from(set.write_of(stream).is_some());
        *all += 1;
    }
    counts.retain(|workflow, _| stated.contains(workflow));
    let partial = counts.into_iter().filter(|(_, (matched, all))| (1..*all).contains(matched));
    let warnings = partial.map(|((keyspace, workflow), (matched, all))| {
        let unseen = route.left_out.iter().any(|shard| shard.keyspace == *keyspace);
        let least = if unseen { "at least " } else { "" };
        Warning::new(format!(
            "The state was set on {matched} of {least}{all} streams of {keyspace}.{workflow}."
        ))
    });
    warnings.collect()
}
