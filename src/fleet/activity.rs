//! What a tablet is doing with a stream that the stream's own row does not show: a VDiff, or the
//! build of deferred indexes.

use std::collections::HashMap;
use std::sync::Arc;

use super::shard_sql;
use crate::cluster::ShardSpec;
use crate::row::Row;
use crate::sql;
use crate::stream::{Column, Stream, shown};

/// The tables that [`select`] reads. Vitess has had the first since 15, and the second since 16.
pub(super) const TABLES: [&str; 2] = ["vdiff", "post_copy_action"];

const VDIFF: &str = "vdiff";
const INDEX_BUILD: &str = "index build";

/// MySQL's errors after which a tablet retries a VDiff, as it does after any that has no number.
const RETRIED: [u16; 30] = [
    1021, 1037, 1038, 1041, 1053, 1078, 1080, 1105, 1129, 1135, 1203, 1205, 1206, 1213, 1226, 1317,
    1815, 1874, 2000, 2002, 2003, 2005, 2006, 2012, 2013, 2018, 2026, 2027, 3024, 3168,
];

/// Whether the row `v` of `vdiff` has failed for naming no table of its workflow. It is retried for
/// ever, and never gets as far as the streams.
pub(super) const VDIFF_IS_FUTILE: &str =
    "(v.state = 'error' and instr(ifnull(last_error, ''), 'no tables found to diff') > 0)";

/// Whether the row `v` of `vdiff` is going to run. Its error may quote the application's rows, so
/// it is judged on the shard.
pub(super) fn vdiff_will_run() -> String {
    format!(
        "(v.state in ('pending', 'started') or v.state = 'error' and not {VDIFF_IS_FUTILE} \
         and json_unquote(json_extract(options, '$.core_options.auto_retry')) = 'true' \
         and (instr(ifnull(last_error, ''), '(errno ') = 0 or {} in ({})))",
        shard_sql::errno("last_error"),
        sql::list(RETRIED.map(|number| format!("'{number}'")))
    )
}

/// A row for each activity on a shard: its kind, its workflow or its stream's id, and its name.
/// `None` if the shard lacks both tables.
pub(super) fn select(shard: &ShardSpec, missing: &[&str]) -> Option<String> {
    let (sidecar, db_name) = (sql::name(&shard.sidecar), sql::bytes(shard.db_name.as_bytes()));
    let vdiffs = format!(
        "select '{VDIFF}', workflow, vdiff_uuid from {sidecar}.vdiff v where db_name = {db_name} and {}",
        vdiff_will_run()
    );
    // An action is listed for the whole copy. It runs from its line in the log until it is deleted.
    let builds = format!(
        "select '{INDEX_BUILD}', vrepl_id, table_name from {sidecar}.post_copy_action a \
         where (select message from {sidecar}.vreplication_log where vrepl_id = a.vrepl_id \
         order by id desc limit 1) like concat('Executing % post copy action(s) for ', table_name, ' table')"
    );
    let present = TABLES.iter().zip([vdiffs, builds]).filter(|(table, _)| !missing.contains(table));
    present.map(|(_, select)| select).reduce(|a, b| format!("{a} union all {b}"))
}

/// Whether a row is from [`select`]. A stream's row begins with its id.
pub(super) fn is_activity(row: &Row) -> bool {
    row.get(0).bytes().is_some_and(|kind| [VDIFF, INDEX_BUILD].map(str::as_bytes).contains(&kind))
}

/// Notes each activity in the streams that it concerns.
pub(super) fn apply<'a>(activities: impl Iterator<Item = Row<'a>>, streams: &mut [Stream]) {
    let (mut builds, mut vdiffs) = (HashMap::new(), HashMap::new());
    for activity in activities {
        let [kind, subject, name] =
            [0, 1, 2].map(|at| activity.get(at).bytes().unwrap_or_default());
        let of_kind = if kind == INDEX_BUILD.as_bytes() { &mut builds } else { &mut vdiffs };
        of_kind.insert(subject, Arc::<str>::from(shown(name)));
    }
    for stream in streams.iter_mut().filter(|_| !builds.is_empty() || !vdiffs.is_empty()) {
        stream.indexed_table = builds.get(stream.bytes(Column::Id)).cloned();
        stream.vdiff = vdiffs.get(stream.bytes(Column::Workflow)).cloned();
    }
}
