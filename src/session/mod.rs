//! One client's state, and the running of its statements.

mod encode;
mod protocol;
mod read;
mod set;
mod show;
mod transaction;
mod variables;
mod write;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use self::transaction::Transaction;
pub(crate) use self::variables::Variables;
use crate::cluster::User;
use crate::error::{Kind, Result, bail};
use crate::fleet::Freshness;
use crate::plan::{Scope, plan_select, plan_update};
use crate::proxy::{Proxy, Registration};
use crate::row::{Done, Level, Reply, Value, Warning};
use crate::statement::{self, Fact, Parameters, Parsed, Statement};
use crate::wire::Login;
use crate::write::{Author, Tally, Writer};

/// A longer statement is parsed off the threads that serve other clients.
const QUICK_TO_PARSE: usize = 16 << 10;

pub(crate) struct Session {
    proxy: Arc<Proxy>,
    login: Login,
    /// The library's user, who is in no configuration.
    own_user: Option<Arc<User>>,
    registration: Registration,
    database: Option<String>,
    variables: Variables,
    transaction: Option<Transaction>,
    /// What `SET TRANSACTION` has said of the next one.
    next_read_only: Option<bool>,
    /// Those of the last statement, with its error.
    warnings: Vec<Warning>,
    /// `ROW_COUNT()`.
    row_count: i64,
    /// The shards' shares in the last statement.
    tallies: Vec<Tally>,
}

/// What one statement runs with, whatever is reloaded meanwhile.
struct Run {
    writer: Arc<Writer>,
    user: Arc<User>,
    peer: SocketAddr,
    interrupted: CancellationToken,
    deadline: tokio::time::Instant,
}

impl Run {
    fn author(&self, statement: &str) -> Author {
        Author {
            user: self.user.name.clone(),
            client: self.peer.to_string(),
            statement: statement.into(),
        }
    }

    /// Runs work that may be given up, until the time limit or `KILL QUERY`.
    async fn limited<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.interrupted.cancelled() => {
                bail!(Interrupted, "Query execution was interrupted. Nothing changed.")
            }
            () = tokio::time::sleep_until(self.deadline) => {
                bail!(Timeout, "The statement ran past its time limit (limits.statement_timeout). Nothing changed.")
            }
            result = work => result,
        }
    }
}

impl Session {
    /// `own_user` stands in for the configured user of that name.
    pub fn new(proxy: Arc<Proxy>, login: Login, own_user: Option<User>) -> Self {
        Self {
            variables: Variables::new(login.collation, proxy.writer().shards.limits()),
            registration: proxy.clients().register(&login),
            own_user: own_user.map(Arc::new),
            database: None,
            transaction: None,
            next_read_only: None,
            warnings: Vec::new(),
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

    fn begin_run(&self, sql: &[u8]) -> Result<Run> {
        let writer = self.proxy.writer();
        let configured = || writer.shards.config.users.iter().find(|it| it.name == self.login.user);
        let Some(user) = self.own_user.clone().or_else(|| configured().cloned().map(Arc::new))
        else {
            bail!(LoginRefused, "User '{}' has been removed.", self.login.user);
        };
        let deadline = tokio::time::Instant::now() + writer.shards.limits().statement_timeout;
        Ok(Run {
            interrupted: self.registration.begin(sql),
            peer: self.login.peer,
            writer,
            user,
            deadline,
        })
    }

    /// Runs one statement. Its text, and the text in its answer, are in the client's character set.
    pub async fn run(&mut self, sql: &[u8], parameters: Parameters<'_>) -> Result<Reply> {
        let (started, mut kind) = (Instant::now(), "invalid");
        let result = async {
            let run = self.begin_run(sql)?;
            let parsed = self.parse(sql, parameters, &run);
            if !parsed.as_ref().is_ok_and(|parsed| show::is_diagnostic(&parsed.statement)) {
                self.warnings.clear();
            }
            self.tallies.clear();
            let parsed = parsed?;
            if self.own_user.is_some() && parsed.statement.needs_session() {
                bail!(NotSupported, "The library runs each statement in a session of its own.");
            }
            kind = parsed.statement.kind();
            // Boxed, so that an idle client does not keep room for the largest statement's state.
            Box::pin(self.dispatch(parsed, run)).await
        }
        .await;
        self.registration.end(self.database.as_deref());
        self.row_count = match &result {
            Ok(Reply::Done(done)) => done.rows_affected as i64,
            _ => -1,
        };
        let outcome = match &result {
            Ok(_) => "ok",
            Err(error) => {
                let message = error.message().to_owned();
                self.warnings.push(Warning { level: Level::Error, code: error.code(), message });
                if error.kind() == Kind::Incomplete { "incomplete" } else { "error" }
            }
        };
        self.proxy.metrics().statement(kind, outcome, started.elapsed());
        result.map(|reply| encode::reply(reply, self.variables.results_charset()))
    }

    fn parse(&self, sql: &[u8], parameters: Parameters, run: &Run) -> Result<Parsed> {
        let context = statement::Context {
            charset: self.variables.client_charset(),
            limits: run.writer.shards.limits(),
            pipes_as_concat: self.has_mode("PIPES_AS_CONCAT"),
            parameters,
            facts: &|fact| self.fact(fact),
        };
        let flavor = tokio::runtime::Handle::current().runtime_flavor();
        if sql.len() > QUICK_TO_PARSE && flavor == tokio::runtime::RuntimeFlavor::MultiThread {
            return tokio::task::block_in_place(|| statement::parse(sql, &context));
        }
        statement::parse(sql, &context)
    }

    fn has_mode(&self, mode: &str) -> bool {
        let Ok(Value::Bytes(modes)) = self.variables.get("sql_mode", false) else { return false };
        modes.split(|byte| *byte == b',').any(|known| known == mode.as_bytes())
    }

    fn fact(&self, fact: &Fact) -> Result<Value> {
        let errors = self.warnings.iter().filter(|warning| warning.level == Level::Error);
        Ok(match fact {
            Fact::Variable { name, global } => match name.as_str() {
                "warning_count" => Value::UInt(self.warnings.len() as u64),
                "error_count" => Value::UInt(errors.count() as u64),
                name => self.variables.get(name, *global)?,
            },
            Fact::Database => self.database.as_deref().into(),
            Fact::User => format!("{}@{}", self.login.user, self.login.peer.ip()).into(),
            Fact::CurrentUser => format!("{}@%", self.login.user).into(),
            Fact::ConnectionId => Value::UInt(self.login.connection_id.into()),
            Fact::RowCount => Value::Int(self.row_count),
            Fact::LastInsertId => Value::UInt(0),
        })
    }

    async fn dispatch(
        &mut self,
        Parsed { statement, text, .. }: Parsed,
        run: Run,
    ) -> Result<Reply> {
        let done = |rows_affected| Reply::Done(Done { rows_affected, info: String::new() });
        Ok(match statement {
            Statement::Select(query) => Reply::Rows(self.select(&query, run).await?),
            Statement::ShowWorkflow(query) => match self.select(&query, run).await? {
                found if found.rows.is_empty() => {
                    bail!(NotFound, "There is no such workflow. vrproxy.workflows lists them all.")
                }
                found => Reply::Rows(found),
            },
            Statement::Do(query) => self.select(&query, run).await.map(|_| done(0))?,
            Statement::Write(write) => Reply::Done(self.write(&write, &text, &run).await?),
            Statement::Explain(write) => Reply::Rows(self.explain(&write, &run).await?),
            Statement::ExplainSelect(query) => {
                let topology = self.topology(&run, Freshness::Recent).await?;
                show::plan(&plan_select(&query, &self.scope(&run, &topology))?)
            }
            Statement::ExplainUpdate(update) => {
                let topology = self.topology(&run, Freshness::Recent).await?;
                show::plan(&plan_update(&update, &self.scope(&run, &topology))?)
            }
            Statement::Show(show) => Reply::Rows(self.show(&show, &run).await?),
            Statement::Set(settings) => self.set(&settings, &run).await.map(|()| done(0))?,
            Statement::Use(name) => self.enter(name, &run).await.map(|()| done(0))?,
            Statement::Transaction(control) => {
                self.control(control, &run).await.map(|()| done(0))?
            }
            Statement::Kill { connection, query_only } => {
                self.proxy.clients().kill(connection, query_only, &run.user).map(|()| done(0))?
            }
            Statement::RetryChange(id) => {
                let retried = run.writer.retry(id, &run.user).await;
                let (streams, warning) = write::log_decision(&run, "RETRY", id, retried)?;
                self.warnings.extend(warning);
                done(streams)
            }
            Statement::AbandonChange(id) => {
                let abandoned = run.writer.abandon(id, &run.user).await;
                done(write::log_decision(&run, "ABANDON", id, abandoned)?)
            }
        })
    }

    /// `USE`.
    async fn enter(&mut self, database: String, run: &Run) -> Result<()> {
        let mut topology = Arc::default();
        if !Scope::is_builtin(&database) {
            topology = self.topology(run, Freshness::Recent).await?;
        }
        self.scope(run, &topology).place(&database)?;
        self.database = Some(database);
        Ok(())
    }
}
