//! A MySQL server for tests: one that the tests of a binary share, or one of a test's own.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use mysql_async::OptsBuilder;
use vrproxy::sandbox::{Installation, Mysqld, Template};

use super::{Client, Signal, block_on, tools};

/// MySQL: `$MYSQLD`, or the one that `scripts/test` installed, or the system's.
pub fn mysql() -> &'static Template {
    static TEMPLATE: LazyLock<Template> = LazyLock::new(|| {
        let installed = tools().join("mysql/bin/mysqld");
        let found = if std::env::var_os("MYSQLD").is_none() && installed.exists() {
            Installation::at(installed)
        } else {
            Installation::find()
        };
        template(found.expect("MySQL is missing; scripts/test installs it"))
    });
    &TEMPLATE
}

/// The path of MariaDB's server: `$MARIADBD`, or the one that `scripts/test` installed.
pub fn mariadb() -> PathBuf {
    let installed = || tools().join("mariadb/bin/mariadbd");
    let program = std::env::var_os("MARIADBD").map_or_else(installed, PathBuf::from);
    assert!(program.exists(), "MariaDB is missing; scripts/test installs it");
    program
}

fn template(installation: Installation) -> Template {
    block_on(installation.template(Path::new(env!("CARGO_TARGET_TMPDIR")))).unwrap()
}

/// A running mysqld.
pub struct Server {
    mysqld: Mutex<Mysqld>,
    address: SocketAddr,
    admin: OptsBuilder,
    shared: bool,
}

impl Server {
    /// Starts a server for the caller alone, with more `options` for mysqld.
    pub fn private(options: &[&str]) -> Arc<Self> {
        Self::start(mysql(), options, false)
    }

    /// One of the two servers that the tests of this binary share. Leave its settings alone.
    pub fn shared(index: usize) -> Arc<Self> {
        static SHARED: [OnceLock<Arc<Server>>; 2] = [const { OnceLock::new() }; 2];
        SHARED[index % SHARED.len()].get_or_init(|| Self::start(mysql(), &[], true)).clone()
    }

    /// Starts MariaDB for the caller alone.
    pub fn mariadb() -> Arc<Self> {
        Self::start(&template(Installation::at(mariadb()).unwrap()), &[], false)
    }

    fn start(template: &Template, options: &[&str], shared: bool) -> Arc<Self> {
        let mysqld = block_on(Mysqld::start(template, options)).unwrap();
        let (address, admin) = (mysqld.address(), mysqld.admin_options());
        Arc::new(Self { mysqld: Mutex::new(mysqld), address, admin, shared })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn is_shared(&self) -> bool {
        self.shared
    }

    /// How to connect with every privilege.
    pub fn admin_options(&self) -> OptsBuilder {
        self.admin.clone()
    }

    /// A new connection with every privilege.
    #[track_caller]
    pub fn admin(&self) -> Client {
        Client::connect(self.admin_options()).unwrap()
    }

    /// Creates an empty database, and returns a `mysql://` URL with every privilege on it.
    pub fn new_database(&self) -> String {
        let name = super::cluster::unique("db");
        self.admin().execute(&format!(
            "create database {name}; create user {name} identified by 'secret';
             grant all on {name}.* to {name}"
        ));
        format!("mysql://{name}:secret@{}/{name}", self.address)
    }

    /// Holds `ca.pem` and the other certificates that MySQL generates.
    pub fn data_directory(&self) -> PathBuf {
        self.mysqld().data_directory()
    }

    /// SIGKILL. The port refuses connections until [`Self::restart`].
    pub fn kill(&self) {
        self.own().kill();
    }

    /// Starts the server again with its data and port, after killing it if it runs.
    pub fn restart(&self) {
        block_on(self.own().restart()).unwrap();
    }

    /// SIGSTOP: connections open, and nothing answers.
    pub fn freeze(&self) {
        self.own().signal(Signal::STOP).unwrap();
    }

    /// SIGCONT.
    pub fn thaw(&self) {
        self.own().signal(Signal::CONT).unwrap();
    }

    /// Demotes the server, as a reparent does, or promotes it again.
    pub fn set_read_only(&self, read_only: bool) {
        drop(self.own());
        self.admin().execute(&format!("set global read_only = {read_only}"));
    }

    fn own(&self) -> MutexGuard<'_, Mysqld> {
        assert!(!self.shared, "other tests use this server: build the cluster with .private(uid)");
        self.mysqld()
    }

    fn mysqld(&self) -> MutexGuard<'_, Mysqld> {
        self.mysqld.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
