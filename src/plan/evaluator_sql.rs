//! The statement that the evaluator receives: a CTE for each source, then the client's query.

use super::{ReadPlan, Source};
use crate::row::{ColumnDef, DEFAULT_COLLATION, TABLE_COLLATION, Type};
use crate::sql::{self, Dialect};
use crate::statement::With;
use crate::statement::with_written_join_order;

pub(super) fn cte_name(source: usize) -> String {
    format!("vrproxy:{}", source + 1)
}

impl Source {
    /// The CTE that turns a JSON array of rows into a table. Its LIMIT makes MySQL materialize it,
    /// without which a join parses the JSON again for every row.
    fn cte(&self, index: usize, dialect: Dialect) -> String {
        let text = |column: ColumnDef| {
            let collation = match (column.collation()?, dialect) {
                (TABLE_COLLATION, Dialect::Mariadb) => "utf8mb4_nopad_bin",
                (DEFAULT_COLLATION, Dialect::Mariadb) => "utf8mb4_general_ci",
                (collation, _) => collation,
            };
            let ColumnDef { ty, charset, .. } = column;
            Some(format!("{ty} CHARACTER SET {} COLLATE {collation}", charset.name()))
        };
        let definition = |(at, column): (usize, &ColumnDef)| {
            let sent = match column.ty {
                Type::Json => ColumnDef::new(column.name, Type::LongText),
                _ => *column,
            };
            let ty = text(sent).unwrap_or_else(|| column.ty.to_string());
            format!("{} {ty} PATH '$[{at}]' ERROR ON ERROR", sql::name(column.name))
        };
        // JSON travels as text, which keeps SQL's NULL apart from JSON's null.
        let item = |column: &ColumnDef| match (column.ty, sql::name(column.name)) {
            (Type::Json, name) if dialect == Dialect::Mysql => {
                format!("CAST({name} AS JSON) AS {name}")
            }
            (_, name) => name,
        };
        format!(
            "{} AS (SELECT {} FROM JSON_TABLE(CONVERT(? USING utf8mb4), '$[*]' COLUMNS ({})) j LIMIT {})",
            sql::name(&cte_name(index)),
            sql::list(self.columns.iter().map(item)),
            sql::list(self.columns.iter().enumerate().map(definition)),
            u64::MAX,
        )
    }
}

impl ReadPlan {
    /// The evaluator's statement. Its first parameters are the sources' rows.
    pub fn sql(&self, dialect: Dialect) -> String {
        self.statement(dialect, &self.body)
    }

    /// The same, with hints that have MySQL join tables in the written order.
    pub fn sql_in_written_order(&self, dialect: Dialect) -> String {
        self.statement(dialect, &with_written_join_order(&self.body))
    }

    fn statement(&self, dialect: Dialect, body: &str) -> String {
        let ctes = sql::list(self.sources.iter().enumerate().map(|(at, it)| it.cte(at, dialect)));
        let comma = if ctes.is_empty() { "" } else { "," };
        match self.with {
            With::None if ctes.is_empty() => body.to_owned(),
            With::None => format!("WITH {ctes} {body}"),
            With::Plain => format!("WITH {ctes}{comma} {body}"),
            With::Recursive => format!("WITH RECURSIVE {ctes}{comma} {body}"),
        }
    }
}
