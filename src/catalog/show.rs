//! What the SHOW statements about tables answer. As in MySQL 8, most are `information_schema`
//! under other headings.

use super::Schema;
use super::grants::{UserGrants, WritableColumns};
use super::information_schema::{self, TABLES, records};
use super::record::Record;
use crate::cluster::{Role, User};
use crate::row::{ColumnDef, TABLE_COLLATION, TableDef, Type, Value};
use crate::sql;

/// The answer to a SHOW, before its LIKE or WHERE.
#[derive(Clone, Debug)]
pub(crate) struct Listing {
    pub columns: Vec<ColumnDef>,
    pub rows: Vec<Vec<Value>>,
}

/// Lists records of an `information_schema` table. `headings` is a comma list of that table's
/// columns, each followed by `as` and its heading unless the two differ only in letter case.
fn view(table: &str, records: &[Record], headings: &'static str) -> Listing {
    let table = TABLES.iter().find(|known| known.name == table).expect("a listed table");
    let (sources, columns): (Vec<_>, Vec<_>) = headings
        .split(", ")
        .map(|item| {
            let (source, name) = item.split_once(" as ").unwrap_or((item, item));
            let source = table.columns[table.position(source).expect("a column of that table")];
            (source, ColumnDef { name, ..source })
        })
        .unzip();
    let row = |record: &Record| sources.iter().map(|source| record.get(source)).collect();
    Listing { columns, rows: records.iter().map(row).collect() }
}

fn view_of(table: &str, schemas: &[Schema], headings: &'static str) -> Listing {
    view(table, &records(table, schemas), headings)
}

pub(crate) fn databases(schemas: &[Schema]) -> Listing {
    view_of("SCHEMATA", schemas, "SCHEMA_NAME as Database")
}

/// The first heading is `Tables_in`, for the caller to complete with the database's name.
pub(crate) fn tables(schema: &Schema, full: bool) -> Listing {
    let headings =
        if full { "TABLE_NAME as Tables_in, Table_type" } else { "TABLE_NAME as Tables_in" };
    view_of("TABLES", std::slice::from_ref(schema), headings)
}

pub(crate) fn table_status(schema: &Schema) -> Listing {
    let headings = "TABLE_NAME as Name, Engine, Version, Row_format, TABLE_ROWS as Rows, \
        Avg_row_length, Data_length, Max_data_length, Index_length, Data_free, Auto_increment, \
        Create_time, Update_time, Check_time, TABLE_COLLATION as Collation, Checksum, \
        Create_options, TABLE_COMMENT as Comment";
    view_of("TABLES", std::slice::from_ref(schema), headings)
}

pub(crate) fn columns(table: &TableDef, full: bool, role: Role) -> Listing {
    let headings = if full {
        "COLUMN_NAME as Field, COLUMN_TYPE as Type, COLLATION_NAME as Collation, \
         IS_NULLABLE as Null, COLUMN_KEY as Key, COLUMN_DEFAULT as Default, Extra, Privileges, \
         COLUMN_COMMENT as Comment"
    } else {
        "COLUMN_NAME as Field, COLUMN_TYPE as Type, IS_NULLABLE as Null, COLUMN_KEY as Key, \
         COLUMN_DEFAULT as Default, Extra"
    };
    view("COLUMNS", &information_schema::columns(table.schema, table, role), headings)
}

pub(crate) fn index(table: &TableDef) -> Listing {
    let headings = "TABLE_NAME as Table, Non_unique, INDEX_NAME as Key_name, Seq_in_index, \
        Column_name, Collation, Cardinality, Sub_part, Packed, NULLABLE as Null, Index_type, \
        Comment, Index_comment, IS_VISIBLE as Visible, Expression";
    view("STATISTICS", &information_schema::statistics(table.schema, table), headings)
}

pub(crate) fn character_sets() -> Listing {
    let headings = "CHARACTER_SET_NAME as Charset, Description, \
        DEFAULT_COLLATE_NAME as Default collation, Maxlen";
    view_of("CHARACTER_SETS", &[], headings)
}

pub(crate) fn collations() -> Listing {
    let headings = "COLLATION_NAME as Collation, CHARACTER_SET_NAME as Charset, Id, \
        IS_DEFAULT as Default, IS_COMPILED as Compiled, Sortlen, Pad_attribute";
    view_of("COLLATIONS", &[], headings)
}

pub(crate) fn engines() -> Listing {
    view_of("ENGINES", &[], "Engine, Support, Comment, Transactions, XA, Savepoints")
}

/// Laid out to the letter as MySQL does it, since SQLAlchemy reads it with regular expressions.
pub(crate) fn create_table(table: &TableDef) -> Listing {
    let mut lines: Vec<_> = table.columns.iter().map(column_definition).collect();
    if !table.primary_key.is_empty() {
        lines.push(format!("PRIMARY KEY (`{}`)", table.primary_key.join("`,`")));
    }
    let statement = format!(
        "CREATE TABLE `{}` (\n  {}\n) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 \
         COLLATE={TABLE_COLLATION}",
        table.name,
        lines.join(",\n  ")
    );
    creation(["Table", "Create Table"], table.name, statement)
}

fn column_definition(column: &ColumnDef) -> String {
    let collation = match column.collation() {
        Some(collation) => format!(" CHARACTER SET {} COLLATE {collation}", column.charset.name()),
        None => String::new(),
    };
    let nullability = match column.ty {
        _ if !column.nullable => " NOT NULL",
        Type::MediumText | Type::LongText => "",
        _ => " DEFAULT NULL",
    };
    format!("`{}` {}{collation}{nullability}", column.name, column.ty)
}

pub(crate) fn create_database(schema: &Schema) -> Listing {
    let statement = format!(
        "CREATE DATABASE `{}` /*!40100 DEFAULT CHARACTER SET {} COLLATE {} */ \
         /*!80016 DEFAULT ENCRYPTION='N' */",
        schema.name.replace('`', "``"),
        schema.charset().name(),
        schema.charset().default_collation().name
    );
    creation(["Database", "Create Database"], &schema.name, statement)
}

fn creation([kind, heading]: [&'static str; 2], name: &str, statement: String) -> Listing {
    Listing {
        columns: vec![
            ColumnDef::new(kind, Type::Varchar(255)),
            ColumnDef::new(heading, Type::MediumText),
        ],
        rows: vec![vec![name.into(), statement.into()]],
    }
}

/// The answer to `SHOW <kind>`, in lower case, for the things that the proxy has none of.
pub(crate) fn empty(kind: &str) -> Option<Listing> {
    let headings = match kind {
        "triggers" => {
            "Trigger, Event, Table, Statement, Timing, Created, sql_mode, Definer, \
             character_set_client, collation_connection, Database Collation"
        }
        "events" => {
            "Db, Name, Definer, Time zone, Type, Execute at, Interval value, Interval field, \
             Starts, Ends, Status, Originator, character_set_client, collation_connection, \
             Database Collation"
        }
        "procedure status" | "function status" => {
            "Db, Name, Type, Language, Definer, Modified, Created, Security_type, Comment, \
             character_set_client, collation_connection, Database Collation"
        }
        "plugins" => "Name, Status, Type, Library, License",
        "open tables" => "Database, Table, In_use, Name_locked",
        "profiles" => "Query_ID, Duration, Query",
        _ => return None,
    };
    let columns = headings.split(", ").map(|name| ColumnDef::of_catalog(name, Type::Name(255)));
    Some(Listing { columns: columns.collect(), rows: Vec::new() })
}

/// `SHOW GRANTS`, to the letter as MySQL writes it, since tools read it with regular expressions.
/// The heading is for the caller to complete with the account.
pub(crate) fn grants(user: &User, schemas: &[Schema]) -> Listing {
    let UserGrants { global, dynamic, readable, writable } = UserGrants::of(user, schemas);
    let global = [global.join(", "), dynamic.join(",")].into_iter().filter(|it| !it.is_empty());
    let global = global.map(|privileges| format!("{privileges} ON *.*"));
    let readable = readable.into_iter().map(|schema| format!("SELECT ON {}.*", sql::name(schema)));
    let writable = writable.into_iter().map(|WritableColumns { schema, table, columns }| {
        let columns = sql::list(columns.into_iter().map(sql::name));
        format!("UPDATE ({columns}) ON {}.{}", sql::name(schema), sql::name(table))
    });
    let row = |grant| vec![format!("GRANT {grant} TO {}@`%`", sql::name(&user.name)).into()];
    Listing {
        columns: vec![ColumnDef::new("Grants for ", Type::Varchar(4096))],
        rows: global.chain(readable).chain(writable).map(row).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: TableDef = TableDef {
        schema: "s",
        name: "t",
        columns: &[
            ColumnDef::new("k", Type::Varchar(600)),
            ColumnDef::nullable("n", Type::Name(64)),
            ColumnDef::nullable("m", Type::MediumText),
            ColumnDef::nullable("b", Type::Bool),
        ],
        primary_key: &["k"],
    };

    #[test]
    fn every_view_finds_its_columns() {
        let schema = Schema { name: "s".into(), tables: vec![&TABLE] };
        let shapes = [
            databases(std::slice::from_ref(&schema)),
            tables(&schema, false),
            tables(&schema, true),
            table_status(&schema),
            columns(&TABLE, false, Role::Reader),
            columns(&TABLE, true, Role::Reader),
            index(&TABLE),
            character_sets(),
            collations(),
            engines(),
        ]
        .map(|listing| (listing.rows.len(), listing.columns.len()));
        let expected =
            [(1, 1), (1, 1), (1, 2), (1, 18), (4, 6), (4, 9), (1, 15), (5, 4), (69, 7), (1, 6)];
        assert_eq!(shapes, expected);
    }

    #[test]
    fn create_table_is_laid_out_as_in_mysql() {
        let expected = "CREATE TABLE `t` (
  `k` varchar(600) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `n` varchar(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_ai_ci DEFAULT NULL,
  `m` mediumtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin,
  `b` tinyint(1) DEFAULT NULL,
  PRIMARY KEY (`k`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin";
        assert_eq!(create_table(&TABLE).rows, [[Value::from("t"), expected.into()]]);
    }
}
