//! One client's state, and the gate that each of its statements passes.

mod encode;
mod execute;
mod group;
mod help;
mod like;
mod protocol;
mod query;
mod set;
mod show;
mod table_locks;
mod transaction;
mod variables;
mod wait;

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use tokio_util::sync::DropGuard;

use self::transaction::Transactions;
pub(crate) use self::variables::Variables;
use crate::backends::Backends;
use crate::budget::{Budget, Deadline, Priority, Reservation};
use crate::cluster::{Role, User};
use crate::error::{Error, Kind, Result, bail};
use crate::gather::Caller;
use crate::proxy::{Proxy, Registration};
use crate::row::{Level, Reply, Value, Warning};
use crate::statement::{self, Parameters, Parsed, Policy, SessionFact};
use crate::wire::{Answer, Login};
use crate::write::{Audit, Tally};

/// A longer statement is parsed off the threads that serve other clients.
const SHORT_STATEMENT: usize = 16 << 10;
/// How many warnings a session keeps when there is no memory for all of them.
const LEAST_WARNINGS: usize = 8;

pub(crate) struct Session {
    proxy: Arc<Proxy>,
    login: Login,
    /// The library's user, who is in no configuration.
    own_user: Option<Arc<User>>,
    registration: Registration,
    database: Option<String>,
    variables: Variables,
    transactions: Transactions,
    /// Those of the last statement, with its error.
    warnings: Vec<Warning>,
    warnings_memory: Reservation,
    /// `ROW_COUNT()`.
    row_count: i64,
    /// The rows that the last statement matched and changed on each shard.
    tallies: Vec<Tally>,
}

/// One statement in progress. It keeps its configuration, whatever is reloaded meanwhile.
struct Run {
    backends: Arc<Backends>,
    user: Arc<User>,
    budget: Arc<Budget>,
    /// Set if the statement is a write, and once it commits a transaction.
    audit: Option<Arc<Audit>>,
    commit: Commit,
    /// Interrupts a write's task if the client leaves.
    _abandoned: Option<DropGuard>,
}

/// How far a statement has come in committing its client's transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Commit {
    None,
    /// A failure now costs the client its transaction.
    Begun,
    /// A failure now is of what the statement does after that.
    Done,
}

impl Session {
    /// `own_user` stands in for the configured user of that name.
    pub fn new(proxy: Arc<Proxy>, login: Login, own_user: Option<User>) -> Self {
        Self {
            variables: Variables::new(login.collation, proxy.backends().shards.limits()),
            registration: proxy.clients().register(&login),
            own_user: own_user.map(Arc::new),
            database: None,
            transactions: Transactions::default(),
            warnings: Vec::new(),
            warnings_memory: proxy.memory().reservation(Priority::Ordinary),
            row_count: 0,
            tallies: Vec::new(),
            proxy,
            login,
        }
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub fn tallies(&self) -> &[Tally] {
        &self.tallies
    }

    /// Runs one statement. Its text, and the text in its answer, are in the client's character set.
    pub async fn run(&mut self, sql: &[u8], parameters: Parameters<'_>) -> Result<Answer> {
        let (started, mut kind) = (Instant::now(), "invalid");
        // Boxed, so that an idle client does not keep room for the largest statement's state.
        let result = Box::pin(async {
            let mut run = self.begin(sql)?;
            let parsed = self.parse(sql, parameters, &run).await;
            if !parsed.as_ref().is_ok_and(|parsed| show::is_diagnostic(&parsed.statement)) {
                self.warnings.clear();
            }
            self.tallies.clear();
            let parsed = parsed?;
            if self.own_user.is_some() && parsed.statement.needs_session() {
                bail!(NotSupported, "The library runs each statement in a session of its own.");
            }
            kind = parsed.statement.kind();
            let reply = self.gate(parsed, &mut run).await.map_err(|error| run.report(error))?;
            let memory = run.budget.memory.take();
            let reply = encode::reply(reply, self.variables.results_charset(), &memory)?;
            Ok(Answer { reply, memory })
        })
        .await;
        let outcome = self.end(&result);
        self.proxy.metrics().statement(kind, outcome, started.elapsed());
        result
    }

    /// Holds a statement to its [`Policy`]: the audit, the role, a read-only transaction and the
    /// time limit are seen to here, for every kind of statement.
    async fn gate(&mut self, parsed: Parsed, run: &mut Run) -> Result<Reply> {
        let policy = Policy::of(&parsed);
        if let Some(text) = &policy.write {
            run.audit = Some(self.audit(text.clone()));
            if self.transactions.tables_locked {
                bail!(ReadLocked, "LOCK TABLES ... READ allows no write. Send UNLOCK TABLES.");
            }
            if !self.transactions.allows_write(&self.variables) {
                bail!(ReadOnlyTransaction, "Cannot execute statement in a READ ONLY transaction.");
            }
        }
        policy.check_role(&run.user)?;
        run.budget.memory.set_priority(priority(&run.user, policy.urgent));
        if let Some(limit) = self.variables.max_execution_time().filter(|_| policy.is_select) {
            run.set_deadline(
                run.budget.deadline.clone().no_later_than(tokio::time::Instant::now() + limit),
            );
        }
        if !policy.waits.is_zero() {
            run.set_deadline(run.budget.deadline.extended(policy.waits + wait::PAUSE));
        }
        let deadline = run.budget.deadline.clone();
        let is_about_group = parsed.statement.is_about_group();
        let reply = deadline.run(pin!(execute::statement(self, parsed.statement, run))).await;
        reply.map_err(|error| if is_about_group { error.of_group() } else { error })
    }

    /// Lists a statement as running, and starts its clock.
    fn begin(&self, sql: &[u8]) -> Result<Run> {
        let backends = self.proxy.backends();
        let user = self.user(&backends)?;
        let (limits, interrupted) = (backends.shards.limits(), self.registration.begin(sql));
        let until = tokio::time::Instant::now() + limits.statement_timeout;
        let urgent = sql.len() <= SHORT_STATEMENT || statement::is_update(sql);
        let memory = self.proxy.memory().reservation(priority(&user, urgent));
        let budget =
            Arc::new(Budget::new(limits, Deadline::new(until, interrupted.clone()), memory));
        let _abandoned = Some(interrupted.drop_guard());
        Ok(Run { backends, user, budget, audit: None, commit: Commit::None, _abandoned })
    }

    /// Keeps what the next statement may ask about this one. Returns its outcome, for the metrics.
    fn end(&mut self, result: &Result<Answer>) -> &'static str {
        self.registration.end(self.database.as_deref());
        self.row_count = match result {
            Ok(Answer { reply: Reply::Done(done), .. }) => done.rows_affected as i64,
            _ => -1,
        };
        let bytes = |warning: &Warning| size_of::<Warning>() + warning.message.len();
        let beyond_least = self.warnings.iter().skip(LEAST_WARNINGS).map(bytes).sum();
        if self.warnings_memory.resize(beyond_least).is_err() {
            self.warnings.truncate(LEAST_WARNINGS);
        }
        self.warnings.shrink_to(LEAST_WARNINGS);
        let Err(error) = result else { return "ok" };
        let message = error.message().to_owned();
        self.warnings.push(Warning { level: Level::Error, code: error.code(), message });
        if error.kind() == Kind::Incomplete { "incomplete" } else { "error" }
    }

    async fn parse(&self, sql: &[u8], parameters: Parameters<'_>, run: &Run) -> Result<Parsed> {
        let (limits, Budget { deadline, memory, .. }) =
            (run.backends.shards.limits(), &*run.budget);
        let footprint = statement::footprint(sql, parameters, &self.variables.user, limits);
        deadline.run(pin!(memory.grow_or_wait(footprint))).await?;
        let context = statement::Context {
            charset: self.variables.client_charset(),
            limits,
            pipes_as_concat: self.variables.has_mode("PIPES_AS_CONCAT"),
            parameters,
            user_variables: Some(&self.variables.user),
            facts: &|fact| self.fact(fact),
        };
        run.budget.compute(|| statement::parse(sql, &context))
    }

    fn fact(&self, fact: &SessionFact) -> Result<Value> {
        let errors = self.warnings.iter().filter(|warning| warning.level == Level::Error);
        Ok(match fact {
            SessionFact::Variable { name, global } => match name.as_str() {
                "warning_count" => Value::UInt(self.warnings.len() as u64),
                "error_count" => Value::UInt(errors.count() as u64),
                name => self.variables.get(name, *global)?,
            },
            SessionFact::Database => self.database.as_deref().into(),
            SessionFact::User => format!("{}@{}", self.login.user, self.login.peer.ip()).into(),
            SessionFact::CurrentUser => format!("{}@%", self.login.user).into(),
            SessionFact::ConnectionId => Value::UInt(self.login.connection_id.into()),
            SessionFact::RowCount => Value::Int(self.row_count),
            SessionFact::LastInsertId => Value::UInt(0),
        })
    }

    fn user(&self, backends: &Backends) -> Result<Arc<User>> {
        let configured = || self.configured_user(backends).cloned().map(Arc::new);
        let Some(user) = self.own_user.clone().or_else(configured) else {
            bail!(LoginRefused, "User '{}' has been removed.", self.login.user);
        };
        Ok(user)
    }

    fn configured_user<'a>(&self, backends: &'a Backends) -> Option<&'a User> {
        backends.shards.config.users.iter().find(|user| user.name == self.login.user)
    }

    fn audit(&self, statement: String) -> Arc<Audit> {
        Arc::new(Audit::new(&self.login.user, self.login.peer, statement))
    }

    fn caller(&self, run: &Run) -> Caller {
        Caller {
            user: run.user.clone(),
            database: self.database.clone(),
            safe_updates: self.variables.safe_updates(),
            shortcuts: self.variables.shortcuts(),
            ignores_locks: self.variables.ignores_locks(),
            strict: self.variables.strict(),
            settings: self.variables.evaluator_settings(),
            uncommitted: self.transactions.open.as_ref().map(|it| it.changes().clone()),
        }
    }
}

/// Only operators may use the last of the memory.
fn priority(user: &User, urgent: bool) -> Priority {
    if urgent && user.role >= Role::Operator { Priority::Urgent } else { Priority::Ordinary }
}

impl Run {
    /// Nothing can be written without this, and only a statement whose policy says that it writes has it.
    fn audit(&self) -> Result<&Arc<Audit>> {
        let Some(audit) = &self.audit else { bail!(Internal, "The statement may not write.") };
        Ok(audit)
    }

    fn set_deadline(&mut self, deadline: Deadline) {
        self.budget = Arc::new(Budget::new(
            self.backends.shards.limits(),
            deadline,
            self.budget.memory.take(),
        ));
    }

    /// One of the queries of a long statement: under the configuration as it is now, and with the
    /// limits of a statement of its own.
    fn renewed(&self, session: &Session) -> Result<Self> {
        let backends = session.proxy.backends();
        let (user, limits) = (session.user(&backends)?, backends.shards.limits());
        let deadline = self
            .budget
            .deadline
            .fork()
            .no_later_than(tokio::time::Instant::now() + limits.statement_timeout);
        let budget = Arc::new(Budget::new(limits, deadline, self.budget.memory.sibling()));
        Ok(Self { backends, user, budget, audit: None, commit: Commit::None, _abandoned: None })
    }

    /// Logs a write's failure, and tells its client what is left of it.
    fn report(&self, error: Error) -> Error {
        if self.commit == Commit::Done {
            return error.and("The transaction had been committed by then.");
        }
        let Some(audit) = &self.audit else { return error };
        audit.log(Err(&error));
        match error.of_write() {
            error if self.commit == Commit::Begun && error.kind() != Kind::Incomplete => {
                error.and("The transaction was rolled back.")
            }
            error => error,
        }
    }
}
