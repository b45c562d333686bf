//! Each limit of the protocol layer, and the error that a client gets past it.

use std::io::{Read, Write};
use std::time::Duration;

use crate::raw::*;
use crate::support::*;
use crate::{SALES_TAGGED, TAG_SALES, start_with};

/// The first packet of a new connection.
fn welcome(proxy: &Proxy) -> Vec<u8> {
    Raw::dial(proxy.address()).packet()
}

const READER: Hello = Hello { user: "reader", ..OPERATOR };

#[test]
fn an_admin_gets_in_and_stops_a_workflow_as_an_operator_does() {
    let (cluster, proxy) =
        start_with(|config| config.set("limits.connections", 1).user("admin", "admin", &[]));
    let (before, mut reader) = (cluster.snapshot(), proxy.client_as("reader"));
    let mut admin = proxy.client_as("admin");
    assert_eq!(admin.execute("workflow commerce.sales stop").affected, 2);
    cluster.assert_changes(&before, &["commerce/0/5 state=Stopped", "commerce/0/6 state=Stopped"]);
    admin.execute(&format!("kill {}", reader.id()));
}

#[test]
fn an_operator_gets_in_when_others_hold_every_connection() {
    let (cluster, proxy) = start_with(|config| config.set("limits.connections", 2));
    let before = cluster.snapshot();
    let log_in = |hello| Raw::connect(proxy.address()).log_in(hello);
    let mut readers = [(); 2].map(|()| Raw::logged_in(proxy.address(), READER));
    for user in ["reader", "tagger"] {
        assert!(log_in(Hello { user, ..OPERATOR }).refused(1040).message.contains("for operators"));
    }
    let _logging_in: Vec<_> = (0..100).map(|_| Raw::connect(proxy.address())).collect();

    let mut operators: Vec<_> = (0..8).map(|_| Raw::operator(&proxy)).collect();
    assert!(log_in(OPERATOR).refused(1040).message.contains("taken too"));
    operators[0].query(TAG_SALES).ok();
    cluster.assert_changes(&before, SALES_TAGGED);

    // A change of user keeps the connection's slot, unless that is reserved for what it was.
    readers[0].change_user(READER).ok();
    operators[1].change_user(OPERATOR).ok();
    operators[1].change_user(READER).refused(1040);
    operators[1] = Raw::operator(&proxy);

    operators[0].query(format!("kill {}", readers[1].greeting.connection_id)).ok();
    eventually("the reader's slot is free", || log_in(READER).code == 0);
}

#[test]
fn connections_that_do_not_log_in_are_bounded_too() {
    let (cluster, proxy) =
        start_with(|config| config.set("limits.connections", 2).set("limits.login_timeout", "5m"));
    let mut first = Raw::operator(&proxy);
    let silent: Vec<_> = (0..1 + 128).map(|_| Raw::connect(proxy.address())).collect();
    assert!(welcome(&proxy).starts_with(b"\xff\x10\x04Too many connections"));
    assert_eq!(Client::connect(proxy.options("operator")).unwrap_err().code, 1040);
    first.assert_in_step();

    drop(silent);
    eventually("there is room again", || welcome(&proxy)[0] == 10);

    proxy.rewrite(&cluster.config().set("limits.connections", 20));
    proxy.signal(Signal::HUP);
    proxy.wait_for_log("configuration reloaded");
    let mut more: Vec<_> = (0..10).map(|_| Raw::logged_in(proxy.address(), READER)).collect();
    more.iter_mut().for_each(Raw::assert_in_step);
}

#[test]
fn packet_bytes() {
    let (_cluster, proxy) = start_with(|config| config.set("limits.packet_bytes", 2000));
    let padded = |packet_bytes: usize| format!("{:1$}", "select 'fits'", packet_bytes - 1);
    let mut raw = Raw::operator(&proxy);
    assert_eq!(raw.query(padded(2000)).value(), "fits");
    assert!(raw.query(padded(2001)).refused(1153).message.contains("limits.packet_bytes"));
    raw.assert_closed();

    // A driver reads the error only once it has sent everything.
    proxy.client().refused(1153, &format!("select '{}'", "x".repeat(1 << 20)));
}

#[test]
fn a_packet_may_span_frames() {
    let (_cluster, proxy) = start_with(|config| config.set("limits.packet_bytes", "40MiB"));
    let mut raw = Raw::operator(&proxy);
    let id = raw.prepare("select concat(?)");
    for payload in [FULL_FRAME, FULL_FRAME + 9] {
        // What follows the last value is ignored, as by MySQL.
        let mut body = execution(id, &[Bound::text("whole")], true);
        body.resize(payload - 1, 0);
        assert_eq!(raw.command(com::EXECUTE, &body).answer().value(), "whole");
    }
}

#[test]
fn long_data_counts_for_the_whole_connection() {
    let (_cluster, proxy) = start_with(|config| config.set("limits.packet_bytes", 2000));
    let mut raw = Raw::operator(&proxy);
    let [first, second] = [(); 2].map(|()| raw.prepare("select concat(length(?))"));
    raw.long_data(first, 0, &[b'x'; 1500]);
    raw.long_data(second, 0, &[b'x'; 1500]);
    raw.long_data(second, 0, b"the rest must not pass for the whole");
    raw.execute(second, &[Bound::AHEAD]).refused(1153);
    assert_eq!(raw.execute(first, &[Bound::AHEAD]).value(), "1500");

    raw.long_data(first, 0, &[b'x'; 1500]);
    raw.command(com::CLOSE, &first.to_le_bytes());
    raw.long_data(second, 0, &[b'x'; 1500]);
    let untyped = execution(second, &[Bound::AHEAD], false);
    assert_eq!(raw.command(com::EXECUTE, &untyped).answer().value(), "1500");
}

#[test]
fn prepared_statements_by_count_and_by_bytes() {
    let (_cluster, proxy) = start_with(|config| {
        config.set("limits.prepared_statements", 3).set("limits.packet_bytes", 2000)
    });
    let long = format!("{:1200}", "select 1");
    for (sql, room, limit) in [("select 1", 3, "prepared_statements"), (&long, 1, "packet_bytes")] {
        let mut raw = Raw::operator(&proxy);
        assert_eq!(raw.try_prepare("select from").unwrap_err().code, 1064);
        let ids: Vec<_> = (0..room).map(|_| raw.prepare(sql)).collect();
        assert!(raw.try_prepare(sql).unwrap_err().refused(1461).message.contains(limit));
        raw.command(com::CLOSE, &ids[0].to_le_bytes());
        let id = raw.prepare(sql);
        raw.execute(id, &[]).ok();
        raw.execute(ids[0], &[]).refused(1243);
    }
}

#[test]
fn login_timeout() {
    let (_cluster, proxy) = start_with(|config| config.set("limits.login_timeout", "500ms"));
    let mut silent = Raw::connect(proxy.address());
    assert!(silent.answer().refused(1159).message.contains("limits.login_timeout"));
    silent.assert_closed();
}

#[test]
fn client_timeout_bounds_a_packet_however_it_trickles() {
    let (_cluster, proxy) = start_with(|config| config.set("limits.client_timeout", "500ms"));
    let (mut slow, mut idle) = (Raw::operator(&proxy), Raw::operator(&proxy));
    slow.write(&[0, 0, 1, 0]);
    let mut socket = slow.socket.try_clone().unwrap();
    std::thread::spawn(move || {
        while socket.write_all(b" ").is_ok() {
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    assert!(slow.next_answer().refused(1159).message.contains("limits.client_timeout"));
    idle.assert_in_step();
}

#[test]
fn client_timeout_drops_a_client_that_does_not_read() {
    const RESULT: usize = 48 << 20;
    let (_cluster, proxy) = start_with(|config| config.set("limits.client_timeout", "500ms"));
    let (mut deaf, mut other) = (Raw::operator(&proxy), proxy.client());
    let id = deaf.greeting.connection_id.to_string();
    deaf.command(com::QUERY, format!("select repeat('x', {RESULT})").as_bytes());
    eventually("the client is dropped", || !other.column("show processlist").contains(&id));
    let mut received = Vec::new();
    deaf.socket.read_to_end(&mut received).unwrap();
    assert!((1..RESULT).contains(&received.len()));
}

#[test]
fn idle_timeout_spares_a_running_statement() {
    let (_cluster, proxy) = start_with(|config| config.set("limits.idle_timeout", "500ms"));
    let mut raw = Raw::connect(proxy.address());
    // In one write, so that a busy machine cannot make this client idle.
    let login = frame(1, &Hello { plugin: NATIVE, ..OPERATOR }.packet(&raw.greeting.salt));
    raw.write(&[login, framed(com::QUERY, b"select sleep(1)")].concat());
    raw.sequence = 2;
    raw.answer().ok();
    assert_eq!(raw.next_answer().value(), "0");

    raw.sequence = 0;
    assert!(raw.answer().refused(4031).message.contains("limits.idle_timeout"));
    raw.assert_closed();
}
