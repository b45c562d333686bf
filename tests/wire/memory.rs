//! What a connection holds counts against `limits.memory_bytes`, and a refusal leaves it usable.

use crate::raw::*;
use crate::start_with;
use crate::support::{Cluster, Proxy};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Statements that are not an operator's writes may fill 12 MiB of it.
fn start() -> (Cluster, Proxy) {
    start_with(|config| {
        config.set("limits.memory_bytes", "16MiB").set("limits.packet_bytes", "40MiB")
    })
}

/// A connection that holds 8.5 MiB of long data.
fn hoarder(proxy: &Proxy) -> Raw {
    let mut raw = Raw::operator(proxy);
    for bytes in [5632 * KIB, 3 * MIB] {
        let id = raw.prepare("select concat(?)");
        raw.long_data(id, 0, &vec![b'x'; bytes]);
    }
    raw.assert_in_step();
    raw
}

/// Executes `select concat(?)` in a packet of this size. What follows the last value is ignored.
fn execute_padded(raw: &mut Raw, id: u32, bytes: usize) -> Answer {
    let mut body = execution(id, &[Bound::text("fits")], true);
    body.resize(bytes, 0);
    raw.command(com::EXECUTE, &body).answer()
}

#[test]
fn a_packet_that_can_never_fit_is_skipped() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::operator(&proxy);
    for (code, bytes) in [(com::QUERY, 13 * MIB), (com::PREPARE, 2 * FULL_FRAME - 1)] {
        let mut sql = b"select 1".to_vec();
        sql.resize(bytes, b' ');
        let refusal = raw.command(code, &sql).answer().refused(1104);
        assert!(refusal.message.contains("limits.memory_bytes"));
        raw.assert_in_step();
    }
}

#[test]
fn a_packet_is_refused_only_while_others_hold_the_memory() {
    let (_cluster, proxy) = start();
    let (mut hoarder, mut raw) = (hoarder(&proxy), Raw::operator(&proxy));
    let id = raw.prepare("select concat(?)");
    execute_padded(&mut raw, id, 4 * MIB).refused(1041);
    // A driver sends types once, even if that execution is refused.
    let untyped = execution(id, &[Bound::text("short")], false);
    assert_eq!(raw.command(com::EXECUTE, &untyped).answer().value(), "short");
    // There is room for this packet, but not for its decoded values too.
    execute_padded(&mut raw, id, 2 * MIB).refused(1041);
    raw.command(com::PING, b"").answer().ok();

    hoarder.command(com::RESET_CONNECTION, b"").answer().ok();
    assert_eq!(execute_padded(&mut raw, id, 4 * MIB).value(), "fits");
}

#[test]
fn refused_long_data_fails_its_execution() {
    let (_cluster, proxy) = start();
    let (_hoarder, mut raw) = (hoarder(&proxy), Raw::operator(&proxy));
    let id = raw.prepare("select concat(length(?))");
    // The first has no room for its packet, and the second none for the copy that is kept.
    for bytes in [4 * MIB, 2 * MIB] {
        raw.long_data(id, 0, &vec![b'x'; bytes]);
        raw.long_data(id, 0, b"the rest must not pass for the whole");
        raw.execute(id, &[Bound::AHEAD]).refused(1041);
    }
    raw.long_data(id, 0, b"short");
    assert_eq!(raw.execute(id, &[Bound::AHEAD]).value(), "5");
}

#[test]
fn a_packet_holds_no_memory_for_bytes_that_were_only_announced() {
    let (_cluster, proxy) = start();
    let start = &framed(com::QUERY, &vec![b' '; 11 * MIB])[..64 * KIB];
    let mut stalled: Vec<_> = (0..8).map(|_| Raw::operator(&proxy)).collect();
    stalled.iter_mut().for_each(|raw| raw.write(start));

    let mut raw = Raw::operator(&proxy);
    let id = raw.prepare("select concat(?)");
    assert_eq!(execute_padded(&mut raw, id, 4 * MIB).value(), "fits");
}

#[test]
fn open_statements_hold_memory_until_their_client_leaves() {
    let (_cluster, proxy) = start();
    let (mut first, mut second) = (Raw::operator(&proxy), Raw::operator(&proxy));
    let sql = format!("select 1{}", " ".repeat(15 * KIB));
    let id = second.prepare("select concat(?)");
    for _ in 0..600 {
        first.prepare(&sql);
    }
    execute_padded(&mut second, id, 4 * MIB).refused(1041);

    first.command(com::QUIT, b"").assert_closed();
    assert_eq!(execute_padded(&mut second, id, 4 * MIB).value(), "fits");
}

#[test]
fn a_row_needs_room_for_its_copies() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::operator(&proxy);
    let row_of = |bytes: usize| format!("select repeat('x', {bytes})");
    raw.query(row_of(5 * MIB)).refused(1104);
    raw.run(&row_of(5 * MIB), &[]).refused(1104);
    for _ in 0..20 {
        assert_eq!(raw.query(row_of(MIB)).value().len(), MIB);
    }
}

#[test]
fn a_cursor_holds_its_memory_until_it_closes() {
    let (_cluster, proxy) = start();
    let (mut holder, mut raw) = (Raw::operator(&proxy), Raw::operator(&proxy));
    let padded = raw.prepare("select concat(?)");
    // 81 rows of 64 KiB.
    let rows = "select repeat('x', 65536) from vreplication a, vreplication b";
    let closings: [fn(&mut Raw, u32); 3] = [
        |raw, id| assert_eq!(raw.fetch(id, 100).until_eof().0.len(), 80),
        |raw, id| drop(raw.command(com::STMT_RESET, &id.to_le_bytes()).answer().ok()),
        |raw, id| raw.command(com::CLOSE, &id.to_le_bytes()).assert_in_step(),
    ];
    for close in closings {
        let id = holder.prepare(rows);
        holder.open_cursor(id, &[]).ok();
        holder.fetch(id, 1).until_eof();
        execute_padded(&mut raw, padded, 4 * MIB).refused(1041);
        close(&mut holder, id);
        holder.assert_in_step();
        assert_eq!(execute_padded(&mut raw, padded, 4 * MIB).value(), "fits");
    }
}
