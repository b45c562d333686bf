//! A keyspace's tablet throttler. It has rules for *apps*. A stream asks it under several names at
//! once, of which its workflow's is one, and a tablet obeys the copy of the rules in its own cell.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use super::facts::{Fact, Gap};
use super::{Facts, Workflow};
use crate::stream::{Stream, WorkflowType, progress};

/// The names under which Vitess's own parts consult the throttler.
const OTHER_APPS: &str = "all vitess throttler-stimulator tablegc online-ddl vreplication vstreamer \
    vplayer vcopier resultstreamer rowstreamer external-connector replica-connector binlog-watcher \
    messager schema-tracker always-throttled-app query-throttler-app gh-ost pt-osc";
/// The rule for every app that has none of its own.
const ALL: &str = "all";

#[derive(Clone, Debug, Default)]
pub(crate) struct Throttler {
    /// Without this, its rules do nothing.
    pub enabled: bool,
    /// By app, expired ones too.
    pub rules: BTreeMap<String, ThrottleRule>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ThrottleRule {
    /// The share of the app's checks that are refused: 1 pauses it.
    pub ratio: f64,
    pub expires: SystemTime,
    /// Whether it lets the app through instead, whatever other rules say.
    pub exempt: bool,
}

/// A rule, with the app that it is for.
pub(crate) type NamedRule<'a> = (&'a str, ThrottleRule);

impl Throttler {
    /// The rule of an app, unless that has expired.
    pub fn rule(&self, app: &str, now: SystemTime) -> Option<NamedRule<'_>> {
        let (app, rule) = self.rules.get_key_value(app).filter(|(_, rule)| rule.expires > now)?;
        Some((app, *rule))
    }

    /// The rule that decides for a caller with these names: an exemption, else the strictest.
    pub fn deciding(&self, names: &[&str], now: SystemTime) -> Option<NamedRule<'_>> {
        let own = names.iter().filter_map(|name| self.rule(name, now));
        let own =
            own.max_by(|(_, a), (_, b)| a.exempt.cmp(&b.exempt).then(a.ratio.total_cmp(&b.ratio)));
        own.or_else(|| self.rule(ALL, now)).filter(|_| self.enabled)
    }

    /// Whether a rule with a workflow's name would hit that workflow and nothing else. An app's
    /// name is cut at each colon, and a rule matches any part.
    pub fn can_single_out(workflow: &str) -> bool {
        let is_exact =
            !workflow.is_empty() && !workflow.contains([':', char::REPLACEMENT_CHARACTER]);
        is_exact && !OTHER_APPS.split(' ').any(|app| app == workflow)
    }
}

/// The names under which a workflow's streams ask the throttler of their own tablets.
pub(crate) fn names<'a>(workflow: &'a Workflow) -> Vec<&'a str> {
    let mut names: Vec<_> = workflow.key.name.split(':').collect();
    names.extend([
        "vreplication",
        if workflow.any(Stream::is_copying) { "vcopier" } else { "vplayer" },
    ]);
    names.extend(workflow.is_of_type(WorkflowType::OnlineDdl).then_some("online-ddl"));
    names
}

/// A rule that holds a workflow back, and the keyspace that has it.
pub(crate) struct Brake<'a> {
    pub keyspace: &'a str,
    pub app: &'a str,
    pub rule: ThrottleRule,
}

/// The strictest rule that holds a workflow back now, on its own side or on its source's.
pub(crate) fn brake<'a>(workflow: &'a Workflow, facts: &'a Facts) -> Fact<Option<Brake<'a>>> {
    let primaries = workflow.streams.iter().filter_map(|stream| stream.shard.tablet.as_ref());
    let cells: BTreeSet<_> = primaries.map(|tablet| &tablet.cell).collect();
    let (keyspace, names) = (&*workflow.key.keyspace, names(workflow));
    let own = facts.serving.get(keyspace)?.iter().filter(|it| cells.contains(&it.cell));
    let mut rules: Vec<_> =
        own.map(|cell| (keyspace, cell.throttler.deciding(&names, facts.now))).collect();
    if let Some(keyspace) = workflow.source_keyspace() {
        let name = [if workflow.any(Stream::is_copying) { "rowstreamer" } else { "vstreamer" }];
        let cells = facts.serving.get(keyspace)?.iter();
        rules.extend(cells.map(|cell| (keyspace, cell.throttler.deciding(&name, facts.now))));
    }
    let brakes = rules.into_iter().filter_map(|(keyspace, rule)| {
        let (app, rule) = rule.filter(|(_, rule)| !rule.exempt && rule.ratio > 0.0)?;
        Some(Brake { keyspace, app, rule })
    });
    Ok(brakes.max_by(|a, b| a.rule.ratio.total_cmp(&b.rule.ratio)))
}

/// The `throttled` column. Where there is no vtctld to tell the rules, the rows alone decide.
pub(crate) fn is_throttled(workflow: &Workflow, facts: &Facts) -> Option<bool> {
    match brake(workflow, facts) {
        _ if workflow.any(progress::is_throttled) => Some(true),
        Ok(Some(_)) => Some(true),
        Ok(None) | Err(Gap::Unconfigured) => workflow.is_whole.then_some(false),
        Err(Gap::Unknown(_)) => None,
    }
}
