//! Who has pending changes finished: the proxy, in rounds, or an operator, who may also give one up.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;

use super::commit::incomplete;
use super::finish::Urge;
use super::{Writer, undo};
use crate::change::{Change, ChangeStatus, Progress};
use crate::cluster::{Role, User};
use crate::error::{Kind, Result, bail, listing};
use crate::journal::Turn;
use crate::row::Warning;

impl Writer {
    /// One round of recovery. Changes that share a workflow go one after the other, oldest first.
    pub async fn recover(&self) -> Result<()> {
        let mut waiting = self.journal.pending().await?;
        while !waiting.is_empty() {
            let mut taken = BTreeSet::new();
            let is_free = |change: &mut Change| {
                let workflows = change.workflows();
                let free = taken.is_disjoint(&workflows);
                taken.extend(workflows);
                free
            };
            let wave: Vec<_> = waiting.extract_if(.., is_free).collect();
            let attempts = join_all(wave.iter().map(|change| self.recover_one(change))).await;
            attempts.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }

    async fn recover_one(&self, change: &Change) -> Result<()> {
        let turn = match self.journal.take_turn(&change.workflows(), Duration::ZERO).await {
            // Someone is at work on it.
            Err(error) if error.kind() == Kind::LockTimeout => return Ok(()),
            turn => turn?,
        };
        let finished = self.finish_by_id(change.id, &turn, Urge::Routine).await;
        turn.release().await;
        finished.map(drop)
    }

    /// `RETRY CHANGE`. Returns how many streams it applied, and a warning if others are overtaken.
    pub async fn retry(&self, id: u64, user: &User) -> Result<(u64, Option<Warning>)> {
        let (turn, before) = self.decide(id, user, "RETRY CHANGE").await?;
        let finished = self.finish_by_id(id, &turn, Urge::Ordered).await;
        turn.release().await;
        let (after, reasons) = finished?.unwrap_or_else(|| (before.clone(), Vec::new()));
        if after.status == ChangeStatus::Pending {
            return Err(incomplete(id, &after.streams, reasons.into_iter()));
        }
        let overtaken =
            after.streams.iter().filter(|stream| stream.progress == Progress::Overtaken);
        let warning = (after.status == ChangeStatus::Overtaken).then(|| {
            let keys = listing(overtaken.map(|stream| &stream.key));
            Warning::new(format!("Left alone, being gone or changed by someone else: {keys}."))
        });
        Ok((after.count(Progress::Applied) - before.count(Progress::Applied), warning))
    }

    /// `ABANDON CHANGE`: leaves every stream as it is. Returns how many it gave up.
    pub async fn abandon(&self, id: u64, user: &User) -> Result<u64> {
        let (turn, mut change) = self.decide(id, user, "ABANDON CHANGE").await?;
        if change.status != ChangeStatus::Pending {
            bail!(NotFound, "Change {id} is not pending: it is {}.", change.status.name());
        }
        let unsettled = change.streams.iter_mut().filter(|stream| !stream.progress.is_settled());
        unsettled.for_each(|stream| stream.progress = Progress::Abandoned);
        self.journal.settle(&turn, id, &change.streams).await?;
        turn.release().await;
        Ok(change.count(Progress::Abandoned))
    }

    /// A change that an operator has named, as it is in its turn.
    async fn decide(&self, id: u64, user: &User, what: &str) -> Result<(Turn, Change)> {
        user.require(Role::Operator, what)?;
        let workflows = undo::find(&self.journal, id, user).await?.workflows();
        let turn = self.journal.take_turn(&workflows, self.shards.limits().turn_timeout).await?;
        let change = undo::find(&self.journal, id, user).await?;
        if change.status == ChangeStatus::Abandoned {
            bail!(NotFound, "Change {id} is not pending: it is abandoned.");
        }
        Ok((turn, change))
    }

    /// Reads the change anew, since it may have been settled before the turn was taken.
    async fn finish_by_id(
        &self,
        id: u64,
        turn: &Turn,
        urge: Urge,
    ) -> Result<Option<(Change, Vec<String>)>> {
        let change = self.journal.change(id).await?;
        let Some(mut change) = change.filter(|it| it.status == ChangeStatus::Pending) else {
            return Ok(None);
        };
        let reasons = self.finish(&mut change, turn, &[], urge).await?;
        Ok(Some((change, reasons)))
    }
}
