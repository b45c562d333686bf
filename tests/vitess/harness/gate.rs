//! A vtgate, and an application that writes through it.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::Vitess;
use super::programs::serve;
use crate::support::{Client, Failure, Process, ReservedPort, eventually, login};

pub struct Gate {
    _process: Process,
    mysql: ReservedPort,
    _web: ReservedPort,
}

impl Gate {
    pub fn start(vitess: &Vitess) -> Self {
        let (mysql, web) = (ReservedPort::new().unwrap(), ReservedPort::new().unwrap());
        let mut arguments = vec![
            format!("--topo-global-server-address={}", vitess.etcd()),
            format!("--mysql-server-port={}", mysql.address().port()),
            format!("--port={}", web.address().port()),
        ];
        let fixed = [
            "--topo-implementation=etcd2",
            "--topo-global-root=/vitess/global",
            "--cell=zone1",
            "--cells-to-watch=zone1",
            "--tablet-types-to-wait=PRIMARY",
            "--tablet-refresh-interval=1s",
            "--healthcheck-retry-delay=100ms",
            "--mysql-server-bind-address=127.0.0.1",
            "--mysql-auth-server-impl=none",
        ];
        arguments.extend(fixed.map(String::from));
        let gate = Self { _process: serve("vtgate", &arguments), mysql, _web: web };
        eventually("vtgate listens", || connect(gate.mysql.address()).is_ok());
        gate
    }
}

fn connect(gate: SocketAddr) -> Result<Client, Failure> {
    Client::connect(login(gate, "application", ""))
}

/// Writes an order and its line in one transaction, again and again. The database gives the order its id.
pub struct Application {
    record: Arc<Record>,
    writer: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Record {
    /// Each order whose COMMIT was answered with OK, and when.
    acknowledged: Mutex<Vec<(u64, Instant)>>,
    duplicates: Mutex<Vec<String>>,
    is_done: AtomicBool,
}

impl Application {
    /// The statements that create the tables `<name>_order` and `<name>_line`.
    pub fn schema(name: &str) -> String {
        format!(
            "create table {name}_order (id bigint not null auto_increment primary key, note int);
             create table {name}_line (order_id bigint not null primary key);"
        )
    }

    /// `name` is as `commerce.shop`. With `own_ids`, the application numbers its orders itself.
    pub fn start(gate: &Gate, name: &str, own_ids: bool) -> Self {
        let (record, address, name) =
            (Arc::<Record>::default(), gate.mysql.address(), name.to_owned());
        let shared = record.clone();
        let writer = std::thread::spawn(move || {
            let mut client = connect(address).unwrap();
            for number in (1..).take_while(|_| !shared.is_done.load(SeqCst)) {
                match order(&mut client, &name, own_ids.then_some(number)) {
                    Ok(id) => shared.acknowledged.lock().unwrap().push((id, Instant::now())),
                    Err(failure) => {
                        let is_duplicate = failure.code == 1062;
                        shared
                            .duplicates
                            .lock()
                            .unwrap()
                            .extend(is_duplicate.then_some(failure.message));
                        client = connect(address).unwrap();
                    }
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        let application = Self { record, writer: Some(writer) };
        application.assert_writes();
        application
    }

    /// The ids of the orders so far. None has been given twice.
    #[track_caller]
    pub fn acknowledged(&self) -> Vec<u64> {
        assert_eq!(*self.record.duplicates.lock().unwrap(), [""; 0]);
        self.record.acknowledged.lock().unwrap().iter().map(|(id, _)| *id).collect()
    }

    /// Asserts that writes go through from now on, or soon.
    #[track_caller]
    pub fn assert_writes(&self) {
        let enough = self.acknowledged().len() + 8;
        eventually("the application can write", || self.acknowledged().len() >= enough);
    }

    /// Asserts that no write goes through, in many times the time that one takes.
    #[track_caller]
    pub fn assert_refused(&self) {
        let before = self.acknowledged().len();
        std::thread::sleep(Duration::from_millis(500));
        assert_eq!(self.acknowledged().len(), before, "the application can write");
    }

    /// The longest time between two orders, of those that have ended since then.
    #[allow(dead_code, reason = "for the benchmark")]
    pub fn longest_pause(&self, since: Instant) -> Duration {
        let orders = self.record.acknowledged.lock().unwrap();
        let pauses = orders.windows(2).filter(|pair| pair[1].1 > since);
        pauses.map(|pair| pair[1].1 - pair[0].1).max().unwrap_or_default()
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        self.record.is_done.store(true, SeqCst);
        if !std::thread::panicking() {
            self.writer.take().unwrap().join().unwrap();
        }
    }
}

fn order(client: &mut Client, name: &str, id: Option<u64>) -> Result<u64, Failure> {
    client.run("begin")?;
    client.run(&match id {
        Some(id) => format!("insert into {name}_order (id, note) values ({id}, 1)"),
        None => format!("insert into {name}_order (note) values (1)"),
    })?;
    let id = id.or(client.conn().last_insert_id()).unwrap();
    client.run(&format!("insert into {name}_line (order_id) values ({id})"))?;
    client.run("commit").map(|_| id)
}
