//! Finds MySQL or MariaDB on this machine, and initialises a data directory for servers to copy.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::{Scratch, Tethered, WhileDoing};
use crate::error::{Result, bail};

/// Where distributions put the server: outside an ordinary user's PATH.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/sbin", "/usr/local/sbin", "/usr/libexec"];

/// A small server that never waits for the disk. What it commits survives its own death, though
/// not the machine's.
const OPTIONS: &[&str] = &[
    "--innodb-buffer-pool-size=64M",
    "--innodb-doublewrite=0",
    "--innodb-file-per-table=0",
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-flush-method=nosync",
    "--innodb-use-native-aio=0",
    "--performance-schema=0",
    "--skip-log-bin",
];
const MYSQL_OPTIONS: &[&str] =
    &["--loose-mysqlx=0", "--loose-innodb-redo-log-capacity=32M", "--innodb-log-writer-threads=0"];
const MARIADB_OPTIONS: &[&str] = &["--innodb-log-file-size=32M", "--character-set-server=utf8mb4"];

/// A MySQL or MariaDB server program.
#[derive(Clone, Debug, Hash)]
pub struct Installation {
    program: PathBuf,
    banner: String,
}

impl Installation {
    /// The server that `$MYSQLD` names, or else the first on PATH or in the system's folders.
    pub fn find() -> Result<Self> {
        let named = std::env::var_os("MYSQLD").filter(|name| !name.is_empty()).map(PathBuf::from);
        match named.or_else(|| search(None, &["mysqld", "mariadbd"])) {
            Some(program) => Self::at(program),
            None => bail!(
                Internal,
                "Found no MySQL server to run. Install MySQL 8 or MariaDB, or set MYSQLD to the \
                 path of mysqld."
            ),
        }
    }

    /// The server at this path.
    pub fn at(program: impl Into<PathBuf>) -> Result<Self> {
        let mut program = program.into();
        if program.components().count() == 1 {
            program = search(None, &[&program.to_string_lossy()]).unwrap_or(program);
        }
        let output = Command::new(&program).args(["--no-defaults", "--version"]).output();
        let output = output.context(format_args!("run {}", program.display()))?;
        let banner = String::from_utf8_lossy(&output.stdout).into_owned();
        let installation = Self { program, banner };
        let major = installation.version().split('.').next().and_then(|n| n.parse::<u32>().ok());
        if major.is_none_or(|major| major < 8) {
            bail!(
                Internal,
                "{} is neither MySQL 8 or later nor MariaDB. Set MYSQLD to the path of one. {}{}",
                installation.program.display(),
                installation.banner,
                String::from_utf8_lossy(&output.stderr)
            );
        }
        Ok(installation)
    }

    /// The version, as `8.4.2` or `10.11.6-MariaDB`.
    pub fn version(&self) -> &str {
        self.banner.split_whitespace().skip_while(|word| *word != "Ver").nth(1).unwrap_or_default()
    }

    /// Whether this is MariaDB rather than MySQL.
    pub fn is_mariadb(&self) -> bool {
        self.banner.contains("MariaDB")
    }

    /// The first of these programs, preferably from the server's own installation.
    pub(super) fn companion(&self, names: &[&str]) -> Option<PathBuf> {
        search(self.program.ancestors().nth(2).map(|prefix| prefix.join("bin")), names)
    }

    /// Initialises a data directory under `cache`, unless an earlier call left one there.
    pub async fn template(self, cache: &Path) -> Result<Template> {
        let mut hasher = DefaultHasher::new();
        (&self, OPTIONS, MYSQL_OPTIONS, MARIADB_OPTIONS).hash(&mut hasher);
        let data = cache.join(format!("mysqld-{:016x}", hasher.finish()));
        if !data.exists() {
            fs::create_dir_all(cache).context(format_args!("create {}", cache.display()))?;
            let scratch = Scratch::within(cache).context("create a directory")?;
            self.initialise(scratch.path()).await?;
            // Another process may have won the race, and its directory is as good.
            let renamed = fs::rename(scratch.path().join("data"), &data);
            if !data.exists() {
                renamed.context(format_args!("create {}", data.display()))?;
            }
        }
        Ok(Template { installation: self, data })
    }

    async fn initialise(&self, home: &Path) -> Result<()> {
        let (program, options) = if self.is_mariadb() {
            let Some(script) = self.companion(&["mariadb-install-db", "mysql_install_db"]) else {
                bail!(Internal, "Found MariaDB, but not its mariadb-install-db.");
            };
            // The banner begins with the server's own path, even where `program` is a wrapper.
            let server = self.banner.split("  Ver ").next().unwrap_or_default();
            let server = fs::canonicalize(server).context("find MariaDB's files")?;
            let prefix = server.ancestors().nth(2).unwrap_or(&server);
            let basedir = format!("--basedir={}", prefix.display());
            (script, vec![basedir, "--skip-test-db".into(), "--skip-name-resolve".into()])
        } else {
            (self.program.clone(), vec!["--initialize-insecure".into()])
        };
        let mut process = self.spawn(&program, home, &options)?;
        let status = loop {
            match process.status().context("wait for mysqld")? {
                Some(status) => break status,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        };
        if !status.success() {
            bail!(Internal, "{} failed ({status}):\n{}", program.display(), log_tail(home));
        }
        // Without this file, each copy makes up a server UUID of its own.
        let _ = fs::remove_file(home.join("data/auto.cnf"));
        Ok(())
    }

    /// Runs the server on `home/data`, with its output in `home/log`.
    pub(super) fn run(&self, home: &Path, options: &[String]) -> Result<Tethered> {
        let as_root = rustix::process::geteuid().is_root().then(|| "--user=root".to_owned());
        self.spawn(&self.program, home, &[as_root.as_slice(), options].concat())
    }

    fn spawn(&self, program: &Path, home: &Path, options: &[String]) -> Result<Tethered> {
        let log = || File::options().create(true).append(true).open(home.join("log"));
        let (stdout, stderr) = (log().context("open a log")?, log().context("open a log")?);
        Tethered::spawn(program, |command| {
            command
                .arg("--no-defaults")
                .arg(format!("--datadir={}", home.join("data").display()))
                .args(OPTIONS)
                .args(if self.is_mariadb() { MARIADB_OPTIONS } else { MYSQL_OPTIONS })
                .args(options)
                .env("TMPDIR", home)
                .stdout(stdout)
                .stderr(stderr)
        })
        .context(format_args!("start {}", program.display()))
    }
}

/// A freshly initialised data directory. Copying one is much quicker than making one.
#[derive(Clone, Debug)]
pub struct Template {
    pub(super) installation: Installation,
    data: PathBuf,
}

impl Template {
    /// The server that made the directory.
    pub fn program(&self) -> &Path {
        &self.installation.program
    }

    pub(super) fn copy_to(&self, home: &Path) -> Result<()> {
        copy_tree(&self.data, &home.join("data")).context("copy a data directory")
    }
}

fn copy_tree(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_tree(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

/// The folders of PATH.
pub(super) fn path() -> impl Iterator<Item = PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).collect::<Vec<_>>().into_iter()
}

/// The first of `names` in `first`, on PATH or in the system's folders.
fn search(first: Option<PathBuf>, names: &[&str]) -> Option<PathBuf> {
    (first.into_iter().chain(path()))
        .chain(SYSTEM_FOLDERS.map(PathBuf::from))
        .flat_map(|folder| names.iter().map(move |name| folder.join(name)))
        .find(|program| program.is_file())
}

/// The last lines that the server in `home` wrote.
pub(super) fn log_tail(home: &Path) -> String {
    let log = fs::read(home.join("log")).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}
