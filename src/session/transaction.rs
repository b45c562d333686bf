//! A client's transaction: a list of change sets, held in the proxy until COMMIT. No shard holds a
//! lock for it meanwhile, and rolling back is forgetting.

use std::sync::Arc;

use super::Variables;
use crate::budget::Reservation;
use crate::change::ChangeSet;
use crate::config::Limits;
use crate::error::{Result, bail, excerpt};
use crate::statement;

const MOST_SAVEPOINTS: usize = 4096;

/// A session's open transaction, and what is known of its next one.
#[derive(Default)]
pub(super) struct Transactions {
    pub open: Option<Transaction>,
    /// What `SET TRANSACTION` has said.
    pub next_read_only: Option<bool>,
    /// Whether `LOCK TABLES ... READ` is in force.
    pub tables_locked: bool,
}

#[derive(Default)]
pub(super) struct Transaction {
    pub read_only: bool,
    /// Each with its audit text, which is empty for a `SELECT ... FOR UPDATE`.
    steps: Vec<(TransactionStep, String)>,
    /// All the steps as one.
    merged: Arc<ChangeSet>,
    /// The streams of all the steps, counted anew in each.
    size: usize,
    savepoints: Vec<Savepoint>,
}

/// What one statement adds to a transaction.
pub(super) struct TransactionStep {
    pub set: Arc<ChangeSet>,
    pub memory: Reservation,
}

struct Savepoint {
    name: String,
    steps_before: usize,
    _memory: Reservation,
}

impl Transactions {
    /// With autocommit off, a transaction begins at the first statement that needs one.
    pub fn begin_implicitly(&mut self, variables: &Variables) {
        if self.open.is_none() && !variables.autocommit() {
            self.begin(None, variables);
        }
    }

    pub fn begin(&mut self, read_only: Option<bool>, variables: &Variables) {
        let read_only = read_only.or(self.next_read_only.take()).unwrap_or(variables.read_only());
        self.open = Some(Transaction { read_only, ..Transaction::default() });
    }

    /// Puts a write into its transaction, which under autocommit is one of its own, and tells
    /// whether that transaction may write.
    pub fn allows_write(&mut self, variables: &Variables) -> bool {
        self.begin_implicitly(variables);
        match &self.open {
            Some(transaction) => !transaction.read_only,
            None => !self.next_read_only.take().unwrap_or(variables.read_only()),
        }
    }

    /// `ROLLBACK TO SAVEPOINT`.
    pub fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let (transaction, at) = self.find_savepoint(name)?;
        transaction.savepoints.truncate(at + 1);
        transaction.keep_steps(transaction.savepoints[at].steps_before);
        Ok(())
    }

    /// `RELEASE SAVEPOINT`.
    pub fn release(&mut self, name: &str) -> Result<()> {
        let (transaction, at) = self.find_savepoint(name)?;
        transaction.savepoints.truncate(at);
        Ok(())
    }

    fn find_savepoint(&mut self, name: &str) -> Result<(&mut Transaction, usize)> {
        if let Some(transaction) = &mut self.open
            && let Some(at) = transaction.savepoints.iter().position(|it| it.name == name)
        {
            return Ok((transaction, at));
        }
        bail!(DoesNotExist, "SAVEPOINT {} does not exist", excerpt(name))
    }
}

impl Transaction {
    pub fn changes(&self) -> &Arc<ChangeSet> {
        &self.merged
    }

    /// The audit text of the whole transaction.
    pub fn statements(&self) -> String {
        let texts = self.steps.iter().map(|(_, text)| text.as_str()).filter(|it| !it.is_empty());
        statement::abridged(&texts.collect::<Vec<_>>().join("; "))
    }

    pub fn add(&mut self, step: TransactionStep, statement: &str, limits: &Limits) -> Result<()> {
        if step.set.is_empty() {
            return Ok(());
        }
        if self.size + step.set.len() > limits.transaction_streams {
            bail!(
                TransactionTooLarge,
                "The transaction's statements match more than {} streams in all \
                 (limits.transaction_streams). This one had no effect; COMMIT or ROLLBACK.",
                limits.transaction_streams
            );
        }
        // The text is held here, and once more when all are joined.
        step.memory.grow(2 * statement.len())?;
        self.size += step.set.len();
        Arc::make_mut(&mut self.merged).extend(&step.set);
        self.steps.push((step, statement.to_owned()));
        Ok(())
    }

    pub fn set_savepoint(&mut self, name: String, memory: Reservation) -> Result<()> {
        memory.grow(size_of::<Savepoint>() + name.len())?;
        self.savepoints.retain(|savepoint| savepoint.name != name);
        if self.savepoints.len() == MOST_SAVEPOINTS {
            bail!(TransactionTooLarge, "A transaction has at most {MOST_SAVEPOINTS} savepoints.");
        }
        self.savepoints.push(Savepoint { name, steps_before: self.steps.len(), _memory: memory });
        Ok(())
    }

    fn keep_steps(&mut self, count: usize) {
        if count < self.steps.len() {
            self.steps.truncate(count);
            let mut merged = ChangeSet::default();
            self.steps.iter().for_each(|(step, _)| merged.extend(&step.set));
            self.merged = merged.into();
            self.size = self.steps.iter().map(|(step, _)| step.set.len()).sum();
        }
    }
}
