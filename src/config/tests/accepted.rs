//! What a good file means.

use secrecy::ExposeSecret;

use super::*;
use crate::cluster::{Role, Rpc, TabletAlias};

#[test]
fn a_first_configuration_has_under_ten_lines() {
    let text =
        format!("{VITESS}{ACCOUNT}[[users]]\nname = 'dba'\npassword = 'x'\nrole = 'Operator'");
    assert_eq!(text.lines().count(), 9);
    let config = Config::parse(&text).unwrap();
    assert_eq!(config.listen.to_string(), "127.0.0.1:15307");
    assert_eq!((config.users[0].role, &config.users[0].keyspaces), (Role::Operator, &None));
    assert_eq!((config.metrics, &config.limits), (None, &Limits::default()));
    assert!(
        matches!(&config.journal, JournalLocation::Sqlite(path) if path.ends_with("vrproxy.db"))
    );
    assert!(!format!("{config:?}").contains("hunter2"));
}

#[test]
fn only_a_file_that_asks_for_it_has_accounts_created() {
    let read = |keys: &str| {
        let NewAccounts { automatic, host } = accepted(&format!("{ACCOUNT}{keys}")).new_accounts;
        (automatic, host)
    };
    assert_eq!([read(""), read("create_account = false")], [(false, None), (false, None)]);
    assert_eq!(read("create_account = true\naccount_host = '10.%'"), (true, Some("10.%".into())));
}

#[test]
fn a_listed_shard_has_vitess_s_defaults() {
    let expected = ShardSpec {
        keyspace: "customer".into(),
        shard: "-80".into(),
        tablet: TabletAlias::parse("zone1-0000000300"),
        mysql: Some(Address { host: "127.0.0.1".into(), port: 17300 }),
        rpc: Rpc::At(Address { host: "127.0.0.1".into(), port: 16300 }),
        db_name: "vt_customer".into(),
        sidecar: "_vt".into(),
    };
    assert_eq!(shards(&accepted(SHARD)), [expected]);
    let rpc = |to| shards(&accepted(&SHARD.replace("rpc = '127.0.0.1:16300'", to)))[0].rpc.clone();
    assert_eq!((rpc("rpc = 'None'"), rpc("")), (Rpc::NoTablet, Rpc::Unconfigured));
}

#[test]
fn two_keyspaces_may_share_a_mysqld() {
    let other = SHARD.replace("customer", "commerce").replace("-300", "-100").replace("16300", "1");
    assert_eq!(shards(&accepted(&format!("{SHARD}{other}"))).len(), 2);
}

#[test]
fn an_unquoted_number_is_taken_as_written() {
    for shard in ["0", "-80", "-1e0"] {
        assert_eq!(shards(&accepted(&SHARD.replace("'-80'", shard)))[0].shard, shard);
    }
    for password in ["123456", "0x1F", "1_000", "1.50"] {
        let config = accepted(&ACCOUNT.replace("'hunter2'", password));
        assert_eq!(config.mysql.password.expose_secret(), password);
    }
}

#[test]
fn a_password_keeps_its_spaces() {
    assert_eq!(accepted(&ACCOUNT.replace("hunter2", " a ")).mysql.password.expose_secret(), " a ");
}

#[test]
fn a_server_may_lack_its_port_or_be_ipv6() {
    for (written, meant) in [
        ("db1", "db1:3306"),
        (" DB1.example.com:3307 ", "db1.example.com:3307"),
        ("10.0.0.1", "10.0.0.1:3306"),
        ("::1", "[::1]:3306"),
        ("[::1]", "[::1]:3306"),
        ("[2001:DB8:0::1]:17300", "[2001:db8::1]:17300"),
        ("2001:db8::10:20", "[2001:db8::10:20]:3306"),
    ] {
        let config = accepted(&SHARD.replace("127.0.0.1:17300", written));
        assert_eq!(shards(&config)[0].mysql.as_ref().unwrap().to_string(), meant);
    }
    let config = accepted("[vitess]\nvtctld = 'vtctld'");
    assert!(
        matches!(config.topology, TopologySource::Vtctld { address, .. } if address.port == 15999)
    );
}

#[test]
fn excluded_keyspaces_are_none_one_or_a_list() {
    for (written, meant) in [("[]", &[][..]), ("'a'", &["a"]), ("['b', 'a', 'b']", &["a", "b"])] {
        let config = accepted(&format!("{VITESS}exclude_keyspaces = {written}"));
        assert_eq!(Vec::from_iter(config.excluded_keyspaces), meant);
    }
}

#[test]
fn an_interface_may_lack_its_host_or_its_port() {
    for (written, meant) in [
        ("3307", "127.0.0.1:3307"),
        ("'localhost'", "127.0.0.1:15307"),
        ("'127.0.0.1:0'", "127.0.0.1:0"),
        ("'::1'", "[::1]:15307"),
        ("':3307'\ninsecure = true", "[::]:3307"),
        ("'[::]:3307'\ninsecure = true", "[::]:3307"),
    ] {
        assert_eq!(accepted(&format!("listen = {written}")).listen.to_string(), meant);
    }
    assert_eq!(accepted("metrics = 'localhost'").metrics.unwrap().to_string(), "127.0.0.1:15308");
}

#[test]
fn a_url_is_decoded() {
    let config =
        accepted("journal = 'mysql://a%40b:p%2Fw@[::1]/book'\nevaluator = 'mysql://e@db:1'");
    let JournalLocation::Mysql { server, database } = config.journal else { panic!() };
    assert_eq!((server.address.to_string().as_str(), &*database), ("[::1]:3306", "book"));
    assert_eq!((&*server.account.user, server.account.password.expose_secret()), ("a@b", "p/w"));
    assert_eq!(config.evaluator.unwrap().address.to_string(), "db:1");
}

#[test]
fn limits_take_units() {
    let limit = |line: &str| accepted(&format!("[limits]\n{line}")).limits;
    for (written, bytes) in [
        ("'32MiB'", 32 << 20),
        ("'32 mb'", 32_000_000),
        ("'32M'", 32 << 20),
        ("'1GiB'", 1 << 30),
        ("65_536", 65_536),
    ] {
        let expected = Limits { packet_bytes: bytes, ..Limits::default() };
        assert_eq!(limit(&format!("packet_bytes = {written}")), expected);
    }
    assert_eq!(limit("shard_timeout = '1m 1.5s'").shard_timeout, Duration::from_millis(61_500));
    assert_eq!(limit("recovery_interval = 0").recovery_interval, Duration::ZERO);
    assert_eq!(limit(""), Limits::default());
}
