//! The cluster that the cutover tests share, one at a time, and ways to hold a cutover at a step.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use crate::harness::{Gate, Store, Vitess};
use crate::support::*;

/// Each is used once.
const STORES: [&str; 10] =
    ["whole", "ripe", "unripe", "killed", "lost", "raced", "orphan", "halved", "held", "mended"];

/// vtctld's log lines for the steps of a switch.
pub const CATCH_UP: &str = "Waiting for streams to catchup";

pub const SWITCH: &str = "switch traffic despite vdiff";
pub const REVERSE: &str = "reverse traffic";

/// The verb that takes traffic to the target, or back.
pub fn verb(forward: bool) -> &'static str {
    if forward { SWITCH } else { REVERSE }
}

pub struct Shared(MutexGuard<'static, Option<(Vitess, Gate)>>);

impl Shared {
    /// Waits for the cluster's turn. After a test that failed, it is built anew.
    pub fn take() -> Self {
        static SHARED: Mutex<Option<(Vitess, Gate)>> = Mutex::new(None);
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        shared.get_or_insert_with(|| Store::cluster_for_moves(&STORES));
        Self(shared)
    }

    pub fn parts(&mut self) -> (&mut Vitess, &Gate) {
        let (vitess, gate) = self.0.as_mut().unwrap();
        (vitess, gate)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if std::thread::panicking() {
            *self.0 = None;
        }
    }
}

/// Proxies on one journal. They have the user `admin`.
pub struct Proxies {
    config: ProxyConfig,
    journal: PathBuf,
    vtctld: std::net::SocketAddr,
    _home: Scratch,
}

impl Proxies {
    pub fn new(vitess: &Vitess) -> Self {
        let home = Scratch::new().unwrap();
        let journal = home.path().join("shared.db");
        let config = (vitess.config().user("admin", "admin", &[]))
            .user("halfway", "admin", &["customer"])
            .set("journal", journal.to_str().unwrap())
            .set("limits.turn_lease", "4s")
            .set("limits.recovery_interval", "300ms");
        Self { config, journal, vtctld: vitess.vtctld(), _home: home }
    }

    pub fn start(&self) -> Proxy {
        self.config.start()
    }

    /// One that finishes nothing by itself.
    pub fn start_idle(&self) -> Proxy {
        self.config.clone().set("limits.recovery_interval", "0s").start()
    }

    /// One whose way to vtctld hangs from when the journal has its intent of this step.
    pub fn start_hanging(&self, step: &str) -> (Proxy, Relay) {
        let (proxy, relay) = self.start_relayed(|config| config.set("limits.turn_timeout", "8s"));
        self.hang_at(step, &relay);
        (proxy, relay)
    }

    /// One that reaches vtctld through a relay.
    pub fn start_relayed(&self, adjust: impl FnOnce(ProxyConfig) -> ProxyConfig) -> (Proxy, Relay) {
        let relay = Relay::to(self.vtctld);
        let config = self.config.clone().set("vitess.vtctld", relay.address().to_string());
        (adjust(config).start(), relay)
    }

    /// Has a relay hang from when the journal has the intent of this step. The flag says that it has begun to.
    pub fn hang_at(&self, step: &str, relay: &Relay) -> Arc<AtomicBool> {
        let (journal, hangs) = (self.journal.clone(), Arc::new(AtomicBool::new(false)));
        let query = format!(
            "select count(*) from vrproxy_operations join vrproxy_changes on id = change_id
             where status = 'pending' and cast(summary as text) like '%\"step\":\"{step}\"%'"
        );
        let flag = hangs.clone();
        relay.intercept(move |_, _, _| {
            let journal = rusqlite::Connection::open(&journal).unwrap();
            let count: i64 = journal.query_row(&query, [], |row| row.get(0)).unwrap();
            flag.fetch_or(count > 0, SeqCst);
            if count > 0 { Verdict::Hang } else { Verdict::Pass }
        });
        hangs
    }
}

/// Sends a statement as `admin`, and does not wait for it. Returns the connection's id too.
pub fn send(proxy: &Proxy, statement: String) -> (u32, JoinHandle<Result<Table, Failure>>) {
    let mut client = proxy.client_as("admin");
    (client.id(), std::thread::spawn(move || client.run(&statement)))
}

/// The only member's outcome and detail.
#[track_caller]
pub fn outcome(db: &mut Client, statement: &str) -> (String, String) {
    let [row] = &db.rows(statement)[..] else { panic!("{statement} has several members") };
    (row[2].clone(), row[3].clone())
}

/// Waits until an operation is pending at this step, and returns its id.
#[track_caller]
pub fn await_step(db: &mut Client, step: &str) -> String {
    let query =
        format!("select id from vrproxy.changes where status = 'pending' and step = '{step}'");
    wait_for(&format!("it is at the step {step}"), || db.column(&query).pop())
}

/// Waits until nothing is pending, and returns the last operation's status and detail.
#[track_caller]
pub fn await_end(db: &mut Client) -> String {
    eventually("nothing is pending", || {
        db.value("select count(*) from vrproxy.changes where status = 'pending'") == "0"
    });
    db.lines("select status, detail from vrproxy.changes where detail is not null order by id desc limit 1").remove(0)
}

/// Holds a switch up for as long as it lives.
pub struct Brake {
    _locks: Vec<Client>,
    reached: Box<dyn FnMut(&Vitess) -> bool>,
}

impl Brake {
    /// In the wait for catch-up: the streams towards this side cannot write.
    pub fn at_catch_up(vitess: &Vitess, store: &Store, target: bool) -> Self {
        // A stream that is held up in the second of its start would never pass the checks.
        let heard =
            "time_updated > (select unix_timestamp(max(updated_at)) from _vt.vreplication_log
                                     where vrepl_id = vreplication.id)";
        eventually("the streams are heard of", || {
            store.streams(vitess, !target, heard) == ["1"; 2]
        });
        let (tablets, database) = store.side(target);
        let mut locks = Vec::from_iter(tablets.iter().map(|uid| vitess.tablet(*uid).admin()));
        for client in &mut locks {
            client.execute(&format!("lock tables {database}.{}_order read", store.name));
            let waiting = "select count(*) from information_schema.processlist where state like 'Waiting for table%'";
            eventually("a stream waits for the table", || client.value(waiting) != "0");
        }
        let count = |vitess: &Vitess| vitess.vtctld_log().matches(CATCH_UP).count();
        let before = count(vitess);
        Self { _locks: locks, reached: Box::new(move |vitess| count(vitess) > before) }
    }

    /// At the point of no return: the row in `resharding_journal` is written once this is dropped.
    pub fn at_commit(vitess: &Vitess, store: &Store, target: bool) -> Self {
        let uid = store.side(!target).0[0];
        let (mut lock, mut watcher) = (vitess.tablet(uid).admin(), vitess.tablet(uid).admin());
        lock.execute("lock tables _vt.resharding_journal read");
        let waiting = "select count(*) from information_schema.processlist where info like 'insert into _vt.resharding_journal%'";
        Self { _locks: vec![lock], reached: Box::new(move |_| watcher.value(waiting) != "0") }
    }

    /// Waits until the switch has come to it, or else the statement has ended.
    #[track_caller]
    pub fn await_switch<T: std::fmt::Debug>(
        &mut self,
        vitess: &Vitess,
        sent: JoinHandle<T>,
    ) -> JoinHandle<T> {
        eventually("the switch is held up", || (self.reached)(vitess) || sent.is_finished());
        assert!(!sent.is_finished(), "{:?}", sent.join());
        sent
    }
}

/// Runs the line that an error gives, as an operator would paste it.
#[track_caller]
pub fn paste(vitess: &Vitess, failure: &Failure) {
    let (_, line) = failure.message.split_once("run: ").unwrap_or_else(|| panic!("{failure:?}"));
    for command in line.split(['.', '\n']).next().unwrap().split("; ") {
        let arguments = command.strip_prefix("etcdctl ").unwrap().split(' ');
        let mut etcdctl = Command::new("etcdctl");
        let output = etcdctl
            .env("ETCDCTL_ENDPOINTS", vitess.etcd().to_string())
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
    }
}
