//! Configurations as people write them, right and wrong.

mod accepted;
mod files;
mod manual;
mod refused;

use super::*;

const ACCOUNT: &str = "[mysql]\nuser = 'vrproxy'\npassword = 'hunter2'\n";
const VITESS: &str = "[vitess]\nvtctld = '127.0.0.1:15999'\n";
const SHARD: &str = "[[shards]]\nkeyspace = 'customer'\nshard = '-80'\ntablet = 'zone1-300'\n\
                     mysql = '127.0.0.1:17300'\nrpc = '127.0.0.1:16300'\n";

/// The text, with an account and a topology after it unless it has its own.
fn completed(text: &str) -> String {
    let account = if text.contains("[mysql]") { "" } else { ACCOUNT };
    let has_topology = text.contains("[vitess]") || text.contains("[[shards]]");
    format!("{text}\n{account}{}", if has_topology { "" } else { VITESS })
}

#[track_caller]
fn accepted(text: &str) -> Config {
    Config::parse(&completed(text)).unwrap()
}

fn shards(config: &Config) -> &[ShardSpec] {
    match &config.topology {
        TopologySource::Listed(shards) => shards,
        other => panic!("no list of shards: {other:?}"),
    }
}

/// Every secret in these tests is `hunter2`.
#[track_caller]
fn assert_fault(result: crate::Result<Config>, line: usize, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(&format!(", line {line}: ")), "not on line {line}: {message}");
    assert!(message.contains(cause), "no {cause:?} in: {message}");
    assert!(!message.contains("hunter2") && !message.contains('\n'), "{message}");
}
