//! Reads streams from the shards, all at once.

mod caller;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

pub(crate) use self::caller::Caller;
use crate::budget::{Budget, RowCounter};
use crate::cluster::{ShardSpec, WorkflowKey};
use crate::error::{Result, bail, listing};
use crate::fleet::locks::UnreadLocks;
use crate::fleet::trip::{self, Answer, Question};
use crate::fleet::{
    self, Access, Filter, Lane, Pool, ShardFault, ShardFaults, ShardRead, Shards, Topology, streams,
};
use crate::lock;
use crate::plan::{Route, Scope};
use crate::row::{Grid, Row, Warning};
use crate::stream::{Column, Columns, Stream};
use crate::workflow::VitessLock;

/// Asks the shards on behalf of one statement, and keeps track of what they have sent.
pub(crate) struct Gatherer<'a> {
    pub shards: &'a Shards,
    pub topology: &'a Topology,
    pub scope: Scope<'a>,
    pub budget: &'a Budget,
    /// Whether a shard that does not answer is left out, with a warning.
    pub partial: bool,
    /// If this is set, every stream whose tags are read is added to it.
    pub tagged: Option<Mutex<Tagged>>,
    caller: &'a Caller,
    counter: RowCounter<'a>,
    contacted: Mutex<Contacted>,
    warnings: Mutex<Vec<Warning>>,
    unread_locks: Mutex<Option<UnreadLocks>>,
}

/// The ids of some streams, by their workflow and the name of their shard.
pub(crate) type Tagged = BTreeMap<WorkflowKey, BTreeMap<String, Vec<i64>>>;

/// The shards that a statement has asked so far.
#[derive(Clone, Default)]
pub(crate) struct Contacted {
    pub answered: Vec<Arc<ShardSpec>>,
    pub failed: Vec<Arc<ShardSpec>>,
}

impl Contacted {
    /// The shards that have answered, each once, in the order of their names.
    pub fn answered(mut self) -> Vec<Arc<ShardSpec>> {
        self.answered.sort_by(|a, b| (&a.keyspace, &a.shard).cmp(&(&b.keyspace, &b.shard)));
        self.answered.dedup();
        self.answered
    }
}

/// The streams of a [`Route`].
pub(crate) struct Gathered {
    /// In the order of their keys.
    pub streams: Vec<Stream>,
    /// The other streams of their workflows, with only what tells their protection.
    pub siblings: Vec<Stream>,
}

impl<'a> Gatherer<'a> {
    pub fn new(
        shards: &'a Shards,
        topology: &'a Topology,
        caller: &'a Caller,
        budget: &'a Budget,
    ) -> Self {
        Self {
            shards,
            scope: caller.scope(topology),
            budget,
            partial: false,
            tagged: None,
            topology,
            caller,
            counter: budget.counter(),
            contacted: Mutex::default(),
            warnings: Mutex::default(),
            unread_locks: Mutex::default(),
        }
    }

    /// Gathers these columns, with the client's own writes laid over them.
    pub async fn streams(
        &self,
        route: &Route,
        columns: Columns,
        access: Access,
    ) -> Result<Gathered> {
        let tagged = self.tagged.as_ref().filter(|_| columns.contains(Column::Tags));
        let columns = if tagged.is_some() { columns.with(Column::Workflow) } else { columns };
        self.reserve(route.reads.iter())?;
        let (protects, protection) =
            (columns.contains(Column::Protected), Columns::of(&[Column::Protected]));
        let locks =
            async { if protects { self.locks(route, access).await } else { Arc::default() } };
        // Where the statement names no workflow, only its own streams can tell which are needed.
        let (named, unnamed): (Vec<_>, Vec<_>) =
            route.siblings.iter().cloned().partition(|read| read.filter.workflows.is_some());
        self.reserve(named.iter())?;
        let admit = |row: Row| self.admit(row);
        let read = |reads, columns, access| {
            streams::read_each(self.shards, reads, columns, access, &admit)
        };
        let (own, others, locks) = tokio::join!(
            read(&route.reads, columns, access),
            read(&named, protection, Access::Read),
            locks
        );
        let mut own = self.answers(route.reads.iter().zip(own).chain(named.iter().zip(others)))?;
        let mut siblings = streams::all_in(own.split_off(route.reads.len()), &named, protection);
        let mut streams = streams::all_in(own, &route.reads, columns);

        let unnamed = narrowed(unnamed, &streams);
        if !unnamed.is_empty() {
            self.reserve(unnamed.iter())?;
            let others = read(&unnamed, protection, Access::Read).await;
            let others = self.answers(unnamed.iter().zip(others))?;
            siblings.extend(streams::all_in(others, &unnamed, protection));
        }
        if let Some(own) = &self.caller.uncommitted {
            streams.iter_mut().for_each(|stream| own.overlay(stream));
        }
        if let Some(tagged) = tagged {
            let mut tagged = lock(tagged);
            for run in streams.chunk_by(Stream::is_beside) {
                let shards = tagged.entry(run[0].workflow_key()).or_default();
                let ids = shards.entry(run[0].shard.shard.clone()).or_default();
                ids.extend(run.iter().map(|stream| stream.id));
            }
        }
        if !siblings.is_empty() {
            let known: HashSet<_> =
                streams.iter().map(|it| (Arc::as_ptr(&it.shard), it.id)).collect();
            siblings.retain(|it| !known.contains(&(Arc::as_ptr(&it.shard), it.id)));
        }
        if protects {
            let locked =
                streams.iter().filter(|_| !locks.is_empty()).map(Stream::workflow_key).collect();
            let mut holds =
                fleet::locks::holds(self.shards, self.topology, &locks, &locked, &route.left_out)
                    .await;
            holds.add_streams(streams.iter().chain(&siblings));
            holds.apply(&mut streams);
            self.warn_of_left_out(route);
            self.warn_of_denied(streams.iter().chain(&siblings));
        }
        Ok(Gathered { streams, siblings })
    }

    /// The streams of the shards that answer, and the faults of the others.
    pub async fn survey(
        &self,
        reads: &[ShardRead],
        columns: Columns,
    ) -> (Vec<Stream>, ShardFaults) {
        streams::survey(self.shards, reads, columns, Access::Read, &|row| self.admit(row)).await
    }

    /// Each shard's answer to one of the proxy's own queries, which `name` tells from the others. A
    /// shard whose Vitess is too old for the query's tables has no rows. Only the statement's own
    /// limits fail it as a whole.
    pub async fn sidecar_answers(
        &self,
        name: &'static str,
        reads: &[ShardRead],
        sql: fn(&ShardRead) -> String,
    ) -> Result<Vec<Result<Answer, ShardFault>>> {
        self.reserve(reads.iter())?;
        let admit = &|row: Row| self.admit(row);
        let ask = |read, pool: Arc<Pool>| async move {
            let (conn, rows) = match pool.query(&sql(read), admit).await {
                Err(fault) if fault.is_missing_table() => return Ok(Answer::default()),
                answer => answer?,
            };
            conn.release();
            Ok(Answer { rows: rows.into(), ..Answer::default() })
        };
        let answers = trip::ask_each(self.shards, Question::Named(name), reads, admit, ask).await;
        let own = |answer| match answer {
            Err(ShardFault::Statement(error)) => Err(error),
            answer => Ok(answer),
        };
        answers.into_iter().map(own).collect()
    }

    /// The same, where a shard that fails counts as in [`Self::answers`].
    pub async fn sidecar_rows(
        &self,
        name: &'static str,
        reads: &[ShardRead],
        sql: fn(&ShardRead) -> String,
    ) -> Result<Vec<Arc<Grid>>> {
        let answers = self.sidecar_answers(name, reads, sql).await?;
        Ok(self.answers(reads.iter().zip(answers))?.into_iter().map(|answer| answer.rows).collect())
    }

    /// Whether nothing is going to be changed on the strength of what it gathers.
    pub fn is_for_read(&self) -> bool {
        self.shards.lane == Lane::Read
    }

    /// The workflows whose tags the client's open transaction has written.
    pub fn retagged_workflows(&self) -> BTreeSet<WorkflowKey> {
        self.caller.uncommitted.iter().flat_map(|set| set.retagged_workflows()).collect()
    }

    /// Notes that some facts cannot be had. A read goes on without them, and says so. A write must
    /// not take the workflows that it would have matched for none.
    pub fn unknown(&self, what: &str, cause: &str) -> Result<()> {
        let sentence = format!("{what} are unknown: {}.", cause.trim_end_matches('.'));
        if !self.is_for_read() {
            bail!(Unreachable, "{sentence}");
        }
        self.warn(Warning { code: 1429, ..Warning::new(sentence) });
        Ok(())
    }

    pub fn contacted(&self) -> Contacted {
        lock(&self.contacted).clone()
    }

    pub fn take_warnings(&self) -> Vec<Warning> {
        std::mem::take(&mut lock(&self.warnings))
    }

    /// Counts the requests that are about to be sent.
    pub fn reserve<'r>(&self, reads: impl Iterator<Item = &'r ShardRead>) -> Result<()> {
        self.budget.memory.grow(reads.map(ShardRead::footprint).sum())
    }

    /// Counts a row that has been gathered.
    pub fn admit(&self, row: Row) -> Result<()> {
        self.counter.admit(row)
    }

    /// Each shard's rows. A shard that failed fails the statement, or has none in a partial read.
    pub fn answers<'r>(
        &self,
        answers: impl Iterator<Item = (&'r ShardRead, Result<Answer, ShardFault>)>,
    ) -> Result<Vec<Answer>> {
        let (mut parts, mut faults) = (Vec::new(), ShardFaults::default());
        for (ShardRead { shard, .. }, answer) in answers {
            self.note_contact(shard, answer.is_ok());
            parts.push(answer.unwrap_or_else(|fault| {
                if !faults.0.iter().any(|(failed, _)| failed == shard) {
                    faults.0.push((shard.clone(), fault));
                }
                Answer::default()
            }));
        }
        if !self.partial || faults.of_statement().is_some() {
            return faults.check().map(|()| parts);
        }
        for sentence in faults.sentences() {
            self.warn(Warning { code: 1429, ..Warning::new(sentence + " Its rows are missing.") });
        }
        Ok(parts)
    }

    pub fn note_contact(&self, shard: &Arc<ShardSpec>, answered: bool) {
        let contacted = &mut *lock(&self.contacted);
        if answered { &mut contacted.answered } else { &mut contacted.failed }.push(shard.clone());
    }

    /// Adds a warning once, though several tables may have met the same shard.
    pub fn warn(&self, warning: Warning) {
        let mut warnings = lock(&self.warnings);
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// Set if streams were gathered for a write, and their protection lacks Vitess's locks.
    pub fn unread_locks(&self) -> Option<UnreadLocks> {
        lock(&self.unread_locks).clone()
    }

    /// The locks that may hold a route's workflows. Where they cannot be read, there is a warning,
    /// and a write has to ask [`Self::unread_locks`].
    async fn locks(&self, route: &Route, access: Access) -> Arc<[VitessLock]> {
        if self.caller.ignores_locks {
            return Arc::default();
        }
        let keyspaces: Vec<_> =
            route.reads.iter().map(|read| read.shard.keyspace.as_str()).collect();
        let unread = match self.shards.locks(self.topology, access, &keyspaces).await {
            Ok(locks) => return locks.unwrap_or_default(),
            Err(cause) => UnreadLocks(cause),
        };
        // For a read, a stale topology's own warning is enough.
        if access == Access::Write || self.topology.stale.is_none() {
            self.warn(unread.warning());
        }
        if access == Access::Write {
            *lock(&self.unread_locks) = Some(unread);
        }
        Arc::default()
    }

    fn warn_of_denied<'s>(&self, streams: impl Iterator<Item = &'s Stream>) {
        let mut shards = BTreeMap::<_, BTreeSet<_>>::new();
        for (tables, shard) in streams.filter_map(|it| Some((it.denied.as_deref()?, &it.shard))) {
            shards.entry(tables).or_default().insert(shard.to_string());
        }
        for (tables, shards) in shards {
            self.warn(Warning::new(format!(
                "The proxy's account may not read {tables} on {}, so what Vitess has under way \
                 there was not checked: a VDiff undoes a stop, and an index build holds a reload \
                 up. Run vrproxy check.",
                listing(shards)
            )));
        }
    }

    fn warn_of_left_out(&self, route: &Route) {
        let shards =
            listing(route.left_out.iter().filter(|it| route.keyspaces.contains(&it.keyspace)));
        if !shards.is_empty() {
            self.warn(Warning::new(format!(
                "Left out, and not contacted: {shards}. Streams there keep their values, and a \
                 cutover that only they show has not been seen."
            )));
        }
    }
}

/// Reads of whole shards, cut down to the workflows of these streams.
fn narrowed(reads: Vec<ShardRead>, streams: &[Stream]) -> Vec<ShardRead> {
    if reads.is_empty() {
        return reads;
    }
    let runs = streams.chunk_by(Stream::is_beside);
    let workflows: BTreeSet<_> = runs.map(|run| run[0].workflow_key()).collect();
    if workflows.len() > Filter::LONGEST_LIST {
        return reads;
    }
    ShardRead::of_workflows(&workflows, reads.iter().map(|read| &read.shard))
}
