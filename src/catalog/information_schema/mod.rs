//! `information_schema`: the proxy's tables, described as MySQL describes its own. The tables for
//! things that the proxy has none of, such as triggers, exist and are empty.

mod privileges;

use super::Schema;
use super::grants::may_update;
pub(crate) use super::information_tables::TABLES;
use super::record::{Record, record};
pub(crate) use super::schema::INFORMATION_SCHEMA as NAME;
use crate::cluster::{Role, User};
use crate::row::{Charset, Collation, ColumnDef, TABLE_COLLATION, TableDef, Type, Value};

/// The rows of one of [`TABLES`], for a user who sees these databases.
pub(crate) fn rows(table: &TableDef, user: &User, schemas: &[Schema]) -> Vec<Vec<Value>> {
    let row = |record: Record| table.columns.iter().map(|column| record.get(column)).collect();
    let records = match table.name {
        "COLUMNS" => of_each_table(schemas, |schema, table| columns(schema, table, user.role)),
        name => privileges::records(name, user, schemas).unwrap_or_else(|| records(name, schemas)),
    };
    records.into_iter().map(row).collect()
}

fn by_name(schemas: &[Schema]) -> Vec<&Schema> {
    let mut schemas: Vec<_> = schemas.iter().collect();
    schemas.sort_by_key(|schema| &schema.name);
    schemas
}

fn of_each_table(
    schemas: &[Schema],
    describe: impl Fn(&str, &TableDef) -> Vec<Record>,
) -> Vec<Record> {
    let mut records = Vec::new();
    for schema in by_name(schemas) {
        let mut tables = schema.tables.clone();
        tables.sort_by_key(|table| table.name);
        records.extend(tables.into_iter().flat_map(|table| describe(&schema.name, table)));
    }
    records
}

/// The records of a table that is the same for every role.
pub(super) fn records(table: &str, schemas: &[Schema]) -> Vec<Record> {
    match table {
        "SCHEMATA" => by_name(schemas).into_iter().map(schema).collect(),
        "TABLES" => of_each_table(schemas, |schema, table| vec![table_status(schema, table)]),
        "STATISTICS" => of_each_table(schemas, statistics),
        "KEY_COLUMN_USAGE" => of_each_table(schemas, key_column_usage),
        "TABLE_CONSTRAINTS" => of_each_table(schemas, constraints),
        "CHARACTER_SETS" => Charset::ALL.map(character_set).into(),
        "COLLATIONS" | "COLLATION_CHARACTER_SET_APPLICABILITY" => {
            Collation::all().iter().map(collation).collect()
        }
        "ENGINES" => vec![record! {
            ENGINE: "InnoDB", SUPPORT: "DEFAULT", COMMENT: "Holds the streams on each shard",
            TRANSACTIONS: "YES", XA: "NO", SAVEPOINTS: "YES",
        }],
        "KEYWORDS" => include_str!("reserved_words.txt")
            .split_whitespace()
            .map(|word| record! { WORD: word, RESERVED: 1 })
            .collect(),
        _ => Vec::new(),
    }
}

fn schema(schema: &Schema) -> Record {
    let charset = schema.charset();
    record! {
        CATALOG_NAME: "def", SCHEMA_NAME: &schema.name, DEFAULT_CHARACTER_SET_NAME: charset.name(),
        DEFAULT_COLLATION_NAME: &charset.default_collation().name, DEFAULT_ENCRYPTION: "NO",
    }
}

/// Sizes and times are NULL: the proxy does not know them without asking every shard.
fn table_status(schema: &str, table: &TableDef) -> Record {
    let is_view = table.schema == NAME;
    record! {
        TABLE_CATALOG: "def", TABLE_SCHEMA: schema, TABLE_NAME: table.name,
        TABLE_TYPE: if is_view { "SYSTEM VIEW" } else { "BASE TABLE" },
        ENGINE: (!is_view).then_some("InnoDB"), VERSION: 10,
        ROW_FORMAT: (!is_view).then_some("Dynamic"), TABLE_COLLATION: TABLE_COLLATION,
        CREATE_OPTIONS: "", TABLE_COMMENT: "",
    }
}

pub(super) fn columns(schema: &str, table: &TableDef, role: Role) -> Vec<Record> {
    let describe = |(position, column): (i64, &ColumnDef)| {
        let column_type = column.ty.to_string();
        let (characters, bytes) = lengths(column).unzip();
        let digits = digits(column.ty);
        let is_writable = may_update(role, table, column.name);
        record! {
            TABLE_CATALOG: "def", TABLE_SCHEMA: schema, TABLE_NAME: table.name,
            COLUMN_NAME: column.name, ORDINAL_POSITION: position,
            IS_NULLABLE: if column.nullable { "YES" } else { "NO" },
            DATA_TYPE: column_type.split(['(', ' ']).next(), COLUMN_TYPE: &column_type,
            CHARACTER_MAXIMUM_LENGTH: characters, CHARACTER_OCTET_LENGTH: bytes,
            NUMERIC_PRECISION: digits, NUMERIC_SCALE: digits.map(|_| 0),
            DATETIME_PRECISION: (column.ty == Type::DateTime).then_some(0),
            CHARACTER_SET_NAME: column.ty.is_text().then_some(column.charset.name()),
            COLLATION_NAME: column.collation(),
            COLUMN_KEY: if table.primary_key.contains(&column.name) { "PRI" } else { "" },
            PRIVILEGES: if is_writable { "select,update" } else { "select" },
            EXTRA: "", COLUMN_COMMENT: "", GENERATION_EXPRESSION: "",
        }
    };
    (1..).zip(table.columns).map(describe).collect()
}

/// The most characters, and the most bytes, of a text type.
fn lengths(column: &ColumnDef) -> Option<(i64, i64)> {
    match column.ty {
        Type::Varchar(length) | Type::Name(length) => {
            Some((length.into(), (length * column.charset.max_len()).into()))
        }
        Type::MediumText => Some((0xFF_FFFF, 0xFF_FFFF)),
        Type::LongText => Some((0xFFFF_FFFF, 0xFFFF_FFFF)),
        _ => None,
    }
}

fn digits(ty: Type) -> Option<i64> {
    match ty {
        Type::Bool => Some(3),
        Type::Int => Some(10),
        Type::BigInt => Some(19),
        Type::UnsignedBigInt => Some(20),
        _ => None,
    }
}

pub(super) fn statistics(schema: &str, table: &TableDef) -> Vec<Record> {
    let describe = |(position, column): (i64, &&str)| {
        record! {
            TABLE_CATALOG: "def", TABLE_SCHEMA: schema, TABLE_NAME: table.name, NON_UNIQUE: 0,
            INDEX_SCHEMA: schema, INDEX_NAME: "PRIMARY", SEQ_IN_INDEX: position,
            COLUMN_NAME: *column, COLLATION: "A", CARDINALITY: 0, NULLABLE: "",
            INDEX_TYPE: "BTREE", COMMENT: "", INDEX_COMMENT: "", IS_VISIBLE: "YES",
        }
    };
    (1..).zip(table.primary_key).map(describe).collect()
}

fn key_column_usage(schema: &str, table: &TableDef) -> Vec<Record> {
    let describe = |(position, column): (i64, &&str)| {
        record! {
            CONSTRAINT_CATALOG: "def", CONSTRAINT_SCHEMA: schema, CONSTRAINT_NAME: "PRIMARY",
            TABLE_CATALOG: "def", TABLE_SCHEMA: schema, TABLE_NAME: table.name,
            COLUMN_NAME: *column, ORDINAL_POSITION: position,
        }
    };
    (1..).zip(table.primary_key).map(describe).collect()
}

fn constraints(schema: &str, table: &TableDef) -> Vec<Record> {
    if table.primary_key.is_empty() {
        return Vec::new();
    }
    vec![record! {
        CONSTRAINT_CATALOG: "def", CONSTRAINT_SCHEMA: schema, CONSTRAINT_NAME: "PRIMARY",
        TABLE_SCHEMA: schema, TABLE_NAME: table.name, CONSTRAINT_TYPE: "PRIMARY KEY",
        ENFORCED: "YES",
    }]
}

fn character_set(charset: Charset) -> Record {
    record! {
        CHARACTER_SET_NAME: charset.name(), DEFAULT_COLLATE_NAME: &charset.default_collation().name,
        DESCRIPTION: charset.description(), MAXLEN: charset.max_len(),
    }
}

fn collation(collation: &Collation) -> Record {
    record! {
        COLLATION_NAME: &collation.name, CHARACTER_SET_NAME: collation.charset.name(),
        ID: collation.id, IS_COMPILED: "Yes", SORTLEN: collation.sort_length,
        IS_DEFAULT: if collation.id == collation.charset.collation_id() { "Yes" } else { "" },
        PAD_ATTRIBUTE: if collation.pads() { "PAD SPACE" } else { "NO PAD" },
    }
}
