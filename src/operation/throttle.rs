//! THROTTLE and UNTHROTTLE: a rule of the keyspace's throttler, under the workflow's name.

use std::time::SystemTime;

use super::context::OperationContext;
use super::next::{Calls, Next};
use super::plan::{Checks, Plan, Work, named};
use super::saved::{Step, Task};
use super::view::{ClusterView, untold};
use crate::cluster::WorkflowKey;
use crate::error::{Result, bail};
use crate::statement::Action;
use crate::workflow::checks::locks;
use crate::workflow::throttler::{self, ThrottleRule, Throttler};
use crate::workflow::{Facts, Need, Purpose, Workflow};

/// The rule that each member is to have, if any. It expires as the client meant, whenever it is set.
pub(super) fn rule(cx: &OperationContext) -> Option<ThrottleRule> {
    let Action::Throttle { ratio, expire } = cx.action else { return None };
    Some(ThrottleRule { ratio, expires: cx.since + expire, exempt: false })
}

pub(super) async fn plan(workflows: &[Workflow<'_>], look: &ClusterView<'_>) -> Result<Vec<Plan>> {
    let rule = rule(look.cx);
    let purpose = Purpose::Only(if rule.is_some() { const { &[locks::NOT_AWAITED] } } else { &[] });
    let (assessments, facts) = look.assess(workflows, purpose, &[Need::Serving]).await?;
    let records = look.cx.vtctld.throttlers().await.map_err(untold("the throttler's rules"))?;
    let plan = |(workflow, assessment): (&Workflow, _)| {
        let work = work(workflow, rule, &facts, records.get(&workflow.key.keyspace))?;
        Ok(Plan::new(workflow, Checks::of(workflow, purpose, assessment), work))
    };
    workflows.iter().zip(&assessments).map(plan).collect()
}

/// `record` is the keyspace's throttler, as its own record has it.
fn work(
    workflow: &Workflow,
    rule: Option<ThrottleRule>,
    facts: &Facts,
    record: Option<&Throttler>,
) -> Result<Work> {
    let WorkflowKey { keyspace, name } = &workflow.key;
    if !Throttler::can_single_out(name) {
        bail!(
            InvalidValue,
            "{} has a name that the throttler would take for another app, so a rule for it would hit \
             more than this workflow. STOP it instead.",
            named(&workflow.key)
        );
    }
    let Ok(cells) = facts.serving.get(keyspace) else {
        bail!(Unreachable, "The cells' throttler rules for {keyspace} are unknown.");
    };
    let copies: Vec<_> = cells.iter().map(|cell| &cell.throttler).collect();
    if let Some(rule) = rule {
        check_effect(workflow, rule, &copies, facts.now)?;
        return Ok(Work::Begin(Task::Throttle, Step::SetRule));
    }
    let remark = wider_rule(workflow, &copies, facts.now);
    Ok(match copies.into_iter().chain(record).any(|it| own_rule(it, name).is_some()) {
        true => Work::Begin(Task::Unthrottle { remark: remark.unwrap_or_default() }, Step::SetRule),
        false => Work::Nothing(remark.unwrap_or("it has no rule".into())),
    })
}

/// Judges the call by the cells' copies of the rules, which are what the tablets obey.
pub(super) async fn next(
    member: &WorkflowKey,
    remark: &str,
    calls: &Calls,
    cx: &OperationContext,
) -> Result<Next> {
    if !calls.has(Step::SetRule) {
        return Ok(Next::Begin);
    }
    let cells = cx.vtctld.serving(&member.keyspace).await.map_err(untold("the cells' rules"))?;
    let rule = rule(cx);
    let wanted = rule.filter(|it| it.expires > SystemTime::now()).map(|it| it.ratio);
    let behind =
        cells.iter().find(|it| own_rule(&it.throttler, &member.name).map(|it| it.ratio) != wanted);
    Ok(match (calls.failure(Step::SetRule), behind, rule) {
        (Some(cause), ..) => Next::Fail(cause.into()),
        (_, Some(it), _) => Next::Fail(format!("cell {} is not up to date", it.cell)),
        (.., Some(ThrottleRule { ratio, expires, .. })) => Next::Done(format!(
            "ratio {ratio} until {}",
            humantime::format_rfc3339_seconds(expires)
        )),
        (.., None) => Next::Done(remark.into()),
    })
}

/// The rule that holds a workflow back by its own name.
fn own_rule(throttler: &Throttler, workflow: &str) -> Option<ThrottleRule> {
    throttler.rule(workflow, SystemTime::now()).map(|(_, rule)| rule).filter(|rule| !rule.exempt)
}

/// A throttler as it would be with another rule for a workflow, or none.
fn with_rule(throttler: &Throttler, workflow: &Workflow, rule: Option<ThrottleRule>) -> Throttler {
    let mut after = throttler.clone();
    after.rules.remove(&workflow.key.name);
    after.rules.extend(rule.map(|rule| (workflow.key.name.clone(), rule)));
    after
}

/// Refuses a rule that would do nothing, or the opposite of what is asked.
fn check_effect(
    workflow: &Workflow,
    rule: ThrottleRule,
    cells: &[&Throttler],
    now: SystemTime,
) -> Result<()> {
    let (keyspace, names) = (&workflow.key.keyspace, throttler::names(workflow));
    if cells.is_empty() || cells.iter().any(|it| !it.enabled) {
        bail!(
            NotSupported,
            "The throttler of keyspace {keyspace} is off, so a rule would do nothing. vtctldclient \
             UpdateThrottlerConfig --enable {keyspace} turns it on, and with it throttling by \
             replica lag for every app."
        );
    }
    for before in cells {
        let after = with_rule(before, workflow, Some(rule));
        let Some((app, new)) = after.deciding(&names, now) else { continue };
        if new.exempt {
            bail!(
                Protected,
                "{} would not be held back: the throttler exempts '{app}'. vtctldclient \
                 UpdateThrottlerConfig --unthrottle-app {app} {keyspace} ends that; or STOP it.",
                named(&workflow.key)
            );
        }
        if let Some((app, old)) = before.deciding(&names, now)
            && app != workflow.key.name
            && !old.exempt
            && old.ratio > new.ratio
        {
            bail!(
                Protected,
                "{} is held back by the rule on '{app}', with ratio {}. A rule of its own would take \
                 that one's place, and let it run faster.",
                named(&workflow.key),
                old.ratio
            );
        }
    }
    Ok(())
}

/// What would hold a workflow back without a rule of its own.
fn wider_rule(workflow: &Workflow, cells: &[&Throttler], now: SystemTime) -> Option<String> {
    cells.iter().find_map(|throttler| {
        let after = with_rule(throttler, workflow, None);
        let (app, rule) = after.deciding(&throttler::names(workflow), now)?;
        (!rule.exempt && rule.ratio > 0.0)
            .then(|| format!("the rule on '{app}' still holds it back, with ratio {}", rule.ratio))
    })
}
