//! The columns of `_vt.vreplication`: Vitess's own in Vitess's order, then those the proxy adds.

use super::{WRITABLE, Writable};
use crate::cluster::Role;
use crate::row::{ColumnDef, Type};

macro_rules! columns {
    ($($variant:ident $constructor:ident($name:literal, $ty:expr);)*) => {
        /// A column of `_vt.vreplication`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub(crate) enum Column { $($variant,)* }

        impl Column {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
            pub const DEFINITIONS: &[ColumnDef] = &[$(ColumnDef::$constructor($name, $ty),)*];
        }
    };
}

// A column that came after Vitess 11 is nullable, since it reads as NULL on a shard that lacks it.
columns! {
    Id new("id", Type::Int);
    Workflow nullable("workflow", Type::Varchar(1000));
    Source new("source", Type::MediumText);
    Pos new("pos", Type::LongText);
    StopPos nullable("stop_pos", Type::LongText);
    MaxTps new("max_tps", Type::BigInt);
    MaxReplicationLag new("max_replication_lag", Type::BigInt);
    Cell nullable("cell", Type::Varchar(1000));
    TabletTypes nullable("tablet_types", Type::Varchar(100));
    TimeUpdated new("time_updated", Type::BigInt);
    TransactionTimestamp new("transaction_timestamp", Type::BigInt);
    State new("state", Type::Varchar(100));
    Message nullable("message", Type::Varchar(1000));
    DbName new("db_name", Type::Varchar(255));
    RowsCopied new("rows_copied", Type::BigInt);
    Tags nullable("tags", Type::Varchar(1024));
    TimeHeartbeat nullable("time_heartbeat", Type::BigInt);
    WorkflowType nullable("workflow_type", Type::Int);
    TimeThrottled nullable("time_throttled", Type::BigInt);
    ComponentThrottled nullable("component_throttled", Type::Varchar(255));
    ReasonThrottled nullable("reason_throttled", Type::Varchar(1000));
    WorkflowSubType nullable("workflow_sub_type", Type::Int);
    DeferSecondaryKeys nullable("defer_secondary_keys", Type::Bool);
    Options nullable("options", Type::Json);
    Keyspace new("keyspace", Type::Varchar(255));
    Shard new("shard", Type::Varchar(255));
    Tablet new("tablet", Type::Varchar(255));
    StreamKey new("stream_key", Type::Varchar(600));
    SourceKeyspace nullable("source_keyspace", Type::Varchar(255));
    SourceShard nullable("source_shard", Type::Varchar(255));
    OnDdl nullable("on_ddl", Type::Varchar(32));
    Status new("status", Type::Varchar(100));
    Protected nullable("protected", Type::Varchar(32));
    LagSeconds nullable("lag_seconds", Type::BigInt);
    Overrides nullable("overrides", Type::Json);
}

impl Column {
    /// How many of the columns are stored on the shards. They come first.
    pub const STORED: usize = Self::Keyspace as usize;

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|column| column.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        Self::DEFINITIONS[self as usize].name
    }

    pub fn ty(self) -> Type {
        Self::DEFINITIONS[self as usize].ty
    }

    /// The least role that may change the column, if anyone may.
    pub fn writer(self) -> Option<Role> {
        Writable::of(self).map(|writable| writable.role)
    }

    /// Whether a tablet has to reload a stream for a new value to take effect.
    pub fn needs_reload(self) -> bool {
        Writable::of(self).is_some_and(|writable| writable.reloads)
    }

    /// The columns that say how a stream runs, on which all streams of a workflow should agree.
    pub fn settings() -> Columns {
        let settings = WRITABLE.iter().filter(|it| it.reloads && it.column != Self::State);
        settings.map(|writable| writable.column).collect()
    }

    /// The columns that an assessment of a workflow reads.
    pub fn assessed() -> Columns {
        use Column::*;
        let own = [Source, Pos, Tags, Status, Protected, LagSeconds, RowsCopied, Options];
        let throttling = [TimeThrottled, ComponentThrottled, ReasonThrottled];
        own.into_iter().chain(throttling).chain(Self::settings().iter()).collect()
    }

    /// Whether a running stream keeps changing the value.
    pub fn is_moving(self) -> bool {
        use Column::*;
        matches!(
            self,
            Pos | TimeUpdated
                | TransactionTimestamp
                | RowsCopied
                | TimeHeartbeat
                | TimeThrottled
                | ComponentThrottled
                | ReasonThrottled
                | Status
                | LagSeconds
        )
    }

    /// The stored columns that the value comes from.
    pub fn inputs(self) -> Columns {
        use Column::*;
        Columns::of(match self {
            Keyspace | Shard | Tablet => &[],
            StreamKey => &[Id],
            SourceKeyspace | SourceShard | OnDdl => &[Source],
            Overrides => &[Options],
            Status => &[State, Message, TimeUpdated],
            Protected => &[Workflow, StopPos, Message, WorkflowType, WorkflowSubType],
            LagSeconds => &[State, TimeUpdated, TransactionTimestamp, TimeHeartbeat],
            _ => std::slice::from_ref(&self),
        })
    }
}

impl std::fmt::Display for Column {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// A set of columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Columns(u64);

impl Columns {
    pub fn of(columns: &[Column]) -> Self {
        columns.iter().copied().collect()
    }

    pub fn contains(self, column: Column) -> bool {
        self.0 & (1 << column as u64) != 0
    }

    /// How many of the columns come before this one, if it is among them.
    pub fn position(self, column: Column) -> Option<usize> {
        let before = self.0 & ((1 << column as u64) - 1);
        self.contains(column).then_some(before.count_ones() as usize)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn with(self, column: Column) -> Self {
        Self(self.0 | (1 << column as u64))
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The stored columns that all of these come from.
    pub fn inputs(self) -> Self {
        self.iter().map(Column::inputs).fold(Self::default(), Self::union)
    }

    /// The columns, in the table's order.
    pub fn iter(self) -> impl Iterator<Item = Column> + Clone {
        let rest = std::iter::successors(Some(self.0), |bits| Some(bits & bits.checked_sub(1)?));
        rest.map_while(|bits| Column::ALL.get(bits.trailing_zeros() as usize).copied())
    }
}

impl FromIterator<Column> for Columns {
    fn from_iter<T: IntoIterator<Item = Column>>(columns: T) -> Self {
        columns.into_iter().fold(Self::default(), Self::with)
    }
}
