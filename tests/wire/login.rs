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
fn a_miscomputed_proof_leads_to_the_full_login_as_in_mysql() {
    let (cluster, proxy) = start();
    let careless = Hello { miscomputes: true, ..OPERATOR };
    Raw::admin_with(&cluster.shard(100).server, careless).assert_in_step();

    let mut raw = Raw::logged_in(proxy.address(), careless);
    raw.change_user(Hello { user: "reader", ..careless }).ok();
    assert_eq!(raw.query("select current_user()").value(), "reader@%");
    assert!(!proxy.log().contains("login refused"));
    for hello in [Hello { password: "a-guess", ..careless }, Hello { user: "nobody", ..careless }] {
        Raw::connect(proxy.address()).log_in(hello).refused(1045);
    }
}

#[test]
fn a_full_login_takes_no_password_in_the_clear_and_no_replay() {
    let (_cluster, proxy) = start();
    let asked = || {
        let mut raw = Raw::connect(proxy.address());
        raw.send(&Hello { miscomputes: true, ..OPERATOR }.packet(&raw.greeting.salt));
        assert_eq!(raw.packet(), [1, 4]);
        raw
    };
    let given_the_key = || {
        let mut raw = asked();
        raw.send(&[2]);
        let key = raw.packet().split_off(1);
        (raw, key)
    };
    let (mut first, key) = given_the_key();
    let (encrypted, clear) =
        (OPERATOR.encrypted(&key, &first.greeting.salt), format!("{PASSWORD}\0"));
    first.send(&encrypted);
    first.answer().ok();

    let mut refused = [asked(), given_the_key().0, given_the_key().0];
    for (raw, sent) in refused.iter_mut().zip([clear.as_bytes(), clear.as_bytes(), &encrypted]) {
        raw.send(sent);
    }
    refused.iter_mut().for_each(|raw| drop(raw.answer().refused(1045)));
}

#[test]
fn a_guess_is_logged_even_if_its_client_leaves_before_the_full_login() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::connect(proxy.address());
    raw.send(&Hello { password: "a-guess", ..OPERATOR }.packet(&raw.greeting.salt));
    assert_eq!(raw.packet(), [1, 4]);
    drop(raw);
    assert!(proxy.wait_for_log("wrong password").contains("operator"));
}

#[test]
fn a_refusal_is_slow_logged_and_the_same_for_an_unknown_user() {
    let (_cluster, proxy) = start();
    let refusal = |user| {
        let (mut raw, start) = (Raw::connect(proxy.address()), Instant::now());
        let answer = raw.log_in(Hello { user, password: "a-guess", ..OPERATOR }).refused(1045);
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
    let guess = Hello { password: "a-guess", plugin: NATIVE, ..OPERATOR };
    let login = guess.packet(&raw.greeting.salt);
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
