//! One item of a `SET`, applied to a copy of the session's variables: all items hold, or none.

use super::{Run, Variables, query};
use crate::budget::Priority;
use crate::error::{Result, bail};
use crate::gather::Caller;
use crate::row::{Rows, Warning};
use crate::statement::{Query, Setting, SettingValue, UserSetting, UserValue};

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
                SettingValue::Computed(query) => {
                    Some(compute(query, caller, run, warnings).await?.rows.row(0).get(0).into())
                }
            };
            warnings.extend(variables.set(name, value.as_ref())?);
            Ok(())
        }
        Setting::UserVariable { name, value } => {
            let value = match value {
                UserSetting::Constant(value) => value.clone(),
                UserSetting::Computed(query) => {
                    let Rows { fields, rows } = compute(query, caller, run, warnings).await?;
                    UserValue::of(rows.row(0).get(0), &fields[0])
                }
            };
            // What a session keeps must leave the last of the memory to writes.
            let memory = run.budget.memory.sibling();
            memory.set_priority(Priority::Ordinary);
            variables.user.set(name, value, memory)
        }
        Setting::NextTransaction { name, value } => {
            let mut next = variables.clone();
            warnings.extend(next.set(name, Some(value))?);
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

/// A result of one row and one column.
async fn compute(
    query: &Query,
    caller: Caller,
    run: &Run,
    warnings: &mut Vec<Warning>,
) -> Result<Rows> {
    // With shortcuts, so that they can be switched on again while no evaluator is up.
    let caller = Caller { shortcuts: true, ..caller };
    let (answer, _) =
        query::select(query, query::Options::default(), caller, run, warnings).await?;
    if (answer.rows.len(), answer.fields.len()) != (1, 1) {
        bail!(Syntax, "A variable takes one value.");
    }
    Ok(answer)
}
