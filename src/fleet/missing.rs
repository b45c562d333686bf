//! What cannot be read of a sidecar. A pool remembers it, and an answer tells it.

use std::sync::Arc;

use crate::stream::Columns;

#[derive(Clone, Default)]
pub(crate) struct Missing {
    /// Those that its Vitess is too old to have.
    pub(super) columns: Columns,
    /// Those among [`super::activity::TABLES`] that it is too old to have, or that the account is denied.
    pub(super) tables: Vec<&'static str>,
    /// The names of the latter, which may have rows.
    pub(super) denied: Option<Arc<str>>,
}
