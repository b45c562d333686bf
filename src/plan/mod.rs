//! From a statement to a plan: which shards to ask for which columns, and what to do with their
//! rows. The guard and the columns' roles are checked here. Nothing here does I/O.
//!
//! A plan may gather more rows than a query needs, never fewer: the client's own WHERE is always
//! applied afterwards, by MySQL or by a [`Shortcut`] that gives the same answer.

mod cost;
mod evaluator_sql;
mod explain;
mod group;
mod guard;
mod history;
mod ids;
mod local;
mod naming;
mod origin;
mod route;
mod scope;
mod select;
mod update;

#[cfg(test)]
mod golden;

pub(crate) use cost::{
    Cost, CostVariables, Joins, Restraints, SHARD_LIMIT_MIB, ServerLoad, too_deep,
};
pub(crate) use group::{GroupPlan, GroupWritePlan, plan_group, plan_group_write};
pub(crate) use guard::NamedWorkflow;
pub(crate) use history::Take;
pub(crate) use local::Shortcut;
pub(crate) use origin::Origins;
pub(crate) use route::Route;
pub(crate) use scope::{Place, Scope};
pub(crate) use select::{
    ReadPlan, Source, compared_columns, plan_condition, plan_listing, plan_select,
};
pub(crate) use update::{UpdatePlan, plan_update};
