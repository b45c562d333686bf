//! What `opensrv-mysql` gets wrong on a bare socket, one test for each defect that the adapter corrects.

use crate::raw::status::{AUTOCOMMIT, IN_TRANSACTION, MORE_RESULTS};
use crate::raw::*;
use crate::{SALES_TAGGED, TAG_SALES, start, start_with};

#[test]
fn packets_that_arrive_together_are_answered_in_turn() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::operator(&proxy);
    let id = raw.prepare("select 1");
    let words: Vec<_> = (1..=40).map(|length| "x".repeat(length * 50)).collect();
    let mut burst = framed(com::CLOSE, &id.to_le_bytes());
    for word in &words {
        burst.extend(framed(com::QUERY, format!("select '{word}' as word").as_bytes()));
        burst.extend(framed(com::PING, b""));
    }
    raw.write(&burst);
    for word in words {
        assert_eq!(raw.next_answer().value(), word);
        assert_eq!(raw.next_answer().ok().columns, []);
    }
}

#[test]
fn length_and_number_are_checked_from_the_header() {
    let (_cluster, proxy) = start_with(|config| config.set("limits.packet_bytes", "20MiB"));
    let mut stranger = Raw::connect(proxy.address());
    stranger.write(&[0xff, 0xff, 0xff, 1]);
    stranger.sequence = 2;
    stranger.answer().refused(1153);
    stranger.assert_closed();

    for (second_header, code) in [([0xff, 0xff, 0xff, 1], 1153), ([1, 0, 0, 7], 1156)] {
        let mut raw = Raw::operator(&proxy);
        raw.write(&framed(com::QUERY, &vec![b' '; FULL_FRAME - 1]));
        raw.write(&second_header);
        raw.sequence = second_header[3] + 1;
        raw.answer().refused(code);
        raw.assert_closed();
    }
}

#[test]
fn a_repeated_execution_remembers_its_types() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::operator(&proxy);
    let id = raw.prepare("select concat(?, '-', ?)");
    let values = |number: i32, text| [Bound::fixed(3, &number.to_le_bytes()), Bound::text(text)];
    let untyped = execution(id, &values(2, "two"), false);
    raw.command(com::EXECUTE, &untyped).answer().refused(1835);
    assert_eq!(raw.execute(id, &values(1, "one")).value(), "1-one");
    assert_eq!(raw.command(com::EXECUTE, &untyped).answer().value(), "2-two");
    assert_eq!(raw.execute(id, &[Bound::text("a"), Bound::fixed(1, &[3])]).value(), "a-3");

    raw.execute(id, &[Bound::text("short"), Bound::fixed(8, &[1])]).refused(1835);
    raw.execute(id, &[Bound::text("unknown"), Bound::fixed(99, &[0])]).refused(1835);
    raw.assert_in_step();
}

#[test]
fn every_ending_has_the_true_status() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::connect(proxy.address());
    assert_eq!(raw.greeting.status, AUTOCOMMIT);
    assert_eq!(raw.log_in(OPERATOR).ok().status, AUTOCOMMIT);
    for (sql, status) in [
        ("begin", AUTOCOMMIT | IN_TRANSACTION),
        ("rollback", AUTOCOMMIT),
        ("set autocommit = 0", 0),
        (TAG_SALES, IN_TRANSACTION),
    ] {
        assert_eq!(raw.query(sql).ok().status, status, "{sql}");
        assert_eq!(raw.command(com::PING, b"").answer().ok().status, status, "{sql}");
        assert_eq!(raw.command(com::INIT_DB, b"_vt").answer().ok().status, status, "{sql}");
        assert_eq!(raw.query("select 1").ok().status, status, "{sql}");
        assert_eq!(raw.run("select 1", &[]).ok().status, status, "{sql}");
    }
}

#[test]
fn more_results_are_announced_by_oks_too() {
    let (_cluster, proxy) = start();
    let hello = Hello { flags: client::USUAL | client::MULTI_STATEMENTS, ..OPERATOR };
    let mut raw = Raw::logged_in(proxy.address(), hello);
    raw.command(com::QUERY, b"commit; select 1; select 2; commit; commit");
    let more: Vec<_> = (0..5).map(|_| raw.answer().ok().status & MORE_RESULTS != 0).collect();
    assert_eq!(more, [true, true, true, true, false]);
    raw.assert_in_step();
}

#[test]
fn warnings_are_counted_and_info_has_its_length() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::operator(&proxy);
    let done = raw.query(TAG_SALES).ok();
    assert!(done.message.starts_with("Rows matched: 2  Changed: 2  Warnings: 0"), "{done:?}");
    assert_eq!((done.affected, done.warnings), (2, 0));
    assert_eq!(raw.query(format!("{TAG_SALES} and state = 'none'")).ok().warnings, 1);
    assert_eq!(raw.query("select 1 / 0, 'x' + 1").ok().warnings, 2);
}

#[test]
fn columns_are_described_in_full() {
    let (cluster, proxy) = start();
    let mut raw = Raw::operator(&proxy);
    let sql =
        "select unhex('ff') as bytes, 1.250 as exact, now(3) as moment, repeat('é', 9) as text";
    let plain = Raw::admin(&cluster.shard(100).server).run(sql, &[]).ok().columns;
    assert_eq!((plain[0].collation, plain[1].decimals, plain[3].length), (63, 3, 36));
    assert_eq!(raw.query(sql).ok().columns, plain);
    assert_eq!(raw.try_prepare(sql).unwrap().2, plain);

    let named = raw.query("select v.workflow as w from _vt.vreplication v").ok().columns;
    assert_eq!(named[0].names, ["_vt", "v", "vreplication", "w", "workflow"]);
}

#[test]
fn a_column_name_need_not_be_utf8() {
    let (cluster, proxy) = start();
    let definition = |mut raw: Raw| {
        raw.query("set names latin1").ok();
        assert_eq!(raw.command(com::QUERY, b"select unhex('ff') as `caf\xe9`").packet(), [1]);
        raw.packet()
    };
    let plain = definition(Raw::admin(&cluster.shard(100).server));
    assert!(plain.contains(&0xe9));
    assert_eq!(definition(Raw::operator(&proxy)), plain);
}

#[test]
fn the_clients_flags_count_as_far_as_they_were_offered() {
    let (_cluster, proxy) = start();
    let with =
        |flags| Raw::logged_in(proxy.address(), Hello { flags: client::USUAL | flags, ..OPERATOR });
    assert_eq!(with(0).greeting.flags, 0x013f_a62f);
    assert_eq!(with(0).query(TAG_SALES).ok().affected, 2);
    assert_eq!(with(0).query(TAG_SALES).ok().affected, 0);
    assert_eq!(with(client::FOUND_ROWS).query(TAG_SALES).ok().affected, 2);
    with(client::NOT_OFFERED).assert_in_step();
}

#[test]
fn a_login_switches_plugin_takes_the_fast_path_and_has_its_own_salt() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::connect(proxy.address());
    raw.send(&Hello { plugin: "sha256_password", ..OPERATOR }.packet(&raw.greeting.salt));
    let switch = raw.packet();
    let salt = switch.strip_prefix(b"\xfecaching_sha2_password\0").unwrap();
    raw.send(&OPERATOR.token(SHA2, &salt[..20]));
    assert_eq!(raw.packet(), [1, 3]);
    raw.answer().ok();

    let mut replay = Raw::connect(proxy.address());
    assert_ne!(replay.greeting.salt, raw.greeting.salt);
    replay.send(&OPERATOR.packet(&raw.greeting.salt));
    assert_eq!(replay.packet(), [1, 4]);
    replay.send(b"no password");
    assert_eq!(replay.answer().refused(1045).sqlstate, "28000");
}

#[test]
fn no_command_gets_an_ok_for_nothing() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::operator(&proxy);
    for unknown in [0x00, 0x05, 0x08, 0x0c, 0x12, 0x1e, 0xff] {
        raw.command(unknown, &[1, 0, 0, 0, 1, 0, 0, 0]).answer().refused(1047);
    }
    for truncated in [com::EXECUTE, com::FETCH, com::STMT_RESET, com::SET_OPTION] {
        raw.command(truncated, &[1]).answer().refused(1835);
    }
    for unanswered in [com::CLOSE, com::LONG_DATA] {
        raw.command(unanswered, &[1]).assert_in_step();
    }
    assert!(raw.command(com::STATISTICS, b"").packet().starts_with(b"Uptime: "));
    assert_eq!(raw.command(com::SET_OPTION, &[0, 0]).packet(), [0xfe, 0, 0, 2, 0]);
}

#[test]
fn a_field_list_ends_in_a_short_eof() {
    let (_cluster, proxy) = start();
    let hello = Hello { flags: client::USUAL | client::NOT_OFFERED, database: "_vt", ..OPERATOR };
    let mut raw = Raw::logged_in(proxy.address(), hello);
    let (packets, ..) = raw.command(com::FIELD_LIST, b"vreplication\0").until_eof();
    assert!(packets.iter().all(|packet| packet.ends_with(&[0, 0, 0xfb])));
    let name = |column: Definition| column.names[3].clone();
    let listed: Vec<_> = packets.iter().map(|packet| name(Definition::parse(packet))).collect();
    let selected = raw.query("select * from vreplication").ok().columns;
    assert_eq!(listed, selected.into_iter().map(name).collect::<Vec<_>>());

    raw.command(com::FIELD_LIST, b"nothing\0").answer().refused(1146);
    raw.command(com::FIELD_LIST, b"vreplication\0t%").answer().refused(1235);
}

#[test]
fn the_crate_answers_no_statement_itself() {
    let (_cluster, proxy) = start_with(|config| config.set("limits.packet_bytes", 123_456));
    let mut raw = Raw::operator(&proxy);
    assert_eq!(raw.query("SELECT @@max_allowed_packet").value(), "123456");
    assert_eq!(raw.query("select @@max_allowed_packet").value(), "123456");
    raw.query("use /* the keyspace */ `commerce`;").ok();
    assert_eq!(raw.query("select database()").value(), "commerce");
    raw.query("USE nowhere").refused(1049);
}

#[test]
fn neither_raw_bytes_nor_an_unknown_statement_end_the_connection() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::operator(&proxy);
    assert_eq!(raw.query(b"select hex(_binary'\xff\xfe\x80')").value(), "FFFE80");
    assert_ne!(raw.command(com::PREPARE, b"select \xff(").answer().code, 0);
    assert_ne!(raw.command(com::INIT_DB, b"\xff").answer().code, 0);
    raw.long_data(77, 0, b"lost");
    raw.execute(77, &[]).refused(1243);
    raw.command(com::STMT_RESET, &[77, 0, 0, 0]).answer().refused(1243);
    raw.assert_in_step();
}

#[test]
fn errors_of_mysql_8_keep_their_number_and_sqlstate() {
    let (cluster, proxy) = start();
    let (mut raw, mut plain) = (Raw::operator(&proxy), Raw::admin(&cluster.shard(100).server));
    for sql in [
        "select row_number() over nowhere",
        "select * from json_table('{}', 'x' columns (a int path '$')) t",
    ] {
        let (got, expected) = (raw.query(sql), plain.query(sql));
        assert!(expected.code > 3000);
        assert_eq!((got.code, got.sqlstate), (expected.code, expected.sqlstate));
    }
}

#[test]
fn a_row_that_fills_its_last_frame_is_closed_by_an_empty_one() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::operator(&proxy);
    let rows = |payload: usize, overhead: usize| {
        format!("select repeat('a', {}) union all select 'b'", payload - overhead)
    };
    let lengths = |answer: Answer| answer.ok().rows.iter().map(Vec::len).collect::<Vec<_>>();
    for payload in [FULL_FRAME - 1, FULL_FRAME, FULL_FRAME + 1] {
        assert_eq!(lengths(raw.query(rows(payload, 4))), [payload, 2]);
    }
    assert_eq!(lengths(raw.run(&rows(FULL_FRAME, 6), &[])), [FULL_FRAME, 4]);
    raw.assert_in_step();
}

#[test]
fn zero_dates_negative_times_and_either_sign_are_encoded() {
    let (cluster, proxy) = start();
    let (mut raw, mut plain) = (Raw::operator(&proxy), Raw::admin(&cluster.shard(100).server));
    let sql =
        "select from_days(1), time '-838:59:58.5', ~0, -9223372036854775808, year('2024-01-01')";
    assert_eq!(raw.query(sql).ok().rows, plain.query(sql).ok().rows);
    assert_eq!(raw.run(sql, &[]).ok().rows, plain.run(sql, &[]).ok().rows);
}

#[test]
fn every_result_is_finished() {
    let (cluster, proxy) = start();
    let before = cluster.snapshot();
    let hello = Hello { flags: client::USUAL | client::MULTI_STATEMENTS, ..OPERATOR };
    let mut raw = Raw::logged_in(proxy.address(), hello);
    let empty = raw.query("select id, tags from vreplication where id < 0").ok();
    assert_eq!((empty.columns.len(), empty.rows.len()), (2, 0));

    // The first rows are fine, and a later one overflows.
    let failing = "select id, exp(id * 100) from vreplication";
    raw.run(failing, &[]).refused(1690);
    raw.query(format!("{TAG_SALES}; select 1; {failing}; {}", TAG_SALES.replace("'a'", "'b'")))
        .ok();
    assert_eq!(raw.answer().value(), "1");
    raw.answer().refused(1690);
    raw.assert_in_step();
    cluster.assert_changes(&before, SALES_TAGGED);
}
