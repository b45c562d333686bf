//! Reflection, judged by plain MySQL tables that are created from the proxy's SHOW CREATE TABLE.

use std::sync::Arc;

use crate::support::*;

/// A proxy, and a MySQL server that has the proxy's databases and tables, empty.
struct Twins {
    ours: Client,
    mysql: Client,
    /// As `database.table`.
    tables: Vec<String>,
    running: (Proxy, Cluster, Arc<Server>),
}

impl Twins {
    fn start() -> Self {
        Self::start_with(|config| config)
    }

    fn start_with(adjust: impl FnOnce(ProxyConfig) -> ProxyConfig) -> Self {
        let (cluster, server) = (Cluster::start(), Server::private(&[]));
        let proxy = adjust(cluster.config()).start();
        let (mut ours, mut mysql) = (proxy.client(), server.admin());
        let mut tables = Vec::new();
        let databases = ours.column("show databases where `Database` <> 'information_schema'");
        assert_eq!(databases, ["_vt", "commerce", "customer", "vrproxy"]);
        for database in databases {
            mysql.execute(&ours.rows(&format!("show create database {database}"))[0][1]);
            mysql.execute(&format!("use {database}"));
            for table in ours.column(&format!("show tables from {database}")) {
                mysql.execute(&ours.rows(&format!("show create table {database}.{table}"))[0][1]);
                tables.push(format!("{database}.{table}"));
            }
        }
        assert!(tables.contains(&"_vt.vreplication".into()), "{tables:?}");
        Self { ours, mysql, tables, running: (proxy, cluster, server) }
    }

    /// Asserts the same headings and rows, but for the values of the `ignored` columns.
    #[track_caller]
    fn agree(&mut self, sql: &str, ignored: &[&str]) {
        let [ours, mysql] = [&mut self.ours, &mut self.mysql].map(|client| {
            let table = client.table(sql);
            let (names, mut rows) = (table.names(), table.rows());
            for (value, name) in rows.iter_mut().flat_map(|row| row.iter_mut().zip(&names)) {
                if ignored.iter().any(|ignored| ignored.eq_ignore_ascii_case(name)) {
                    value.clear();
                }
            }
            (names, rows)
        });
        assert_eq!(ours, mysql, "{sql}");
    }
}

/// The proxy does not know these, and reports NULL.
const STATISTICS: &[&str] = &[
    "rows",
    "table_rows",
    "avg_row_length",
    "data_length",
    "max_data_length",
    "index_length",
    "data_free",
    "create_time",
];

#[test]
fn show_statements_agree_with_mysql() {
    let mut twins = Twins::start();
    for table in twins.tables.clone() {
        for show in ["show create table", "describe", "show columns from", "show index from"] {
            twins.agree(&format!("{show} {table}"), &[]);
        }
        twins.agree(&format!("show full columns from {table}"), &["privileges"]);
    }
    for sql in [
        "use _vt",
        "show create database vrproxy",
        "show databases like 'c%'",
        "show tables",
        "show full tables from `vrproxy`",
        r"show tables like 'vreplication\_%'",
        "show full tables where Table_type = 'BASE TABLE' and Tables_in__vt like 'v%'",
        "show table status like 'vreplication'",
        "describe vreplication tags",
        "show fields in vreplication in customer like 'TIME%'",
        "show columns from vreplication where `Key` = 'PRI'",
        "show keys from `vreplication` from `_vt` where Key_name = 'PRIMARY'",
        "show character set like 'utf8%'",
        "show collation where Charset = 'latin1'",
        "show triggers",
        "show events",
        "show procedure status where Db = '_vt'",
        "show function status like 'none'",
    ] {
        twins.agree(sql, STATISTICS);
    }
}

#[test]
fn information_schema_agrees_with_mysql() {
    let mut twins = Twins::start();
    let ours = "in ('_vt', 'customer', 'vrproxy')";
    for (table, rest) in [
        ("schemata", format!("schema_name {ours} order by 2")),
        ("tables", format!("table_schema {ours} order by 2, 3")),
        ("columns", format!("table_schema {ours} order by 2, 3, ordinal_position")),
        ("statistics", format!("table_schema {ours} order by 2, 3, seq_in_index")),
        ("key_column_usage", format!("table_schema {ours} order by 2, 6, ordinal_position")),
        ("table_constraints", format!("table_schema {ours} order by 2, 5")),
        ("character_sets", "character_set_name in ('ascii', 'binary', 'latin1') order by 1".into()),
        ("keywords", "reserved and word like 'S%' order by cast(word as binary)".into()),
    ] {
        let sql = format!("select * from information_schema.{table} where {rest}");
        twins.agree(&sql, &[STATISTICS, &["privileges"]].concat());
    }

    let ids = twins.ours.column("select id from information_schema.collations").join(",");
    let sql =
        format!("select * from information_schema.collations where id in ({ids}) order by id");
    twins.agree(&sql, &[]);
    for table in twins.ours.column("show tables from information_schema") {
        twins.agree(&format!("select * from information_schema.{table} limit 0"), &[]);
    }
}

#[test]
fn the_catalogue_has_mysqls_character_sets() {
    let mut twins = Twins::start_with(|config| config.user("smile🙂", "reader", &[]));
    let texts = "select table_name, column_name from information_schema.columns \
                 where table_schema = 'information_schema' and collation_name is not null";
    let theirs = twins.mysql.rows(texts);
    for row in twins.ours.rows(texts).iter().filter(|row| theirs.contains(row)) {
        let (table, column) = (&row[0], format!("max(`{}`)", row[1]));
        let sql = format!("select charset({column}) from information_schema.{table} where false");
        twins.agree(&sql, &[]);
    }
    for sql in [
        "use _vt",
        "select * from information_schema.schemata where schema_name = 'information_schema'",
        // phpMyAdmin's.
        "select COLLATION_NAME from information_schema.collations \
         where is_default collate utf8_general_ci = 'yes' and character_set_name = 'latin1'",
        "select TABLE_NAME from information_schema.tables \
         where table_schema collate utf8_bin in ('_vt') order by table_name collate utf8mb3_general_ci",
        "select SCHEMA_NAME from information_schema.schemata where schema_name = '_vt '",
        "select SCHEMA_NAME from information_schema.schemata where schema_name = database() collate utf8_bin",
        "show tables where Tables_in__vt collate utf8_general_ci = 'VREPLICATION'",
        "show variables where variable_name collate utf8mb4_bin = 'character_set_system'",
    ] {
        twins.agree(sql, &[]);
    }
    // MySQL has no such user, and the catalogue no such character.
    let grantee = "select distinct lower(grantee) from information_schema.user_privileges";
    assert_eq!(twins.running.0.client_as("smile🙂").value(grantee), "'smile?'@'%'");
    assert_eq!(twins.ours.execute(grantee).warnings, 0);
}

#[test]
fn result_columns_have_the_reflected_types() {
    let mut twins = Twins::start();
    for table in twins.tables.clone() {
        let sql = format!("select * from {table} limit 0");
        let [ours, mysql] = [&mut twins.ours, &mut twins.mysql].map(|client| {
            let shape = |column: &mysql_async::Column| {
                let is_binary = column.character_set() == 63;
                (column.name_str().into_owned(), column.column_type(), is_binary)
            };
            client.table(&sql).columns.iter().map(shape).collect::<Vec<_>>()
        });
        assert_eq!(ours, mysql, "{sql}");
    }
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn grants_are_what_mysql_shows_for_an_account_that_has_them() {
    let mut twins = Twins::start_with(|config| config.user("narrow", "tagger", &["customer"]));
    for user in ["reader", "tagger", "operator", "narrow"] {
        let mut ours = twins.running.0.client_as(user);
        twins.mysql.execute(&format!("create user {user}"));
        ours.column("show grants").iter().for_each(|grant| drop(twins.mysql.execute(grant)));
        let expected = twins.mysql.table(&format!("show grants for {user}"));
        for account in ["", "for current_user()", "for USER", "for 'USER'@'%'", "for `USER`@`%`"] {
            let shown = ours.table(&format!("show grants {}", account.replace("USER", user)));
            assert_eq!(
                (shown.names(), sorted(shown.lines())),
                (expected.names(), sorted(expected.lines()))
            );
        }
        for level in ["user", "schema", "table", "column"] {
            let sql = format!("select * from information_schema.{level}_privileges");
            let expected = twins.mysql.lines(&format!(r#"{sql} where grantee = "'{user}'@'%'""#));
            assert_eq!(sorted(ours.lines(&sql)), sorted(expected), "{sql}");
        }
    }
}

#[test]
fn grants_are_true_to_the_role() {
    let cluster = Cluster::start();
    let proxy = cluster.config().user("narrow", "tagger", &["customer"]).start();
    assert_eq!(
        proxy.client_as("reader").column("show grants"),
        ["GRANT SELECT ON *.* TO `reader`@`%`"]
    );
    proxy.client_as("reader").refused(1142, "show grants for operator");
    assert_eq!(
        proxy.client_as("narrow").column("show grants"),
        [
            "GRANT USAGE ON *.* TO `narrow`@`%`",
            "GRANT SELECT ON `_vt`.* TO `narrow`@`%`",
            "GRANT SELECT ON `customer`.* TO `narrow`@`%`",
            "GRANT SELECT ON `vrproxy`.* TO `narrow`@`%`",
            "GRANT UPDATE (`tags`) ON `_vt`.`vreplication` TO `narrow`@`%`",
            "GRANT UPDATE (`tags`) ON `customer`.`vreplication` TO `narrow`@`%`",
        ]
    );
    for user in ["reader", "tagger", "operator"] {
        let mut db = proxy.client_as(user);
        // A column is granted if what stands in the way of a new value is not the role.
        let mut writable = db.column("show columns from vreplication");
        writable.retain(|column| {
            let sql =
                format!("explain update vreplication set {column} = '77' where workflow = 'sales'");
            !matches!(db.run(&sql), Err(Failure { code: 1142 | 1143, .. }))
        });
        let shown =
            db.column("show full columns from vreplication where Privileges like '%update'");
        assert_eq!(shown, writable, "{user}");
        let granted = db.column(
            "select column_name from information_schema.column_privileges where table_schema = '_vt'",
        );
        assert_eq!(sorted(granted), sorted(writable), "{user}");
    }
}

#[test]
fn a_user_sees_only_the_keyspaces_that_are_theirs() {
    let cluster = Cluster::start();
    let proxy = cluster.config().user("narrow", "reader", &["customer"]).start();
    let mut client = proxy.client_as("narrow");
    let visible = ["_vt", "customer", "information_schema", "vrproxy"];
    assert_eq!(client.column("show databases"), visible);
    let query = "select distinct table_schema from information_schema.columns order by 1";
    assert_eq!(client.column(query), visible);
}
