//! The four tables of privileges. As in MySQL without access to its grant tables, a user sees only
//! their own.

use crate::catalog::Schema;
use crate::catalog::grants::UserGrants;
use crate::catalog::record::{Record, record};
use crate::cluster::User;
use crate::row::Value;

/// The records of a table of privileges, if it is one.
pub(super) fn records(table: &str, user: &User, schemas: &[Schema]) -> Option<Vec<Record>> {
    let UserGrants { global, dynamic, readable, writable } = UserGrants::of(user, schemas);
    let grantee = format!("'{}'@'%'", user.name);
    let granted = |privilege: &str, Record(mut object): Record| {
        let Record(grant) = record! {
            GRANTEE: &grantee, TABLE_CATALOG: "def", PRIVILEGE_TYPE: privilege, IS_GRANTABLE: "NO",
        };
        object.extend(grant);
        Record(object)
    };
    Some(match table {
        "USER_PRIVILEGES" => {
            global.iter().chain(dynamic).map(|it| granted(it, Record(Vec::new()))).collect()
        }
        "SCHEMA_PRIVILEGES" => {
            readable.into_iter().map(|it| granted("SELECT", record! { TABLE_SCHEMA: it })).collect()
        }
        // Nobody may update a whole table.
        "TABLE_PRIVILEGES" => Vec::new(),
        "COLUMN_PRIVILEGES" => {
            let objects = writable.iter().flat_map(|it| {
                it.columns.iter().map(|column| {
                    record! { TABLE_SCHEMA: it.schema, TABLE_NAME: it.table, COLUMN_NAME: *column }
                })
            });
            objects.map(|object| granted("UPDATE", object)).collect()
        }
        _ => return None,
    })
}
