//! A session as the wire protocol uses it.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;

use secrecy::SecretString;
use tokio_util::sync::CancellationToken;

use super::variables::Endpoint;
use super::{Session, Variables, encode, execute, priority, query, show};
use crate::budget::{Priority, Reservation};
use crate::catalog::{SIDECAR, views};
use crate::error::{Result, bail};
use crate::plan::Scope;
use crate::proxy::Proxy;
use crate::row::{Field, Parameter, Rows};
use crate::statement::{self, Parameters, Statement, Verb};
use crate::wire::{self, Answer, Login, Prepared, Status};

impl wire::Sessions for Arc<Proxy> {
    type Session = Session;

    fn password(&self, user: &str) -> Option<SecretString> {
        let config = self.config().borrow().clone();
        config.users.iter().find(|known| known.name == user).map(|known| known.password.clone())
    }

    async fn open(&self, login: Login) -> Result<Session> {
        if !Variables::supports(login.collation) {
            let id = login.collation;
            bail!(
                UnknownCharset,
                "The character set of collation {id} is not supported. Use utf8mb4."
            );
        }
        let database = login.database.clone().filter(|name| !name.is_empty());
        let mut session = Session::new(self.clone(), login, None);
        admit(&session)?;
        let config = self.config().borrow().clone();
        session.variables.endpoint = Endpoint {
            address: self.clients().address.get().copied().unwrap_or(config.listen),
            requires_tls: config.tls.as_ref().is_some_and(|tls| tls.required),
            connection_id: session.login.connection_id,
        };
        if let Some(database) = database {
            wire::Handler::use_database(&mut session, database.as_bytes()).await?;
        }
        Ok(session)
    }
}

fn admit(session: &Session) -> Result<()> {
    let backends = session.proxy.backends();
    let (user, limit) = (session.user(&backends)?, backends.shards.limits().connections);
    session.registration.admit(user.role, limit).inspect_err(|_| {
        tracing::warn!(peer = %session.login.peer, user = user.name, limit, "too many connections");
        session.proxy.metrics().connection_refused();
    })
}

fn decode(name: &[u8], variables: &Variables) -> String {
    let decoded = variables.client_charset().decode(name);
    decoded.unwrap_or_else(|| String::from_utf8_lossy(name)).into_owned()
}

/// The shape of a statement that is being prepared.
async fn describe(session: &mut Session, sql: &[u8]) -> Result<Prepared> {
    let run = session.begin(sql)?;
    let parsed = session.parse(sql, Parameters::Unknown, &run).await?;
    let Ok(parameters) = u16::try_from(parsed.parameters) else {
        bail!(StatementTooLarge, "A prepared statement has at most {} parameters.", u16::MAX);
    };
    // As in MySQL, the other statements that have rows describe them when they are run.
    let fields = async {
        match &parsed.statement {
            Statement::Select(query) => {
                statement::Policy::of(&parsed).check_role(&run.user)?;
                query::describe(query, session.caller(&run), &run, &mut session.warnings).await
            }
            Statement::Group(_, Verb::View(view)) => {
                Ok(Rows::new(&views::columns(*view), Vec::new()).fields)
            }
            Statement::Show(show) => {
                let unfiltered = statement::Show { subject: show.subject.clone(), filter: None };
                Ok(show::show(session, &unfiltered, &run).await.unwrap_or_default().fields)
            }
            _ => Ok(Vec::new()),
        }
    };
    let mut fields = run.budget.deadline.run(pin!(fields)).await?;
    encode::fields(&mut fields, session.variables.results_charset());
    Ok(Prepared { parameters, fields })
}

impl wire::Handler for Session {
    fn status(&self) -> Status {
        Status {
            autocommit: self.variables.autocommit(),
            in_transaction: self.transactions.open.is_some(),
            warnings: u16::try_from(self.warnings.len()).unwrap_or(u16::MAX),
        }
    }

    fn reservation(&self, sql: &[u8]) -> Reservation {
        let backends = self.proxy.backends();
        let of_user = |user| priority(user, statement::is_update(sql));
        let priority = self.configured_user(&backends).map_or(Priority::Ordinary, of_user);
        self.proxy.memory().reservation(priority)
    }

    fn split(&self, sql: &[u8]) -> Vec<Range<usize>> {
        statement::split(sql)
    }

    async fn execute(&mut self, sql: &[u8], parameters: Option<&[Parameter]>) -> Result<Answer> {
        self.run(sql, parameters.map_or(Parameters::None, Parameters::Bound)).await
    }

    async fn prepare(&mut self, sql: &[u8]) -> Result<Prepared> {
        self.warnings.clear();
        let prepared = Box::pin(describe(self, sql)).await;
        self.registration.end(self.database.as_deref());
        prepared
    }

    async fn use_database(&mut self, name: &[u8]) -> Result<()> {
        self.warnings.clear();
        let run = self.begin(b"USE")?;
        let entering = execute::use_database(self, decode(name, &self.variables), &run);
        let entered = run.budget.deadline.run(Box::pin(entering)).await;
        self.registration.end(self.database.as_deref());
        entered
    }

    fn fields(&self, table: &[u8]) -> Result<Vec<Field>> {
        let database = self.database.as_deref().unwrap_or(SIDECAR);
        let table = Scope::find_table(database, &decode(table, &self.variables))?.definition();
        let mut fields: Vec<_> =
            table.columns.iter().map(|it| Field::of_column(it, Some(table))).collect();
        encode::fields(&mut fields, self.variables.results_charset());
        Ok(fields)
    }

    fn statistics(&self) -> String {
        let clients = self.proxy.clients();
        let (uptime, threads) = (clients.uptime().as_secs(), clients.count());
        format!("Uptime: {uptime}  Threads: {threads}  Questions: {}", clients.questions())
    }

    fn reset(&mut self) {
        self.variables =
            self.variables.renewed(self.login.collation, self.proxy.backends().shards.limits());
        (self.transactions, self.row_count) = Default::default();
        self.warnings.clear();
    }

    fn encode(&self, message: &str) -> Vec<u8> {
        self.variables.results_charset().encode(message).into_owned()
    }

    fn killed(&self) -> CancellationToken {
        self.registration.killed()
    }
}
