//! The compressed protocol: with a real driver, and frame by frame beside plain MySQL.

use std::io::{Read, Write};

use bytes::Buf;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;

use crate::raw::*;
use crate::support::*;
use crate::{TAG_SALES, is_sleeping, start, start_with};

const COMPRESSING: Hello =
    Hello { flags: client::USUAL | client::MULTI_STATEMENTS | client::COMPRESS, ..OPERATOR };

fn packed(sequence: u8, plain: &[u8]) -> Vec<u8> {
    let mut zlib = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    zlib.write_all(plain).unwrap();
    let body = zlib.finish().unwrap();
    let [length, unpacked] = [body.len(), plain.len()].map(usize::to_le_bytes);
    [&length[..3], &[sequence], &unpacked[..3], &body].concat()
}

/// The next frame's sequence id, and the packets in it.
fn unpacked(raw: &mut Raw) -> (u8, Vec<u8>) {
    let mut header = [0; 7];
    raw.socket.read_exact(&mut header).unwrap();
    let (mut body, mut plain) = ((&raw.socket).take((&header[..]).get_uint_le(3)), Vec::new());
    match header[4..] {
        [0, 0, 0] => body.read_to_end(&mut plain),
        _ => ZlibDecoder::new(body).read_to_end(&mut plain),
    }
    .unwrap();
    (header[3], plain)
}

fn error_code(packets: &[u8]) -> u16 {
    assert_eq!(packets[4], 0xff);
    (&packets[5..]).get_u16_le()
}

#[test]
fn frames_are_numbered_as_in_mysql() {
    let (cluster, proxy) = start();
    let both = [
        Raw::logged_in(proxy.address(), COMPRESSING),
        Raw::admin_with(&cluster.shard(100).server, COMPRESSING),
    ];
    let [ours, mysql] = both.map(|mut raw| {
        let query = framed(com::QUERY, b"select repeat('x', 200) as long_enough_to_pack");
        let (start, rest) = query.split_at(9);
        let slow = packed(0, &framed(com::QUERY, b"select sleep(0.1) + 0.5 as slow"));
        // One command in two frames, and more behind it.
        raw.write(&[packed(0, start), packed(1, rest), slow].concat());
        raw.write(&packed(0, &framed(com::PING, b"")));
        raw.write(&packed(0, &framed(com::QUERY, b"select 0.5; select 1.5")));
        [(); 5].map(|()| unpacked(&mut raw))
    });
    assert_eq!(ours, mysql);
    assert_eq!(ours.map(|(sequence, _)| sequence), [2, 1, 1, 1, 2]);
}

#[test]
fn a_driver_sends_and_reads_much_resets_and_changes_user() {
    let (_cluster, proxy) = start_with(|config| config.set("limits.packet_bytes", "40MiB"));
    let options = proxy.options("operator").compression(mysql_async::Compression::fast());
    let mut client = Client::connect(options).unwrap();
    let noise: String = (0..50_000).map(|_| format!("{:x}", rand::random::<u16>())).collect();
    assert_eq!(client.prepared("select concat(?)", (&noise,)).unwrap().lines(), [noise]);
    assert_eq!(client.value(&format!("select repeat('x', {FULL_FRAME})")).len(), FULL_FRAME);
    assert_eq!(client.value("select 1; select repeat('x', 99999); select 'last'"), "last");
    assert!(block_on(client.conn().reset()).unwrap());
    let reader = mysql_async::ChangeUserOpts::new().with_user(Some("reader".into()));
    block_on(client.conn().change_user(reader)).unwrap();
    client.refused(1142, TAG_SALES);
}

#[test]
fn the_limit_on_a_packet_is_on_its_unpacked_size() {
    let (_cluster, proxy) = start_with(|config| config.set("limits.packet_bytes", "64KiB"));
    let mut raw = Raw::logged_in(proxy.address(), COMPRESSING);
    let frame = packed(0, &framed(com::QUERY, &vec![b' '; 1 << 20]));
    assert!(frame.len() < 64 << 10);
    raw.write(&frame);
    assert_eq!(error_code(&unpacked(&mut raw).1), 1153);
    raw.assert_closed();
}

#[test]
fn a_command_with_a_wrong_checksum_is_not_run() {
    let (cluster, proxy) = start();
    let (before, mut raw) = (cluster.snapshot(), Raw::logged_in(proxy.address(), COMPRESSING));
    let mut frame = packed(0, &framed(com::QUERY, TAG_SALES.as_bytes()));
    *frame.last_mut().unwrap() ^= 1;
    raw.write(&frame);
    assert_eq!(error_code(&unpacked(&mut raw).1), 1835);
    raw.assert_closed();
    cluster.assert_unchanged(&before);
}

#[test]
fn a_statement_ends_when_its_compressing_client_hangs_up() {
    let (cluster, proxy) = start_with(|config| config.set("limits.statement_timeout", "1h"));
    let mut raw = Raw::logged_in(proxy.address(), COMPRESSING);
    raw.write(&packed(0, &framed(com::QUERY, b"select sleep(600)")));
    eventually("the statement runs", || is_sleeping(&cluster));
    drop(raw);
    eventually("the statement ends", || !is_sleeping(&cluster));
}
