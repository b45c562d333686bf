//! The only fetcher of [`Facts`]. What cannot be had becomes a [`Gap`]: a read then has a warning, and
//! a write fails.

mod sidecar;
mod tables;
mod tablets;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;

use crate::cluster::{Rpc, ShardName, ShardSpec};
use crate::error::Result;
use crate::fleet::tables::{Asker, LONGEST_KEPT};
use crate::fleet::{Access, ShardFault};
use crate::gather::Gatherer;
use crate::journal::Journal;
use crate::lock;
use crate::stream::{Stream, WorkflowType, progress};
use crate::vitess::WorkflowService;
use crate::workflow::facts::{Fact, Gap, History, Keyed, PendingSince};
use crate::workflow::{Facts, Need, Purpose, VitessLock, Workflow};

/// How old the facts may be that cost a primary work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Age {
    Minutes,
    Seconds,
    /// The same, and nothing else is taken from another statement.
    SecondLook,
    /// Nothing is taken from another statement.
    Now,
}

impl Age {
    fn of_tables(self) -> Duration {
        match self {
            Self::Minutes => LONGEST_KEPT,
            Self::Seconds | Self::SecondLook => Duration::from_secs(10),
            Self::Now => Duration::ZERO,
        }
    }
}

/// One statement's way to the facts.
pub(crate) struct Inquiry<'a> {
    pub gatherer: &'a Gatherer<'a>,
    journal: &'a Journal,
    /// The shards that may not be contacted.
    left_out: &'a [Arc<ShardSpec>],
    /// What could not be had, each with the first cause.
    gaps: Mutex<BTreeMap<&'static str, Arc<str>>>,
    pub(super) inquirer: Inquirer,
}

/// Whom the facts are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Inquirer {
    Statement,
    /// It takes only new facts, and judges the gaps itself. Its own change, once it has one, is not in
    /// its way.
    Operation(Option<u64>),
}

/// The workflows for which each fact is needed.
#[derive(Default)]
struct Needed<'a>(BTreeMap<Need, Vec<&'a Workflow<'a>>>);

impl<'a> Needed<'a> {
    fn add(&mut self, workflow: &'a Workflow<'a>, needs: impl Iterator<Item = Need>) {
        let mut needs = BTreeSet::from_iter(needs);
        if needs.contains(&Need::Silence)
            && workflow.any(|it| it.is_live() && progress::is_quiet(it))
        {
            needs.extend([Need::Primaries, Need::Logs]);
        }
        needs.into_iter().for_each(|need| self.0.entry(need).or_default().push(workflow));
    }

    fn of(&self, need: Need) -> &[&'a Workflow<'a>] {
        self.0.get(&need).map_or(&[], Vec::as_slice)
    }

    fn keyspaces(&self, need: Need) -> BTreeSet<&'a str> {
        self.of(need).iter().flat_map(|it| it.keyspaces()).collect()
    }

    /// On either side.
    fn shards(&self, need: Need) -> BTreeSet<&'a ShardName> {
        self.of(need).iter().flat_map(|it| it.targets().into_iter().chain(it.sources())).collect()
    }
}

/// What it takes to assess these workflows for a purpose, and what is needed `besides`.
pub(super) async fn fetch(
    workflows: &[&Workflow<'_>],
    purpose: Option<Purpose>,
    besides: &[Need],
    age: Age,
    inquiry: &Inquiry<'_>,
) -> Result<Facts> {
    let (gatherer, mut wanted) = (inquiry.gatherer, Needed::default());
    gatherer.budget.compute(|| {
        for workflow in workflows {
            let needs = purpose.into_iter().flat_map(|it| it.needs(workflow));
            wanted.add(workflow, needs.chain(besides.iter().copied()));
        }
        Ok(())
    })?;
    let mut facts = Facts::new(SystemTime::now(), gatherer.scope.user.keyspaces.clone());
    let Facts { routing, serving, records, locks, journal, schemas, .. } = &mut facts;
    let wanted = &wanted;
    let of_tables = async {
        if wanted.of(Need::Routing).iter().any(|it| it.is_of_type(WorkflowType::MoveTables)) {
            *routing =
                inquiry.ask("The routing rules", |it| async move { it.routing().await }).await;
        }
        *schemas = tables::schemas(wanted, routing, age, inquiry).await;
    };
    let of_keyspaces = async {
        (*serving, *records) = tokio::join!(
            inquiry.ask_each(
                "The cells' shards and throttler rules",
                wanted.keyspaces(Need::Serving),
                |it, keyspace| async move { it.serving(&keyspace).await }
            ),
            inquiry.ask_each(
                "The shards' records",
                wanted.keyspaces(Need::Records),
                |it, keyspace| async move { it.records(&keyspace).await }
            ),
        );
    };
    let of_locks = async {
        if besides.contains(&Need::Locks) || !wanted.of(Need::Locks).is_empty() {
            *locks = inquiry.locks(Vec::from_iter(wanted.keyspaces(Need::Locks)), age).await;
        }
    };
    let of_journal = async {
        if !wanted.of(Need::Journal).is_empty() {
            *journal = inquiry.history(wanted.of(Need::Journal)).await;
        }
    };
    let (tablets, sidecars, ..) = tokio::join!(
        tablets::fetch(wanted, age, inquiry),
        sidecar::fetch(wanted, inquiry),
        of_tables,
        of_keyspaces,
        of_locks,
        of_journal
    );
    tablets.store(&mut facts);
    sidecars?.store(&mut facts);
    // Which of these are needed shows only in the schemas.
    tables::sequences(wanted, &mut facts, age, inquiry).await;
    sidecar::moves(wanted, &mut facts, inquiry).await?;

    let (rates, now) = (gatherer.shards.rates(), Instant::now());
    let copying = workflows.iter().filter(|it| it.any(Stream::is_copying));
    facts.rates = copying.map(|it| (it.key.clone(), rates.of(&it.key, now))).collect();
    inquiry.report()?;
    Ok(facts)
}

impl<'a> Inquiry<'a> {
    pub fn new(
        gatherer: &'a Gatherer<'a>,
        journal: &'a Journal,
        left_out: &'a [Arc<ShardSpec>],
    ) -> Self {
        Self { gatherer, journal, left_out, gaps: Mutex::default(), inquirer: Inquirer::Statement }
    }

    pub fn by(self, inquirer: Inquirer) -> Self {
        Self { inquirer, ..self }
    }

    /// Tells the statement of the gaps so far: see [`Gatherer::unknown`].
    pub(super) fn report(&self) -> Result<()> {
        let gaps = std::mem::take(&mut *lock(&self.gaps));
        if self.inquirer != Inquirer::Statement {
            return Ok(());
        }
        gaps.into_iter().try_for_each(|(what, cause)| self.gatherer.unknown(what, &cause))
    }

    fn gap(&self, what: &'static str, cause: &str) -> Gap {
        let cause: Arc<str> = cause.trim_end_matches('.').into();
        lock(&self.gaps).entry(what).or_insert_with(|| cause.clone());
        Gap::Unknown(cause)
    }

    /// A shard's answer as a fact.
    pub(super) fn of_shard<T>(
        &self,
        what: &'static str,
        shard: &ShardName,
        answer: Result<T, ShardFault>,
    ) -> Fact<T> {
        answer.map_err(|fault| match self.gatherer.scope.user.sees(&shard.keyspace) {
            true => self.gap(what, &format!("shard {shard} {fault}")),
            false => self.gap(what, "a shard of another keyspace does not answer"),
        })
    }

    /// A shard that may be contacted. `None` if it is certain that the cluster has no tablet in it.
    fn shard(&self, what: &'static str, name: &ShardName) -> Fact<Option<&'a Arc<ShardSpec>>> {
        let topology = self.gatherer.topology;
        match (topology.find(&name.keyspace, &name.shard), &topology.stale) {
            (Some(shard), _) if self.left_out.contains(shard) => {
                Err(Gap::Unknown(format!("shard {shard} was not read").into()))
            }
            (Some(shard), _) => Ok(Some(shard)),
            (None, Some(cause)) => Err(self.gap(what, cause)),
            // The configuration need not list a source, and may exclude its keyspace.
            (None, None)
                if !topology.is_discovered() || topology.excluded.contains(&name.keyspace) =>
            {
                Err(Gap::Unconfigured)
            }
            (None, None) => Ok(None),
        }
    }

    /// The way to a shard's own tables.
    pub(super) fn asker(&self, what: &'static str, name: &ShardName) -> Fact<Asker<'a>> {
        let asker = match self.shard(what, name)? {
            Some(shard) if shard.rpc == Rpc::Unconfigured => Ok(None),
            Some(shard) => Asker::new(self.gatherer.shards, shard),
            None => Err(ShardFault::NoPrimary),
        };
        self.of_shard(what, name, asker)?.ok_or(Gap::Unconfigured)
    }

    async fn ask<T, F: Future<Output = Result<T, String>>>(
        &self,
        what: &'static str,
        call: impl FnOnce(WorkflowService) -> F,
    ) -> Fact<T> {
        let Gatherer { shards, topology, .. } = *self.gatherer;
        let vtctld =
            shards.workflow_service(shards.limits().shard_timeout).ok_or(Gap::Unconfigured)?;
        match &topology.stale {
            Some(cause) => Err(self.gap(what, cause)),
            None => call(vtctld)
                .await
                .map_err(|cause| self.gap(what, &format!("vtctld does not tell ({cause})"))),
        }
    }

    async fn ask_each<T, F: Future<Output = Result<T, String>>>(
        &self,
        what: &'static str,
        keyspaces: BTreeSet<&str>,
        call: impl Fn(WorkflowService, String) -> F,
    ) -> Keyed<String, T> {
        let call = &call;
        let ask = |keyspace: String| async move {
            (keyspace.clone(), self.ask(what, |vtctld| call(vtctld, keyspace)).await)
        };
        join_all(Vec::from_iter(keyspaces.into_iter().map(str::to_owned).map(ask)))
            .await
            .into_iter()
            .collect()
    }

    async fn locks(&self, keyspaces: Vec<&str>, age: Age) -> Fact<Arc<[VitessLock]>> {
        let Gatherer { shards, topology, .. } = *self.gatherer;
        let shares = age != Age::SecondLook && self.gatherer.is_for_read();
        let locks = shards
            .locks(topology, if shares { Access::Read } else { Access::Write }, &keyspaces)
            .await;
        locks.map_err(|cause| self.gap("Vitess's locks", &cause))?.ok_or(Gap::Unconfigured)
    }

    async fn history(&self, workflows: &[&Workflow<'_>]) -> Fact<History> {
        let read = tokio::try_join!(self.journal.pending(), self.journal.stops());
        let (changes, stops) =
            read.map_err(|error| self.gap("Pending changes and restarts", error.message()))?;
        let mut pending = HashMap::new();
        for change in
            changes.iter().rev().filter(|it| self.inquirer != Inquirer::Operation(Some(it.id)))
        {
            let it = PendingSince { change: change.id, since: change.time };
            pending.extend(change.workflows.iter().map(|workflow| (workflow.clone(), it)));
        }
        let streams = workflows.iter().flat_map(|it| &it.streams);
        let stops = streams.filter_map(|it| stops.change_of(it).map(|change| (it.key(), change)));
        Ok(History { pending, stops: stops.collect() })
    }
}
