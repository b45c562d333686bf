//! A client that breaks the protocol gets an error or a closed connection, and no one else notices.

use std::io::{ErrorKind, Read};
use std::net::Shutdown;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::raw::*;
use crate::support::*;
use crate::{SALES_TAGGED, TAG_SALES, start};

/// Runs `abuse` while another client has a transaction open, which must then commit.
fn beside_a_bystander(abuse: impl FnOnce(&Proxy)) {
    let (cluster, proxy) = start();
    let before = cluster.snapshot();
    let mut bystander = proxy.client();
    bystander.execute("begin");
    bystander.execute(TAG_SALES);
    abuse(&proxy);
    bystander.execute("commit");
    cluster.assert_changes(&before, SALES_TAGGED);
    assert!(!proxy.log().contains("panicked"));
}

/// Ends the client's side, and waits until the proxy has ended its own.
fn hang_up(mut raw: Raw) {
    let _ = raw.socket.shutdown(Shutdown::Write);
    if let Err(error) = raw.socket.read_to_end(&mut Vec::new()) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
}

const READER: Hello = Hello { user: "reader", ..OPERATOR };

#[test]
fn bad_logins() {
    beside_a_bystander(|proxy| {
        let good = OPERATOR.packet(&[0; 20]);
        let too_old = Hello { flags: 0x8005, ..OPERATOR }.packet(&[0; 20]);
        let tls = Hello { flags: client::USUAL | client::SSL, ..OPERATOR }.packet(&[0; 20]);
        let endless_token = [&good[..32], b"u\0\xfe"].concat();
        for packet in [&[][..], &good[..3], &good[..32], &too_old, &tls[..32], &endless_token] {
            let mut raw = Raw::connect(proxy.address());
            raw.send(packet);
            raw.answer().refused(1043);
            raw.assert_closed();
        }

        let mut browser = Raw::connect(proxy.address());
        browser.write(b"GET / HTTP/1.1\r\n\r\n");
        browser.sequence = b' ' + 1;
        browser.answer().refused(1156);
    });
}

#[test]
fn a_conversation_cut_at_every_byte() {
    beside_a_bystander(|proxy| {
        let commands = [
            framed(com::PREPARE, b"select ?"),
            framed(com::LONG_DATA, &[1, 0, 0, 0, 0, 0, b'x']),
            framed(com::EXECUTE, &execution(1, &[Bound::AHEAD], true)),
            framed(com::CHANGE_USER, b"reader\0\0\0"),
        ];
        for cut in 0.. {
            let mut raw = Raw::connect(proxy.address());
            let whole = [frame(1, &READER.packet(&raw.greeting.salt)), commands.concat()].concat();
            let Some(part) = whole.get(..cut) else { break };
            raw.write(part);
            hang_up(raw);
        }
    });
}

#[test]
fn an_execution_truncated_at_every_byte() {
    beside_a_bystander(|proxy| {
        let mut raw = Raw::operator(proxy);
        let id = raw.prepare("select ?, ?, ?");
        let date = Bound::counted(12, &[0xe8, 7, 2, 29, 1, 2, 3]);
        let body = execution(id, &[Bound::fixed(8, &[1; 8]), date, Bound::text("text")], true);
        for cut in 0..body.len() {
            raw.command(com::EXECUTE, &body[..cut]).answer().refused(1835);
        }
        raw.command(com::EXECUTE, &body).answer().ok();

        let endless = Bound::fixed(253, &[0xfe; 9]);
        raw.execute(id, &[endless.clone(), endless.clone(), endless]).refused(1835);
        raw.sequence = 0;
        raw.send(b"");
        raw.answer().refused(1835);
    });
}

#[test]
fn random_commands() {
    beside_a_bystander(|proxy| {
        let mut random = StdRng::seed_from_u64(1);
        let mut raw = Raw::logged_in(proxy.address(), READER);
        let id = raw.prepare("select ?, ?");
        for _ in 0..1000 {
            let mut body = execution(id, &[Bound::text("abcdefghijkl"), Bound::text("m")], true);
            for _ in 0..random.random_range(1..4) {
                let at = random.random_range(9..body.len());
                body[at] = [random.random(), random.random_range(0..16)][random.random_range(0..2)];
            }
            let code = [com::EXECUTE, com::EXECUTE, com::QUERY, com::INIT_DB];
            raw.command(code[random.random_range(0..code.len())], &body).answer();
        }
        raw.assert_in_step();
    });
}

#[test]
fn clients_that_stall_hold_no_one_up() {
    beside_a_bystander(|proxy| {
        // More than the proxy evaluates at once, each with a result too large for its socket.
        let mut stalled = Vec::new();
        for _ in 0..17 {
            let (mut deaf, mut mute) = (Raw::operator(proxy), Raw::operator(proxy));
            deaf.command(com::QUERY, b"select repeat('x', 8 << 20)").packet();
            mute.write(&[0xff, 0xff, 0xff, 0, com::QUERY]);
            stalled.extend([deaf, mute, Raw::connect(proxy.address())]);
        }
        let mut trickling = Raw::operator(proxy);
        for byte in framed(com::QUERY, b"select count(*) from vreplication") {
            trickling.write(&[byte]);
        }
        assert_eq!(trickling.next_answer().value(), "9");
    });
}
