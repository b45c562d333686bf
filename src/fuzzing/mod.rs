//! Entry points for the targets in `fuzz/`. Each panics if its input breaks a rule.

mod packets;
mod source;
mod statement;

pub use packets::packets;
pub use source::source;
pub use statement::statement;
