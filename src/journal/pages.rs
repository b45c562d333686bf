//! Walks the history from one of its ends, for a query that needs only the first few changes.

use std::collections::BTreeSet;

use super::store::BatchKind;
use super::{Journal, index};
use crate::budget::Budget;
use crate::cluster::User;
use crate::error::Result;

const LARGEST_PAGE: usize = 1000;
/// SQLite takes at most 500 SELECTs in one UNION.
const SELECTS_AT_ONCE: usize = 256;

/// An end of the history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Oldest,
    Newest,
}

/// The ids of at least the changes that a user sees, in pages that double in size.
pub(crate) struct Pages<'a> {
    journal: &'a Journal,
    from: End,
    /// Queries that each select an `id`, and can be read in its order.
    sources: Vec<String>,
    size: usize,
    /// The id at which the page before ended.
    reached: Option<i64>,
}

impl<'a> Pages<'a> {
    pub async fn new(
        journal: &'a Journal,
        from: End,
        first_size: usize,
        user: &User,
        budget: &Budget,
    ) -> Result<Self> {
        let sources = match user.keyspaces {
            None => vec!["SELECT id FROM vrproxy_changes".into()],
            Some(_) => index::seen_by(journal, user, budget).await?,
        };
        Ok(Self { journal, from, sources, size: first_size.clamp(1, LARGEST_PAGE), reached: None })
    }

    /// `None` past the other end.
    pub async fn next(&mut self) -> Result<Option<BTreeSet<i64>>> {
        let (order, beyond) = match self.from {
            End::Oldest => ("ASC", ">"),
            End::Newest => ("DESC", "<"),
        };
        let first = format!("ORDER BY id {order} LIMIT {}", self.size);
        let rest = self.reached.map(|id| format!("WHERE id {beyond} {id}")).unwrap_or_default();
        let mut ids = BTreeSet::new();
        for sources in self.sources.chunks(SELECTS_AT_ONCE) {
            let first_of = |source| {
                format!("SELECT id FROM (SELECT id FROM ({source}) AS s {rest} {first}) AS p")
            };
            let union = Vec::from_iter(sources.iter().map(first_of)).join(" UNION ");
            for row in
                self.journal.run(BatchKind::History, vec![format!("{union} {first}")]).await?
            {
                ids.insert(row.number(0).map_err(|fault| self.journal.explain(&fault))?);
            }
        }
        let page: Vec<_> = match self.from {
            End::Oldest => ids.into_iter().take(self.size).collect(),
            End::Newest => ids.into_iter().rev().take(self.size).collect(),
        };
        let Some(&last) = page.last() else { return Ok(None) };
        (self.reached, self.size) = (Some(last), (2 * self.size).min(LARGEST_PAGE));
        Ok(Some(page.into_iter().collect()))
    }
}
