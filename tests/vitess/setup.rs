//! `vrproxy setup` and `create_account`, on clusters that have no account for the proxy.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::harness::{ACCOUNT, Checked, Flow, Table, Traffic, Vitess};
use crate::support::{
    Client, Process, ProxyConfig, ReservedPort, Scratch, Signal, VRPROXY, eventually, login, root,
    tools,
};

/// What one `vrproxy setup` printed.
pub struct Setup {
    passed: bool,
    text: String,
}

impl Setup {
    fn run(folder: &Path, arguments: &[&str]) -> Self {
        let output =
            Command::new(VRPROXY).arg("setup").args(arguments).current_dir(folder).output();
        let output = output.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Self { passed: output.status.success(), text }
    }

    pub fn with(config: &ProxyConfig, flags: &[&str]) -> Self {
        let home = Scratch::new().unwrap();
        config.write(home.path());
        Self::run(home.path(), &[&["--config", "vrproxy.toml"], flags].concat())
    }

    #[track_caller]
    pub fn assert(&self, passed: bool, words: &str) -> &Self {
        assert!(self.passed == passed && self.text.contains(words), "{words:?}:\n{}", self.text);
        self
    }

    pub fn statements(&self) -> String {
        self.text.lines().filter(|line| line.ends_with(';')).map(str::trim).collect()
    }
}

/// Starts shards as Vitess leaves them, with a log of every statement that MySQL gets.
fn add_bare_shards(vitess: &mut Vitess, tablets: &[(u32, &str)]) {
    vitess.add_replicas(tablets, &[]);
    for &(uid, _) in tablets {
        vitess.promote(uid);
        vitess.tablet(uid).admin().execute("set global general_log = on");
    }
}

/// Every account with its hash and its grants.
pub fn accounts(vitess: &Vitess, uid: u32) -> Vec<String> {
    let mut admin = vitess.tablet(uid).admin();
    let names = admin.column("select concat(quote(user), '@', quote(host)) from mysql.user");
    let mut lines = admin.column("select hex(authentication_string) from mysql.user");
    lines.extend(names.iter().flat_map(|name| admin.column(&format!("show grants for {name}"))));
    lines
}

fn account_statements(vitess: &Vitess, uid: u32) -> Vec<String> {
    let events = vitess.tablet(uid).admin().lines("show binlog events");
    events.into_iter().filter(|event| event.contains("vrproxy")).collect()
}

/// Asserts that the account has what the manual's statements give another, and no more.
#[track_caller]
fn assert_documented_grants(vitess: &Vitess, uid: u32) {
    let page = fs::read_to_string(root().join("docs/deployment.md")).unwrap();
    let documented = page.split("```").find_map(|block| block.strip_prefix("sql")).unwrap();
    let mut admin = vitess.tablet(uid).admin();
    admin.execute(&documented.replace("'vrproxy'@'10.0.0.5'", "by_hand@'127.0.0.1'"));
    let by_hand = admin.column("show grants for by_hand@'127.0.0.1'").join("\n");
    let made = admin.column(&format!("show grants for {ACCOUNT}")).join("\n");
    assert_eq!(made, by_hand.replace("by_hand", "vrproxy"));
}

/// The logs of Vitess's servers, and MySQL's general and binary logs.
fn logs(vitess: &Vitess) -> String {
    let mut logs = vitess.vtctld_log();
    for tablet in vitess.tablets() {
        logs += &tablet.logged("").join("\n");
        for file in fs::read_dir(tablet.mysql.data_directory()).unwrap().map(Result::unwrap) {
            if file.file_name().to_str().unwrap().contains("log") {
                logs += &String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default());
            }
        }
    }
    logs
}

/// Runs the two commands that a setup ends with, on a free port. The client runs `statement`.
fn serve_and_connect(setup: &Setup, home: &Path, statement: &str) -> (Process, SocketAddr) {
    let (port, path) = (ReservedPort::new().unwrap(), home.join("vrproxy.toml"));
    let freed = |text: &str| text.replace("15307", &port.address().port().to_string());
    fs::write(&path, freed(&fs::read_to_string(&path).unwrap())).unwrap();
    let [connect, serve] = [0, 1].map(|at| freed(setup.text.lines().nth_back(at).unwrap().trim()));
    let arguments = serve.strip_prefix("vrproxy ").unwrap().split(' ');
    let proxy = Process::spawn(VRPROXY, |command| command.args(arguments).current_dir(home));
    proxy.wait_for_log("listening on");
    let client = std::env::var_os("MYSQL").unwrap_or(tools().join("mysql/bin/mysql").into());
    let script = connect.replace(" mysql ", r#" "$0" --no-defaults -e "$1" "#);
    let mut shell = Command::new("sh");
    let output = shell.args(["-c", &script]).arg(client).arg(statement).current_dir(home).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (proxy, port.address())
}

#[test]
fn from_a_bare_cluster_through_a_reparent_and_a_reshard() {
    const ITEM: Table = Table { name: "vt_customer.item", tablets: &[200] };
    const SALE: Table = Table { name: "vt_commerce.sale", tablets: &[100] };
    const SALES: Flow =
        Flow { keyspace: "commerce", workflow: "sales", source: ITEM, target: SALE };
    let mut vitess = Vitess::start();
    add_bare_shards(&mut vitess, &[(100, "commerce/0"), (200, "customer/0")]);
    vitess.add_replicas(&[(101, "commerce/0")], &[]);
    vitess.create_tables("commerce", &["sale"]);
    vitess.create_tables("customer", &["item"]);
    vitess.shard_keyspace("customer", &["item"]);
    let traffic = Traffic::start(&vitess, &[ITEM]);
    SALES.materialize(&vitess);
    vitess.run("Workflow --keyspace commerce update --workflow sales --on-ddl STOP");
    SALES.assert_flows(&vitess);

    let (scratch, vtctld) = (Scratch::new().unwrap(), vitess.vtctld().to_string());
    let home = scratch.path();
    let before = accounts(&vitess, 100);
    Setup::run(home, &["--vtctld", &vtctld, "--dry-run"])
        .assert(true, "CREATE USER IF NOT EXISTS 'vrproxy'@'127.0.0.1'");
    assert_eq!((home.read_dir().unwrap().count(), accounts(&vitess, 100)), (0, before));

    let setup = Setup::run(home, &["--vtctld", &vtctld]);
    setup.assert(true, "created customer/0: 'vrproxy'@'127.0.0.1'").assert(true, "0 faults");
    for name in ["vrproxy.toml", "mysql.password", "dba.password"] {
        assert_eq!(fs::metadata(home.join(name)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let [mysql_password, dba_password] = ["mysql.password", "dba.password"]
        .map(|name| fs::read_to_string(home.join(name)).unwrap().trim().to_owned());
    assert_ne!(mysql_password, dba_password);
    let tag = "update vreplication set tags = 'first' where workflow = 'sales'";
    let (proxy, address) = serve_and_connect(&setup, home, tag);
    SALES.assert_flows(&vitess);
    assert_eq!(SALES.stored(&vitess, "state, tags, source like '%STOP%'"), ["Running|first|1"]);
    assert_documented_grants(&vitess, 200);

    let before = account_statements(&vitess, 100);
    Setup::run(home, &["--config", "vrproxy.toml"]).assert(true, "ok      commerce/0");
    assert_eq!((before.len(), account_statements(&vitess, 100)), (3, before));

    // The replica has the account from the binary log: the proxy has no need to create it.
    let mut client = Client::connect(login(address, "dba", &dba_password)).unwrap();
    vitess.promote(101);
    assert_eq!(client.execute("workflow commerce.sales stop").affected, 1);
    SALES.on(&[101]).assert_stands_still(&vitess);
    assert_eq!(client.execute("workflow commerce.sales start").affected, 1);
    SALES.on(&[101]).assert_flows(&vitess);
    assert!(!proxy.log().contains("the proxy's account"), "{}", proxy.log());

    // The first statement that covers the new shards finds them usable.
    add_bare_shards(&mut vitess, &[(300, "customer/-80"), (400, "customer/80-")]);
    let reshard = "Reshard --target-keyspace customer --workflow split";
    vitess.run(&format!(
        "{reshard} create --source-shards 0 --target-shards=-80,80- --auto-start=false"
    ));
    assert_eq!(client.execute("workflow customer.split start").affected, 2);
    Flow { keyspace: "customer", workflow: "split", source: ITEM, target: ITEM }
        .on(&[300, 400])
        .assert_flows(&vitess);
    assert_eq!(proxy.log().matches("created the proxy's account").count(), 2, "{}", proxy.log());
    assert_documented_grants(&vitess, 300);
    let statements = account_statements(&vitess, 400);
    assert!(statements.len() == 3 && statements.iter().all(|it| it.contains("|use `_vt`; ")));
    drop(traffic);
    vitess.retry(&format!("{reshard} switchtraffic"));
    assert_eq!(client.execute("workflow customer.split_reverse stop").affected, 2);
    assert_eq!(vitess.tablet(200).streams("split_reverse", "state"), ["Stopped"; 2]);

    let logs = [logs(&vitess), proxy.log(), setup.text].concat();
    assert!(logs.contains("CREATE USER IF NOT EXISTS"));
    assert!(!logs.contains(&mysql_password) && !logs.contains(&dba_password));
}

#[test]
fn what_is_there_is_completed_or_left_alone() {
    let mut vitess = Vitess::start();
    add_bare_shards(&mut vitess, &[(100, "shop/0")]);
    let dba = |sql: &str| vitess.tablet(100).admin().execute(&format!("use _vt; {sql}"));
    let (config, read) = (vitess.config(), "select count(*) from vreplication");
    let automatic = config.clone().set("mysql.create_account", true);
    let bare = accounts(&vitess, 100);

    config.start().client().refused(1429, read).mentions("lacks the proxy's account");
    let dry_run = Setup::with(&config, &["--dry-run"]);
    dry_run.assert(true, "to do   shop/0");
    Setup::with(&config.clone().set("mysql.password", ""), &[]).assert(false, "needs a password");
    // The tablet could write here, as its own account has SUPER.
    dba("set global read_only = on");
    Setup::with(&config, &[]).assert(false, "read-only");
    dba("set global read_only = off");
    Setup::with(&vitess.listing(&[100]).set_shard(100, "keyspace", "other"), &[])
        .assert(false, "no database vt_other");
    dba("rename table vreplication to elsewhere");
    Setup::with(&config, &[]).assert(false, "has not made _vt.vreplication");
    dba("rename table elsewhere to vreplication");
    assert_eq!(accounts(&vitess, 100), bare);

    // A statement that fails is logged by the tablet, hash and all.
    let too_long = automatic.clone().set("mysql.user", "u".repeat(33));
    Setup::with(&too_long, &[]).assert(false, "too long for user name");
    let proxy = too_long.start();
    let refusal = proxy.client().refused(1429, read);
    refusal.mentions("cannot create").mentions("too long for user name");
    proxy.wait_for_log("cannot create the proxy's account");
    assert!(!(refusal.message + &proxy.log()).contains("CREATE USER"));
    assert!(vitess.tablet(100).logged("ExecuteFetchAsDba").concat().contains("$A$005$"));
    assert!(!logs(&vitess).contains("shard-secret"));

    // Somebody else's account of the same name.
    for host in ["127.0.0.1", "%", "127.0.%", "127.0.0.0/8", "127.0.0.0/255.0.0.0"] {
        dba(&format!("create user vrproxy@'{host}' identified by 'theirs'"));
        let before = accounts(&vitess, 100);
        let cause = format!("'vrproxy'@'{host}' exists and refuses the login");
        assert_eq!(Setup::with(&config, &[]).assert(false, &cause).statements(), "");
        automatic.start().client().refused(1429, read).mentions(&cause);
        assert_eq!(accounts(&vitess, 100), before);
        dba(&format!("drop user vrproxy@'{host}'"));
    }

    dba("create user ''@'127.0.0.1'");
    let before = accounts(&vitess, 100);
    Setup::with(&config.clone().set("mysql.password", ""), &[]).assert(false, "as ''@'127.0.0.1'");
    assert_eq!(accounts(&vitess, 100), before);
    dba("drop user ''@'127.0.0.1'");

    // An account for another machine is no obstacle to this one's.
    let elsewhere = config.clone().set("mysql.account_host", "10.1.%");
    Setup::with(&elsewhere, &[]).assert(true, "created 'vrproxy'@'10.1.%', which this machine");
    Setup::with(&elsewhere, &[]).assert(true, "'vrproxy'@'10.1.%' exists");
    dba(&dry_run.statements());
    Checked::run(&config).assert_faults(&[]);
    let whole = accounts(&vitess, 100);

    // A grant that has gone is for setup to restore; one that never came, for the proxy too.
    dba(&format!("revoke update (cell) on vreplication from {ACCOUNT}"));
    let narrowed = accounts(&vitess, 100);
    assert_eq!(automatic.start().client().value(read), "0");
    assert_eq!(accounts(&vitess, 100), narrowed);
    Setup::with(&config, &[]).assert(true, "granted shop/0");
    assert_eq!(accounts(&vitess, 100), whole);
    dba(&format!("revoke all, grant option from {ACCOUNT}"));
    assert_eq!(automatic.start().client().value(read), "0");
    assert_eq!(accounts(&vitess, 100), whole);

    // Many clients of two proxies at once, on listed shards; then the monitor, with no client.
    dba(&format!("drop user {ACCOUNT}"));
    let listed = vitess.listing(&[100]).set("mysql.create_account", true);
    let proxies = [listed.start(), listed.start()];
    std::thread::scope(|scope| {
        for mut client in proxies.iter().cycle().take(8).map(|proxy| proxy.client()) {
            scope.spawn(move || assert_eq!(client.value(read), "0"));
        }
    });
    dba(&format!("drop user {ACCOUNT}"));
    let _proxy = automatic.set("monitor.interval", "1s").start();
    eventually("the account is back", || Checked::run(&config).passed);

    // A locked account stays locked.
    dba(&format!("alter user {ACCOUNT} account lock"));
    listed.start().client().refused(1429, read).mentions("locked");
    Setup::with(&config, &[]).assert(false, "locked");
}

#[test]
fn for_a_renamed_sidecar_the_statements_are_printed() {
    const COPY: Flow = Flow {
        keyspace: "shop",
        workflow: "copy",
        source: Table { name: "vt_shop.a", tablets: &[100] },
        target: Table { name: "vt_shop.b", tablets: &[100] },
    };
    let mut vitess = Vitess::start();
    vitess.run("CreateKeyspace --sidecar-db-name _vt_shop shop");
    add_bare_shards(&mut vitess, &[(100, "shop/0")]);
    vitess.create_tables("shop", &["a", "b"]);
    let _traffic = Traffic::start(&vitess, &[COPY.source]);
    COPY.materialize(&vitess);
    vitess.run("Workflow --keyspace shop update --workflow copy --on-ddl STOP");
    COPY.assert_flows(&vitess);

    let home = Scratch::new().unwrap();
    let setup = Setup::run(home.path(), &["--vtctld", &vitess.vtctld().to_string()]);
    setup.assert(false, "FAULT   shop/0: a tablet whose sidecar is not _vt");
    let password = home.path().join("mysql.password");
    let proxy = (vitess.config().unset("mysql.password").set("mysql.create_account", true))
        .set("mysql.password_file", password.to_str().unwrap())
        .start();
    let stop = "workflow shop.copy stop";
    proxy.client().refused(1429, stop).mentions("not _vt").mentions("vrproxy setup --config");

    vitess.tablet(100).admin().execute(&setup.statements());
    Setup::run(home.path(), &["--config", "vrproxy.toml"]).assert(true, "ok      shop/0");
    COPY.assert_flows(&vitess);
    assert_eq!(proxy.client().execute(stop).affected, 1);
    COPY.assert_stands_still(&vitess);
}

#[test]
fn an_excluded_keyspace_is_never_contacted() {
    const IMPORT: Flow = Flow {
        keyspace: "shop",
        workflow: "import",
        source: Table { name: "vt_legacy.a", tablets: &[200] },
        target: Table { name: "vt_shop.a", tablets: &[100] },
    };
    let mut vitess = Vitess::start();
    add_bare_shards(&mut vitess, &[(100, "shop/0"), (200, "legacy/0")]);
    vitess.create_tables("legacy", &["a"]);
    let _traffic = Traffic::start(&vitess, &[IMPORT.source]);
    vitess.retry(
        "MoveTables --target-keyspace shop --workflow import create --source-keyspace legacy --tables a",
    );
    IMPORT.assert_flows(&vitess);
    let theirs = accounts(&vitess, 200);
    let log = || fs::read_to_string(vitess.tablet(200).admin().value("select @@general_log_file"));
    let before = log().unwrap().len();

    let (home, vtctld) = (Scratch::new().unwrap(), vitess.vtctld().to_string());
    let setup =
        Setup::run(home.path(), &["--vtctld", &vtctld, "--exclude-keyspaces", "legacy,old"]);
    setup.assert(true, "created shop/0").assert(true, "skipped legacy");
    setup.assert(true, "warning old: is in exclude_keyspaces").assert(true, "0 faults, 1 warning");

    let password = home.path().join("mysql.password");
    let config = (vitess.config().unset("mysql.password").set("mysql.create_account", true))
        .set("mysql.password_file", password.to_str().unwrap())
        .set("vitess.exclude_keyspaces", vec!["legacy"]);
    let proxy = config.start();
    let mut client = proxy.client();
    assert_eq!(client.column("select keyspace from vrproxy.shards"), ["shop"]);
    assert_eq!(client.column("select phase from vrproxy.progress"), ["replicating"]);
    assert_eq!(client.execute("workflow shop.import stop").affected, 1);
    IMPORT.assert_stands_still(&vitess);
    assert_eq!(accounts(&vitess, 200), theirs);
    assert!(!log().unwrap()[before..].contains("vrproxy"));

    // Without the key, that server gets the account.
    proxy.rewrite(&config.unset("vitess.exclude_keyspaces"));
    proxy.signal(Signal::HUP);
    let reachable = "select keyspace from vrproxy.shards where reachable order by 1";
    eventually("the keyspace is served", || client.column(reachable) == ["legacy", "shop"]);
    assert!(log().unwrap()[before..].contains("vrproxy"));
}
