//! The warning for a query that takes a per-shard id across shards.

use std::iter::repeat;

use super::ReadPlan;
use super::cost::shape::Shape;
use crate::catalog::Table;
use crate::row::Warning;
use crate::statement::{LooseId, Query, TableUse};

/// Each id is looked for among all the tables, and one is enough for a warning.
const MOST_IDS: usize = 256;

/// Says which id the query takes across shards, if it takes any.
pub(super) fn warning(query: &Query, plan: &ReadPlan) -> Option<Warning> {
    if plan.sources.iter().all(|source| source.route.reads.len() <= 1) {
        return None;
    }
    let source = |used: &TableUse| &plan.sources[plan.source_at[&Shape::position(used)]];
    let across_shards = |select: usize, LooseId { table: qualifier, column }: &LooseId| {
        let has_column = |used: &&TableUse| {
            source(used).table.is_some_and(|it| it.definition().position(column).is_some())
        };
        let is_meant = |used: &&TableUse| {
            used.select == select && qualifier.as_ref().is_none_or(|it| *it == used.alias)
        };
        // An id that is of none of its SELECT's tables has come through a subquery, from any.
        let candidates = query.tables.iter().filter(has_column);
        let is_direct = candidates.clone().any(|used| is_meant(&used));
        candidates.filter(|used| !is_direct || is_meant(used)).map(source).find_map(|source| {
            let table = source
                .table
                .filter(|it| matches!(it, Table::Streams | Table::Log | Table::CopyState))?;
            let (table, shards) = (table.definition().name, source.route.reads.len());
            (shards > 1).then(|| {
                Warning::new(format!(
                    "Each shard counts {table}.{column} by itself, and the query takes it across \
                     {shards} shards, so it may mix unrelated rows. Use stream_key, or name one \
                     shard: AND keyspace = 'customer' AND shard = '-80'."
                ))
            })
        })
    };
    let selects = query.selects.iter().enumerate();
    let ids = selects.flat_map(|(at, select)| repeat(at).zip(query.loose_ids(select)));
    ids.take(MOST_IDS).find_map(|(select, id)| across_shards(select, &id))
}

#[cfg(test)]
mod tests {
    use crate::plan::golden::plan_of;

    fn warns(sql: &str) -> bool {
        plan_of(&sql.replace("LOG", "vreplication_log")).warning.is_some()
    }

    #[test]
    fn an_id_that_picks_matches_or_groups_rows_of_several_shards_is_warned_of() {
        let silent: Vec<_> = [
            "select count(*) from LOG where vrepl_id = 3",
            "select * from vreplication where id = 1",
            "select * from vreplication where id = '1'",
            "select * from vreplication v where v.ID in (1, 2) and workflow = 'w'",
            "select * from vreplication where id between 1 and 3",
            "select * from LOG where id > 100",
            "select * from copy_state where keyspace = 'customer' and vrepl_id = 3",
            "select * from vreplication where tablet <> 'zone1-100' and id = 3",
            "select * from vreplication where tablet = 'zone1-100' and id = 3 or id = 4",
            "select * from vreplication v join LOG l using (stream_key) where l.vrepl_id = 3",
            "select * from vreplication a join vreplication b on a.id = b.id",
            "select * from vreplication a join vreplication b using (id)",
            "select * from (select * from vreplication) d where d.id = 3",
            "with d as (select * from LOG) select * from d where vrepl_id = 3",
            "select 1 union select 2 from LOG where vrepl_id = 3",
            "select (select count(*) from LOG where vrepl_id = 3)",
            "select * from LOG where id in (select max(id) from LOG group by stream_key)",
            "select max(id) from copy_state group by vrepl_id, table_name",
            "select vrepl_id, count(*) from copy_state group by 1",
            "select distinct table_name, vrepl_id from copy_state",
            "select count(distinct vrepl_id) from copy_state",
            "select max(l.id) from LOG l join vreplication v using (stream_key)",
            "select rank() over (partition by type, vrepl_id order by count) from LOG",
            "select * from LOG order by id desc limit 10",
        ]
        .into_iter()
        .filter(|sql| !warns(sql))
        .collect();
        assert_eq!(silent, [""; 0]);
    }

    #[test]
    fn an_id_that_is_only_shown_or_has_its_shard_is_not() {
        let warned: Vec<_> = [
            "select id, workflow from vreplication order by id",
            "select * from vreplication order by keyspace, shard, id limit 5",
            "select workflow, count(id), group_concat(id) from vreplication group by workflow",
            "select id, row_number() over (order by workflow) from vreplication",
            "select * from vreplication where tablet = 'zone1-100' and id > 3",
            "select * from commerce.vreplication where id = 3",
            "select * from LOG where keyspace = 'customer' and shard = '-80' and vrepl_id = 3",
            "select * from LOG where stream_key = 'commerce/0/3' order by id desc limit 1",
            "select * from vreplication where (keyspace, shard, id) in \
             (('commerce', '0', 1), ('customer', '-80', 2))",
            "select * from vreplication \
             where tablet = 'zone1-100' and id = 1 or tablet = 'zone1-300' and id = 2",
            "select * from vreplication v join copy_state c \
             on c.vrepl_id = v.id and c.keyspace = v.keyspace and c.shard = v.shard",
            "select * from vreplication v left join copy_state c using (stream_key) \
             where c.id is null",
            "select keyspace, shard, vrepl_id, max(id) from LOG group by 1, 2, 3",
            "select * from LOG \
             where (stream_key, id) in (select stream_key, max(id) from LOG group by stream_key)",
            "select * from LOG l where id = (select max(id) from LOG where stream_key = l.stream_key)",
            "select (select type from LOG where stream_key = v.stream_key order by id desc limit 1) \
             from vreplication v",
            "select row_number() over (partition by stream_key order by id desc) from LOG",
            "select * from vrproxy.changes where id = 3",
            "select * from vrproxy.changes c join vrproxy.change_streams s on s.change_id = c.id \
             join vreplication v on v.workflow = s.workflow where c.id = 3",
            "select * from information_schema.collations where id = 8",
        ]
        .into_iter()
        .filter(|sql| warns(sql))
        .collect();
        assert_eq!(warned, [""; 0]);
    }
}
