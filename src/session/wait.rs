//! `WAIT UNTIL`: asks again and again, and holds nothing in between.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::query::{self, Options};
use super::{Run, Session};
use crate::error::{Kind, Result, bail, excerpt, listing};
use crate::row::{Cell, Done, Rows};
use crate::statement::{Wait, no_member};
use crate::stream::shown;

/// The time between one look and the next.
pub(super) const PAUSE: Duration = Duration::from_secs(1);

pub(super) async fn wait(
    session: &mut Session,
    Wait { query, timeout }: &Wait,
    run: &Run,
) -> Result<Done> {
    let until = Instant::now() + *timeout;
    loop {
        let look = run.renewed(session)?;
        session.warnings.clear();
        let select = query::select(
            query,
            Options::default(),
            session.caller(&look),
            &look,
            &mut session.warnings,
        );
        let obstacle = match look.budget.deadline.run(pin!(select)).await {
            Ok((members, _)) if members.rows.is_empty() => return Err(no_member()),
            Ok((members, _)) => match falling_short(&members) {
                short if short.is_empty() => {
                    let info = format!("Workflows: {}", members.rows.len());
                    return Ok(Done { rows_affected: 0, info });
                }
                short => format!("It does not hold for {}.", listing(short)),
            },
            // A reparent, or a busy moment, is what a long wait has to outlast.
            Err(error)
                if matches!(
                    error.kind(),
                    Kind::Unreachable | Kind::Timeout | Kind::OutOfMemory
                ) =>
            {
                error.to_string()
            }
            Err(error) => return Err(error),
        };
        drop(look);
        if Instant::now() >= until {
            bail!(
                Timeout,
                "The condition was not met in {}. {obstacle}",
                humantime::format_duration(*timeout)
            );
        }
        let pause = sleep_until(until.min(Instant::now() + PAUSE));
        if session.proxy.closing().run_until_cancelled(pause).await.is_none() {
            bail!(ShuttingDown, "The proxy is shutting down. {obstacle}");
        }
    }
}

fn falling_short(members: &Rows) -> Vec<String> {
    let short =
        members.rows.rows().filter(|row| !matches!(row.get(2), Cell::Int(1) | Cell::UInt(1)));
    let names =
        short.map(|row| [0, 1].map(|at| excerpt(&shown(row.get(at).bytes().unwrap_or_default()))));
    names.map(|name| name.join(".")).collect()
}
