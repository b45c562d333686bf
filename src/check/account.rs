//! The part of the check that `vrproxy setup` acts on: what a shard lacks of the account.

use super::inspect::{self, ConnectFailure};
use crate::cluster::ShardSpec;
use crate::config::Config;
use crate::fleet::account::Lack;

/// `None` if the account logs in and has its grants; a cause if there is no telling.
pub(crate) async fn lack(shard: &ShardSpec, config: &Config) -> Result<Option<Lack>, String> {
    match inspect::mysql(shard, config).await {
        None => Err("the shard has no primary with a known address".into()),
        Some(Err(ConnectFailure::Unreachable { cause })) => {
            Err(format!("MySQL is unreachable: {cause}"))
        }
        Some(Err(ConnectFailure::Login { cause })) => Ok(Some(Lack::Account { refusal: cause })),
        Some(Ok((server, sidecar))) => {
            let is_whole =
                sidecar.unreadable_tables.is_empty() && sidecar.unwritable_columns.is_empty();
            Ok((!is_whole).then_some(Lack::Grant { account: server.grants.account }))
        }
    }
}
