//! What comes next in a completion. No I/O.
//!
//! Vitess renames the source's tables or deletes its shards' records, then deletes the reverse workflow,
//! the workflow, and last the routing rules.

use std::collections::BTreeMap;

use super::Migration;
use super::scene::Scene;
use crate::cluster::ShardName;
use crate::error::{excerpt, listing};
use crate::operation::next::{Calls, Next};
use crate::operation::routes::Share;
use crate::operation::saved::Step;
use crate::statement::Direction;
use crate::stream::source::{self, Rule};
use crate::stream::{Column, Stream};
use crate::workflow::facts::Fact;
use crate::workflow::{Tables, VitessLock};

/// What there is of the source.
pub(super) struct Remains {
    /// Of its tables, or of a Reshard's shards.
    pub left: Share,
    /// The tables that have the name which another is to get, each with a shard.
    pub in_the_way: BTreeMap<String, ShardName>,
    /// The tables that have been renamed, by their first names.
    pub renamed: Vec<(ShardName, String)>,
}

/// The name that Vitess gives a source's table.
pub(super) fn old_name(table: &str) -> String {
    format!("_{table:.59}_old")
}

pub(super) fn next(it: &Migration, scene: &Scene, remains: &Remains, calls: &Calls) -> Fact<Next> {
    const HALF: &str = "it is half completed";
    if !scene.locks.is_empty() {
        return Ok(Next::Wait(VitessLock::in_the_way(&scene.locks)));
    }
    let is_gone = scene.streams(Direction::Forward)?.is_empty();
    Ok(match remains.left {
        Share::All if is_gone => {
            Next::Fail("the workflow is gone, and its source is as it was".into())
        }
        Share::All if calls.has(Step::Complete) => {
            let cause = calls.failure(Step::Complete).unwrap_or("Vitess did nothing");
            Next::Fail(format!("nothing was removed: {cause}"))
        }
        Share::All if calls.has(Step::RepeatCompletion) => calls.once(Step::RepeatCompletion, HALF),
        Share::All => Next::Begin,
        _ if is_gone && scene.has_rules => {
            calls.once(Step::RemoveRules, "its routing rules are left")
        }
        _ if is_gone => Next::Done(outline(it)),
        _ if !it.is_reshard() => calls.once(Step::RepeatCompletion, HALF),
        // Vitess cannot read a Reshard that lacks a source.
        Share::None => calls.once(Step::DeleteStreams, HALF),
        Share::Some => Next::Wait(format!(
            "{HALF}. Delete what is left of {} with vtctldclient DeleteShards --recursive",
            listing(it.origin(Direction::Forward))
        )),
    })
}

pub(super) fn outline(it: &Migration) -> String {
    let sources = listing(it.origin(Direction::Forward));
    match it.is_reshard() {
        true => format!(
            "the records of {sources} and of their tablets are deleted, and their data is left"
        ),
        false => {
            let names = listing(it.tables.iter().map(|table| excerpt(&old_name(table))));
            format!(
                "the tables on {sources} are renamed to {names}, and the routing rules are removed"
            )
        }
    }
}

/// Whether a stream of another workflow would lose its source.
pub(super) fn reads_source(stream: &Stream, it: &Migration) -> bool {
    let is_near = stream.source_shard().is_some_and(|shard| {
        shard.keyspace == it.source_keyspace && it.sources.contains(&shard.shard)
    });
    if !is_near || stream.is_frozen() || it.keys().contains(&stream.workflow_key()) {
        return false;
    }
    let source = stream.bytes(Column::Source);
    let (Some(rules), Some(written)) = (source::rules(source), Tables::of(source)) else {
        return true;
    };
    let reads = |table: &String| {
        let by_pattern = written.has_pattern && written.contains(table);
        by_pattern || rules.iter().any(|rule| is_read(table, rule))
    };
    it.is_reshard() || it.tables.iter().any(reads)
}

/// A rule's filter is a SELECT of one table, or else it reads the table that it writes.
pub(super) fn is_read(table: &str, Rule { table: written, filter }: &Rule) -> bool {
    let lower = filter.to_ascii_lowercase();
    if !lower.trim_start().starts_with("select") {
        return written == table && filter != "exclude";
    }
    let is_name = |it: char| it.is_alphanumeric() || "_$".contains(it);
    lower.match_indices("from").any(|(at, word)| {
        let rest = filter[at + word.len()..].trim_start();
        let names =
            rest.split_once('.').filter(|(first, _)| first.trim_matches('`').chars().all(is_name));
        let name = names.map_or(rest, |(_, name)| name).trim_start_matches('`');
        name.strip_prefix(table).is_some_and(|after| !after.starts_with(is_name))
    })
}
