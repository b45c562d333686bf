//! What a workflow's VDiffs, all taken together, say of its data.

use std::collections::BTreeSet;

use super::{Check, Consequence, Finding, PASS, always, fail};
use crate::error::{excerpt, listing};
use crate::workflow::facts::Fact;
use crate::workflow::vdiff::{Part, State, Vdiff};
use crate::workflow::{Facts, Need, Workflow};

pub(super) const CLEAN: Check = Check {
    name: "vdiff",
    role: Consequence::Blocker,
    applies: always,
    needs: &[Need::Vdiffs],
    judge: clean,
};

pub(super) const MISMATCH: Check =
    Check { name: "vdiff mismatch", role: Consequence::Problem, judge: mismatch, ..CLEAN };

/// Of those that a completed run can have, the greater outweighs the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Clean,
    /// Some tables, shards or rows were left out.
    Partial,
    /// The data may have gone wrong since the run began.
    Stale,
    Mismatch,
    Running,
    Error,
    Stopped,
}

impl Verdict {
    /// The `vdiff` column. `None` if no VDiff has run.
    pub fn of(workflow: &Workflow, facts: &Facts) -> Fact<Option<Self>> {
        workflow.require_whole()?;
        let runs = facts.vdiffs.get(&workflow.key)?;
        let Some(last) = last_run(runs) else { return Ok(None) };
        let shards = OnShard::all(workflow, runs, facts)?;
        Ok(Some(match last.outcome() {
            _ if shards.iter().all(|shard| shard.parts.is_empty()) => Self::Stale,
            State::Stopped => Self::Stopped,
            State::Error => Self::Error,
            State::Pending | State::Started => Self::Running,
            State::Completed if runs.iter().any(Vdiff::is_under_way) => Self::Running,
            State::Completed => {
                let verdicts = shards.iter().map(|shard| shard.verdict(workflow));
                verdicts.collect::<Fact<BTreeSet<_>>>()?.pop_last().unwrap_or(Self::Partial)
            }
        }))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Partial => "partial",
            Self::Stale => "stale",
            Self::Mismatch => "mismatch",
            Self::Running => "running",
            Self::Error => "error",
            Self::Stopped => "stopped",
        }
    }
}

/// The run that was last created or completed. An earlier one that is resumed can end after a later.
pub(crate) fn last_run(runs: &[Vdiff]) -> Option<&Vdiff> {
    runs.iter().max_by_key(|run| run.time())
}

/// The runs on one shard, but for those of an earlier workflow of the same name.
struct OnShard<'a> {
    /// Each with its uuid, in the order in which they ended.
    parts: Vec<(&'a str, &'a Part)>,
    /// When a stream there last halted at a DDL, or met an error in the data.
    damaged: Option<i64>,
}

impl<'a> OnShard<'a> {
    fn all(workflow: &Workflow, runs: &'a [Vdiff], facts: &Facts) -> Fact<Vec<Self>> {
        let on_shard = |streams: &[&crate::stream::Stream]| {
            let shard = streams[0].shard.name();
            let logs = facts.logs.get(&shard)?;
            let logs = streams.iter().filter_map(|stream| logs.get(&stream.id));
            let created = logs.clone().filter_map(|log| log.created).max();
            let parts =
                runs.iter().filter_map(|run| Some((&*run.uuid, run.parts.get(&shard.shard)?)));
            let mut parts: Vec<_> =
                parts.filter(|(_, part)| Some(part.created) >= created).collect();
            parts.sort_by_key(|(_, part)| (part.last_time(), part.id));
            Ok(Self { parts, damaged: logs.filter_map(|log| log.damaged).max() })
        };
        workflow.streams.chunk_by(|a, b| a.is_beside(b)).map(on_shard).collect()
    }

    fn completed(&self) -> impl DoubleEndedIterator<Item = &'a Part> {
        self.parts.iter().map(|(_, part)| *part).filter(|part| part.state == State::Completed)
    }

    /// Each table whose mismatch no later run of all its rows has cleared, with the run that found it.
    fn mismatches(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.parts.iter().flat_map(move |&(uuid, found)| {
            let is_later = move |it: &&Part| it.id > found.id && it.created >= found.last_time();
            let is_cleared = move |table: &str| {
                self.completed().filter(is_later).any(|it| it.has_compared(table))
            };
            let tables =
                found.tables.iter().filter(move |(name, it)| it.has_mismatch && !is_cleared(name));
            tables.map(move |(name, _)| (uuid, &**name))
        })
    }

    fn verdict(&self, workflow: &Workflow) -> Fact<Verdict> {
        if self.mismatches().next().is_some() {
            return Ok(Verdict::Mismatch);
        }
        let tables = workflow.tables()?;
        let mut wanted: BTreeSet<_> = tables.named.iter().collect();
        if tables.has_pattern {
            let Some(whole) = self.completed().rfind(|part| !part.names_tables) else {
                return Ok(Verdict::Partial);
            };
            wanted.extend(whole.tables.keys());
        }
        let of_table =
            |table: &String| match self.completed().rfind(|it| it.tables.contains_key(table)) {
                Some(part) if Some(part.created) <= self.damaged => Verdict::Stale,
                Some(part) if part.has_compared(table) => Verdict::Clean,
                _ => Verdict::Partial,
            };
        Ok(wanted.into_iter().map(of_table).max().unwrap_or(Verdict::Partial))
    }
}

fn clean(workflow: &Workflow, facts: &Facts) -> Finding {
    let what = match Verdict::of(workflow, facts)? {
        Some(Verdict::Clean) => return PASS,
        Some(Verdict::Partial) => "the last VDiff left out some tables or rows",
        Some(Verdict::Stale) => {
            "the last VDiff began before the streams were made, a DDL or an error in the data"
        }
        Some(Verdict::Mismatch) => "the last VDiff found a mismatch",
        Some(Verdict::Running) => "a VDiff is running",
        Some(Verdict::Error) => "the last VDiff failed",
        Some(Verdict::Stopped) => "the last VDiff was stopped",
        None => "no VDiff has run",
    };
    fail(what, "")
}

fn mismatch(workflow: &Workflow, facts: &Facts) -> Finding {
    let runs = facts.vdiffs.get(&workflow.key)?;
    if runs.is_empty() {
        return PASS;
    }
    let shards = OnShard::all(workflow, runs, facts)?;
    let found: Vec<_> = shards.iter().flat_map(OnShard::mismatches).collect();
    let Some((uuid, _)) = found.last() else { return PASS };
    let tables: BTreeSet<_> = found.iter().map(|(_, table)| excerpt(table)).collect();
    fail(
        format!("VDiff {} found differences in {}", excerpt(uuid), listing(tables)),
        "vrproxy.vdiffs has the counts, and vtctldclient VDiff show the rows. It stands until a VDiff of all their rows finds none.",
    )
}
