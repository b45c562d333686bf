//! `WAIT UNTIL`: looks again and again, and holds nothing in between.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};

use super::query::recent_topology;
use super::{Run, Session};
use crate::backends::Backends;
use crate::error::{Kind, Result, bail, listing};
use crate::gather::{Caller, Gatherer};
use crate::plan::{plan_condition, plan_group};
use crate::read::Evaluator;
use crate::read::group::{self, Look};
use crate::row::{Done, Warning};
use crate::statement::{Group, Wait};

/// The time between one look and the next.
pub(super) const PAUSE: Duration = Duration::from_secs(1);
/// The time that is left for the last look, which begins at the TIMEOUT.
const LAST_LOOK: Duration = Duration::from_millis(500);
/// How many members a wait that has run out warns of, one by one.
const MOST_WARNINGS: usize = 256;

pub(super) async fn wait(
    session: &mut Session,
    group: &Group,
    wait: &Wait,
    run: &Run,
) -> Result<Done> {
    let until = Instant::now() + wait.timeout;
    // A TIMEOUT of 0 asks for just one look, however long that takes.
    let end = until
        + if wait.timeout.is_zero() {
            run.backends.shards.limits().statement_timeout
        } else {
            LAST_LOOK
        };
    let mut obstacle = "The first look at the shards has not ended.".to_owned();
    loop {
        let (own, mut warnings) = (run.renewed(session)?, Vec::new());
        // What the session has not committed is not so yet.
        let caller = Caller { uncommitted: None, ..session.caller(&own) };
        let seen = timeout_at(
            end,
            own.budget.deadline.run(pin!(look(group, wait, &caller, &own, &mut warnings))),
        )
        .await;
        drop(own);
        if let Ok(seen) = seen {
            session.warnings = warnings;
            obstacle = match seen {
                Ok(Look { short, .. }) if !short.is_empty() => {
                    // Clients cut a message short.
                    session.warnings.extend(short.iter().take(MOST_WARNINGS).map(Warning::new));
                    format!("It does not hold for {}.", listing(short))
                }
                Ok(Look { doubt: Some(doubt), .. }) => doubt,
                Ok(Look { members, .. }) => {
                    return Ok(Done { rows_affected: 0, info: format!("Workflows: {members}") });
                }
                // A reparent, a backup's lock or a busy moment is what a long wait has to outlast.
                Err(error) if is_passing(error.kind()) => error.of_group().to_string(),
                Err(error) => return Err(error),
            };
        }
        if Instant::now() >= until {
            let timeout = humantime::format_duration(wait.timeout);
            bail!(Timeout, "The condition was not met in {timeout}. {obstacle}");
        }
        let pause = sleep_until(until.min(Instant::now() + PAUSE));
        if session.proxy.closing().run_until_cancelled(pause).await.is_none() {
            bail!(ShuttingDown, "The proxy is shutting down. {obstacle}");
        }
    }
}

fn is_passing(kind: Kind) -> bool {
    matches!(kind, Kind::Unreachable | Kind::LockTimeout | Kind::Timeout | Kind::OutOfMemory)
}

async fn look(
    group: &Group,
    wait: &Wait,
    caller: &Caller,
    run: &Run,
    warnings: &mut Vec<Warning>,
) -> Result<Look> {
    let (Backends { shards, journal, evaluations, .. }, budget) = (&*run.backends, &*run.budget);
    let topology = recent_topology(run, warnings).await?;
    let scope = caller.scope(&topology);
    let mut condition = budget.compute(|| plan_condition(&wait.condition, &scope))?;
    let members = plan_group(group, condition.sources[0].stream_columns(), &scope)?;
    condition.sources.iter_mut().for_each(|source| source.route.leave_out(&members.left_out));

    let gatherer = Gatherer::new(shards, &topology, caller, budget);
    let evaluator = Evaluator::new(shards, evaluations, &topology, caller, budget);
    let look = group::look(&members, &condition, &gatherer, &evaluator, journal).await?;
    warnings.extend(gatherer.take_warnings().into_iter().chain(evaluator.take_warnings()));
    Ok(look)
}
