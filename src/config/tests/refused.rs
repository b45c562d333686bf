//! A bad file gets its line and its cause, and gives no secret away.

use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};

use super::*;
use crate::config::file::SECTIONS;

const USER: &str = "[[users]]\nname = 'dba'\npassword = 'hunter2'\nrole = 'reader'\n";

#[track_caller]
fn refused(text: &str, line: usize, cause: &str) {
    assert_fault(Config::parse(&completed(text)), line, cause);
}

#[test]
fn a_misspelt_or_misplaced_key() {
    refused(
        "\n\nlisen = 1",
        3,
        "unknown key `lisen` at the top of the file. Did you mean `listen`?",
    );
    refused(&ACCOUNT.replace("password", "pasword"), 3, "in [mysql]. Did you mean `password`?");
    refused(&ACCOUNT.replace("password", "password-file"), 3, "Did you mean `password_file`?");
    refused(&ACCOUNT.replace("user", "username"), 2, "Did you mean `user`?");
    refused(&USER.replace("users", "user"), 1, "Did you mean `users`");
    refused("[vitess]\nvtctl = 'a'", 2, "Did you mean `vtctld`?");
    refused("[limits]\nShardTimeout = '1s'", 2, "Did you mean `shard_timeout`?");
    refused("[limits]\nmax_connections = 1", 2, "Did you mean `connections`?");
    refused(&format!("{ACCOUNT}listen = 1"), 4, "It belongs above the first [section].");
    refused("shard_timeout = '1s'", 1, "[limits]");
    refused("[tls]\nzzz = 1", 2, "The keys here are cert, key, required.");
    refused("\"a\\nb\" = 1", 1, "unknown key `a\\nb`");
}

#[test]
fn every_key_is_found_again_after_a_slip() {
    for section in SECTIONS {
        for key in section.keys {
            let swapped = format!("{}{}{}", &key[1..2], &key[..1], &key[2..]);
            for slip in [key.to_uppercase(), swapped, format!("{key}x")] {
                assert_eq!(table::nearest(&slip, section.keys), Some(*key), "{slip}");
            }
        }
    }
}

#[test]
fn broken_syntax_is_not_quoted() {
    for (password, cause) in [
        ("hunter2", "Text goes in quotes"),
        ("\"hunter2", "not valid TOML"),
        ("\"hunter2\\q\"", "single quotes"),
        ("“hunter2”", "typographic quotes"),
        ("\u{a0}'hunter2'", "no-break"),
        ("'a'hunter2'", "not valid TOML"),
        ("['hunter2']", "`password` must be text in quotes"),
    ] {
        refused(&ACCOUNT.replace("'hunter2'", password), 3, cause);
    }
    refused(&SHARD.replace("'-80'", "80-"), 3, "Text goes in quotes");
    refused("listen: 1", 1, "A setting is written");
    refused("insecure = True", 1, "in lower case");
    refused("insecure = true\rlisten = 1", 1, "LF or CRLF");
    refused("; note", 1, "A comment begins with #");
    refused(&format!("{USER}name = 'b'"), 5, "line missing above it");
}

#[test]
fn a_secret_in_the_wrong_place_is_not_quoted() {
    refused(&ACCOUNT.replace("password", "password_env"), 3, "variable that is not set");
    refused(&ACCOUNT.replace("password", "password_file"), 3, "cannot be read");
    refused(&SHARD.replace("127.0.0.1:17300", "u:hunter2@db"), 5, "must be host:port");
    refused(&USER.replace("reader", "hunter2"), 4, "must be reader, tagger, operator or admin");
    refused("[tls]\ncert = '-----BEGIN hunter2'\nkey = 'k'", 2, "not its contents");
    for url in [
        "postgres://u:hunter2@db/x",
        "mysql:/u:hunter2@db/x",
        "u:hunter2@tcp(db)/x",
        "mysql://u:a@hunter2/b@db/x",
        "mysql://u:a@hunter2#b@db/x",
        "mysql://u:hunter2@db/x?ssl-mode=REQUIRED",
        "mysql://u:hunter2@db:port/x",
        "mysql://db/x",
        ":memory:",
    ] {
        refused(&format!("journal = '{url}'"), 1, "is not a URL of the form");
    }
    refused("journal = 'mysql://u:hunter2@db'", 1, "needs a database");
    refused("[evaluator]\nurl = 'mysql://u:hunter2@db'\npassword = 'b'", 1, "both in `url`");
}

#[test]
fn what_would_lose_or_double_streams() {
    let second = SHARD.replace("-80", "80-").replace("300", "400");
    let with = |from, to| format!("{SHARD}{}", second.replace(from, to));
    assert_eq!(shards(&accepted(&format!("{SHARD}{second}"))).len(), 2);
    refused(&with("80-", "-80"), 9, "`shard` and `keyspace` repeat line 3");
    refused(&with("zone1-400", "zone1-0000000300"), 10, "`tablet` repeats line 4");
    refused(&with("17400", "17300"), 11, "repeats line 5. Its streams would show twice");
    refused(&with("127.0.0.1:17400", "LOCALHOST:17300"), 11, "would show twice");
    refused(&with("16400", "16300"), 12, "`rpc` repeats line 6");
    refused(&format!("{VITESS}{SHARD}"), 1, "[vitess] and [[shards]] on line 3 exclude each other");
    assert_fault(Config::parse(&format!("shards = []\n{ACCOUNT}")), 1, "`shards` is empty");
    let neither = Config::parse(ACCOUNT).unwrap_err();
    assert!(neither.message().contains("needs [vitess] with `vtctld`, or a list"), "{neither}");
}

#[test]
fn an_exclusion_that_would_match_no_keyspace() {
    refused(&format!("{VITESS}exclude_keyspaces = ['ext_*']"), 3, "by name");
    refused(&format!("{VITESS}exclude_keyspaces = 'a, b'"), 3, "must be one name");
    refused(&format!("{VITESS}exclude_keyspaces = ['legacy/0']"), 3, "must be one name");
}

#[test]
fn a_bad_shard() {
    refused(&format!("\n{}", SHARD.replace("tablet", "#")), 2, "[[shards]] needs `tablet`");
    refused(&SHARD.replace("zone1-300", "300"), 4, "a tablet's alias");
    refused(&SHARD.replace("-80", "customer/-80"), 3, "no space, comma or slash");
    refused(&SHARD.replace("-80", "–80"), 3, "plain ASCII");
    refused(&SHARD.replace("customer", " "), 2, "`keyspace` is empty");
    for (address, cause) in [
        ("db:0", "port from 1"),
        ("db:70000", "port from 1"),
        ("db:", "port from 1"),
        ("3306", "host:port"),
        (":3306", "host:port"),
        ("10.0.1:3306", "host:port"),
        ("/run/mysqld.sock", "host:port"),
        ("[db]:3306", "host:port"),
        ("::1:3306", "brackets"),
        ("::1:17300", "brackets"),
    ] {
        refused(&SHARD.replace("127.0.0.1:17300", address), 5, cause);
    }
}

#[test]
fn a_bad_user() {
    refused(&USER.repeat(2), 6, "`name` repeats line 2");
    refused(&USER.replace("reader", "operater"), 4, "Did you mean \"operator\"?");
    refused(&USER.replace("role", "#"), 1, "[[users]] needs `role`");
    refused(&USER.replace("password", "#"), 1, "needs `password`, `password_env` or");
    refused(&format!("{USER}password_env = 'X'"), 5, "`password` on line 3 exclude each other");
    refused(&format!("{USER}keyspaces = []"), 5, "Leave it out");
    refused(&format!("{USER}keyspaces = ['*']"), 5, "Leave it out");
    refused(&format!("{USER}keyspaces = [\n'a',\n'b,c']"), 7, "must be one name");
}

#[test]
fn an_open_door() {
    refused("listen = '0.0.0.0:1'", 1, "Add a [tls] section, or insecure = true");
    refused("listen = ':1'\ninsecure = 'true'", 2, "true or false");
    refused("listen = ':1'\n[tls]\nrequired = false", 3, "only on loopback");
    let no_password = USER.replace("hunter2", "");
    refused(&format!("listen = ':1'\ninsecure = true\n{no_password}"), 5, "empty only on loopback");
    refused("metrics = 15307", 1, "another port");
    refused("[tablets]\npassword = 'hunter2'", 1, "[tablets] needs `user`");
    refused("[tablets]\nuser = 'u'\npassword = 'hunter2é'", 1, "plain ASCII");
    refused("[tablets.tls]", 1, "[tablets.tls] needs `ca`");
    refused("tls = true", 1, "must be a section headed [tls]");
}

#[test]
fn a_limit_that_makes_no_sense() {
    for (line, cause) in [
        ("shard_timeout = 5", "with its unit"),
        ("shard_timeout = '-5s'", "with its unit"),
        ("shard_timeout = '18446744073709551615s 1000ms'", "with its unit"),
        ("shard_timeout = '0s'", "from 1ms to 1day"),
        ("shard_timeout = '5M'", "from 1ms to 1day"),
        ("lock_timeout = '1500ms'", "whole seconds"),
        ("history_age = 0", "from 1s to 100years"),
        ("connections = 0", "from 1 to 1000000"),
        ("connections = -1", "whole number"),
        ("connections = 1.5", "whole number"),
        ("packet_bytes = 16", "from 1KiB to 1GiB"),
        ("packet_bytes = '2GiB'", "from 1KiB to 1GiB"),
        ("packet_bytes = '18446744073709551615G'", "from 1KiB to 1GiB"),
        ("packet_bytes = '16 parsecs'", "\"16MiB\""),
    ] {
        refused(&format!("[limits]\n{line}"), 2, cause);
    }
}

proptest! {
    #![proptest_config(Cases { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Cases::with_cases(2000) })]

    #[test]
    fn no_slip_of_the_hand_panics_or_shows_a_password(
        at in any::<prop::sample::Index>(),
        cut in 0..4usize,
        typed in "[\\[\\]{}'\"=.,:@#\\\\ \n\r\u{0}é0a-]{0,2}",
    ) {
        let mut text = format!("journal = 'mysql://u:hunter2@db/x'\n{USER}{ACCOUNT}{SHARD}");
        let at = at.index(text.len() - cut);
        text.replace_range(at..at + cut, &typed);
        let shown = match Config::parse(&text) {
            Ok(config) => format!("{:?}", (config.users, config.mysql, config.topology)),
            Err(error) => error.to_string(),
        };
        prop_assert!(!shown.contains("hunter2"), "{shown}");
    }
}
