//! The command line.

use std::io::{Write, stderr, stdout};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, CommandFactory, Parser, ValueHint};
use clap_complete::Shell;
use tracing::Level;
use vrproxy::service::{self, LogFormat};
use vrproxy::setup;

// Parsing a statement and decoding rows are mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One MySQL endpoint for every VReplication stream of a Vitess cluster.
///
/// vrproxy shows the _vt.vreplication rows of all shards as one table, and applies
/// an UPDATE to every stream that it means, on every shard, or to none.
#[derive(Parser)]
#[command(name = "vrproxy", version, verbatim_doc_comment, after_long_help = FIRST_CONFIGURATION)]
enum Cli {
    /// Write a first configuration, and create the account on every shard
    ///
    /// Given --vtctld it writes vrproxy.toml, mysql.password and dba.password into the
    /// current folder, has each primary's tablet create the proxy's MySQL account,
    /// and checks the cluster. It overwrites no file and changes no password.
    /// Given --config it does the accounts alone, and can be repeated.
    /// Exits with 1 if a shard is left without the account, or the check fails.
    #[command(verbatim_doc_comment, group = ArgGroup::new("start").required(true))]
    Setup {
        /// vtctld's gRPC address, as HOST:PORT
        #[arg(long, value_name = "ADDR", group = "start")]
        vtctld: Option<String>,
        /// Who may log in to the account [default: this machine's address]
        #[arg(long, value_name = "HOST", conflicts_with = "config")]
        account_host: Option<String>,
        /// Keyspaces to leave alone: those with unmanaged tablets
        #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "config")]
        exclude_keyspaces: Vec<String>,
        /// A configuration file that exists
        #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath, group = "start")]
        config: Option<PathBuf>,
        /// Print the statements, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Run the proxy
    ///
    /// The log goes to standard error. A failure to start exits with 1.
    /// SIGHUP reloads the configuration, and keeps the old one if the file is bad.
    /// SIGTERM or SIGINT stops accepting clients, finishes the changes in flight
    /// within limits.shutdown_timeout, and exits with 0.
    #[command(verbatim_doc_comment, after_long_help = FIRST_CONFIGURATION)]
    Serve {
        #[command(flatten)]
        file: ConfigFile,
        /// How log lines are written
        #[arg(long, value_name = "FORMAT", default_value = "text")]
        log_format: LogFormat,
        /// The least severe events to log; each write is logged at info
        #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = levels())]
        log_level: Level,
    },
    /// Try every shard and tablet, and say what to mend
    ///
    /// Reads the configuration, then reports each shard that is unreachable or
    /// read-only, has an old schema, or grants the account too little or too much.
    /// Changes nothing. Exits with 1 if it finds a fault.
    #[command(verbatim_doc_comment)]
    Check {
        #[command(flatten)]
        file: ConfigFile,
    },
    /// Serve sample workflows from throwaway MySQL shards
    ///
    /// Needs MySQL or MariaDB: the server that $MYSQLD names, or the one on PATH.
    /// Ctrl-C stops the shards and deletes their data.
    #[command(verbatim_doc_comment)]
    Demo {
        /// A loopback address to serve on [default: 127.0.0.1:15307, if free]
        #[arg(long, value_name = "ADDR")]
        listen: Option<SocketAddr>,
    },
    /// Print a completion script for a shell
    ///
    /// For bash, add this to ~/.bashrc: source <(vrproxy completions bash)
    Completions {
        /// The shell to complete in
        shell: Shell,
    },
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration file, in TOML
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: PathBuf,
}

const FIRST_CONFIGURATION: &str = r#"A first configuration:
  [vitess]
  vtctld = "127.0.0.1:15999"
  [mysql]                      # the account on every shard
  user = "vrproxy"
  password = "..."
  [[users]]                    # who may log in, on 127.0.0.1:15307
  name = "dba"
  password = "..."
  role = "operator"            # or admin, tagger or reader"#;

fn levels() -> impl TypedValueParser<Value = Level> {
    PossibleValuesParser::new(["error", "warn", "info", "debug"])
        .try_map(|name| name.parse::<Level>())
}

fn main() -> ExitCode {
    let command = Cli::parse();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(command));
        // Dropping it would wait for a blocked thread past every deadline.
        runtime.shutdown_background();
        outcome
    });
    service::end_logging();
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            let _ = writeln!(stderr(), "vrproxy: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Returns whether the command succeeded.
async fn run(command: Cli) -> Result<bool, Box<dyn std::error::Error>> {
    match command {
        Cli::Setup { config: Some(path), dry_run, .. } => Ok(setup::again(&path, dry_run).await?),
        Cli::Setup { vtctld, account_host, exclude_keyspaces, dry_run, .. } => {
            let (vtctld, host) = (vtctld.unwrap_or_default(), account_host.as_deref());
            Ok(setup::first(&vtctld, host, &exclude_keyspaces, dry_run).await?)
        }
        Cli::Serve { file, log_format, log_level } => {
            service::start_logging(log_format, log_level);
            let served = service::serve_file(&file.config).await;
            Ok(served.inspect_err(|error| tracing::error!("{error}")).is_ok())
        }
        Cli::Check { file } => {
            let (report, is_ok) = service::check_file(&file.config).await?;
            writeln!(stdout(), "{report}")?;
            Ok(is_ok)
        }
        Cli::Demo { listen } => {
            service::start_logging(LogFormat::Text, Level::WARN);
            vrproxy::sandbox::demo(listen).await?;
            Ok(true)
        }
        Cli::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "vrproxy", &mut script);
            stdout().write_all(&script)?;
            Ok(true)
        }
    }
}
