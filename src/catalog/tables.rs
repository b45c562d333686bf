//! The proxy's tables, and the databases that they are found in.

use super::information_tables;
use crate::row::Type::{BigInt, Bool, DateTime, Int, MediumText, UnsignedBigInt, Varchar};
use crate::row::{ColumnDef, TableDef};
use crate::stream::{Column, Columns};

/// The database of Vitess's tables, whatever the shards call their sidecar.
pub(crate) const SIDECAR: &str = "_vt";
/// The database of the proxy's own tables.
pub(crate) const OWN: &str = "vrproxy";

/// A table that a query may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Table {
    Streams,
    Log,
    CopyState,
    Workflows,
    Tags,
    Progress,
    Vdiffs,
    Problems,
    Shards,
    Locks,
    Changes,
    ChangeStreams,
    Information(&'static TableDef),
}

impl Table {
    /// The tables of `_vt`, and of each keyspace's database.
    pub const OF_SIDECAR: &[Self] = &[Self::CopyState, Self::Streams, Self::Log];
    /// The tables of `vrproxy`.
    pub const OWN: &[Self] = &[
        Self::ChangeStreams,
        Self::Changes,
        Self::Locks,
        Self::Problems,
        Self::Progress,
        Self::Shards,
        Self::Tags,
        Self::Vdiffs,
        Self::Workflows,
    ];

    pub fn of_information_schema() -> impl Iterator<Item = Self> {
        information_tables::TABLES.iter().map(Self::Information)
    }

    /// Whether its rows come from the cluster, and not from the journal or the catalogue.
    pub fn is_on_shards(self) -> bool {
        !self.is_in_journal() && !matches!(self, Self::Information(_))
    }

    pub fn is_in_journal(self) -> bool {
        matches!(self, Self::Changes | Self::ChangeStreams)
    }

    pub fn definition(self) -> &'static TableDef {
        match self {
            Self::Streams => &STREAMS,
            Self::Log => &LOG,
            Self::CopyState => &COPY_STATE,
            Self::Workflows => &WORKFLOWS,
            Self::Tags => &TAGS,
            Self::Progress => &PROGRESS,
            Self::Vdiffs => &VDIFFS,
            Self::Problems => &PROBLEMS,
            Self::Shards => &SHARDS,
            Self::Locks => &LOCKS,
            Self::Changes => &CHANGES,
            Self::ChangeStreams => &CHANGE_STREAMS,
            Self::Information(definition) => definition,
        }
    }

    /// The columns of `_vt.vreplication` that a column of this table is, or is made from.
    pub fn stream_columns(self, column: &str) -> Columns {
        use Column::*;
        match (self, column) {
            (Self::Streams, name) => Column::named(name).into_iter().collect(),
            (Self::Tags, _) => Columns::of(&[Workflow, Tags]),
            // Which rows there are depends on all of these, whichever columns are named.
            (Self::Problems, _) => Column::assessed(),
            (Self::Progress, "phase") => Protected.inputs().with(Status).with(Pos),
            (Self::Progress, "tables_left") => Columns::of(&[Workflow, Status, Pos]),
            (Self::Progress, "rows_total" | "percent" | "eta_seconds") => {
                Columns::of(&[Workflow, Status, Pos, RowsCopied, Source])
            }
            (Self::Progress, "throttled") => {
                Columns::of(&[Workflow, WorkflowType, Status, TimeThrottled, Source])
            }
            (Self::Progress, "vdiff") => Columns::of(&[Workflow, Source]),
            (Self::Progress, "traffic") => {
                Columns::of(&[Workflow, WorkflowType, WorkflowSubType, Source, Options])
            }
            (Self::Progress, "ready" | "blockers") => Column::assessed(),
            (_, "type") => Columns::of(&[Workflow, WorkflowType]),
            (_, "state" | "message") => Columns::of(&[Workflow, Status]),
            (_, "max_lag_seconds") => Columns::of(&[Workflow, LagSeconds, Message]),
            (_, "uniform") => Columns::of(&[Workflow, Tags, State]).union(Column::settings()),
            (_, name) => Column::named(name).into_iter().chain([Workflow]).collect(),
        }
    }
}

const fn of_stream(column: Column) -> ColumnDef {
    Column::DEFINITIONS[column as usize]
}

const KEYSPACE: ColumnDef = of_stream(Column::Keyspace);
const SHARD: ColumnDef = of_stream(Column::Shard);
const WORKFLOW: ColumnDef = of_stream(Column::Workflow);
const STREAM_KEY: ColumnDef = of_stream(Column::StreamKey);

static STREAMS: TableDef = TableDef {
    schema: SIDECAR,
    name: "vreplication",
    columns: Column::DEFINITIONS,
    primary_key: &["stream_key"],
};

static LOG: TableDef = TableDef {
    schema: SIDECAR,
    name: "vreplication_log",
    columns: &[
        ColumnDef::new("id", BigInt),
        ColumnDef::new("vrepl_id", Int),
        ColumnDef::new("type", Varchar(256)),
        ColumnDef::new("state", Varchar(100)),
        ColumnDef::nullable("created_at", DateTime),
        ColumnDef::nullable("updated_at", DateTime),
        ColumnDef::new("message", MediumText),
        ColumnDef::new("count", BigInt),
        KEYSPACE,
        SHARD,
        WORKFLOW,
        STREAM_KEY,
    ],
    primary_key: &["stream_key", "id"],
};

static COPY_STATE: TableDef = TableDef {
    schema: SIDECAR,
    name: "copy_state",
    columns: &[
        ColumnDef::nullable("id", UnsignedBigInt),
        ColumnDef::new("vrepl_id", Int),
        ColumnDef::new("table_name", Varchar(128)),
        ColumnDef::nullable("lastpk", MediumText),
        KEYSPACE,
        SHARD,
        WORKFLOW,
        STREAM_KEY,
    ],
    primary_key: &[],
};

static WORKFLOWS: TableDef = TableDef {
    schema: OWN,
    name: "workflows",
    columns: &[
        KEYSPACE,
        WORKFLOW,
        ColumnDef::nullable("type", Varchar(32)),
        ColumnDef::new("shards", Int),
        ColumnDef::new("streams", Int),
        ColumnDef::new("state", Varchar(1000)),
        ColumnDef::new("tags", MediumText),
        ColumnDef::nullable("max_lag_seconds", BigInt),
        ColumnDef::new("uniform", Bool),
        ColumnDef::new("message", Varchar(1000)),
        of_stream(Column::Protected),
    ],
    primary_key: &[],
};

static TAGS: TableDef = TableDef {
    schema: OWN,
    name: "tags",
    columns: &[
        ColumnDef::new("tag", Varchar(1024)),
        KEYSPACE,
        WORKFLOW,
        ColumnDef::new("streams", Int),
        ColumnDef::new("total_streams", Int),
    ],
    primary_key: &[],
};

static PROGRESS: TableDef = TableDef {
    schema: OWN,
    name: "progress",
    columns: &[
        KEYSPACE,
        WORKFLOW,
        ColumnDef::nullable("type", Varchar(32)),
        ColumnDef::new("tags", MediumText),
        ColumnDef::new("phase", Varchar(16)),
        ColumnDef::nullable("tables_left", Int),
        ColumnDef::new("rows_copied", BigInt),
        ColumnDef::nullable("rows_total", BigInt),
        ColumnDef::nullable("percent", Int),
        ColumnDef::nullable("eta_seconds", BigInt),
        ColumnDef::nullable("max_lag_seconds", BigInt),
        ColumnDef::nullable("throttled", Bool),
        ColumnDef::nullable("traffic", Varchar(16)),
        ColumnDef::nullable("vdiff", Varchar(16)),
        ColumnDef::nullable("vdiff_time", DateTime),
        ColumnDef::nullable("ready", Bool),
        ColumnDef::nullable("blockers", MediumText),
    ],
    primary_key: &[],
};

static VDIFFS: TableDef = TableDef {
    schema: OWN,
    name: "vdiffs",
    columns: &[
        KEYSPACE,
        ColumnDef::nullable("workflow", Varchar(1024)),
        ColumnDef::new("uuid", Varchar(64)),
        ColumnDef::nullable("table_name", Varchar(128)),
        ColumnDef::new("state", Varchar(16)),
        ColumnDef::nullable("rows_compared", BigInt),
        ColumnDef::nullable("mismatched", BigInt),
        ColumnDef::nullable("extra_source", BigInt),
        ColumnDef::nullable("extra_target", BigInt),
        ColumnDef::nullable("started", DateTime),
        ColumnDef::nullable("completed", DateTime),
    ],
    primary_key: &[],
};

static PROBLEMS: TableDef = TableDef {
    schema: OWN,
    name: "problems",
    columns: &[
        KEYSPACE,
        WORKFLOW,
        ColumnDef::new("tags", MediumText),
        ColumnDef::new("kind", Varchar(32)),
        ColumnDef::new("streams", Int),
        ColumnDef::new("detail", MediumText),
    ],
    primary_key: &[],
};

static SHARDS: TableDef = TableDef {
    schema: OWN,
    name: "shards",
    columns: &[
        KEYSPACE,
        SHARD,
        ColumnDef::nullable("tablet", Varchar(255)),
        ColumnDef::nullable("address", Varchar(300)),
        ColumnDef::new("reachable", Bool),
        ColumnDef::new("writable", Bool),
        ColumnDef::nullable("error", Varchar(4096)),
    ],
    primary_key: &["keyspace", "shard"],
};

static LOCKS: TableDef = TableDef {
    schema: OWN,
    name: "locks",
    columns: &[
        KEYSPACE,
        WORKFLOW,
        ColumnDef::new("action", Varchar(255)),
        ColumnDef::new("host", Varchar(255)),
        ColumnDef::nullable("since", DateTime),
        ColumnDef::new("waiting", Int),
    ],
    primary_key: &[],
};

static CHANGES: TableDef = TableDef {
    schema: OWN,
    name: "changes",
    columns: &[
        ColumnDef::new("id", BigInt),
        ColumnDef::new("time", DateTime),
        ColumnDef::new("user", Varchar(255)),
        ColumnDef::new("statement", MediumText),
        ColumnDef::new("status", Varchar(16)),
        ColumnDef::new("streams", Int),
        ColumnDef::nullable("step", Varchar(64)),
        ColumnDef::nullable("detail", Varchar(1000)),
    ],
    primary_key: &["id"],
};

static CHANGE_STREAMS: TableDef = TableDef {
    schema: OWN,
    name: "change_streams",
    columns: &[
        ColumnDef::new("change_id", BigInt),
        STREAM_KEY,
        ColumnDef::new("column_name", Varchar(64)),
        ColumnDef::nullable("old_value", Varchar(1024)),
        ColumnDef::nullable("new_value", Varchar(1024)),
        ColumnDef::new("status", Varchar(16)),
        KEYSPACE,
        SHARD,
        WORKFLOW,
    ],
    primary_key: &["change_id", "stream_key", "column_name"],
};
