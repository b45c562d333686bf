//! Whether a MOVE TABLES may begin, and how it splits its tables. It refuses what Vitess would fail at
//! halfway, and what would lose rows.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;

use super::split::{Load, split};
use super::{Moving, is_new, tables_of};
use crate::cluster::WorkflowKey;
use crate::error::{Result, bail, excerpt};
use crate::operation::migration::{Migration, Portion};
use crate::operation::plan::{Checks, Plan};
use crate::operation::routes::{self, TableRoutes};
use crate::operation::saved::Task;
use crate::operation::view::{ClusterView, untold};
use crate::row::Warning;
use crate::statement::{Direction, MoveTables};
use crate::stream::{WorkflowType, tags};
use crate::workflow::Workflow;

pub(in crate::operation) async fn plan(
    group: &WorkflowKey,
    asked: &MoveTables,
    look: &ClusterView<'_>,
) -> Result<Plan> {
    let (source, target) = (&asked.source_keyspace, &group.keyspace);
    look.cx.require_visible(source)?;
    let is_known =
        |keyspace: &&String| look.topology.shards.iter().any(|it| it.keyspace == **keyspace);
    if let Some(unknown) = [source, target].into_iter().find(|it| !is_known(it)) {
        bail!(
            UnknownDatabase,
            "Unknown keyspace '{}'. vrproxy.shards lists them.",
            excerpt(unknown)
        );
    }
    let routes = TableRoutes::read(source, target, look).await?;
    let whole = Migration {
        keyspace: target.clone(),
        workflow: group.name.clone(),
        source_keyspace: source.clone(),
        sources: routes.serving(source),
        targets: routes.serving(target),
        tables: asked.tables.iter().cloned().collect(),
    };
    let mut checks = Checks::default();
    checks.add("lock", routes::rival(&routes::locks(&whole, look).await?));
    let idle = [(source, &whole.sources), (target, &whole.targets)]
        .into_iter()
        .filter(|it| it.1.is_empty());
    checks.add_for("shards", "a keyspace has none that serves", idle.map(|it| it.0));

    // A repeat goes on from the members that there are.
    let names =
        Vec::from_iter((1..=asked.parallel).map(|number| format!("{}_{number}", group.name)));
    let mut members = Box::pin(own_members(&whole, &names, look)).await?;
    let has = |table: &String| members.iter().any(|it| it.tables.binary_search(table).is_ok());
    let rest = Migration {
        tables: whole.tables.iter().filter(|it| !has(it)).cloned().collect(),
        ..whole.clone()
    };
    let free =
        Vec::from_iter(names.iter().filter(|name| !members.iter().any(|it| it.workflow == **name)));
    Box::pin(check_others(&mut checks, &whole, &names, &members, look)).await?;
    if !rest.tables.is_empty() {
        let switched =
            rest.tables.iter().filter(|it| !routes.are_unswitched(std::slice::from_ref(it)));
        checks.add_for(
            "routing",
            "these are routed away from the source, or denied there",
            switched,
        );
        let full = free.is_empty().then(|| "the group's members lack some of the tables".into());
        checks.add("name", full);
        let lists = split(&Box::pin(check_tables(&mut checks, &rest, look)).await?, free.len());
        let is_alone = members.is_empty() && lists.len() == 1;
        let name = |free: &String| if is_alone { group.name.clone() } else { free.clone() };
        members.extend(
            free.into_iter()
                .zip(lists)
                .map(|(free, tables)| Portion { workflow: name(free), tables }),
        );
    }
    if checks.are_met() && members.len() < asked.parallel {
        look.cx.warn(Warning::new(format!(
            "There are {} workflows, and not {}: tables that foreign keys join stay together, and if one \
             changes its primary vindex, each workflow needs such a table.",
            members.len(),
            asked.parallel
        )));
    }
    Ok(Plan::joint(
        &whole.clone(),
        checks,
        Task::MoveTables(Moving { of: whole, members, made: 0 }),
    ))
}

/// The workflows that the same statement has made before.
async fn own_members(
    whole: &Migration,
    names: &[String],
    look: &ClusterView<'_>,
) -> Result<Vec<Portion>> {
    let keys = names.iter().chain([&whole.workflow]).map(|name| whole.sibling(name));
    let found = look.find(&keys.collect()).await?;
    let own = |it: &Workflow| {
        let tables = tables_of(it, &whole.source_keyspace)?;
        let is_part = match it.key.name == whole.workflow {
            true => tables == whole.tables,
            false => tables.iter().all(|table| whole.tables.binary_search(table).is_ok()),
        };
        let is_member = !it.is_frozen() && (tags::has(&it.tags(), &whole.workflow) || is_new(it));
        (is_part && is_member).then(|| Portion { workflow: it.key.name.clone(), tables })
    };
    Ok(found.workflows().iter().filter_map(own).collect())
}

/// No other workflow has one of the names, the tag, or one of the tables.
async fn check_others(
    checks: &mut Checks,
    it: &Migration,
    names: &[String],
    own: &[Portion],
    look: &ClusterView<'_>,
) -> Result<()> {
    let streams = look.all_streams().await?;
    let mut others = Workflow::all(&streams, |_| true);
    others.retain(|other| !own.iter().any(|member| it.sibling(&member.workflow) == other.key));
    let name = |key: &WorkflowKey| look.cx.show(key);
    let mut keys = it.keys();
    keys.extend(names.iter().filter(|_| names.len() > 1).map(|name| it.sibling(name)));
    let promised = look.promised().await?;
    let taken =
        others.iter().map(|other| &other.key).chain(&promised).filter(|key| keys.contains(key));
    checks.add_for("name", "it is in use", BTreeSet::from_iter(taken.map(name)));
    let tagged = others.iter().filter(|other| tags::has(&other.tags(), &it.workflow));
    checks.add_for(
        "name",
        "other workflows have it as a tag",
        tagged.map(|other| name(&other.key)),
    );

    let moved = others.iter().filter_map(|other| {
        let is_near = other.key.keyspace == it.keyspace
            || (other.is_of_type(WorkflowType::MoveTables)
                && other.keyspaces().contains(&*it.source_keyspace));
        let tables = other.tables().ok().filter(|_| is_near)?;
        Some(format!(
            "{} by {}",
            it.tables.iter().find(|table| tables.contains(table))?,
            name(&other.key)
        ))
    });
    checks.add_for("other workflows", "a table is moved or written already", moved);
    Ok(())
}

/// Checks the tables on both sides, and returns what their split rests on.
async fn check_tables(
    checks: &mut Checks,
    it: &Migration,
    look: &ClusterView<'_>,
) -> Result<BTreeMap<String, Load>> {
    let (sources, targets) = (it.origin(Direction::Forward), it.destination(Direction::Forward));
    let mut loads =
        BTreeMap::from_iter(it.tables.iter().map(|name| (name.clone(), Load::default())));
    let (mut unknown, mut cascading) = (BTreeSet::new(), BTreeSet::new());
    for schema in look.schemas(&sources, &it.tables).await? {
        for (name, load) in &mut loads {
            // Vitess takes a slash for the start of a pattern, and passes over its own tables.
            match schema.get(name).filter(|_| !name.starts_with('/') && !name.starts_with("_vt_")) {
                Some(table) => {
                    cascading.extend((!table.cascading_parents.is_empty()).then(|| name.clone()));
                    load.parents.extend(table.parents.iter().cloned());
                }
                None => _ = unknown.insert(name.clone()),
            }
        }
    }
    checks.add_for(
        "tables",
        &format!("keyspace {} has none of these to move", it.source_keyspace),
        &unknown,
    );
    checks.add_for(
        "foreign key",
        "only vtctldclient MoveTables create --atomic-copy keeps the cascades into",
        cascading,
    );
    let lengths = sources
        .iter()
        .map(|shard| look.ask(shard, |asker| async move { asker.data_lengths(&it.tables).await }));
    for (name, bytes) in try_join_all(Vec::from_iter(lengths)).await?.into_iter().flatten() {
        loads.entry(name).and_modify(|load| load.bytes = load.bytes.saturating_add(bytes));
    }

    let parents = loads.values().flat_map(|load| &load.parents);
    let outside = BTreeSet::from_iter(parents.filter(|it| !loads.contains_key(*it)).cloned());
    let wanted = Vec::from_iter(it.tables.iter().chain(&outside).cloned());
    let found = look.schemas(&targets, &wanted).await?;
    let missing =
        outside.iter().filter(|name| found.iter().any(|schema| !schema.contains_key(*name)));
    checks.add_for("foreign key", "a key refers to a table that stays behind", missing);
    let filled = targets.iter().zip(&found).map(|(shard, schema)| {
        let present = Vec::from_iter(it.tables.iter().filter(|name| schema.contains_key(*name)));
        look.ask(shard, |asker| async move { asker.filled(&present).await })
    });
    let filled = try_join_all(Vec::from_iter(filled)).await?;
    checks.add_for(
        "target",
        "it has rows already in",
        BTreeSet::from_iter(filled.into_iter().flatten()),
    );

    let vtctld = &look.cx.vtctld;
    let (from, to) =
        tokio::try_join!(vtctld.sharding(&it.source_keyspace), vtctld.sharding(&it.keyspace))
            .map_err(untold("the vschemas"))?;
    let lacking =
        it.tables.iter().filter(|name| to.as_ref().is_some_and(|to| !to.contains_key(*name)));
    checks.add_for(
        "vschema",
        &format!("that of the sharded keyspace {} lacks", it.keyspace),
        lacking,
    );
    if let Some((from, to)) = from.zip(to) {
        for (name, load) in &mut loads {
            load.is_rekeyed =
                from.get(name) != to.get(name) || to.get(name).is_none_or(Vec::is_empty);
        }
    }
    Ok(loads)
}
