//! A merge as one look has found it. No I/O.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use super::{Course, Merging};
use crate::cluster::{ShardName, StreamKey};
use crate::error::excerpt;
use crate::stream::{Column, GtidSet, Stream, progress, shown};
use crate::workflow::{Tables, VitessLock};

/// The message with which a merge stops a stream.
pub(super) const STOPPED: &str = "stopped for merge";
/// How the messages begin of a stream that stands where a merge has put it. One with any other may have
/// halted at a DDL, which a start would skip.
pub(super) const HELD: [&str; 3] = [STOPPED, "Stopped at position", "Stop position"];
/// What a statement compares, to be sure that a row is as it was seen.
pub(super) const COMPARED: [Column; 7] = {
    use Column::*;
    [Id, Workflow, Source, Pos, StopPos, State, Message]
};
/// A stream that works touches its row at every transaction.
const STALLED_AFTER_SECONDS: i64 = 30;

#[derive(Default)]
pub(super) struct MergeScene {
    /// Those whose target has answered.
    pub pairs: Vec<PairScene>,
    /// Why a target has not, if any.
    pub silence: Option<String>,
    /// Vitess's locks on the workflows, and a cutover's on their keyspaces.
    pub locks: Vec<VitessLock>,
    /// The change in which a client has stopped any of the streams since the merge began.
    pub stop: Option<u64>,
    /// What else rules the merge out. It is looked for only until the start.
    pub obstacle: Option<String>,
    /// Whether any stream has the new name.
    pub has_workflow: bool,
}

pub(super) struct PairScene {
    pub target: ShardName,
    pub source: ShardName,
    /// The target's clock, in Unix seconds.
    pub now: i64,
    /// Each member's stream, unless it is gone.
    pub streams: Vec<Option<MemberStream>>,
}

#[derive(Clone)]
pub(super) struct MemberStream {
    pub key: StreamKey,
    /// Whether it has the new name, or is parked.
    pub is_renamed: bool,
    /// See [`Stream::is_fenced`].
    pub is_fenced: bool,
    pub motion: Motion,
    /// Empty if it is not of MySQL's GTIDs.
    pub position: GtidSet,
    pub source: Vec<u8>,
    pub tables: BTreeSet<String>,
    pub tags: String,
    /// Of the columns in [`COMPARED`].
    pub digest: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Motion {
    Running,
    /// It runs, and for this reason gets nowhere.
    Stalled(String),
    /// It stands where the merge has put it.
    Held,
    /// Someone else has stopped it, with this message.
    Halted(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PairStage {
    Apart,
    /// The kept stream has all the rules, and has applied nothing by them.
    Merged,
    /// It may have, so the parked streams' positions are no longer true.
    Started,
}

impl MemberStream {
    /// `name` is its member's.
    pub fn of(stream: &Stream, name: &str) -> Self {
        let message = shown(stream.bytes(Column::Message));
        let is_held = stream.is_fenced() && HELD.iter().any(|it| message.starts_with(it));
        let is_silent = progress::silent_seconds(stream) > Some(STALLED_AFTER_SECONDS);
        let motion = match stream.is_live() {
            false if is_held && stream.is_stopped() => Motion::Held,
            false => Motion::Halted(excerpt(&message)),
            true if stream.is_failing() => Motion::Stalled(excerpt(&message)),
            true if progress::is_throttled(stream) => Motion::Stalled("it is throttled".into()),
            true if is_silent => Motion::Stalled("it applies nothing".into()),
            true => Motion::Running,
        };
        let (position, source) = (stream.value(Column::Pos), stream.bytes(Column::Source));
        let digest =
            COMPARED.iter().fold(Sha256::new(), |all, it| all.chain_update(stream.bytes(*it)));
        Self {
            key: stream.key(),
            is_renamed: stream.workflow() != name,
            is_fenced: stream.is_fenced(),
            motion,
            position: position.and_then(|it| GtidSet::of_position(&it)).unwrap_or_default(),
            source: source.to_vec(),
            tables: Tables::of(source).unwrap_or_default().named,
            tags: shown(stream.bytes(Column::Tags)).into_owned(),
            digest: format!("{:x}", digest.finalize()),
        }
    }

    pub fn runs(&self) -> bool {
        matches!(self.motion, Motion::Running | Motion::Stalled(_))
    }

    pub fn has_just(&self, tables: &[String]) -> bool {
        self.tables.iter().eq(tables)
    }
}

impl PairScene {
    pub fn kept(&self) -> Option<&MemberStream> {
        self.streams[0].as_ref()
    }

    pub fn present(&self) -> impl Iterator<Item = &MemberStream> + Clone {
        self.streams.iter().flatten()
    }

    pub fn parked(&self) -> impl Iterator<Item = &MemberStream> {
        self.streams[1..].iter().flatten().filter(|it| it.is_renamed)
    }

    /// The first position that every member can come to.
    pub fn aim(&self) -> GtidSet {
        GtidSet::union(self.present().map(|it| &it.position))
    }

    pub fn behind(&self) -> Vec<&MemberStream> {
        let aim = self.aim();
        self.present().filter(|it| it.position != aim).collect()
    }

    pub fn stage(&self, task: &Merging) -> PairStage {
        let is_ahead =
            |kept: &MemberStream| self.parked().any(|it| !it.position.contains(&kept.position));
        match self.kept() {
            Some(kept) if !kept.is_renamed => PairStage::Apart,
            Some(kept) if kept.is_fenced && !is_ahead(kept) => PairStage::Merged,
            Some(_) => PairStage::Started,
            // The merged workflow has been cancelled, or Vitess has made its streams anew.
            None if self.parked().next().is_some() => PairStage::Started,
            None if self.present().next().is_none() && task.may_have_started() => {
                PairStage::Started
            }
            None => PairStage::Apart,
        }
    }

    /// Whether a merged pair is as the merge has left it, so that its start neither skips a transaction
    /// nor applies one twice. A command that has read a member's row before can still write it by its id.
    pub fn is_intact(&self, task: &Merging) -> bool {
        let stands = |it: &Option<MemberStream>| {
            it.as_ref().is_some_and(|it| it.is_renamed && it.is_fenced && !it.runs())
        };
        self.streams.iter().all(stands)
            && self.behind().is_empty()
            && self.kept().is_some_and(|it| it.has_just(&task.of.tables))
    }
}

impl Merging {
    pub(super) fn may_have_started(&self) -> bool {
        matches!(self.course, Course::Starting | Course::Damaged(_))
    }
}

impl MergeScene {
    pub fn at<'a>(&'a self, stage: PairStage, task: &Merging) -> Vec<&'a PairScene> {
        self.pairs.iter().filter(|pair| pair.stage(task) == stage).collect()
    }

    /// Whether the merged workflow has started on any shard, or may have on one that does not answer.
    pub fn is_past_return(&self, task: &Merging) -> bool {
        !self.at(PairStage::Started, task).is_empty()
            || (task.may_have_started() && self.silence.is_some())
    }

    /// Whether Vitess is at work on a member, so that its `stop_pos` and its state are not ours to set.
    pub fn is_locked(&self, member: usize, task: &Merging) -> bool {
        self.locks.iter().any(|lock| lock.workflow.is_none() || lock.holds(&task.member(member)))
    }
}
