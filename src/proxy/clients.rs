//! Who is connected and what they run: for `SHOW PROCESSLIST` and `KILL`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::admission::{Admission, Slot};
use crate::catalog::Listing;
use crate::cluster::{Role, User};
use crate::error::{Result, bail};
use crate::lock;
use crate::row::Type::{BigInt, MediumText, UnsignedBigInt, Varchar};
use crate::row::{ColumnDef, Value};
use crate::wire::Login;

/// How much of a statement `SHOW PROCESSLIST` shows: in characters, and with `FULL` in bytes.
const SHOWN: (usize, usize) = (100, 4096);

pub(crate) struct Clients {
    /// Where they connect. It has the port that was picked if `listen` names none.
    pub address: OnceLock<SocketAddr>,
    started: Instant,
    questions: AtomicU64,
    by_id: Mutex<BTreeMap<u32, Arc<ConnectedClient>>>,
    admission: Admission,
}

struct ConnectedClient {
    id: u32,
    user: String,
    peer: SocketAddr,
    killed: CancellationToken,
    activity: Mutex<Activity>,
    /// `None` until it is admitted, and for the library.
    slot: Mutex<Option<Slot>>,
}

struct Activity {
    since: Instant,
    database: Option<String>,
    /// The running statement, and what interrupts it.
    statement: Option<(String, CancellationToken)>,
}

/// Keeps a client listed.
pub(crate) struct Registration {
    clients: Arc<Clients>,
    client: Arc<ConnectedClient>,
}

impl Default for Clients {
    fn default() -> Self {
        let (address, questions, by_id, admission) = Default::default();
        Self { address, started: Instant::now(), questions, by_id, admission }
    }
}

/// Others' statements may name any keyspace, so only an operator of all of them sees and ends those.
fn oversees(user: &User, client: &ConnectedClient) -> bool {
    client.user == user.name || (user.role >= Role::Operator && user.keyspaces.is_none())
}

impl Clients {
    pub fn register(self: &Arc<Self>, login: &Login) -> Registration {
        let client = Arc::new(ConnectedClient {
            id: login.connection_id,
            user: login.user.clone(),
            peer: login.peer,
            killed: CancellationToken::new(),
            activity: Mutex::new(Activity {
                since: Instant::now(),
                database: None,
                statement: None,
            }),
            slot: Mutex::default(),
        });
        let before_change_of_user = lock(&self.by_id).insert(client.id, client.clone());
        *lock(&client.slot) = before_change_of_user.and_then(|it| lock(&it.slot).take());
        Registration { clients: self.clone(), client }
    }

    pub fn count(&self) -> usize {
        lock(&self.by_id).len()
    }

    pub fn questions(&self) -> u64 {
        self.questions.load(Relaxed)
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn kill(&self, id: u64, query_only: bool, user: &User) -> Result<()> {
        let Some(client) =
            u32::try_from(id).ok().and_then(|id| lock(&self.by_id).get(&id).cloned())
        else {
            bail!(UnknownConnection, "Unknown thread id: {id}");
        };
        if !oversees(user, &client) {
            bail!(KillDenied, "You are not owner of thread {id}");
        }
        if !query_only {
            client.killed.cancel();
        } else if let Some((_, interrupt)) = &lock(&client.activity).statement {
            interrupt.cancel();
        }
        Ok(())
    }

    /// Disconnects the clients of every user but these.
    pub fn keep_only(&self, users: &[User]) {
        let removed =
            |client: &&Arc<ConnectedClient>| !users.iter().any(|user| user.name == client.user);
        lock(&self.by_id).values().filter(removed).for_each(|client| client.killed.cancel());
    }

    pub fn process_list(&self, user: &User, full: bool) -> Listing {
        let columns = vec![
            ColumnDef::new("Id", UnsignedBigInt),
            ColumnDef::new("User", Varchar(255)),
            ColumnDef::new("Host", Varchar(255)),
            ColumnDef::nullable("db", Varchar(255)),
            ColumnDef::new("Command", Varchar(16)),
            ColumnDef::new("Time", BigInt),
            ColumnDef::new("State", Varchar(30)),
            ColumnDef::nullable("Info", MediumText),
        ];
        let row = |client: &Arc<ConnectedClient>| {
            let activity = lock(&client.activity);
            let length = if full { SHOWN.1 } else { SHOWN.0 };
            let info = activity
                .statement
                .as_ref()
                .map(|(sql, _)| sql.chars().take(length).collect::<String>());
            let (command, state) =
                if info.is_some() { ("Query", "executing") } else { ("Sleep", "") };
            vec![
                Value::UInt(client.id.into()),
                client.user.as_str().into(),
                client.peer.to_string().into(),
                activity.database.as_deref().into(),
                command.into(),
                Value::Int(activity.since.elapsed().as_secs() as i64),
                state.into(),
                info.into(),
            ]
        };
        let rows =
            lock(&self.by_id).values().filter(|client| oversees(user, client)).map(row).collect();
        Listing { columns, rows }
    }
}

impl Registration {
    /// Counts the client under `limits.connections`, or refuses it.
    pub fn admit(&self, role: Role, limit: usize) -> Result<()> {
        let mut slot = lock(&self.client.slot);
        *slot = Some(self.clients.admission.admit(role, slot.take(), limit)?);
        Ok(())
    }

    /// Notes that a statement runs. The token is cancelled by `KILL QUERY`.
    pub fn begin(&self, sql: &[u8]) -> CancellationToken {
        self.clients.questions.fetch_add(1, Relaxed);
        let text = String::from_utf8_lossy(&sql[..sql.len().min(SHOWN.1)]).into_owned();
        let interrupt = CancellationToken::new();
        let mut activity = lock(&self.client.activity);
        activity.since = Instant::now();
        activity.statement = Some((text, interrupt.clone()));
        interrupt
    }

    pub fn end(&self, database: Option<&str>) {
        let database = database.map(str::to_owned);
        *lock(&self.client.activity) =
            Activity { since: Instant::now(), database, statement: None };
    }

    pub fn killed(&self) -> CancellationToken {
        self.client.killed.clone()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // After a change of user, the id is another session's.
        let mut clients = lock(&self.clients.by_id);
        if clients.get(&self.client.id).is_some_and(|listed| Arc::ptr_eq(listed, &self.client)) {
            clients.remove(&self.client.id);
        }
    }
}
