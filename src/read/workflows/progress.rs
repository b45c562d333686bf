//! The rows of `vrproxy.progress`.

use std::collections::BTreeSet;

use super::summaries::count;
use super::vdiffs;
use crate::error::{Result, excerpt};
use crate::group::{self, Inquiry, copies};
use crate::row::{Value, Warning};
use crate::workflow::checks::verdict::{self, Verdict};
use crate::workflow::traffic::Traffic;
use crate::workflow::{Assessment, Estimate, Need, Purpose, Workflow, throttler};

/// How many workflows a query of `ready` warns of, one by one.
const MOST_WARNINGS: usize = 64;

/// One row. What is unknown, or was not asked for, is `None`.
pub(in crate::read) struct ProgressRow<'a> {
    pub workflow: &'a Workflow<'a>,
    pub estimate: Estimate,
    pub is_throttled: Option<bool>,
    pub traffic: Option<Traffic>,
    pub verdict: Option<Verdict>,
    /// Only for a type of workflow that has a cutover.
    pub blockers: Option<Vec<String>>,
    tables_left: Option<usize>,
    vdiff_time: Option<i64>,
}

/// With the values of at least these columns.
pub(in crate::read) async fn of<'a>(
    workflows: &'a [Workflow<'a>],
    columns: &[&str],
    inquiry: &Inquiry<'_>,
) -> Result<Vec<ProgressRow<'a>>> {
    let names = |wanted: &[&str]| columns.iter().any(|column| wanted.contains(column));
    let needs = columns.iter().flat_map(|column| match *column {
        "throttled" => &[Need::Serving][..],
        "traffic" => &[Need::Routing, Need::Serving],
        "vdiff" | "vdiff_time" => &[Need::Vdiffs],
        _ => &[],
    });
    let (needs, all) = (Vec::from_iter(needs.copied()), Vec::from_iter(workflows));
    let purpose = names(&["ready", "blockers"]).then_some(Purpose::Cutover);
    let (tables_left, estimates, (assessments, facts)) = tokio::try_join!(
        only_if(names(&["tables_left"]), copies::tables_left(workflows, inquiry.gatherer)),
        only_if(names(&["rows_total", "percent", "eta_seconds"]), copies::estimates(&all, inquiry)),
        Box::pin(group::assess(workflows, purpose, &needs, inquiry)),
    )?;
    warnings(workflows, &assessments).for_each(|warning| inquiry.gatherer.warn(warning));

    let [throttled, traffic, vdiff] = ["throttled", "traffic", "vdiff"].map(|it| names(&[it]));
    let progress = |(at, workflow): (usize, &'a Workflow<'a>)| ProgressRow {
        workflow,
        estimate: estimates.get(at).copied().unwrap_or_default(),
        is_throttled: throttled.then(|| throttler::is_throttled(workflow, &facts)).flatten(),
        traffic: traffic.then(|| Traffic::of(workflow, &facts)).flatten(),
        verdict: vdiff.then(|| Verdict::of(workflow, &facts).ok()?).flatten(),
        blockers: assessments
            .get(at)
            .filter(|_| workflow.switches_traffic())
            .map(Assessment::blockers),
        tables_left: tables_left.get(at).copied().flatten(),
        vdiff_time: facts
            .vdiffs
            .get(&workflow.key)
            .ok()
            .filter(|_| workflow.is_whole)
            .and_then(|runs| Some(verdict::last_run(runs)?.time())),
    };
    inquiry.gatherer.budget.compute(|| Ok(workflows.iter().enumerate().map(progress).collect()))
}

async fn only_if<T: Default>(wanted: bool, fetch: impl Future<Output = Result<T>>) -> Result<T> {
    if wanted { fetch.await } else { Ok(T::default()) }
}

/// What `ready` does not vouch for.
fn warnings(workflows: &[Workflow], assessments: &[Assessment]) -> impl Iterator<Item = Warning> {
    let skipped: BTreeSet<_> = assessments.iter().flat_map(Assessment::unconfigured).collect();
    let skipped = (!skipped.is_empty()).then(|| {
        format!(
            "ready goes without these checks, or a part of them, since the configuration lacks vtctld, \
             a tablet's address or a source's shard: {}.",
            Vec::from_iter(skipped).join(", ")
        )
    });
    let own = workflows.iter().zip(assessments).flat_map(|(Workflow { key, .. }, assessment)| {
        assessment
            .warnings()
            .map(move |it| format!("Workflow {}.{}: {it}.", key.keyspace, excerpt(&key.name)))
    });
    skipped.into_iter().chain(own.take(MOST_WARNINGS)).map(Warning::new)
}

impl ProgressRow<'_> {
    pub fn is_ready(&self) -> Option<bool> {
        self.blockers.as_ref().map(Vec::is_empty)
    }

    /// In the order of the table's columns.
    pub fn row(&self) -> Vec<Value> {
        let Self { workflow, estimate, .. } = self;
        vec![
            workflow.key.keyspace.as_str().into(),
            workflow.name().into(),
            workflow.type_name().into(),
            workflow.tags().into(),
            workflow.phase().name().into(),
            self.tables_left.map_or(Value::NULL, count),
            workflow.rows_copied().into(),
            estimate.rows_total.into(),
            estimate.percent.into(),
            estimate.eta_seconds.into(),
            workflow.max_lag_seconds().into(),
            self.is_throttled.map(i64::from).into(),
            self.traffic.map(Traffic::name).into(),
            self.verdict.map(Verdict::name).into(),
            vdiffs::time(self.vdiff_time),
            self.is_ready().map(i64::from).into(),
            self.blockers.as_ref().map(|it| it.join("; ")).into(),
        ]
    }
}
