//! `vrproxy setup` and its files. What it does to a cluster is in `tests/vitess/setup.rs`.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::*;

/// Runs a setup that must fail, and returns all that it says.
#[track_caller]
fn failed(folder: &Path, arguments: &[&str]) -> String {
    let output = Command::new(VRPROXY).arg("setup").args(arguments).current_dir(folder).output();
    let output = output.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    text
}

#[test]
fn nothing_is_overwritten_and_nothing_is_written_beside_it() {
    let nothing_listens = ReservedPort::new().unwrap();
    for name in ["vrproxy.toml", "mysql.password", "dba.password"] {
        let home = Scratch::new().unwrap();
        fs::write(home.path().join(name), "mine").unwrap();
        let said = failed(home.path(), &["--vtctld", &nothing_listens.address().to_string()]);
        assert!(said.contains(&format!("{name} exists")) && said.contains("--config"), "{said}");
        assert_eq!(fs::read_to_string(home.path().join(name)).unwrap(), "mine");
        assert_eq!(home.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_bad_argument_writes_nothing() {
    let (home, nothing_listens) = (Scratch::new().unwrap(), ReservedPort::new().unwrap());
    let address = nothing_listens.address().to_string();
    for (arguments, cause) in [
        (&["--vtctld", &format!("http://{address}")][..], "`vtctld` must be host:port"),
        (&["--vtctld", &format!("{address}\"\n[tls]")], "`vtctld` has a control character"),
        (&["--vtctld", ""], "`vtctld` is empty"),
        (&["--vtctld", &address, "--account-host", "a', b@'%"], "`account_host` must be one host"),
    ] {
        let said = failed(home.path(), arguments);
        assert!(said.starts_with(&format!("vrproxy: {cause}")), "{said}");
    }
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
}

#[test]
fn without_vtctld_the_files_stay_to_be_corrected() {
    let (home, nothing_listens) = (Scratch::new().unwrap(), ReservedPort::new().unwrap());
    let address = nothing_listens.address().to_string();
    let said = failed(home.path(), &["--vtctld", &address, "--account-host", "10.%"]);
    assert!(
        said.contains(&format!("vtctld {address} is unreachable: connection refused")),
        "{said}"
    );
    assert!(said.ends_with("vrproxy setup --config vrproxy.toml\n"), "{said}");
    let written: toml::Table =
        fs::read_to_string(home.path().join("vrproxy.toml")).unwrap().parse().unwrap();
    assert_eq!(written["mysql"]["account_host"].as_str(), Some("10.%"));
    assert!(failed(home.path(), &["--config", "vrproxy.toml"]).contains("connection refused"));
}

#[test]
fn for_a_shard_with_no_tablet_it_prints_statements_that_work() {
    let cluster = Cluster::builder().only(&[300]).start();
    let (shard, home) = (cluster.shard(300), Scratch::new().unwrap());
    let config = (cluster.config().set("mysql.user", format!("{}'s", cluster.account)))
        .set("mysql.password", "süß ' \\ ".repeat(20));
    config.write(home.path());
    let said = failed(home.path(), &["--config", "vrproxy.toml"]);
    assert!(!said.contains("süß"), "{said}");
    let statements: String = said.lines().filter(|line| line.ends_with(';')).collect();
    shard.server.admin().execute(&statements);

    let before = cluster.snapshot();
    config.start().client().execute(TAG);
    let id = shard.admin().value("select id from vreplication where workflow = 'cust2cust'");
    cluster.assert_changes(&before, &[&format!("customer/-80/{id} tags=a,b")]);
}
