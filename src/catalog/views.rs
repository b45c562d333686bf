//! The columns of a workflow's SHOW and STATUS.

use super::Table;
use crate::row::ColumnDef;
use crate::row::Type::{BigInt, Bool, Varchar};
use crate::stream::{Column, Columns};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    Show,
    Status,
}

pub(crate) const SHOWN: &[Column] = {
    use Column::*;
    &[
        Keyspace,
        Workflow,
        Shard,
        Tablet,
        Id,
        SourceKeyspace,
        SourceShard,
        State,
        Status,
        LagSeconds,
        Tags,
        Cell,
        TabletTypes,
        OnDdl,
        Protected,
        Message,
    ]
};

const STATUS: &[ColumnDef] = &[
    ColumnDef::new("keyspace", Varchar(255)),
    ColumnDef::nullable("workflow", Varchar(1000)),
    ColumnDef::new("phase", Varchar(16)),
    ColumnDef::nullable("copied", Varchar(16)),
    ColumnDef::nullable("eta", Varchar(32)),
    ColumnDef::nullable("lag", BigInt),
    ColumnDef::nullable("vdiff", Varchar(16)),
    ColumnDef::nullable("traffic", Varchar(16)),
    ColumnDef::nullable("ready", Bool),
    ColumnDef::nullable("throttled", Bool),
];

/// The columns of `vrproxy.progress` that STATUS is made from.
pub(crate) const STATUS_READS: &[&str] = &[
    "phase",
    "percent",
    "eta_seconds",
    "max_lag_seconds",
    "vdiff",
    "traffic",
    "ready",
    "throttled",
];

pub(crate) fn columns(view: View) -> Vec<ColumnDef> {
    match view {
        View::Show => SHOWN.iter().map(|it| Column::DEFINITIONS[*it as usize]).collect(),
        View::Status => STATUS.to_vec(),
    }
}

/// What it reads of the members' streams.
pub(crate) fn stream_columns(view: View) -> Columns {
    match view {
        View::Show => Columns::of(SHOWN),
        View::Status => {
            STATUS_READS.iter().flat_map(|it| Table::Progress.stream_columns(it).iter()).collect()
        }
    }
}
