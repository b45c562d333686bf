//! `vrproxy check`: tries everything that the proxy will call, and says what is wrong and how to
//! mend it.
//!
//! It changes nothing and leaves the journal alone, so that it can run beside a proxy that serves.
//! [`inspect`] collects the facts, [`verdict`] judges them, and [`Report`] prints the outcome.

mod account;
mod grants;
mod inspect;
mod report;
mod verdict;

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};

use crate::cluster::{Address, Rpc, ShardSpec};
use crate::config::{Config, Grpc, TopologySource};
use crate::vitess::Vtctld;
use crate::workflow::{Need, checks};
pub(crate) use account::lack;
pub(crate) use report::{Report, printable};
use report::{ReportSection, count};

const LOCKS_UNSEEN: &str =
    "Vitess's locks are not seen: a cutover shows once it has marked a stream";

/// How many shards are tried at once.
const PARALLEL_SHARDS: usize = 32;

/// Checks the topology, every shard with its tablet, and the evaluator.
pub(crate) async fn run(config: &Config) -> Report {
    let mut sections = Vec::new();
    let specs = match &config.topology {
        TopologySource::Listed(specs) => {
            let mut section = ReportSection::new("listed shards".into());
            section.note(LOCKS_UNSEEN);
            section.note(checks_left_out(specs));
            sections.push(section);
            specs.clone()
        }
        TopologySource::Vtctld { address, grpc } => {
            let mut section = ReportSection::new(format!("vtctld {address}"));
            let specs = discover(address, grpc, config, &mut section).await;
            sections.push(section);
            specs
        }
    };
    let shards: Vec<_> = stream::iter(specs)
        .map(|spec| inspect::shard(spec, config))
        .buffered(PARALLEL_SHARDS)
        .collect()
        .await;
    sections.extend(shards.iter().map(|shard| verdict::shard(shard, &shards, config)));
    if let Some(evaluator) = &config.evaluator {
        let found = inspect::evaluator(evaluator, config).await;
        sections.push(verdict::evaluator(evaluator, &found));
    }
    Report(sections)
}

/// What `ready` and `vrproxy.problems` go without where the shards are listed.
fn checks_left_out(specs: &[ShardSpec]) -> String {
    use Need::*;
    let mut lacking = vec![Tablets, Routing, Serving, Records, Locks];
    if specs.iter().any(|spec| !matches!(spec.rpc, Rpc::At(_))) {
        lacking.extend([Primaries, Privileges, Schemas]);
    }
    format!(
        "ready and problems go without these checks, or a part of them: {}",
        checks::needing(&lacking).join(", ")
    )
}

async fn discover(
    address: &Address,
    grpc: &Grpc,
    config: &Config,
    section: &mut ReportSection,
) -> Vec<ShardSpec> {
    let discovery = match Vtctld::new(address, grpc) {
        Ok(vtctld) => {
            let vtctld = vtctld.excluding(&config.excluded_keyspaces);
            let timeout = config.limits.shard_timeout;
            let (discovery, locks) =
                tokio::join!(vtctld.discover(timeout), vtctld.locks(&[], timeout));
            if vtctld.hides_locks() {
                section.note(LOCKS_UNSEEN);
            } else if let (Ok(_), Err(cause)) = (&discovery, locks) {
                section.warning(format!(
                    "Vitess's locks cannot be read: {cause}. Until they can, only tags and stops \
                     go through."
                ));
            }
            discovery
        }
        Err(error) => Err(error.to_string()),
    };
    let shards = match discovery {
        Ok(discovery) => {
            for name in config.excluded_keyspaces.difference(&discovery.excluded) {
                section.warning(format!("{name} is in exclude_keyspaces, and is no keyspace."));
            }
            discovery.shards
        }
        Err(cause) => {
            section.fault(format!(
                "vtctld is unreachable: {cause}. Check that this is its --grpc-port, that its \
                 --service-map has grpc-vtctld, and the TLS settings and credentials in [vitess]."
            ));
            return Vec::new();
        }
    };
    let keyspaces: BTreeSet<_> = shards.iter().map(|shard| &shard.keyspace).collect();
    section.note(format!(
        "{} in {}",
        count(shards.len(), "shard"),
        count(keyspaces.len(), "keyspace")
    ));
    if shards.is_empty() {
        section.fault("No shard has a tablet. Check that this is the right cluster's vtctld.");
    }
    shards
}
