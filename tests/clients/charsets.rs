//! Clients that do not speak utf8mb4.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Output};

use mysql_async::Value;
use mysql_async::prelude::Queryable;

use crate::support::*;

/// The `mysql` client, which names its character set in the handshake and sends no SET NAMES.
fn mysql_in(charset: &str, proxy: &Proxy, sql: &[u8]) -> Output {
    let mut command = Command::new(crate::mysql_client());
    command.args(["--no-defaults", "-h127.0.0.1", "-utagger", "--raw", "-e"]);
    command.arg(OsStr::from_bytes(sql)).arg(format!("-P{}", proxy.address().port()));
    command.arg(format!("--default-character-set={charset}")).env("MYSQL_PWD", PASSWORD);
    command.output().unwrap()
}

#[test]
fn a_latin1_clients_accents_are_stored_as_utf8() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let before = cluster.snapshot();
    let sql = b"update vreplication set tags = 'caf\xe9,\x80' where workflow = 'sales';
        select distinct tags as `\xe9t\xe9` from vreplication where has_tag(tags, 'caf\xe9')";
    let output = mysql_in("latin1", &proxy, sql);
    assert_eq!(output.stdout, b"\xe9t\xe9\ncaf\xe9,\x80\n", "{output:?}");
    cluster.assert_changes(&before, &["commerce/0/5 tags=café,€", "commerce/0/6 tags=café,€"]);

    let output = mysql_in("latin1", &proxy, b"select caf\xe9 from vreplication");
    assert!(output.stderr.windows(6).any(|word| word == b"'caf\xe9'"), "{output:?}");
}

#[test]
fn set_names_applies_to_parameters_and_binary_rows() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let before = cluster.snapshot();
    let mut client = proxy.client();
    client.execute("set names latin1");
    let update = "update vreplication set tags = ? where stream_key = 'commerce/0/5'";
    client.prepared(update, (b"caf\xe9",)).unwrap();
    cluster.assert_changes(&before, &["commerce/0/5 tags=café"]);

    let query = "select tags from vreplication where tags = ?";
    let table = client.prepared(query, (b"caf\xe9",)).unwrap();
    assert_eq!(table.values, [[Value::from(b"caf\xe9")]]);
    assert_eq!(table.columns[0].character_set(), 8);
}

#[test]
fn results_are_converted_as_mysql_converts_them() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let mut mysql = cluster.shard(100).admin();
    mysql.execute("update vreplication set tags = 'aé€ж🙂' where id = 5");
    let query = "select convert(tags using utf8mb4), x'e9' from vreplication where id = 5";
    let mut ours = proxy.client();
    for charset in ["utf8mb4", "utf8mb3", "latin1", "ascii", "binary", "null"] {
        let answer = |client: &mut Client| {
            client.execute(&format!("set character_set_results = {charset}"));
            client.table(query).values
        };
        assert_eq!(answer(&mut ours), answer(&mut mysql), "{charset}");
    }
}

#[test]
fn the_tag_functions_are_exact_under_every_collation() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let mut client = proxy.client();
    let query = "select has_tag(tags, 'reporting'), has_tag(tags, 'REPORTING'),
        tag_add(tags, 'Nightly'), tag_remove(tags, 'nightly')
        from vreplication where stream_key = 'commerce/0/5'";
    let expected = client.lines(query);
    assert!(expected[0].starts_with("1|0|") && expected[0].ends_with("Nightly|reporting"));
    for collation in client.rows("show collation where Charset <> 'binary'") {
        client.execute(&format!("set names '{}' collate '{}'", collation[1], collation[0]));
        assert_eq!(client.lines(query), expected, "{collation:?}");
    }
}

#[test]
fn an_update_keeps_characters_that_the_client_cannot_spell() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let mut client = proxy.client();
    for charset in ["utf8mb4", "utf8mb3", "latin1", "ascii"] {
        cluster.shard(100).admin().execute("update vreplication set tags = 'é,ж🙂' where id = 5");
        let before = cluster.snapshot();
        client.execute(&format!("set names '{charset}'"));
        for tags in ["tag_add(tags, 'a')", "concat(tags, ',b')", "tag_remove(tags, 'a')"] {
            client.execute(&format!(
                "update vreplication set tags = {tags} where stream_key = 'commerce/0/5'"
            ));
        }
        let changes = cluster.snapshot().changes_since(&before);
        assert_eq!(changes, ["commerce/0/5 tags=é,ж🙂,b"], "{charset}");
    }
}

#[test]
fn text_that_cannot_be_understood_is_refused() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let before = cluster.snapshot();
    let update: &[u8] = b"update vreplication set tags = 'caf\xe9' where workflow = 'sales'";
    let failure = Failure::from(block_on(proxy.client().conn().query_drop(update)).unwrap_err());
    assert!([1300, 1366].contains(&failure.code), "{failure:?}");

    for charset in ["gbk", "binary"] {
        let output = mysql_in(charset, &proxy, update);
        assert!(output.stderr.starts_with(b"ERROR 1115"), "{output:?}");
    }
    cluster.assert_unchanged(&before);
}
