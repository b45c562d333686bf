//! The series of each workflow. They are those of the monitor's last round, so a scrape asks no shard.

use std::collections::BTreeMap;
use std::fmt::Result;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

/// With a series for each status and kind of problem, these bound the page at about 35,000 series.
const MOST_WORKFLOWS: usize = 1000;
const MOST_TAGS: usize = 16;

/// What one round of the monitor has seen.
#[derive(Debug)]
pub(crate) struct Round {
    pub time: SystemTime,
    /// How many shards did not answer.
    pub silent_shards: usize,
    /// Every kind of problem, with how many workflows have it.
    pub problems: Vec<(&'static str, usize)>,
    /// By keyspace and name.
    pub workflows: BTreeMap<(String, String), Gauges>,
}

/// One workflow's values. What is unknown has no series.
#[derive(Debug, Default)]
pub(crate) struct Gauges {
    /// How many streams have each status.
    pub streams: BTreeMap<&'static str, usize>,
    pub lag_seconds: Option<i64>,
    pub rows_copied: Option<i64>,
    pub percent: Option<i64>,
    pub eta_seconds: Option<i64>,
    /// How many streams have each kind of problem.
    pub problems: Vec<(&'static str, usize)>,
    pub tags: Vec<String>,
}

/// The last round, if the monitor has made one. Clones share it.
#[derive(Clone, Debug, Default)]
pub(super) struct LastRound(pub Arc<Mutex<Option<Arc<Round>>>>);

/// A value, with the label that it has beside its workflow's, if any.
type Sample<'a> = (Option<(&'static str, &'a str)>, f64);

impl Collector for LastRound {
    fn encode(&self, mut encoder: DescriptorEncoder) -> Result {
        let Some(round) = crate::lock(&self.0).clone() else { return Ok(()) };
        // Past the bound, it is the healthy workflows that go without.
        let mut shown = Vec::from_iter(&round.workflows);
        shown.sort_by_key(|(_, gauges)| gauges.problems.is_empty());
        shown.truncate(MOST_WORKFLOWS);

        let since_1970 = round.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        for (name, help, value) in [
            (
                "monitor_round_timestamp_seconds",
                "When the monitor last read the streams",
                since_1970.as_secs_f64(),
            ),
            (
                "monitor_silent_shards",
                "Shards that did not answer it then",
                round.silent_shards as f64,
            ),
            (
                "monitor_omitted_workflows",
                "Workflows that have no series",
                (round.workflows.len() - shown.len()) as f64,
            ),
        ] {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
        }
        let mut family = encoder.encode_descriptor(
            "problems",
            "Workflows with each kind of problem",
            None,
            MetricType::Gauge,
        )?;
        for (kind, workflows) in &round.problems {
            family.encode_family(&[("kind", *kind)])?.encode_gauge(&(*workflows as f64))?;
        }

        let mut of_each = |name, help, samples: fn(&Gauges) -> Vec<Sample>| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for ((keyspace, workflow), gauges) in &shown {
                for (label, value) in samples(gauges) {
                    let labels = [("keyspace", keyspace.as_str()), ("workflow", workflow)]
                        .into_iter()
                        .chain(label);
                    family.encode_family(&Vec::from_iter(labels))?.encode_gauge(&value)?;
                }
            }
            Ok(())
        };
        of_each("workflow_streams", "Streams by status", |it| {
            counts("status", it.streams.iter().map(|(a, b)| (*a, *b)))
        })?;
        of_each("workflow_lag_seconds", "The greatest lag of a stream", |it| {
            plain(it.lag_seconds, 1.0)
        })?;
        of_each("workflow_copied_rows", "Rows copied so far", |it| plain(it.rows_copied, 1.0))?;
        of_each("workflow_copy_ratio", "The share of a running copy that is done", |it| {
            plain(it.percent, 100.0)
        })?;
        of_each("workflow_copy_eta_seconds", "The time that it still needs", |it| {
            plain(it.eta_seconds, 1.0)
        })?;
        of_each("workflow_problems", "Streams with each kind of problem", |it| {
            counts("kind", it.problems.iter().copied())
        })?;
        of_each("workflow_tag_info", "1 for each of its tags", |it| {
            counts("tag", it.tags.iter().take(MOST_TAGS).map(|tag| (&**tag, 1)))
        })
    }
}

fn plain<'a>(value: Option<i64>, divisor: f64) -> Vec<Sample<'a>> {
    value.map(|value| (None, value as f64 / divisor)).into_iter().collect()
}

fn counts<'a>(
    label: &'static str,
    counts: impl Iterator<Item = (&'a str, usize)>,
) -> Vec<Sample<'a>> {
    counts.map(|(text, count)| (Some((label, text)), count as f64)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Metrics;

    #[test]
    fn past_the_bound_the_workflows_with_problems_keep_their_series() {
        let gauges = |number: usize| Gauges {
            tags: (0..2 * MOST_TAGS).map(|tag| tag.to_string()).collect(),
            problems: if number == MOST_WORKFLOWS + 4 { vec![("error", 2)] } else { Vec::new() },
            ..Gauges::default()
        };
        let workflows = (0..MOST_WORKFLOWS + 5)
            .map(|it| (("k".to_owned(), format!("w{it:04}")), gauges(it)))
            .collect();
        let metrics = Metrics::default();
        metrics.set_round(Some(Round {
            time: SystemTime::now(),
            silent_shards: 0,
            problems: Vec::new(),
            workflows,
        }));
        let page = metrics.encode();
        assert_eq!(page.matches("tag_info{").count(), MOST_WORKFLOWS * MOST_TAGS);
        assert!(page.contains("vrproxy_monitor_omitted_workflows 5"));
        assert!(page.contains(
            r#"vrproxy_workflow_problems{keyspace="k",workflow="w1004",kind="error"} 2"#
        ));
    }
}
