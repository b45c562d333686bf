//! A keyspace's tablet throttler. It has rules for *apps*, and takes a workflow's name for one.

use std::collections::BTreeMap;
use std::time::SystemTime;

/// The names under which Vitess's own parts consult the throttler.
const OTHER_APPS: &str = "all vitess throttler-stimulator tablegc online-ddl vreplication vstreamer \
    vplayer vcopier resultstreamer rowstreamer external-connector replica-connector binlog-watcher \
    messager schema-tracker always-throttled-app query-throttler-app gh-ost pt-osc";

#[derive(Clone, Debug, Default)]
pub(crate) struct Throttler {
    /// Without this, its rules do nothing.
    pub enabled: bool,
    /// By app, expired ones too. One that exempts its app is left out.
    pub rules: BTreeMap<String, ThrottleRule>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ThrottleRule {
    /// The share of the app's checks that are refused: 1 pauses it.
    pub ratio: f64,
    pub expires: SystemTime,
}

impl Throttler {
    /// The rule by which it holds a workflow back now.
    pub fn rule_for(&self, workflow: &str) -> Option<ThrottleRule> {
        let rule = *self.rules.get(workflow)?;
        (self.enabled && rule.ratio > 0.0 && rule.expires > SystemTime::now()).then_some(rule)
    }

    /// Whether a rule with a workflow's name would hit that workflow and nothing else. An app's
    /// name is cut at each colon, and a rule matches any part.
    pub fn can_single_out(workflow: &str) -> bool {
        let is_exact =
            !workflow.is_empty() && !workflow.contains([':', char::REPLACEMENT_CHARACTER]);
        is_exact && !OTHER_APPS.split(' ').any(|app| app == workflow)
    }
}
