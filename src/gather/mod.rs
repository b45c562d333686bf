//! Reads streams from the shards, all at once.

mod caller;
mod protection;
mod route;
mod tagged;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

pub(crate) use self::caller::Caller;
pub(crate) use self::route::Gathered;
pub(crate) use self::tagged::Tagged;
use crate::budget::{Budget, RowCounter};
use crate::cluster::{ShardSpec, WorkflowKey};
use crate::error::{Result, bail};
use crate::fleet::locks::UnreadLocks;
use crate::fleet::trip::{self, Question, ShardAnswer};
use crate::fleet::{
    Access, Lane, Pool, ShardFault, ShardFaults, ShardRead, Shards, Topology, streams,
};
use crate::lock;
use crate::plan::Scope;
use crate::row::{Grid, Row, Warning};
use crate::stream::{Columns, Holds, Stream};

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
    /// What operations have claimed, for a read to show. A write asks the journal under its lock.
    pub claims: Holds,
    caller: &'a Caller,
    counter: RowCounter<'a>,
    contacted: Mutex<Contacted>,
    warnings: Mutex<Vec<Warning>>,
    unread_locks: Mutex<Option<UnreadLocks>>,
}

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
            claims: Holds::default(),
            topology,
            caller,
            counter: budget.counter(),
            contacted: Mutex::default(),
            warnings: Mutex::default(),
            unread_locks: Mutex::default(),
        }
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
    ) -> Result<Vec<Result<ShardAnswer, ShardFault>>> {
        self.reserve(reads.iter())?;
        let admit = &|row: Row| self.admit(row);
        let ask = |read, pool: Arc<Pool>| async move {
            let (conn, rows) = match pool.query(&sql(read), admit).await {
                Err(fault) if fault.is_missing_table() => return Ok(ShardAnswer::default()),
                answer => answer?,
            };
            conn.release();
            Ok(ShardAnswer { rows: rows.into(), ..ShardAnswer::default() })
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
        answers: impl Iterator<Item = (&'r ShardRead, Result<ShardAnswer, ShardFault>)>,
    ) -> Result<Vec<ShardAnswer>> {
        let (mut parts, mut faults) = (Vec::new(), ShardFaults::default());
        for (ShardRead { shard, .. }, answer) in answers {
            self.note_contact(shard, answer.is_ok());
            parts.push(answer.unwrap_or_else(|fault| {
                if !faults.0.iter().any(|(failed, _)| failed == shard) {
                    faults.0.push((shard.clone(), fault));
                }
                ShardAnswer::default()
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
}
