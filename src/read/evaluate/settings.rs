//! The session variables that a query runs under on the evaluator. None needs a privilege.

use std::collections::BTreeMap;

use crate::fleet::Access;
use crate::gather::Caller;
use crate::plan::{CostVariables, Joins, Restraints};
use crate::row::{DEFAULT_COLLATION, Value};
use crate::sql::{self, Dialect};

/// MySQL 8.4's defaults for the variables that a client may pass on, whatever the server's are.
const DEFAULTS: [(&str, &str); 7] = [
    ("default_week_format", "0"),
    ("div_precision_increment", "4"),
    ("group_concat_max_len", "1024"),
    ("lc_time_names", "'en_US'"),
    (
        "sql_mode",
        "'ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,\
         ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION'",
    ),
    ("sql_notes", "1"),
    ("time_zone", "'+00:00'"),
];

/// The SET that gives a connection the client's variables, and a query's restraints.
pub(super) fn statement(
    caller: &Caller,
    dialect: Dialect,
    access: Access,
    restraints: Restraints,
) -> String {
    let mut settings = BTreeMap::from(DEFAULTS.map(|(name, value)| (name, value.to_owned())));
    let collation = match dialect {
        Dialect::Mysql => DEFAULT_COLLATION,
        Dialect::Mariadb => "utf8mb4_general_ci",
    };
    settings.insert("collation_connection", sql::text(collation));
    settings.insert("cte_max_recursion_depth", "1000".into());
    settings.insert("max_sort_length", "1024".into());
    settings.extend(caller.settings.iter().map(|(name, value)| (*name, value.as_sql(false))));
    if access == Access::Write {
        // Otherwise an aggregate in a subquery could fold an UPDATE's streams into one row.
        settings.entry("sql_mode").and_modify(|mode| {
            *mode = format!("trim(leading ',' from concat({mode}, ',ONLY_FULL_GROUP_BY'))");
        });
    }
    settings.extend(of_restraints(restraints));
    if dialect == Dialect::Mariadb {
        settings.remove("cte_max_recursion_depth");
    }
    format!("set {}", sql::list(settings.iter().map(|(name, value)| format!("{name} = {value}"))))
}

/// The client's variables that a query's cost depends on.
pub(super) fn variables(caller: &Caller) -> CostVariables {
    let number = |name, default| match caller.settings.iter().find(|(it, _)| *it == name) {
        None => default,
        Some((_, Value::UInt(number))) => *number,
        Some((_, Value::Int(number))) => number.unsigned_abs(),
        Some(_) => u64::MAX,
    };
    CostVariables {
        group_concat_bytes: number("group_concat_max_len", 1024),
        recursion_depth: number("cte_max_recursion_depth", 1000),
    }
}

fn of_restraints(restraints: Restraints) -> impl Iterator<Item = (&'static str, String)> {
    let switches = match restraints.joins {
        Joins::AnyOrder => "",
        // That leaves FirstMatch as the only way to run a semijoin.
        Joins::SubqueriesLast => "duplicateweedout=off,loosescan=off,materialization=off",
        Joins::SubqueriesApart | Joins::WrittenOrder => {
            "semijoin=off,subquery_materialization_cost_based=off"
        }
        Joins::NestedLoops => "semijoin=off,block_nested_loop=off",
    };
    let settings = [
        (!switches.is_empty()).then(|| ("optimizer_switch", sql::text(switches))),
        restraints.packed_distinct.then(|| ("big_tables", "1".into())),
        restraints.recursion_depth.map(|depth| ("cte_max_recursion_depth", depth.to_string())),
    ];
    settings.into_iter().flatten()
}
