//! Holds a change at a chosen step, known by the statement that passes a relay.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crate::support::{Direction, PATIENCE, Relay, Verdict};

/// The steps of a write, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Gather,
    LockWorkflow,
    /// Locks and, except in recovery, updates.
    Lock,
    /// In recovery alone.
    Update,
    Record,
    Commit,
    Reload,
    SaveProgress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The statement is sent, and has not arrived.
    Before,
    /// The statement has run, and its answer has not arrived.
    After,
}

impl Step {
    pub const ALL: [Self; 8] = {
        use Step::*;
        [Gather, LockWorkflow, Lock, Update, Record, Commit, Reload, SaveProgress]
    };

    /// Whether the step goes to the journal, where only MySQL's can be watched.
    pub fn is_journal(self) -> bool {
        matches!(self, Self::LockWorkflow | Self::Record | Self::SaveProgress)
    }

    pub fn is_in(self, bytes: &[u8]) -> bool {
        // Past a MySQL packet's header and command.
        let text = String::from_utf8_lossy(bytes.get(5..).unwrap_or_default()).to_lowercase();
        match self {
            Self::Gather => text.starts_with("select") && text.contains("vreplication"),
            Self::LockWorkflow => text.contains("into vrproxy_turns"),
            Self::Lock => text.contains("for update"),
            Self::Update => text.starts_with("update"),
            Self::Record => text.contains("into vrproxy_changes (id"),
            Self::Commit => text.starts_with("/* commit */"),
            Self::Reload => text.contains("update _vt.vreplication"),
            Self::SaveProgress => text.contains("update vrproxy_changes"),
        }
    }
}

/// Hangs a link at the first sight of a step. Healing the link lets the step go on.
pub struct Trap(Receiver<()>);

impl Trap {
    pub fn set(link: &Relay, step: Step, phase: Phase) -> Self {
        let (bell, rung) = channel();
        let (mut bell, mut awaited) = (Some(bell), None);
        link.intercept(move |connection, direction, bytes| {
            let now = match direction {
                Direction::ToServer if awaited.is_none() && step.is_in(bytes) => {
                    awaited = Some(connection);
                    phase == Phase::Before
                }
                Direction::ToServer => false,
                Direction::ToClient => awaited == Some(connection),
            };
            let Some(bell) = bell.take_if(|_| now) else { return Verdict::Pass };
            // Nobody has to wait for a trap.
            let _ = bell.send(());
            Verdict::Hang
        });
        Self(rung)
    }

    #[track_caller]
    pub fn wait(&self) {
        self.0.recv_timeout(PATIENCE).expect("the step was not reached");
    }

    /// Waits until the trap springs, or `hopeless` holds. Says whether it has sprung.
    pub fn wait_unless(&self, hopeless: impl Fn() -> bool) -> bool {
        loop {
            let last_look = hopeless();
            let sprung = self.0.recv_timeout(Duration::from_millis(10)).is_ok();
            if sprung || last_look {
                return sprung;
            }
        }
    }
}
