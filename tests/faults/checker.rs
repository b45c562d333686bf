//! Judges what the shards hold against what clients were told.
//!
//! Every write appends a tag of its own, so a stream's tags are its whole history, in order.

use std::collections::BTreeSet;

use crate::rig::{Answer, Stream};

/// One statement or transaction, and its answer.
#[derive(Clone, Debug)]
pub struct Write {
    pub tag: String,
    pub workflows: Vec<String>,
    pub state: Option<&'static str>,
    /// Writes of an earlier wave were answered before this one was sent.
    pub wave: usize,
    pub told: Told,
}

/// What an answer promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Told {
    /// OK.
    Done,
    /// 1180 with a change's id.
    WillBeFinished,
    /// Any other error, or OK with no rows.
    NothingChanged,
    /// The connection broke, or the journal's answer was lost.
    Unknown,
}

impl Told {
    pub fn by(answer: &Answer) -> Self {
        match answer {
            Ok(done) if done.affected == 0 => Self::NothingChanged,
            Ok(_) => Self::Done,
            Err(failure) => match failure.code {
                0 => Self::Unknown,
                1180 if failure.message.starts_with("Change ") => Self::WillBeFinished,
                1180 => Self::Unknown,
                1030 | 1205 | 1213 | 1429 | 3024 => Self::NothingChanged,
                _ => panic!("no fault explains {failure:?}"),
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    /// The streams of this workflow differ.
    Split(String),
    /// This write reached only some of its workflows.
    Partial(String),
    /// This write was promised, and is not there.
    Lost(String),
    /// This tag was never sent to the workflow that has it, or was refused.
    OutOfNowhere(String),
    /// This write comes after one that was sent when it had been promised already.
    Reordered(String),
    /// This workflow's state is not the one that was written last.
    WrongState(String),
    /// A tablet runs a stream of this workflow otherwise than its row says.
    NotReloaded(String),
}

/// `streams` began running and untagged, and are at rest.
pub fn check(writes: &[Write], streams: &[Stream]) -> BTreeSet<Violation> {
    let promised = |write: &Write| matches!(write.told, Told::Done | Told::WillBeFinished);
    let mut found = BTreeSet::new();
    for stream in streams {
        let name = || stream.workflow.clone();
        let mut siblings = streams.iter().filter(|other| other.workflow == stream.workflow);
        if siblings.any(|other| (&other.tags, &other.state) != (&stream.tags, &stream.state)) {
            found.insert(Violation::Split(name()));
        }
        if stream.runs_as != stream.state {
            found.insert(Violation::NotReloaded(name()));
        }
        let (mut state, mut wave) = ("Running", 0);
        for tag in tags(stream) {
            let write = writes.iter().find(|write| write.tag == tag).filter(|write| {
                write.workflows.contains(&stream.workflow) && write.told != Told::NothingChanged
            });
            let Some(write) = write else {
                found.insert(Violation::OutOfNowhere(tag.into()));
                continue;
            };
            if write.wave < wave && promised(write) {
                found.insert(Violation::Reordered(tag.into()));
            }
            (state, wave) = (write.state.unwrap_or(state), wave.max(write.wave));
        }
        if stream.state != state {
            found.insert(Violation::WrongState(name()));
        }
    }
    for write in writes {
        let (having, all) = reach(write, streams);
        if having < all && promised(write) {
            found.insert(Violation::Lost(write.tag.clone()));
        } else if having < all && having > 0 {
            found.insert(Violation::Partial(write.tag.clone()));
        }
    }
    found
}

/// How many streams have a write, and how many it means.
pub fn reach(write: &Write, streams: &[Stream]) -> (usize, usize) {
    let meant = streams.iter().filter(|stream| write.workflows.contains(&stream.workflow));
    (meant.clone().filter(|stream| tags(stream).any(|tag| tag == write.tag)).count(), meant.count())
}

fn tags(stream: &Stream) -> impl Iterator<Item = &str> {
    stream.tags.split_terminator(',')
}

#[test]
fn the_checker_finds_each_violation() {
    use Violation::*;
    let write = |tag: &str, wave, state, told| Write {
        tag: tag.into(),
        workflows: vec!["w".into()],
        state,
        wave,
        told,
    };
    let writes = [
        write("a", 0, Some("Stopped"), Told::Done),
        write("b", 1, None, Told::Unknown),
        write("c", 1, None, Told::NothingChanged),
    ];
    let judge = |tags: [&str; 2], state: &str, runs_as: &str| {
        let streams = tags.map(|tags| Stream {
            workflow: "w".into(),
            tags: tags.into(),
            state: state.into(),
            runs_as: runs_as.into(),
        });
        Vec::from_iter(check(&writes, &streams))
    };
    let stopped = |tags| judge(tags, "Stopped", "Stopped");
    assert_eq!(stopped(["a", "a"]), []);
    assert_eq!(stopped(["a,b", "a,b"]), []);
    assert_eq!(stopped(["a,b", "a"]), [Split("w".into()), Partial("b".into())]);
    assert_eq!(stopped(["a,c,d"; 2]), [OutOfNowhere("c".into()), OutOfNowhere("d".into())]);
    assert_eq!(stopped(["b,a"; 2]), [Reordered("a".into())]);
    assert_eq!(judge(["b"; 2], "Running", "Running"), [Lost("a".into())]);
    assert_eq!(judge(["a"; 2], "Running", "Running"), [WrongState("w".into())]);
    assert_eq!(judge(["a"; 2], "Stopped", "Running"), [NotReloaded("w".into())]);
}
