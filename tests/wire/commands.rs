//! The commands besides a plain query, and the ways in which a connection ends.

use crate::raw::*;
use crate::support::*;
use crate::{SALES_TAGGED, TAG_SALES, is_sleeping, start, start_with};

#[test]
fn several_statements_need_the_clients_consent() {
    let (cluster, proxy) = start();
    let before = cluster.snapshot();
    let mut raw = Raw::operator(&proxy);
    let two = format!("{TAG_SALES}; select 'second'");
    raw.query(&two).refused(1064);
    assert_eq!(raw.query("select ';'; -- the end").value(), ";");
    cluster.assert_unchanged(&before);

    raw.command(com::SET_OPTION, &[0, 0]).until_eof();
    assert_eq!(raw.query(&two).ok().affected, 2);
    assert_eq!(raw.answer().value(), "second");
    assert_eq!(raw.try_prepare(&two).unwrap_err().code, 1064);
    raw.command(com::SET_OPTION, &[1, 0]).until_eof();
    raw.query(&two).refused(1064);
}

#[test]
fn a_statement_is_answered_before_the_next_one_ends() {
    let (cluster, proxy) = start();
    let hello = Hello { flags: client::USUAL | client::MULTI_STATEMENTS, ..OPERATOR };
    let mut raw = Raw::logged_in(proxy.address(), hello);
    assert_eq!(raw.query("select 'first'; select sleep(80)").value(), "first");
    eventually("the second statement runs", || is_sleeping(&cluster));
}

#[test]
fn long_data_is_joined_and_used_once() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::operator(&proxy);
    let id = raw.prepare("select concat(?, '|', ?, '|', ?)");
    // The pieces split a character.
    raw.long_data(id, 2, b"caf\xc3");
    raw.long_data(id, 0, b"");
    raw.long_data(id, 2, b"\xa9");
    assert_eq!(raw.execute(id, &[Bound::AHEAD, Bound::text("b"), Bound::AHEAD]).value(), "|b|café");
    let inline = ["a", "b", "c"].map(Bound::text);
    assert_eq!(raw.execute(id, &inline).value(), "a|b|c");

    raw.long_data(id, 0, b"forgotten");
    raw.command(com::STMT_RESET, &id.to_le_bytes()).answer().ok();
    assert_eq!(raw.execute(id, &inline).value(), "a|b|c");

    raw.long_data(id, 3, b"for no parameter");
    raw.execute(id, &inline).refused(1210);
    assert_eq!(raw.execute(id, &inline).value(), "a|b|c");
}

#[test]
fn a_reset_forgets_all_but_user_and_database() {
    let (cluster, proxy) = start();
    let before = cluster.snapshot();
    let mut raw = Raw::logged_in(proxy.address(), Hello { database: "commerce", ..OPERATOR });
    let id = raw.prepare("select 'old'");
    raw.query("set autocommit = 0").ok();
    raw.query(TAG_SALES).ok();

    assert_eq!(raw.command(com::RESET_CONNECTION, b"").answer().ok().status, status::AUTOCOMMIT);
    assert_eq!(raw.run("select database()", &[]).value(), "commerce");
    raw.prepare("select 'new'");
    raw.execute(id, &[]).refused(1243);
    raw.query("commit").ok();
    cluster.assert_unchanged(&before);
    raw.query(TAG_SALES).ok();
    cluster.assert_changes(&before, SALES_TAGGED);
}

#[test]
fn a_change_of_user_keeps_nothing_of_the_old_one() {
    let (cluster, proxy) = start();
    let before = cluster.snapshot();
    let mut raw = Raw::operator(&proxy);
    for plugin in [SHA2, NATIVE, "sha256_password"] {
        let id = raw.prepare(TAG_SALES);
        raw.query("begin").ok();
        raw.execute(id, &[]).ok();

        let reader = Hello { user: "reader", database: "commerce", plugin, ..OPERATOR };
        assert_eq!(raw.change_user(reader).ok().status, status::AUTOCOMMIT);
        assert!(raw.query("select user()").value().starts_with("reader@"));
        assert_eq!(raw.query("select database()").value(), "commerce");
        raw.execute(id, &[]).refused(1243);
        raw.query(TAG_SALES).refused(1142);
        raw.query("commit").ok();
        raw.change_user(OPERATOR).ok();
    }
    cluster.assert_unchanged(&before);

    // The old session is gone, and has not taken the new one's place in the list with it.
    let id = raw.greeting.connection_id.to_string();
    assert_eq!(raw.query("select connection_id()").value(), id);
    assert!(proxy.client().column("show processlist").contains(&id));
}

#[test]
fn a_refused_change_of_user_ends_the_connection() {
    let (_cluster, proxy) = start();
    let mut raw = Raw::logged_in(proxy.address(), Hello { user: "reader", ..OPERATOR });
    raw.change_user(Hello { password: "a guess", ..OPERATOR }).refused(1045);
    raw.assert_closed();
}

#[test]
fn quit_is_not_answered() {
    let (_cluster, proxy) = start();
    Raw::operator(&proxy).command(com::QUIT, b"").assert_closed();
}

#[test]
fn a_statement_ends_when_its_client_hangs_up() {
    let (cluster, proxy) = start_with(|config| config.set("limits.statement_timeout", "1h"));
    let before = cluster.snapshot();
    let slow = "update vreplication set tags = sleep(600) where workflow = 'sales'";
    for farewell in [Vec::new(), framed(com::QUIT, b"")] {
        let mut raw = Raw::operator(&proxy);
        raw.command(com::QUERY, slow.as_bytes());
        eventually("the statement runs", || is_sleeping(&cluster));
        raw.write(&farewell);
        drop(raw);
        eventually("the statement ends", || !is_sleeping(&cluster));
    }
    cluster.assert_unchanged(&before);
}

#[test]
fn kill_closes_an_idle_and_a_busy_connection() {
    let (cluster, proxy) = start_with(|config| config.set("limits.statement_timeout", "1h"));
    let (mut idle, mut busy) = (Raw::operator(&proxy), Raw::operator(&proxy));
    busy.command(com::QUERY, b"select sleep(600)");
    eventually("the statement runs", || is_sleeping(&cluster));
    for victim in [&mut idle, &mut busy] {
        proxy.client().execute(&format!("kill {}", victim.greeting.connection_id));
        victim.assert_closed();
    }
    eventually("the statement ends", || !is_sleeping(&cluster));
}

#[test]
fn shutdown_dismisses_the_idle_and_lets_a_running_statement_answer() {
    let cluster = Cluster::builder().only(&[100]).start();
    let relay = cluster.shard(100).relay();
    let proxy = cluster.config().via(100, &relay).set("limits.shutdown_timeout", "1h").start();
    let before = cluster.snapshot();
    let hello = Hello { flags: client::USUAL | client::MULTI_STATEMENTS, ..OPERATOR };
    let mut busy = Raw::logged_in(proxy.address(), hello);
    let (mut idle, mut stranger) = (Raw::operator(&proxy), Raw::connect(proxy.address()));
    let mut watcher = proxy.client();

    relay.hang();
    busy.command(
        com::QUERY,
        format!("{TAG_SALES}; {}", TAG_SALES.replace("'a'", "'b'")).as_bytes(),
    );
    eventually("the update runs", || watcher.lines("show processlist").concat().contains("sales"));
    proxy.signal(Signal::TERM);
    idle.sequence = 0;
    for dismissed in [&mut idle, &mut stranger] {
        dismissed.answer().refused(1053);
        dismissed.assert_closed();
    }

    relay.heal();
    assert_eq!(busy.answer().ok().affected, 2);
    busy.answer().refused(1053);
    assert!(proxy.wait().success());
    cluster.assert_changes(&before, SALES_TAGGED);
}
