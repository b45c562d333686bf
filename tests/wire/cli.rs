//! The command-line clients, with no flag but where to connect and as whom: in batch, and on a terminal.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use crate::support::*;
use crate::tls::Certificates;
use crate::{SALES_TAGGED, TAG_SALES, is_sleeping, start, start_with};

/// A client program.
struct Cli {
    program: PathBuf,
    /// Its home directory, so that it finds no one's history or login file.
    home: Scratch,
}

impl Cli {
    /// The program that `variable` names, or the one that `scripts/test wire` installed.
    fn new(variable: &str, installed: &str) -> Self {
        let program = std::env::var_os(variable).map_or(tools().join(installed), PathBuf::from);
        assert!(program.exists(), "{program:?} is missing; scripts/test wire installs it");
        Self { program, home: Scratch::new().unwrap() }
    }

    fn arguments(proxy: &Proxy) -> Vec<String> {
        let port = proxy.address().port();
        let line = format!("--no-defaults -h127.0.0.1 -P{port} -uoperator -p{PASSWORD}");
        line.split(' ').map(String::from).collect()
    }

    fn run(&self, proxy: &Proxy, options: &[&str], input: &str) -> Output {
        let mut command = Command::new(&self.program);
        command.args(Self::arguments(proxy)).args(options);
        let mut child = self.spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    #[track_caller]
    fn batch(&self, proxy: &Proxy, options: &[&str], input: &str) -> String {
        let output = self.run(proxy, options, input);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// `script` gives the client a terminal.
    fn interactive(&self, proxy: &Proxy, database: &str) -> Terminal {
        let screen = self.home.path().join("screen");
        let line = format!("exec \"$CLIENT\" {} {database}", Self::arguments(proxy).join(" "));
        let mut command = Command::new("script");
        command.args(["-qfec", &line, "/dev/null"]).env("CLIENT", &self.program);
        let child = self.spawn(command.stdout(std::fs::File::create(&screen).unwrap()));
        Terminal { child, screen, seen: 0 }
    }

    fn spawn(&self, command: &mut Command) -> Child {
        let environment = [("LC_ALL", "C.UTF-8"), ("TERM", "dumb"), ("SHELL", "/bin/sh")];
        command.envs(environment).env("HOME", self.home.path());
        command.stdin(Stdio::piped()).spawn().unwrap()
    }
}

struct Terminal {
    child: Child,
    screen: PathBuf,
    /// How much of the screen has been returned.
    seen: usize,
}

impl Terminal {
    fn press(&mut self, keys: &str) -> &mut Self {
        self.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// What appears up to the next prompt.
    #[track_caller]
    fn until_prompt(&mut self) -> String {
        let shown = wait_for("the client prompts", || {
            let shown = read(&self.screen).split_off(self.seen);
            let last = shown.rsplit_once('\n')?.1.trim_start_matches('\x07');
            let prompts = last.starts_with("mysql> ") || last.starts_with("MySQL [");
            (prompts && last.ends_with("> ")).then_some(shown)
        });
        self.seen += shown.len();
        shown
    }

    /// Types a line, and asserts that the answer holds all of `expected` and no error.
    #[track_caller]
    fn enter(&mut self, line: &str, expected: &[&str]) {
        let shown = self.press(line).press("\n").until_prompt();
        let answer = shown.split_once('\n').unwrap().1;
        let complete = expected.iter().all(|words| answer.contains(words));
        assert!(complete && !answer.contains("ERROR"), "{line} should show {expected:?}");
    }
}

fn read(screen: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(screen).unwrap()).replace('\r', "")
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- the terminal\n{}", read(&self.screen));
        }
    }
}

fn batch(cli: &Cli) {
    let (cluster, proxy) = start();
    let before = cluster.snapshot();
    let shown = cli.batch(
        &proxy,
        &[],
        "show databases; use _vt; show tables; describe vreplication;
         select workflow, state, 'é' from vreplication where id = 5;",
    );
    for expected in
        ["\ncommerce\n", "\nvreplication\n", "\ntags\tvarchar(", "\nsales\tRunning\té\n"]
    {
        assert!(shown.contains(expected), "{expected:?} is not in {shown}");
    }

    let unbounded = cli.run(&proxy, &[], "update _vt.vreplication set tags = 'a'");
    assert!(String::from_utf8_lossy(&unbounded.stderr).contains("ERROR 1175 (HY000)"));
    assert_eq!(unbounded.status.code(), Some(1));
    cluster.assert_unchanged(&before);
    cli.batch(&proxy, &["-e", TAG_SALES], "");
    cluster.assert_changes(&before, SALES_TAGGED);
}

fn interactive(cli: &Cli) {
    let (cluster, proxy) = start_with(|config| config.set("limits.statement_timeout", "1h"));
    let before = cluster.snapshot();
    let mut terminal = cli.interactive(&proxy, "_vt");
    let welcome = terminal.until_prompt();
    assert!(welcome.contains("-vrproxy-") && !welcome.contains("ERROR"));

    terminal.enter("show databases;", &["| _vt ", "| commerce "]);
    terminal.enter("show tables;", &["| vreplication ", "| copy_state "]);
    terminal.enter("describe vreplication;", &["| stream_key ", "| PRI "]);
    terminal.enter("help contents", &["Statements:", "  vrproxy.workflows ", "  has_tag "]);
    terminal.enter("help workflow;", &["Name: 'WORKFLOW'", "keyspace.name STOP", "Examples:"]);
    terminal.enter("HELP 'tag_%'", &["Many help items", "   tag_add\n   tag_remove\n"]);
    terminal.enter("help zzz", &["Nothing found"]);
    terminal.enter("status", &["operator@", "Current database:\t_vt", "utf8", "Uptime:"]);
    terminal.enter(
        "select * from vreplication where workflow = 'sales' order by id limit 1\\G",
        &[
            "1. row",
            "workflow: sales",
            "source: keyspace:",
            "tags: nightly, reporting",
            "pos: MySQL56/",
        ],
    );
    terminal.enter(
        "select concat(workflow, '!'), upper(state), group_concat(tags) from vreplication where id = 5 group by 1, 2;",
        &["| sales! ", "| RUNNING ", "| nightly, reporting "],
    );
    // Tab completes the column's name and the table's.
    terminal.enter("select stream_k\t from vreplication_l\t limit 1;", &["| commerce/0/"]);
    terminal.enter(&format!("{TAG_SALES};"), &["2 rows affected", "Rows matched: 2  Changed: 2"]);
    cluster.assert_changes(&before, SALES_TAGGED);
    terminal.enter("use commerce", &["Database changed"]);

    terminal.enter("select connection_id() + 1000000;", &["1000001"]);
    terminal.press("select sleep(600) from vreplication;\n");
    eventually("the query runs", || is_sleeping(&cluster));
    assert!(terminal.press("\x03").until_prompt().contains("ERROR 1317 (70100)"));
    eventually("the query ends", || !is_sleeping(&cluster));
    terminal.enter("select connection_id() + 1000000;", &["1000001"]);

    assert!(terminal.press("exit\n").child.wait().unwrap().success());
}

fn encrypted(cli: &Cli, verify: &str) {
    let certificates = Certificates::new("127.0.0.1");
    let (_cluster, proxy) = start_with(|config| certificates.listen(config));
    let authority = format!("--ssl-ca={}", certificates.path("ca"));
    for version in ["--tls-version=TLSv1.2", "--tls-version=TLSv1.3"] {
        let shown =
            cli.batch(&proxy, &[&authority, verify, version], "show status like 'Ssl_cipher'");
        assert!(shown.contains("Ssl_cipher\tTLS_"), "{shown}");
    }
}

macro_rules! suite {
    ($name:ident, $variable:literal, $installed:literal, $verify:literal, $plugins:expr) => {
        mod $name {
            fn cli() -> super::Cli {
                super::Cli::new($variable, $installed)
            }

            #[test]
            fn batch() {
                super::batch(&cli());
            }

            #[test]
            fn interactive() {
                super::interactive(&cli());
            }

            #[test]
            fn encrypted() {
                super::encrypted(&cli(), $verify);
            }

            #[test]
            fn plugins() {
                let (_cluster, proxy) = crate::start();
                for plugin in $plugins {
                    let option = format!("--default-auth={plugin}");
                    assert_eq!(cli().batch(&proxy, &[&option], "select 7 as n"), "n\n7\n");
                }
            }
        }
    };
}

suite!(
    mysql8,
    "MYSQL",
    "mysql/bin/mysql",
    "--ssl-mode=VERIFY_IDENTITY",
    ["mysql_native_password", "sha256_password"]
);
suite!(
    mysql9,
    "MYSQL9",
    "mysql9/bin/mysql",
    "--ssl-mode=VERIFY_IDENTITY",
    ["caching_sha2_password", "sha256_password"]
);
suite!(
    mariadb,
    "MARIADB",
    "mariadb/bin/mariadb",
    "--ssl-verify-server-cert",
    ["mysql_native_password"]
);

#[test]
fn mariadb_needs_no_plugin_installed() {
    let (_cluster, proxy) = start();
    let cli = Cli::new("MARIADB", "mariadb/bin/mariadb");
    let empty = format!("--plugin-dir={}", cli.home.path().display());
    assert_eq!(cli.batch(&proxy, &[&empty], "select 7 as n"), "n\n7\n");
}
