//! A move as one look has found it, and the [`Stage`] that its cutover has reached. No I/O.
//!
//! Vitess switches writes in this order: it closes the origin, waits for the leading workflow and stops
//! it, creates the following one, writes a row into the origin's `resharding_journal`, routes the writes,
//! starts the follower, and freezes the leader. That row is its point of no return.

use crate::cluster::StreamKey;
use crate::operation::routes::Share;
use crate::statement::Direction;
use crate::workflow::VitessLock;
use crate::workflow::facts::{Fact, known};

pub(super) struct Scene {
    /// How much traffic goes to the target: that for primaries, for replicas and for rdonly tablets.
    pub switched: [Share; 3],
    /// Whether any cell has a routing rule for its tables.
    pub has_rules: bool,
    pub forward: Side,
    pub back: Side,
    /// Vitess's locks on the two workflows, and a cutover's on their keyspaces, before the look or after
    /// it. With any, all else may be changing.
    pub locks: Vec<VitessLock>,
    /// All others.
    pub other_locks: Vec<VitessLock>,
}

/// What concerns a switch in one direction.
pub(super) struct Side {
    /// Whether a shard of its origin refuses writes.
    pub is_closed: bool,
    /// Those of its leading workflow.
    pub streams: Fact<Vec<StreamState>>,
    /// What Vitess calls this cutover in `resharding_journal`, if there is a leader.
    pub id: Option<i64>,
    /// Whether a shard of its origin has that row.
    pub is_committed: Fact<bool>,
    /// The streams that such a switch has stopped: the leader's, and those that a Reshard migrates.
    pub halted: Vec<StreamKey>,
}

#[derive(Clone)]
pub(super) struct StreamState {
    pub key: StreamKey,
    pub is_frozen: bool,
    pub is_stopped: bool,
    /// Whether it runs, with no error.
    pub is_well: bool,
}

/// How far a switch of writes has come, in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The origin takes the writes.
    Open,
    /// The same, but the origin has this cutover's row. Vitess would take it for half made.
    Leftover,
    /// The same, but a rollback has not started the streams again.
    HalfRolledBack,
    /// The origin is open, and only some cells route to it.
    Split,
    /// The origin is closed, and writes are routed to it.
    Outage {
        is_committed: bool,
    },
    /// Writes are routed, and the follower may not run yet.
    Unfinished,
    PartlyFrozen,
    Switched,
}

impl Stage {
    /// Whether, with no lock held, a cutover has died here.
    pub fn is_dead(self) -> bool {
        matches!(
            self,
            Self::HalfRolledBack | Self::Outage { .. } | Self::Unfinished | Self::PartlyFrozen
        )
    }
}

impl Scene {
    pub fn side(&self, direction: Direction) -> &Side {
        if direction == Direction::Forward { &self.forward } else { &self.back }
    }

    /// The streams of the workflow that replicates this way.
    pub fn streams(&self, direction: Direction) -> Fact<&[StreamState]> {
        known(&self.side(direction).streams).map(Vec::as_slice)
    }

    fn arrived(&self, direction: Direction) -> [Share; 3] {
        if direction == Direction::Forward { self.switched } else { self.switched.map(Share::rest) }
    }

    /// How much of the writes has gone this way.
    pub fn writes(&self, direction: Direction) -> Share {
        self.arrived(direction)[0]
    }

    pub fn reads(&self, direction: Direction) -> Share {
        let [_, replica, rdonly] = self.arrived(direction);
        if replica == rdonly { replica } else { Share::Some }
    }

    pub fn stage(&self, direction: Direction) -> Fact<Stage> {
        let side = self.side(direction);
        let is_committed = || side.is_committed.clone();
        Ok(match self.writes(direction) {
            Share::All => match Share::of(self.streams(direction)?.iter().map(|it| it.is_frozen)) {
                Share::Some => Stage::PartlyFrozen,
                Share::None if !self.streams(direction)?.is_empty() && is_committed()? => {
                    Stage::Unfinished
                }
                _ => Stage::Switched,
            },
            _ if side.is_closed => Stage::Outage { is_committed: is_committed()? },
            Share::Some => Stage::Split,
            Share::None if is_committed()? => Stage::Leftover,
            Share::None if !side.halted.is_empty() => Stage::HalfRolledBack,
            Share::None => Stage::Open,
        })
    }

    /// The follower's streams, if a switch has made them and never started them.
    pub fn unborn(&self, direction: Direction) -> Vec<StreamKey> {
        let streams = self.streams(direction.opposite()).unwrap_or_default().iter();
        streams.filter(|it| it.is_stopped && !it.is_frozen).map(|it| it.key.clone()).collect()
    }
}

/// The id of a cutover in `resharding_journal`: Vitess's hash of the leader's keyspace and streams.
pub(super) fn cutover_id(keyspace: &str, streams: &[StreamState]) -> i64 {
    const FNV_OFFSET: u64 = 0xcbf2_9ce4_8422_2325;
    const FNV_PRIME: u64 = 0x100_0000_01b3;
    let mut names =
        Vec::from_iter(streams.iter().map(|it| format!("{}:{}", it.key.shard, it.key.id)));
    names.sort();
    let bytes = keyspace.bytes().chain(names.iter().flat_map(|name| name.bytes()));
    let hash = bytes.fold(FNV_OFFSET, |hash, byte| hash.wrapping_mul(FNV_PRIME) ^ u64::from(byte));
    hash.cast_signed() & i64::MAX
}
