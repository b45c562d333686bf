//! What stands between a workflow and its cutover: the checks of SwitchTraffic, and a clean VDiff.

use super::vdiff::Verdict;
use super::{Phase, Workflow};
use crate::stream::{Protection, Stream};

/// The default of SwitchTraffic's `--max-replication-lag-allowed`.
const MOST_LAG_SECONDS: i64 = 30;

/// The reasons, in words, why a workflow is not ready. `down` are the shards, on either side, whose
/// primary does not answer.
pub(crate) fn blockers(
    workflow: &Workflow,
    vdiff: Option<Verdict>,
    down: &[String],
) -> Vec<String> {
    if workflow.phase() == Phase::Frozen {
        return vec!["writes are switched already".into()];
    }
    let all = workflow.streams.len();
    let streams = |test: fn(&Stream) -> bool, what: &str| {
        let count = workflow.count(test);
        (count > 0).then(|| format!("{count} of {all} streams {what}"))
    };
    let lag = workflow.max_lag_seconds().filter(|lag| *lag > MOST_LAG_SECONDS);
    let hold = workflow.protection().filter(|protection| *protection != Protection::Vdiff);
    let vdiff = match vdiff {
        Some(Verdict::Clean) => None,
        Some(Verdict::Running) => Some("a VDiff is running"),
        Some(Verdict::Mismatch) => Some("the last VDiff found a mismatch"),
        Some(Verdict::Error) => Some("the last VDiff failed"),
        Some(Verdict::Stopped) => Some("the last VDiff was stopped"),
        None => Some("no VDiff has run"),
    };
    let reasons = [
        (!workflow.is_whole).then(|| "not every shard of the keyspace was read".to_owned()),
        streams(Stream::is_failing, "have an error"),
        // A dry run passes these until their lag shows, and the switch itself then fails.
        streams(|it| !it.is_live() && !it.is_failing(), "are stopped"),
        (!workflow.has_copied()).then(|| "the copy is not finished".to_owned()),
        lag.map(|lag| format!("the lag is {lag} s, and SwitchTraffic allows {MOST_LAG_SECONDS}")),
        hold.map(|protection| format!("Vitess has it in hand ({})", protection.name())),
        (!down.is_empty())
            .then(|| format!("no primary answers for {}", crate::error::listing(down))),
        vdiff.map(str::to_owned),
    ];
    reasons.into_iter().flatten().collect()
}
