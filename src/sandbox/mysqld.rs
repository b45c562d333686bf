//! One throwaway server on a loopback port, with an administrator's account.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mysql_async::{Conn, OptsBuilder};
use rustix::process::Signal;
use tokio::net::TcpSocket;

use super::installation::log_tail;
use super::{Installation, Scratch, Template, Tethered, WhileDoing, random_password};
use crate::error::{Result, bail};

const START_TIMEOUT: Duration = Duration::from_mins(3);

/// A free loopback port for a child process to listen on. Until it does, connections are refused.
#[derive(Debug)]
pub struct ReservedPort {
    address: SocketAddr,
    /// Linux lets a server listen beside this idle socket, and meanwhile hands the port to no one
    /// else. Other systems do not, and there the port is merely likely to stay free.
    _claim: Option<TcpSocket>,
}

impl ReservedPort {
    /// Has the system pick a port.
    pub fn new() -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        Ok(Self { address, _claim: cfg!(target_os = "linux").then_some(socket) })
    }

    /// `127.0.0.1` and the port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// A server that is killed, and its data removed, when this value or its owner goes.
#[derive(Debug)]
pub struct Mysqld {
    /// Declared first, so that the process ends before its directory is removed.
    process: Option<Tethered>,
    home: Scratch,
    port: ReservedPort,
    installation: Installation,
    options: Vec<String>,
    admin_password: String,
}

impl Mysqld {
    /// The account that may do everything.
    pub const ADMIN: &str = "admin";

    /// Starts a server on a copy of `template`, with `options` after the sandbox's own, and waits
    /// until it answers.
    pub async fn start(template: &Template, options: &[&str]) -> Result<Self> {
        let home = Scratch::new().context("create a temporary directory")?;
        let port = ReservedPort::new().context("find a free port")?;
        template.copy_to(home.path())?;

        let admin_password = random_password();
        let admin = format!("{}@'127.0.0.1'", Self::ADMIN);
        let setup = home.path().join("setup.sql");
        let statements = format!(
            "DROP USER IF EXISTS root@'127.0.0.1';\n\
             CREATE USER IF NOT EXISTS {admin} IDENTIFIED BY '{admin_password}';\n\
             GRANT ALL ON *.* TO {admin} WITH GRANT OPTION;\n"
        );
        std::fs::write(&setup, statements).context("write mysqld's first statements")?;

        let own = [
            "--bind-address=127.0.0.1".to_owned(),
            format!("--port={}", port.address().port()),
            format!("--socket={}", home.path().join("socket").display()),
            format!("--init-file={}", setup.display()),
            "--skip-name-resolve".to_owned(),
            "--max-connections=1000".to_owned(),
            "--max-allowed-packet=64M".to_owned(),
            "--secure-file-priv=".to_owned() + &home.path().to_string_lossy(),
        ];
        let options = own.into_iter().chain(options.iter().map(ToString::to_string)).collect();
        let installation = template.installation.clone();
        let mut mysqld = Self { process: None, home, port, installation, options, admin_password };
        mysqld.restart().await?;
        Ok(mysqld)
    }

    /// Kills the server if it runs, starts it on the same data and port, and waits until it answers.
    pub async fn restart(&mut self) -> Result<()> {
        self.kill();
        let mut process = self.installation.run(self.home.path(), &self.options)?;
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            let attempt = tokio::time::timeout(Duration::from_secs(10), self.connect()).await;
            if let Ok(Ok(connection)) = attempt {
                self.process = Some(process);
                return connection.disconnect().await.context("leave mysqld");
            }
            if process.status().context("wait for mysqld")?.is_some() || Instant::now() > deadline {
                bail!(Internal, "mysqld did not start:\n{}", log_tail(self.home.path()));
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    /// Ends the server with SIGKILL. Its data and its port stay.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Sends the server a signal, if it runs.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        self.process.as_mut().map_or(Ok(()), |process| process.signal(signal))
    }

    /// Where the server listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// The data directory. MySQL keeps the certificates that it generates there.
    pub fn data_directory(&self) -> PathBuf {
        self.home.path().join("data")
    }

    /// The password of [`Self::ADMIN`].
    pub fn admin_password(&self) -> &str {
        &self.admin_password
    }

    /// How to connect as the administrator.
    pub fn admin_options(&self) -> OptsBuilder {
        login(self.address(), Self::ADMIN, &self.admin_password)
    }

    /// Connects as the administrator.
    pub async fn connect(&self) -> Result<Conn> {
        Conn::new(self.admin_options()).await.context("connect to mysqld")
    }
}

/// How to connect to a server over TCP.
pub fn login(address: SocketAddr, user: &str, password: &str) -> OptsBuilder {
    OptsBuilder::default()
        .ip_or_hostname(address.ip().to_string())
        .tcp_port(address.port())
        .prefer_socket(false)
        .user(Some(user))
        .pass(Some(password))
}
