//! What every proxy has to know of an operation, whether or not it knows the operation's kind.

use std::collections::BTreeSet;

use crate::cluster::WorkflowKey;
use crate::stream::{Hold, Protection};

/// A change that is made of calls to Vitess, and not of edits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Operation {
    /// Its verb, in lower case.
    pub kind: String,
    /// The name of the lock that its driver holds. Operations with one name run one at a time.
    pub lock: String,
    /// Its members and their partners. They need not have streams yet, or any more.
    pub workflows: BTreeSet<WorkflowKey>,
    pub claim: Option<WorkflowClaim>,
    /// The last step that it has begun.
    pub step: Option<String>,
    /// What it waits for, or what came of it.
    pub detail: String,
}

/// The workflows that take nothing but tags for now, and in a merge a stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WorkflowClaim {
    /// As the `protected` column names it.
    pub protection: String,
    pub workflows: BTreeSet<WorkflowKey>,
}

impl Operation {
    /// Its claim, as a hold on each workflow. `id` is that of its change.
    pub fn holds(&self, id: u64) -> impl Iterator<Item = (&WorkflowKey, Hold)> {
        self.claim.iter().flat_map(move |WorkflowClaim { protection, workflows }| {
            // A later release may have protections that this one does not know.
            let mut known = [Protection::Cutover, Protection::Merge].into_iter();
            let hold = Hold {
                protection: known.find(|it| it.name() == protection).unwrap_or(Protection::Locked),
                holder: Some(format!("Change {id} is at work on it: see vrproxy.changes.").into()),
            };
            workflows.iter().map(move |workflow| (workflow, hold.clone()))
        })
    }
}
