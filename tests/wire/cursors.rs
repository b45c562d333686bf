//! Cursors, and both ways to end a list, packet by packet beside plain MySQL.

use crate::raw::status::*;
use crate::raw::*;
use crate::{SALES_TAGGED, TAG_SALES, start};

/// Holds a conversation with the proxy and with MySQL, with and without `CLIENT_DEPRECATE_EOF`.
/// Returns what all four have answered.
fn as_in_mysql<T: PartialEq + std::fmt::Debug>(converse: impl Fn(&mut Raw) -> T) -> T {
    let (cluster, proxy) = start();
    let [classic, deprecated] = [0, client::DEPRECATE_EOF].map(|flag| {
        let hello = Hello { flags: client::USUAL | client::MULTI_STATEMENTS | flag, ..OPERATOR };
        let ours = Raw::logged_in(proxy.address(), hello);
        let [ours, mysql] =
            [ours, Raw::admin_with(&cluster.shard(100).server, hello)].map(|mut raw| {
                let answers = converse(&mut raw);
                raw.assert_in_step();
                answers
            });
        assert_eq!(ours, mysql, "with the flag {flag:#x}");
        ours
    });
    assert_eq!(classic, deprecated);
    classic
}

/// Rows, warnings and status.
type Listed = (Vec<Vec<u8>>, u16, u16);

/// Leaves out the flags that tell how MySQL has planned a query.
fn plain((rows, warnings, status): Listed) -> Listed {
    let told = IN_TRANSACTION | AUTOCOMMIT | MORE_RESULTS | CURSOR_EXISTS | LAST_ROW_SENT;
    (rows, warnings, status & told)
}

fn listed(answer: Answer) -> Listed {
    let Answer { rows, warnings, status, .. } = answer.ok();
    plain((rows, warnings, status))
}

fn fetch(raw: &mut Raw, id: u32, count: u32) -> Listed {
    plain(raw.fetch(id, count).until_eof())
}

/// A query of so many rows, with a NULL and a warning in the third.
fn numbers(count: usize) -> String {
    let rows: Vec<_> = (1..=count).map(|number| format!("select {number} as n")).collect();
    format!("select n, 1e0 / (n - 3) from ({}) t order by n", rows.join(" union all "))
}

#[test]
fn a_cursor_gives_its_rows_in_batches() {
    let batches = as_in_mysql(|raw| {
        let id = raw.prepare(&numbers(17));
        let opened = listed(raw.open_cursor(id, &[]));
        let batches = [0, 5, 5, 5, 5].map(|count| fetch(raw, id, count));
        raw.fetch(id, 5).answer().refused(1421);
        [&[opened][..], &batches].concat()
    });
    let shape = |(rows, warnings, status): &Listed| (rows.len(), *warnings, status & !AUTOCOMMIT);
    let (none, five) = ((0, 0, CURSOR_EXISTS), (5, 0, CURSOR_EXISTS));
    assert_eq!(
        batches.iter().map(shape).collect::<Vec<_>>(),
        [(0, 1, CURSOR_EXISTS), none, five, five, five, (2, 0, LAST_ROW_SENT)]
    );
}

#[test]
fn a_cursor_closes_only_when_a_fetch_runs_out_of_rows() {
    as_in_mysql(|raw| {
        let [full, empty] = [&numbers(2), "select 1 from dual where 0"].map(|sql| raw.prepare(sql));
        let opened = [full, empty].map(|id| listed(raw.open_cursor(id, &[])));
        (opened, [(full, 2), (empty, 1), (full, u32::MAX)].map(|(id, count)| fetch(raw, id, count)))
    });
}

#[test]
fn cursors_outlive_other_statements_but_not_their_own() {
    as_in_mysql(|raw| {
        let [first, second] = [4, 5].map(|count| raw.prepare(&numbers(count)));
        raw.fetch(first, 1).answer().refused(1421);
        raw.query("begin").ok();
        let mut seen = [first, second].map(|id| listed(raw.open_cursor(id, &[]))).to_vec();
        seen.extend([first, second, first].map(|id| fetch(raw, id, 1)));
        raw.query("commit").ok();
        seen.push(fetch(raw, first, 1));
        raw.open_cursor(first, &[]).ok();
        seen.push(fetch(raw, first, 1));

        raw.command(com::STMT_RESET, &second.to_le_bytes()).answer().ok();
        raw.fetch(second, 1).answer().refused(1421);
        for id in [first, second] {
            raw.open_cursor(id, &[]).ok();
        }
        raw.command(com::CLOSE, &first.to_le_bytes()).fetch(first, 1).answer().refused(1243);
        raw.command(com::RESET_CONNECTION, b"").answer().ok();
        raw.fetch(second, 1).answer().refused(1243);
        seen
    });
}

#[test]
fn every_list_ends_as_its_client_has_asked() {
    as_in_mysql(|raw| {
        let mut seen = vec![listed(raw.query(format!("{}; commit; select 1 limit 0", numbers(3))))];
        seen.extend([(); 2].map(|()| listed(raw.answer())));
        seen.push(listed(raw.run("select concat(?, ?)", &["a", "b"].map(Bound::text))));
        seen.push(plain(raw.command(com::SET_OPTION, &[1, 0]).until_eof()));

        raw.command(com::INIT_DB, b"information_schema").answer().ok();
        let (fields, warnings, status) = raw.command(com::FIELD_LIST, b"KEYWORDS\0").until_eof();
        let name = |field: &Vec<u8>| Definition::parse(field).names[3].clone().into_bytes();
        seen.push(plain((fields.iter().map(name).collect(), warnings, status)));

        // Only a read-only cursor exists, and a request for another gets the whole result.
        let mut scrollable = execution(raw.prepare(&numbers(2)), &[], true);
        scrollable[4] = 4;
        seen.push(listed(raw.command(com::EXECUTE, &scrollable).answer()));
        raw.command(com::RESET_CONNECTION, b"").answer().ok();
        seen
    });
}

#[test]
fn a_cursor_keeps_the_rows_that_it_has_read_while_they_are_written() {
    let (cluster, proxy) = start();
    let (before, mut raw) = (cluster.snapshot(), Raw::operator(&proxy));
    let select = raw.prepare("select id, tags from vreplication where workflow = ? order by id");
    let update = raw.prepare(TAG_SALES);
    let whole = raw.execute(select, &[Bound::text("sales")]).ok();
    assert_eq!(raw.open_cursor(select, &[Bound::text("sales")]).ok().columns, whole.columns);

    let done = raw.open_cursor(update, &[]).ok();
    assert_eq!((done.affected, done.status), (2, AUTOCOMMIT));
    cluster.assert_changes(&before, SALES_TAGGED);
    let rows = fetch(&mut raw, select, 9).0;
    assert_eq!((rows.len(), rows), (2, whole.rows));

    // MySQL 8.4 garbles an execution without a cursor after one with, and cannot judge this.
    raw.open_cursor(select, &[Bound::text("sales")]).ok();
    assert_eq!(raw.execute(select, &[Bound::text("sales")]).ok().rows.len(), 2);
    raw.fetch(select, 1).answer().refused(1421);
}
