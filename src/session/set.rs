//! One item of a `SET`, applied to a copy of the session's variables: all items hold, or none.

use super::{Run, Variables, query};
use crate::error::{Result, bail};
use crate::read::Caller;
use crate::row::{Value, Warning};
use crate::statement::{Query, Setting, SettingValue};

pub(super) async fn apply(
    setting: &Setting,
    variables: &mut Variables,
    next_read_only: &mut Option<bool>,
    caller: Caller,
    run: &Run,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    match setting {
        Setting::Variable { name, value } => {
            let value = match value {
                SettingValue::Default => None,
                SettingValue::Constant(value) => Some(value.clone()),
                SettingValue::Computed(query) => Some(compute(query, caller, run, warnings).await?),
            };
            variables.set(name, value.as_ref())
        }
        Setting::NextTransaction { name, value } => {
            let mut next = variables.clone();
            next.set(name, Some(value))?;
            if *name == "transaction_read_only" {
                *next_read_only = Some(next.read_only());
            }
            Ok(())
        }
        Setting::Names { charset, collation } => {
            variables.set_names(charset.as_deref(), collation.as_deref())
        }
        Setting::CharacterSet(charset) => variables.set_character_set(charset.as_deref()),
    }
}

async fn compute(
    query: &Query,
    caller: Caller,
    run: &Run,
    warnings: &mut Vec<Warning>,
) -> Result<Value> {
    // With shortcuts, so that they can be switched on again while no evaluator is up.
    let caller = Caller { shortcuts: true, ..caller };
    let (answer, _) =
        query::select(query, query::Options::default(), caller, run, warnings).await?;
    if (answer.rows.len(), answer.fields.len()) != (1, 1) {
        bail!(Syntax, "A variable takes one value.");
    }
    Ok(answer.rows.row(0).get(0).into())
}
