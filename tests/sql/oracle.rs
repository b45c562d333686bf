//! The judge: one plain MySQL table with the shards' rows and the column types that the proxy reports.

use std::collections::BTreeSet;
use std::sync::Arc;

use mysql_async::consts::ColumnFlags;

use crate::support::*;

/// The proxy's shorthands, for lists that are tidy already.
const TAG_FUNCTIONS: &str = "
    create function has_tag(list text, tag text) returns bigint deterministic
        return find_in_set(tag, list) > 0;
    create function tag_add(list text, tag text) returns text deterministic
        return if(find_in_set(tag, list), list, concat_ws(',', nullif(list, ''), tag));
    create function tag_remove(list text, tag text) returns text deterministic
        return trim(both ',' from replace(concat(',', list, ','), concat(',', tag, ','), ','))";

/// The samples, and streams with the values that trip up a comparison.
pub fn awkward_cluster() -> Cluster {
    // No statement names the last shard. One that left out every shard would have no evaluator.
    let cluster = Cluster::builder()
        .shard(500, "7up", "0")
        .shard(600, "spare", "c0-")
        .vitess(200, 15)
        .start();
    for (uid, workflow, assignments) in [
        (100, "x", "workflow = null, cell = null"),
        (100, "Sales", "tags = 'PII', cell = 'Zone1'"),
        (200, "sales ", "tags = 'two words,pii', message = null"),
        (300, "", "state = 'stopped'"),
        (300, "7", "tags = '7,0', rows_copied = -7"),
        (400, "07", "tags = 'é,e', max_tps = 9223372036854775806"),
        (400, "café", r#"message = 'it''s a \\ "quote"\n'"#),
        (500, "orders", "tags = 'nightly', id = 3"),
        (500, "x", "workflow = null, id = 2147483647"),
    ] {
        let id = cluster.shard(uid).add_stream(workflow, "");
        let update = format!("update vreplication set {assignments} where id = {id}");
        cluster.shard(uid).admin().execute(&update);
    }
    // With its times in the future, a stream's status and lag hold still.
    for shard in &cluster.shards {
        shard.admin().execute(
            "update vreplication set tags = replace(tags, ', ', ','), time_updated = 4000000000 + id % 5, \
             transaction_timestamp = 4000000000",
        );
        // Joins of three tables stay small.
        shard.admin().execute("delete from copy_state where crc32(lastpk) % 9 > 0; delete from vreplication_log where id % 6 <> 1");
    }
    cluster
}

pub struct Oracle {
    /// Has `_vt` selected.
    pub db: Client,
    _server: Arc<Server>,
}

impl Oracle {
    pub fn of(cluster: &Cluster, proxy: &mut Client) -> Self {
        let server = Server::private(&[]);
        let mut db = server.admin();
        db.execute("create database _vt collate utf8mb4_0900_bin; use _vt");
        db.execute("create database vrproxy collate utf8mb4_0900_bin");
        db.execute(TAG_FUNCTIONS);
        create_like(&mut db, proxy, "vreplication");

        for shard in &cluster.shards {
            let Tablet { uid, keyspace, shard: name } = shard.tablet;
            let field = |name: &str| {
                format!(r#"substring_index(substring_index(source, '{name}:"', -1), '"', 1)"#)
            };
            let rows = shard.admin().table(&format!(
                "select *, '{keyspace}' keyspace, '{name}' shard, 'zone1-{uid:010}' tablet, \
                 concat('{keyspace}/{name}/', id) stream_key, {} source_keyspace, {} source_shard, \
                 if(source like '% on_ddl:STOP', 'STOP', 'IGNORE') on_ddl from vreplication",
                field("keyspace"),
                field("shard")
            ));
            insert(&mut db, "vreplication", rows);
        }
        db.execute("update vreplication set overrides = ifnull(options -> '$.config', json_object()) where options is not null");
        // The rules behind these three have tests of their own.
        for row in proxy
            .table("select status, protected, lag_seconds, stream_key from vreplication")
            .values
        {
            let update = "update vreplication set status = ?, protected = ?, lag_seconds = ? where stream_key = ?";
            assert_eq!(db.prepared(update, row).unwrap().done.affected, 1);
        }
        // So have the other tables. Here they show that asking for some rows alters none.
        for table in [
            "vreplication_log",
            "copy_state",
            "vrproxy.workflows",
            "vrproxy.tags",
            "vrproxy.shards",
        ] {
            create_like(&mut db, proxy, table);
            insert(&mut db, table, proxy.table(&format!("select * from {table}")));
        }
        Self { db, _server: server }
    }
}

fn create_like(db: &mut Client, proxy: &mut Client, table: &str) {
    let columns = proxy.rows(&format!("describe {table}"));
    let columns: Vec<_> =
        columns.iter().map(|column| format!("`{}` {}", column[0], column[1])).collect();
    db.execute(&format!("create table {table} ({})", columns.join(", ")));
}

fn insert(db: &mut Client, table: &str, rows: Table) {
    let marks = vec!["?"; rows.columns.len()].join(", ");
    let insert = format!("insert into {table} (`{}`) values ({marks})", rows.names().join("`, `"));
    for row in rows.values {
        db.prepared(&insert, row).unwrap();
    }
}

/// How the proxy's answer differs from MySQL's, if it does. Rows may come in any order unless `ordered`.
pub fn difference(
    expected: &Result<Table, Failure>,
    actual: &Result<Table, Failure>,
    ordered: bool,
) -> Option<String> {
    fn differ<T: PartialEq + std::fmt::Debug>(
        what: &str,
        expected: T,
        actual: T,
    ) -> Option<String> {
        let (mysql, proxy) = (format!("{expected:?}"), format!("{actual:?}"));
        (expected != actual)
            .then(|| format!("  {what}\n    MySQL: {mysql:.600}\n    proxy: {proxy:.600}"))
    }
    let (expected, actual) = match (expected, actual) {
        (Ok(expected), Ok(actual)) => (expected, actual),
        (Err(expected), Err(actual)) if expected.code == actual.code => return None,
        _ => {
            let outcome =
                |result: &Result<Table, Failure>| result.clone().map(|table| table.values.len());
            return differ("outcome", outcome(expected), outcome(actual));
        }
    };
    let rows = |table: &Table| {
        let mut rows: Vec<_> = table
            .values
            .iter()
            .map(|row| format!("{:?}", row.iter().map(exact).collect::<Vec<_>>()))
            .collect();
        if !ordered {
            rows.sort();
        }
        rows
    };
    let (expected_rows, actual_rows) = (rows(expected), rows(actual));
    let only = |these: &[String], those: &[String]| -> BTreeSet<String> {
        these.iter().filter(|row| !those.contains(row)).cloned().collect()
    };
    differ("names", expected.names(), actual.names())
        .or_else(|| {
            differ(
                "rows of one side",
                only(&expected_rows, &actual_rows),
                only(&actual_rows, &expected_rows),
            )
        })
        .or_else(|| differ("rows", &expected_rows, &actual_rows))
        .or_else(|| {
            let mut pairs = types(expected).into_iter().zip(types(actual)).zip(expected.names());
            pairs.find_map(|((expected, actual), name)| {
                differ(&format!("type of {name}"), expected, actual)
            })
        })
}

/// A value with every byte of it, and NULL apart from the text `NULL`.
fn exact(value: &mysql_async::Value) -> String {
    match value {
        mysql_async::Value::Bytes(bytes) => bytes.escape_ascii().to_string(),
        other => format!("<{other:?}>"),
    }
}

/// What a driver looks at to choose each column's type in its own language.
fn types(table: &Table) -> Vec<String> {
    const BINARY: u16 = 63;
    let describe = |column: &mysql_async::Column| {
        let unsigned = column.column_type().is_numeric_type()
            && column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
        let unsigned = if unsigned { " unsigned" } else { "" };
        let text = if column.character_set() == BINARY { "" } else { " text" };
        format!("{:?}{unsigned}{text}", column.column_type()).replace("MYSQL_TYPE_", "")
    };
    table.columns.iter().map(describe).collect()
}
