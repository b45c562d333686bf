//! `SET`: all of its items, or none.

use super::{Run, Session};
use crate::cluster::Role;
use crate::error::{Result, bail};
use crate::plan::plan_select;
use crate::row::Value;
use crate::statement::{Query, Setting, SettingValue};

impl Session {
    pub(super) async fn set(&mut self, settings: &[Setting], run: &Run) -> Result<()> {
        let (mut variables, mut next_read_only) = (self.variables.clone(), self.next_read_only);
        for setting in settings {
            match setting {
                Setting::Variable { name, value } => {
                    let value = match value {
                        SettingValue::Default => None,
                        SettingValue::Constant(value) => Some(value.clone()),
                        SettingValue::Computed(query) => Some(self.compute(query, run).await?),
                    };
                    variables.set(name, value.as_ref())?;
                }
                Setting::NextTransaction { name, value } => {
                    let mut next = variables.clone();
                    next.set(name, Some(value))?;
                    if *name == "transaction_read_only" {
                        next_read_only = Some(next.read_only());
                    }
                }
                Setting::Names { charset, collation } => {
                    variables.set_names(charset.as_deref(), collation.as_deref())?;
                }
                Setting::CharacterSet(charset) => {
                    variables.set_character_set(charset.as_deref())?
                }
            }
        }
        if self.variables.safe_updates() && !variables.safe_updates() {
            run.user.require(Role::Operator, "SET sql_safe_updates = 0")?;
        }
        if variables.autocommit() && !self.variables.autocommit() {
            self.commit(run).await?;
        }
        (self.variables, self.next_read_only) = (variables, next_read_only);
        Ok(())
    }

    async fn compute(&mut self, query: &Query, run: &Run) -> Result<Value> {
        let topology = self.topology_for(query, run).await?;
        let reader = self.reader(run, &topology);
        let plan = plan_select(query, &crate::plan::Scope { shortcuts: true, ..reader.scope })?;
        let answer = run.limited(reader.select(&plan)).await?;
        if (answer.rows.len(), answer.fields.len()) != (1, 1) {
            bail!(Syntax, "A variable takes one value.");
        }
        Ok(answer.rows.row(0).get(0).into())
    }
}
