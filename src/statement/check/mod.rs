//! What a statement may do, and what the proxy changes in its tokens before MySQL sees them.

pub(super) mod aliases;
pub(crate) mod functions;
pub(super) mod policy;
pub(super) mod rewrite;
