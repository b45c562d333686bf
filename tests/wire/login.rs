//! Logging in: passwords, plugins, the database and the character set.

use std::time::{Duration, Instant};

use crate::raw::*;
use crate::support::*;
use crate::{start, start_with};

#[test]
fn both_plugins_admit_the_right_password_only() {
    let (_cluster, proxy) = start();
    let old_client = Hello { flags: client::USUAL & !client::PLUGIN_AUTH, ..OPERATOR };
    for hello in
        [OPERATOR, Hello { plugin: NATIVE, ..OPERATOR }, Hello { plugin: NATIVE, ..old_client }]
    {
        Raw::logged_in(proxy.address(), hello).assert_in_step();
        for password in ["", "open-sesamE"] {
            let mut raw = Raw::connect(proxy.address());
            raw.log_in(Hello { password, ..hello }).refused(1045);
            raw.assert_closed();
        }
    }
}

#[test]
fn a_refusal_is_slow_logged_and_the_same_for_an_unknown_user() {
    let (_cluster, proxy) = start();
    let refusal = |user| {
        let (mut raw, start) = (Raw::connect(proxy.address()), Instant::now());
        raw.send(&Hello { user, password: "a-guess", ..OPERATOR }.packet(&raw.greeting.salt));
        let answer = raw.answer().refused(1045);
        assert!(start.elapsed() >= Duration::from_secs(1));
        answer.message.replace(user, "?")
    };
    let expected = "Access denied for user '?'@'127.0.0.1' (using password: YES)";
    assert_eq!([refusal("operator"), refusal("intruder\nforged line")], [expected; 2]);

    assert!(proxy.wait_for_log("wrong password").contains("operator"));
    assert!(proxy.wait_for_log("unknown user").contains(r"intruder\nforged line"));
    assert!(!proxy.log().contains("\nforged") && !proxy.log().contains(PASSWORD));
}

#[test]
fn a_command_sent_behind_a_refused_login_is_not_run() {
    let (cluster, proxy) = start();
    let before = cluster.snapshot();
    let mut raw = Raw::connect(proxy.address());
    let login = Hello { password: "a-guess", ..OPERATOR }.packet(&raw.greeting.salt);
    raw.write(&[frame(1, &login), framed(com::QUERY, crate::TAG_SALES.as_bytes())].concat());
    raw.sequence = 2;
    raw.answer().refused(1045);
    raw.assert_closed();
    cluster.assert_unchanged(&before);
}

#[test]
fn the_database_is_checked_once_the_password_is() {
    let (_cluster, proxy) = start_with(|config| config.user("narrow", "reader", &["customer"]));
    let log_in = |hello| Raw::connect(proxy.address()).log_in(hello);
    log_in(Hello { database: "commerce", ..OPERATOR }).ok();
    log_in(Hello { database: "nowhere", ..OPERATOR }).refused(1049);
    log_in(Hello { database: "nowhere", password: "a-guess", ..OPERATOR }).refused(1045);
    log_in(Hello { database: "commerce", user: "narrow", ..OPERATOR }).refused(1044);
}

#[test]
fn the_handshakes_collation_sets_the_character_set() {
    let (cluster, proxy) = start();
    let mut latin1 = Raw::logged_in(proxy.address(), Hello { collation: 8, ..OPERATOR });
    latin1.query(b"update vreplication set tags = 'caf\xe9' where workflow = 'sales'").ok();
    assert_eq!(cluster.column("sales", "tags"), ["café"; 2]);
    let read = latin1.query("select distinct tags from vreplication where workflow = 'sales'");
    assert_eq!(read.ok().rows, [b"\x04caf\xe9"]);
    let error = latin1.command(com::QUERY, b"use caf\xe9").packet();
    assert!(error.windows(4).any(|word| word == b"caf\xe9"), "{error:?}");
}
