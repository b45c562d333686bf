//! A client's transaction: a list of change sets, held in the proxy until COMMIT. No shard holds a
//! lock for it meanwhile, and rolling back is forgetting.

use super::{Run, Session, write};
use crate::change::ChangeSet;
use crate::config::Limits;
use crate::error::{Kind, Result, bail, excerpt};
use crate::fleet::Freshness;
use crate::statement::{LONGEST_RECORD, TransactionControl};
use crate::write::Committed;

const MOST_SAVEPOINTS: usize = 4096;

#[derive(Default)]
pub(super) struct Transaction {
    pub read_only: bool,
    /// Each with the length of `statements` before it.
    steps: Vec<(ChangeSet, usize)>,
    /// All the steps as one.
    merged: ChangeSet,
    /// The streams of all the steps, counted anew in each.
    size: usize,
    /// The writes, for the journal.
    statements: String,
    /// Each with the number of steps before it.
    savepoints: Vec<(String, usize)>,
}

impl Transaction {
    pub fn changes(&self) -> &ChangeSet {
        &self.merged
    }

    pub fn add(&mut self, set: ChangeSet, statement: Option<&str>, limits: &Limits) -> Result<()> {
        if set.is_empty() {
            return Ok(());
        }
        if self.size + set.len() > limits.transaction_streams {
            bail!(
                TransactionTooLarge,
                "The transaction's statements match more than {} streams in all \
                 (limits.transaction_streams). This one had no effect; COMMIT or ROLLBACK.",
                limits.transaction_streams
            );
        }
        let length = self.statements.len();
        if let Some(statement) = statement.filter(|_| length < LONGEST_RECORD) {
            self.statements.extend([if length > 0 { "; " } else { "" }, statement]);
        }
        self.size += set.len();
        self.merged.extend(&set);
        self.steps.push((set, length));
        Ok(())
    }

    fn savepoint(&self, name: &str) -> Option<usize> {
        self.savepoints.iter().position(|(known, _)| known == name)
    }

    fn roll_back_to(&mut self, savepoint: usize) {
        self.savepoints.truncate(savepoint + 1);
        let kept = self.savepoints[savepoint].1;
        if let Some((_, length)) = self.steps.get(kept) {
            self.statements.truncate(*length);
            self.steps.truncate(kept);
            self.merged = ChangeSet::default();
            self.steps.iter().for_each(|(set, _)| self.merged.extend(set));
            self.size = self.steps.iter().map(|(set, _)| set.len()).sum();
        }
    }
}

impl Session {
    /// With autocommit off, a transaction begins at the first statement that needs one.
    pub(super) fn begin_implicitly(&mut self) {
        if self.transaction.is_none() && !self.variables.autocommit() {
            self.begin(None);
        }
    }

    fn begin(&mut self, read_only: Option<bool>) {
        let read_only =
            read_only.or(self.next_read_only.take()).unwrap_or(self.variables.read_only());
        self.transaction = Some(Transaction { read_only, ..Transaction::default() });
    }

    pub(super) async fn control(&mut self, control: TransactionControl, run: &Run) -> Result<()> {
        let was_read_only = self.transaction.as_ref().map(|transaction| transaction.read_only);
        match control {
            TransactionControl::Begin { read_only } => {
                self.commit(run).await?;
                self.begin(read_only);
            }
            TransactionControl::Commit { chain } | TransactionControl::Rollback { chain } => {
                if matches!(control, TransactionControl::Commit { .. }) {
                    self.commit(run).await?;
                }
                self.transaction = None;
                if chain {
                    self.begin(was_read_only);
                }
            }
            TransactionControl::Savepoint(name) => {
                self.begin_implicitly();
                if let Some(transaction) = &mut self.transaction {
                    transaction.savepoints.retain(|(known, _)| *known != name);
                    if transaction.savepoints.len() == MOST_SAVEPOINTS {
                        bail!(
                            TransactionTooLarge,
                            "A transaction has at most {MOST_SAVEPOINTS} savepoints."
                        );
                    }
                    transaction.savepoints.push((name, transaction.steps.len()));
                }
            }
            TransactionControl::RollbackTo(name) => {
                let (transaction, savepoint) = self.savepoint(&name)?;
                transaction.roll_back_to(savepoint);
            }
            TransactionControl::Release(name) => {
                let (transaction, savepoint) = self.savepoint(&name)?;
                transaction.savepoints.truncate(savepoint);
            }
        }
        Ok(())
    }

    fn savepoint(&mut self, name: &str) -> Result<(&mut Transaction, usize)> {
        match self.transaction.as_mut().and_then(|it| Some((it.savepoint(name)?, it))) {
            Some((savepoint, transaction)) => Ok((transaction, savepoint)),
            None => bail!(DoesNotExist, "SAVEPOINT {} does not exist", excerpt(name)),
        }
    }

    /// Commits the transaction, if there is one. Whatever the outcome, it is over.
    pub(super) async fn commit(&mut self, run: &Run) -> Result<()> {
        let Some(transaction) = self.transaction.take().filter(|it| !it.merged.is_empty()) else {
            return Ok(());
        };
        let committed = self.apply(&transaction, run).await.map_err(|error| match error.kind() {
            Kind::Incomplete => error,
            _ => error.and("The transaction was rolled back."),
        });
        if !transaction.statements.is_empty() {
            write::log(run, &transaction.statements, committed.as_ref());
        }
        self.warnings.extend(committed?.warnings);
        Ok(())
    }

    async fn apply(&mut self, transaction: &Transaction, run: &Run) -> Result<Committed> {
        // The configuration may have been reloaded since the statements were checked.
        transaction.merged.check_allowed(&run.user)?;
        let topology = self.topology(run, Freshness::Current).await?;
        let reader = self.reader(run, &topology);
        let staged =
            run.limited(run.writer.stage_transaction(&transaction.merged, &reader)).await?;
        run.writer.commit(staged, run.author(&transaction.statements)).await
    }
}
