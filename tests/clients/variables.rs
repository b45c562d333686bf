//! What clients send as they connect, and SETs that are honoured or refused.

use crate::support::*;

/// Sent by the clients of the matrix, by other releases of them, and by the `mysql` client.
const ON_CONNECT: &[&str] = &[
    "select @@version_comment limit 1",
    "select DATABASE(), USER() limit 1",
    "select connection_id()",
    "SELECT VERSION() as `version`;",
    "SELECT 1+1 AS result",
    "SELECT @@socket,@@max_allowed_packet,@@wait_timeout",
    "SELECT @@session.transaction_read_only",
    "SELECT  @@session.auto_increment_increment AS auto_increment_increment, \
     @@character_set_client AS character_set_client, @@collation_server AS collation_server, \
     @@init_connect AS init_connect, @@license AS license, @@performance_schema, \
     @@system_time_zone AS system_time_zone, @@transaction_isolation AS transaction_isolation",
    "SELECT VERSION(), @@sql_mode, @@default_storage_engine, @@sql_auto_is_null, \
     @@lower_case_table_names, CONVERT_TZ('2001-01-01 01:00:00', 'UTC', 'UTC') IS NOT NULL",
    "SHOW VARIABLES WHERE Variable_name in ('max_allowed_packet','system_time_zone','time_zone')",
    "SHOW GLOBAL VARIABLES LIKE 'version%'",
    "SHOW WARNINGS",
    "SET NAMES utf8mb4",
    "SET NAMES 'utf8mb4' COLLATE 'utf8mb4_0900_ai_ci'",
    "SET CHARACTER SET utf8",
    "SET character_set_results = NULL",
    "SET AUTOCOMMIT = 0",
    "SET @@session.autocommit = OFF",
    "SET time_zone = '+00:00'",
    "SET net_write_timeout=600",
    "SET SQL_SELECT_LIMIT=DEFAULT",
    "SET SQL_SAFE_UPDATES=1,SQL_SELECT_LIMIT=1000,MAX_JOIN_SIZE=1000000",
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
    "set session transaction isolation level repeatable read;",
    "SELECT @@server_id /*!50038 , @@hostname*/",
    "SELECT CONNECTION_ID(), VERSION(), @@server_uuid, @@server_id;",
    "SET SESSION TRANSACTION READ WRITE",
    "set autocommit=1, sql_mode = concat(@@sql_mode,',STRICT_TRANS_TABLES')",
    "set sql_mode=CONCAT(@@sql_mode,',STRICT_TRANS_TABLES'),NAMES utf8mb4",
    "SET sql_mode=(SELECT CONCAT(@@sql_mode, ',PIPES_AS_CONCAT,NO_ENGINE_SUBSTITUTION')),\
     time_zone='+00:00',NAMES utf8mb4 COLLATE utf8mb4_unicode_ci;",
    "SET NAMES utf8mb4,  @@SESSION.sql_mode = CONCAT(CONCAT(@@sql_mode, ',STRICT_ALL_TABLES'), \
     ',NO_AUTO_VALUE_ON_ZERO'),  @@SESSION.wait_timeout = 2147483",
    "SET character_set_server = 'utf8mb4'",
    "SET collation_server = 'utf8mb4_unicode_ci'",
    "SET lc_messages = 'en_GB', profiling = 0, optimizer_switch = 'derived_merge=off'",
    "/*!40101 SET @OLD_CHARACTER_SET_CLIENT=@@CHARACTER_SET_CLIENT */",
    "ROLLBACK",
];

#[test]
fn connect_time_statements_have_mysqls_headings_with_any_leading_comment() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    for comment in ["", "/* a driver's name (Revision: 1) */", "-- why\n", "# why\n /**/ "] {
        let (mut ours, mut mysql) = (proxy.client(), cluster.shard(100).admin());
        for statement in ON_CONNECT {
            let sql = format!("{comment}{statement}");
            let (answer, expected) = (ours.table(&sql), mysql.table(&sql));
            assert_eq!(answer.names(), expected.names(), "{sql}");
            assert_eq!(answer.values.is_empty(), expected.values.is_empty(), "{sql}");
        }
    }
}

/// Each SET, with a query whose answer it changes.
const HONOURED: &[(&str, &str)] = &[
    ("time_zone = '+05:30'", "select from_unixtime(0)"),
    ("div_precision_increment = 8", "select 1/3"),
    ("lc_time_names = 'de_DE'", "select monthname('2024-03-01')"),
    ("default_week_format = 1", "select week('2008-02-20')"),
    ("group_concat_max_len = 4", "select group_concat(id order by id) from vreplication"),
    ("collation_connection = utf8mb4_bin", "select 'a' = 'A'"),
    ("names utf8mb4 collate utf8mb4_general_ci", "select 'a' = 'a '"),
    ("collation_database = utf8mb4_bin; set character set utf8mb4", "select 'a' = 'A'"),
    ("sql_mode = 'PIPES_AS_CONCAT'", "select count(*) from vreplication where id = '1' || '0'"),
    ("sql_mode = ''", "select max(id) from vreplication group by workflow order by min(id), pos"),
    ("sql_mode = 'NO_UNSIGNED_SUBTRACTION'", "select cast(0 as unsigned) - 1"),
    ("sql_select_limit = 2", "select id from vreplication order by id"),
    ("sql_select_limit = 0", "select 1"),
    ("sql_select_limit = 1", "select 1 union all select 2"),
    (
        "cte_max_recursion_depth = 2",
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 5) table n",
    ),
];

#[test]
fn a_set_has_its_effect_in_mysql_on_that_session_alone() {
    let cluster = Cluster::builder().only(&[100]).start();
    let proxy = cluster.proxy();
    let answer = |client: &mut Client, query| {
        client.run(query).map(|table| table.lines()).map_err(|failure| failure.code)
    };
    let mut bystander = proxy.client();
    for &(assignment, query) in HONOURED {
        let (mut ours, mut mysql) = (proxy.client(), cluster.shard(100).admin());
        mysql.execute("set names utf8mb4, time_zone = '+00:00', sql_mode = default");
        for client in [&mut ours, &mut bystander] {
            client.execute("set names utf8mb4");
        }
        let by_default = answer(&mut mysql, query);
        let set = format!("set {assignment}");
        mysql.execute(&set);
        ours.execute(&set);

        let expected = answer(&mut mysql, query);
        assert_ne!(expected, by_default, "{set} should matter to {query}");
        assert_eq!(answer(&mut ours, query), expected, "{set}; {query}");
        assert_eq!(answer(&mut bystander, query), by_default, "another session: {set}; {query}");
        assert!(block_on(ours.conn().reset()).unwrap());
        ours.execute("set collation_connection = default");
        assert_eq!(answer(&mut ours, query), by_default, "after a reset: {set}; {query}");
    }
}

#[test]
fn the_select_limit_yields_to_a_limit_and_spares_updates() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let before = cluster.snapshot();
    let mut client = proxy.client();
    client.execute("set sql_select_limit = 1");
    assert_eq!(client.rows("select id from vreplication limit 3").len(), 3);
    assert_eq!(client.value("select count(*) from (select id from vreplication) every"), "17");
    client.execute("update vreplication set tags = 'a' where workflow = 'sales'");
    cluster.assert_changes(&before, &["commerce/0/5 tags=a", "commerce/0/6 tags=a"]);
}

#[test]
fn pipes_as_concat_cannot_widen_or_narrow_an_update() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let before = cluster.snapshot();
    let mut client = proxy.client();
    client.execute("set sql_mode = concat(@@sql_mode, ',PIPES_AS_CONCAT')");
    let count = "select count(*) from vreplication where";
    assert_eq!(client.value(&format!("{count} keyspace = 'comm' || 'erce'")), "9");
    assert_eq!(client.value(&format!("{count} workflow = 'sal' || 'es' and id > 0")), "2");
    // MySQL reads this as (workflow = concat('x', workflow)) = 'x', which holds for every stream.
    client
        .refused(1175, "update vreplication set tags = '' where workflow = 'x' || workflow = 'x'");
    client.execute("update vreplication set tags = 'id' || id where workflow = 'sales'");
    cluster.assert_changes(&before, &["commerce/0/5 tags=id5", "commerce/0/6 tags=id6"]);
}

#[test]
fn a_set_that_cannot_be_honoured_is_refused_whole() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let mut client = proxy.client();
    let before = client.lines("show variables");
    for (code, sql, words) in [
        (1235, "set sql_mode = 'ANSI_QUOTES'", "ANSI_QUOTES"),
        (1235, "set sql_mode = ansi", "ANSI"),
        (1235, "set sql_mode = concat(@@sql_mode, ',NO_BACKSLASH_ESCAPES')", "NO_BACKSLASH"),
        (1235, "/*!40101 set sql_mode = 'HIGH_NOT_PRECEDENCE' */", "HIGH_NOT_PRECEDENCE"),
        (1235, "set session transaction isolation level serializable", "READ COMMITTED"),
        (1235, "set transaction isolation level serializable", "READ COMMITTED"),
        (1115, "set names gbk", "utf8mb4"),
        (1115, "set names binary", "utf8mb4"),
        (1115, "set character set sjis", "utf8mb4"),
        (1231, "set names latin1 collate utf8mb4_bin", "latin1"),
        (1231, "set time_zone = 'Europe/Paris'", "offset"),
        (1231, "set sql_log_bin = 0", "always 'ON'"),
        (1231, "set autocommit = 0, names latin1, sql_select_limit = -1", "sql_select_limit"),
        (1231, "set block_encryption_mode = 'aes-256-cbc'", "always 'aes-128-ecb'"),
        (1231, "set sort_buffer_size = 'large'", "whole number"),
        (1193, "set timestamp = 1", "timestamp"),
        (1231, "set server_id = 2", "always '1'"),
        (1193, "select @@query_cache_size", "query_cache_size"),
    ] {
        client.refused(code, sql).mentions(words);
        assert_eq!(client.lines("show variables"), before, "{sql}");
    }
    assert!(client.run("set global sql_safe_updates = 0").is_err());
    assert_eq!(client.lines("show variables"), before);
}

#[test]
fn repeatable_read_gets_a_warning_and_stays_read_committed() {
    let cluster = Cluster::builder().only(&[100]).start();
    let proxy = cluster.proxy();
    let (before, mut client) = (cluster.snapshot(), proxy.client());
    client.execute("set transaction_isolation = 'read-uncommitted'");
    for sql in [
        "set session transaction isolation level repeatable read",
        "set transaction isolation level repeatable read, read write",
        "set @@transaction_isolation = 'REPEATABLE-READ'",
    ] {
        assert_eq!(client.execute(sql).warnings, 1, "{sql}");
        assert!(client.warnings()[0].message.contains("transactions are READ COMMITTED"));
        assert_eq!(client.value("select @@transaction_isolation"), "READ-COMMITTED");
    }
    // As MySqlConnector begins a transaction.
    client.execute("set session transaction isolation level repeatable read;start transaction;");
    client.execute("update vreplication set tags = 'a' where workflow = 'sales'");
    cluster.assert_unchanged(&before);
    client.execute("commit");
    cluster.assert_changes(&before, &["commerce/0/5 tags=a", "commerce/0/6 tags=a"]);
}

#[test]
fn the_servers_variables_describe_the_proxy() {
    let cluster = Cluster::builder().only(&[100]).start();
    let (proxy, other) = (cluster.proxy(), cluster.proxy());
    let mut client = proxy.client();
    let host = cluster.shard(100).admin().value("select @@hostname");
    let expected = format!("{host}|127.0.0.1|{}|{}|0|0|", proxy.address().port(), client.id());
    let query = "select @@hostname, @@bind_address, @@port, @@pseudo_thread_id, \
                 @@require_secure_transport, @@log_bin, @@datadir";
    assert_eq!(client.lines(query), [expected.as_str()]);
    assert!(block_on(client.conn().reset()).unwrap());
    assert_eq!(client.lines(query), [expected]);

    let uuid =
        |proxy: &Proxy| proxy.client().value("select bin_to_uuid(uuid_to_bin(@@server_uuid))");
    assert_eq!(uuid(&proxy), client.value("select @@global.server_uuid"));
    assert_ne!(uuid(&proxy), uuid(&other));
}

#[test]
fn variables_have_mysqls_types_and_the_proxys_values() {
    let cluster = Cluster::start();
    let config = cluster.config().set("limits.packet_bytes", 1 << 20);
    let proxy = config.set("limits.idle_timeout", "10m").start();
    let (mut ours, mut mysql) = (proxy.client(), cluster.shard(100).admin());
    assert_eq!(ours.lines("select @@max_allowed_packet, @@wait_timeout"), ["1048576|600"]);
    ours.execute("set sql_safe_updates = off, wait_timeout = 5");
    let query = "select @@sql_safe_updates, @@global.sql_safe_updates, @@wait_timeout";
    assert_eq!(ours.lines(query), ["0|1|600"]);

    let is_number = |client: &mut Client, query: &str| {
        client.table(query).columns[0].column_type().is_numeric_type()
    };
    for name in ours.column("show variables where variable_name not like 'vrproxy%'") {
        let query = format!("select @@{name}");
        assert_eq!(is_number(&mut ours, &query), is_number(&mut mysql, &query), "{name}");
    }
}

#[test]
fn every_variable_of_mysql_exists_and_a_sessions_is_in_the_manual_or_keeps_its_value() {
    let page = std::fs::read_to_string(root().join("docs/clients.md")).unwrap();
    let cluster = Cluster::builder().only(&[100]).start();
    let proxy = cluster.proxy();
    let server = Server::private(&["--performance-schema=ON"]);
    let (mut ours, mut mysql) = (proxy.client(), server.admin());
    let standard = mysql.rows(
        "select variable_name, variable_value from performance_schema.variables_by_thread \
         where thread_id = ps_current_thread_id()",
    );
    let is_listed = |name: &str| page.contains(&format!("`{name}`"));
    let names = [&mut ours, &mut mysql].map(|client| client.column("show variables"));
    let only_in = |one: usize| -> Vec<_> {
        names[one].iter().filter(|name| !names[1 - one].contains(name)).collect()
    };
    assert!(only_in(0).iter().all(|name| name.starts_with("vrproxy_") && is_listed(name)));
    assert_eq!(only_in(1), ["error_count", "statement_id", "timestamp", "warning_count"]);

    let others: Vec<_> = standard.iter().filter(|row| !is_listed(&row[0])).collect();
    assert!(others.iter().any(|row| row[0] == "sort_buffer_size"));
    for row in others {
        let (name, value) = match row[1].as_str() {
            "ON" => (&row[0], "OFF"),
            "OFF" => (&row[0], "ON"),
            number if number.parse::<u64>().is_ok() => (&row[0], "7"),
            number if number.parse::<f64>().is_ok() => (&row[0], "0.500000"),
            word => (&row[0], word),
        };
        ours.execute(&format!("set {name} = '{value}'"));
        assert_eq!(
            ours.lines(&format!("show variables like '{name}'")),
            [format!("{name}|{value}")]
        );
    }
    assert_eq!(ours.value("select count(*) + 0 from vreplication"), "9");
}

#[test]
fn a_character_set_and_its_collation_change_together_as_in_mysql() {
    let cluster = Cluster::builder().only(&[100]).start();
    let proxy = cluster.proxy();
    let (mut ours, mut mysql) = (proxy.client(), cluster.shard(100).admin());
    for of in ["server", "database"] {
        for set in [
            format!("collation_{of} = 'utf8mb4_unicode_ci'"),
            format!("character_set_{of} = latin1"),
        ] {
            let sql = format!("set {set}; select @@character_set_{of}, @@collation_{of}");
            assert_eq!(ours.lines(&sql), mysql.lines(&sql), "{sql}");
        }
    }
    assert_eq!(ours.value("use _vt; select @@collation_database"), "utf8mb4_0900_ai_ci");
}

#[test]
fn a_read_only_session_writes_nothing() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let before = cluster.snapshot();
    for sql in [
        "set session transaction read only",
        "set transaction read only",
        "set transaction_read_only = 1",
        "start transaction read only",
    ] {
        let mut client = proxy.client();
        client.execute(sql);
        client.refused(1792, "update vreplication set tags = 'a' where workflow = 'sales'");
        client.execute("commit");
    }
    cluster.assert_unchanged(&before);
}

#[test]
fn max_execution_time_ends_a_select() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let mut client = proxy.client();
    client.execute("set max_execution_time = 200");
    client.refused(3024, crate::processes::ENDLESS);
    eventually("the shards are idle", || cluster.running_statements().is_empty());
}
