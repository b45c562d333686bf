//! Sessions.

mod variables;

pub(crate) use variables::Variables;
