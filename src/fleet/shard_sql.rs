//! The SELECTs that shards receive. They are of the proxy's own making, values and all.

use super::{PARKED, ShardRead};
use crate::catalog::Table;
use crate::row::ColumnDef;
use crate::sql;
use crate::stream::{Column, Columns, WorkflowType};

/// The stored columns that a shard's row has for these columns of the table.
pub(crate) fn stored(columns: Columns) -> Columns {
    columns.inputs().with(Column::Id)
}

/// Whether a row ends in the shard's clock and in whether the stream is copying.
pub(crate) fn needs_progress(columns: Columns) -> bool {
    let derived = Columns::of(&[Column::Status, Column::Protected, Column::LagSeconds]);
    !columns.intersection(derived).is_empty()
}

/// Reads streams: the [`stored`] columns that the shard has, and maybe their progress.
pub(crate) fn streams(read: &ShardRead, columns: Columns, missing: Columns) -> String {
    let sidecar = sql::name(&read.shard.sidecar);
    let mut list = sql::list(stored(columns).without(missing).iter());
    if needs_progress(columns) {
        list += &format!(
            ", unix_timestamp(), exists(select 1 from {sidecar}.copy_state where vrepl_id = v.id)"
        );
    }
    let tag = read.filter.or_tagged.as_deref().filter(|_| !missing.contains(Column::Tags));
    ["select ", &list, " from ", &sidecar, ".vreplication v where ", &condition_or_tag(read, tag)]
        .concat()
}

/// The WHERE of a read, on a table `v` that has `db_name`, `workflow` and `id`.
pub(super) fn condition(read: &ShardRead) -> String {
    condition_or_tag(read, None)
}

fn condition_or_tag(ShardRead { shard, filter }: &ShardRead, tag: Option<&str>) -> String {
    let mut condition = ["db_name = ", &sql::bytes(shard.db_name.as_bytes())].concat();
    if filter.with_parked {
        let parked = sql::bytes([PARKED, &shard.db_name].concat().as_bytes());
        condition = format!("({condition} or db_name = {parked})");
    }
    if let Some(names) = &filter.workflows {
        let names = sql::list(names.iter().map(|name| sql::bytes(name.as_bytes())));
        let named =
            if names.is_empty() { "false".into() } else { format!("workflow in ({names})") };
        condition += &match tag.map(|tag| format!(",{},", tag.replace(' ', ""))) {
            None => format!(" and {named}"),
            // Any tool may have stored the list, with spaces in it.
            Some(item) => format!(
                " and ({named} or tags <> '' and locate({}, concat(',', replace(tags, ' ', ''), ',')))",
                sql::bytes(item.as_bytes())
            ),
        };
    }
    if let Some(ids) = &filter.ids {
        condition.extend([" and ", &has_id("v.id", &Vec::from_iter(ids.iter().copied()))]);
    }
    condition
}

/// A condition that a column is one of these ids.
pub(super) fn has_id(column: &str, ids: &[i64]) -> String {
    match ids {
        // One scan is quicker than a search for each id. Some servers lock the row at which a scan
        // ends, so that has to be one of these, and not a neighbour's.
        [first, _, .., last] if ids.iter().copied().eq(*first..=*last) => {
            format!("({column} between {first} and {} or {column} = {last})", last - 1)
        }
        _ => format!("{column} in ({})", sql::list(ids)),
    }
}

/// Each workflow with each table that it has yet to finish copying.
pub(crate) fn tables_left(read: &ShardRead) -> String {
    let sidecar = sql::name(&read.shard.sidecar);
    format!(
        "select distinct workflow, table_name from {sidecar}.copy_state \
         join {sidecar}.vreplication v on v.id = vrepl_id where {}",
        condition(read)
    )
}

/// Each workflow that has indexes left to build.
pub(crate) fn indexes_left(read: &ShardRead) -> String {
    let sidecar = sql::name(&read.shard.sidecar);
    format!(
        "select distinct workflow from {sidecar}.post_copy_action \
         join {sidecar}.vreplication v on v.id = vrepl_id where {}",
        condition(read)
    )
}

/// The name and the `source` of each MoveTables, once.
pub(crate) fn moves(read: &ShardRead) -> String {
    let (sidecar, condition) = (sql::name(&read.shard.sidecar), condition(read));
    format!(
        "select workflow, source from {sidecar}.vreplication where id in (select min(id) from \
         {sidecar}.vreplication v where {condition} and workflow_type = {} group by workflow)",
        WorkflowType::MoveTables as i64
    )
}

/// Those of the filter's ids that a cutover has written into the shard's `resharding_journal`.
pub(crate) fn cutovers(read: &ShardRead) -> String {
    let (sidecar, ids) = (sql::name(&read.shard.sidecar), read.filter.ids.iter().flatten());
    format!("select id from {sidecar}.resharding_journal where id in ({})", sql::list(ids))
}

/// The number of MySQL's error in a column that has one of Vitess's messages, as text.
pub(super) fn errno(column: &str) -> String {
    format!("substring_index(substring({column}, instr({column}, '(errno ') + 7), ')', 1)")
}

/// The columns of `vreplication_log` and `copy_state` that come from the shard.
pub(crate) fn is_stored_detail(column: &ColumnDef) -> bool {
    !["keyspace", "shard", "stream_key"].contains(&column.name)
}

/// Reads `vreplication_log` or `copy_state`: `vrepl_id`, then the stored ones among `columns`.
///
/// These tables have no `db_name`, so a row whose stream is gone belongs to the shard only where no
/// other shard has the same sidecar. `has_id` is false for the `copy_state` of Vitess 15 and before.
pub(crate) fn details(
    table: Table,
    read: &ShardRead,
    columns: &[ColumnDef],
    own_sidecar: bool,
    has_id: bool,
) -> String {
    let item = |column: &ColumnDef| match column.name {
        "workflow" => ", v.workflow".to_owned(),
        "id" if !has_id => ", null".to_owned(),
        name => format!(", t.{name}"),
    };
    let list: String = columns.iter().filter(|column| is_stored_detail(column)).map(item).collect();
    let mut condition = condition(read);
    let orphans = own_sidecar && read.filter.workflows.is_none();
    if orphans {
        condition = match &read.filter.ids {
            Some(ids) => {
                format!("t.vrepl_id in ({}) and (v.id is null or {condition})", sql::list(ids))
            }
            None => format!("v.id is null or {condition}"),
        };
    }
    let (sidecar, table) = (sql::name(&read.shard.sidecar), table.definition().name);
    let join = if orphans { "left join" } else { "join" };
    format!(
        "select t.vrepl_id{list} from {sidecar}.{table} t \
         {join} {sidecar}.vreplication v on v.id = t.vrepl_id where {condition}"
    )
}
