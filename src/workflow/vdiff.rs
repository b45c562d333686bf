//! A VDiff, on each of the shards that run it. Only counts and states are here: its reports,
//! positions and errors can hold the application's rows, and never leave the shards.

use std::collections::{BTreeMap, BTreeSet};

/// One run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Vdiff {
    pub uuid: String,
    /// By shard. vtctld creates it on each by itself.
    pub parts: BTreeMap<String, Part>,
}

/// A run on one shard. Its times are Unix seconds, by that shard's clock.
#[derive(Clone, Debug, Default)]
pub(crate) struct Part {
    pub id: i64,
    pub state: State,
    /// Whether the tablet is going to go on with it.
    pub is_under_way: bool,
    /// Whether it names none of the workflow's tables. Vitess retries that for ever, and cannot stop it.
    pub is_futile: bool,
    /// Whether it was told which tables to compare.
    pub names_tables: bool,
    /// The most rows that it compares of a table.
    pub limit: Option<i64>,
    /// A run that is resumed keeps this time, and gets the other two anew.
    pub created: i64,
    pub started: Option<i64>,
    pub completed: Option<i64>,
    pub tables: BTreeMap<String, Comparison>,
}

/// What has come of comparing one table.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Comparison {
    pub state: State,
    pub rows_compared: i64,
    pub mismatched: i64,
    pub extra_source: i64,
    pub extra_target: i64,
    /// Vitess's own finding.
    pub has_mismatch: bool,
}

/// In the order in which one shard's state outweighs another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    #[default]
    Completed,
    Pending,
    Started,
    Error,
    Stopped,
}

impl State {
    /// A state that Vitess does not have is an error, so that it cannot pass for clean.
    pub fn named(name: &[u8]) -> Self {
        let all = [Self::Completed, Self::Pending, Self::Started, Self::Stopped];
        all.into_iter().find(|state| state.name().as_bytes() == name).unwrap_or(Self::Error)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Pending => "pending",
            Self::Started => "started",
            Self::Error => "error",
            Self::Stopped => "stopped",
        }
    }
}

impl Part {
    /// Whether it has compared every row of a table.
    pub fn has_compared(&self, table: &str) -> bool {
        self.tables.get(table).is_some_and(|it| {
            it.state == State::Completed && self.limit.is_none_or(|limit| it.rows_compared < limit)
        })
    }

    /// The last thing that is known to have happened to it.
    pub fn last_time(&self) -> i64 {
        self.completed.or(self.started).unwrap_or(self.created)
    }
}

impl Vdiff {
    pub fn state(&self) -> State {
        self.parts.values().map(|part| part.state).max().unwrap_or_default()
    }

    /// The same, with the states of its tables.
    pub fn outcome(&self) -> State {
        let tables = self.parts.values().flat_map(|part| part.tables.values());
        tables.map(|table| table.state).fold(self.state(), State::max)
    }

    pub fn is_under_way(&self) -> bool {
        self.parts.values().any(|part| part.is_under_way)
    }

    pub fn is_futile(&self) -> bool {
        self.parts.values().all(|part| part.is_futile)
    }

    pub fn covers(&self, shards: &BTreeSet<&str>) -> bool {
        shards.iter().all(|shard| self.parts.contains_key(*shard))
    }

    /// Whether some shard is at work on it, and has not listed its tables yet.
    pub fn is_beginning(&self) -> bool {
        let is_unlisted = self.parts.values().any(|part| part.tables.is_empty());
        matches!(self.state(), State::Pending | State::Started) && is_unlisted
    }

    pub fn created(&self) -> i64 {
        self.parts.values().map(|part| part.created).max().unwrap_or_default()
    }

    pub fn started(&self) -> Option<i64> {
        self.parts.values().filter_map(|part| part.started).min()
    }

    /// When it was completed, unless a shard has yet to.
    pub fn completed(&self) -> Option<i64> {
        let last = self.parts.values().filter_map(|part| part.completed).max();
        last.filter(|_| self.state() == State::Completed)
    }

    /// The `vdiff_time` column.
    pub fn time(&self) -> i64 {
        self.completed().unwrap_or_else(|| self.created())
    }

    /// Its tables, added up over the shards. One that a shard has yet to list has that shard's state.
    pub fn tables(&self) -> BTreeMap<&str, Comparison> {
        let names = self.parts.values().flat_map(|part| part.tables.keys());
        let add_up = |name: &str| {
            self.parts.values().fold(Comparison::default(), |sum, part| {
                let unlisted = Comparison { state: part.state, ..Comparison::default() };
                let it = part.tables.get(name).unwrap_or(&unlisted);
                Comparison {
                    state: sum.state.max(it.state),
                    rows_compared: sum.rows_compared.saturating_add(it.rows_compared),
                    mismatched: sum.mismatched.saturating_add(it.mismatched),
                    extra_source: sum.extra_source.saturating_add(it.extra_source),
                    extra_target: sum.extra_target.saturating_add(it.extra_target),
                    has_mismatch: sum.has_mismatch || it.has_mismatch,
                }
            })
        };
        BTreeSet::from_iter(names).into_iter().map(|name| (&**name, add_up(name))).collect()
    }
}
