//! Starts that would do harm, or cannot last.

use crate::error::{Result, bail, excerpt};
use crate::row::Warning;
use crate::stream::{Column, Stream, source};

/// Judges the start of a stream. `is_named` says whether the statement names it or its workflow,
/// as opposed to finding it in a group.
pub(super) fn check(stream: &Stream, is_named: bool) -> Result<Option<Warning>> {
    if let Some(ddl) = stream.halting_ddl() {
        let (key, workflow) = (stream.key(), excerpt(&stream.workflow()));
        if !is_named {
            bail!(
                Protected,
                "Stream {key} of workflow '{workflow}' has halted at a DDL, which a start skips: \
                 {}. Apply it to the target, and start the workflow by its name.",
                excerpt(&ddl)
            );
        }
        return Ok(Some(Warning::new(format!(
            "Stream {key} skips the DDL at which it halted: {ddl}"
        ))));
    }
    Ok(source::stops_after_copy(stream.bytes(Column::Source)).then(|| {
        let key = stream.key();
        Warning::new(format!(
            "Stream {key} has stop_after_copy: it stops again once it has copied."
        ))
    }))
}
