//! Whether a primary can commit.
//!
//! CREATE USER and GRANT hold the lock that every login needs until they have committed. Under
//! semi-sync that is when a replica acknowledges them, and a replica has to log in first. Vitess
//! sets no time limit, and KILL does not end the wait.

use std::time::Duration;

use super::obstacle::{Obstacle, tablet_failed};
use crate::vitess::Dba;

/// It changes nothing and goes into the binary log. If it waits, it holds only its own name, so no
/// second one gets as far as its commit.
const EMPTY_COMMIT: &str = "DROP VIEW IF EXISTS vrproxy_commit_probe";

/// What a primary's commits wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SemiSync {
    Off,
    /// It has the replicas that it needs, as far as it knows.
    On,
}

impl SemiSync {
    /// Changes nothing. It fails if the primary has too few replicas.
    pub async fn of(dba: &Dba) -> Result<Self, Obstacle> {
        let mut rows = Vec::new();
        for listing in ["status", "variables"] {
            let show = format!("show global {listing} like 'rpl_semi_sync%'");
            rows.extend(dba.run(&show).await.map_err(tablet_failed)?);
        }
        Self::from_rows(&rows)
    }

    fn from_rows(rows: &[Vec<String>]) -> Result<Self, Obstacle> {
        // MySQL has the plugin under its old names and under its new ones.
        let value = |wanted: &str| {
            rows.iter().find_map(|row| {
                let name = row.first()?.to_lowercase().replace("master", "source");
                row.get(1).filter(|_| name.replace("slave", "replica") == wanted)
            })
        };
        if value("rpl_semi_sync_source_status").is_none_or(|status| status == "OFF") {
            return Ok(Self::Off);
        }
        let number = |name| value(name).and_then(|it| it.parse::<u32>().ok());
        let connected = number("rpl_semi_sync_source_clients").unwrap_or(0);
        let needed = number("rpl_semi_sync_source_wait_for_replica_count").unwrap_or(1);
        if connected < needed {
            return Err(cannot_commit(&format!(
                "has {connected} of the {needed} replicas it needs"
            )));
        }
        Ok(Self::On)
    }

    /// Fails unless a commit ends within `patience`: a frozen replica still counts as connected.
    pub async fn try_commit(self, dba: &Dba, patience: Duration) -> Result<(), Obstacle> {
        if self == Self::Off {
            return Ok(());
        }
        match tokio::time::timeout(patience, dba.run(EMPTY_COMMIT)).await {
            Ok(Ok(_)) => Ok(()),
            // Nobody should go on by hand either.
            Ok(Err(cause)) => Err(Obstacle::Refused(format!("a trial commit failed: {cause}"))),
            Err(_) => Err(cannot_commit(&format!("had no acknowledgement within {patience:?}"))),
        }
    }
}

fn cannot_commit(cause: &str) -> Obstacle {
    Obstacle::Refused(format!(
        "the primary cannot commit, as semi-sync {cause}. Until a replica acknowledges, CREATE USER \
         or GRANT would block every login, so neither is sent"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_replicas_are_counted_under_either_name_of_the_plugin() {
        for (source, replica) in [("source", "replica"), ("master", "slave")] {
            let judge = |status: &str, clients: &str| {
                SemiSync::from_rows(&[
                    vec![format!("Rpl_semi_sync_{replica}_status"), "OFF".into()],
                    vec![format!("Rpl_semi_sync_{source}_clients"), clients.into()],
                    vec![format!("Rpl_semi_sync_{source}_status"), status.into()],
                    vec![format!("rpl_semi_sync_{source}_wait_for_{replica}_count"), "2".into()],
                ])
            };
            assert_eq!(judge("OFF", "0"), Ok(SemiSync::Off));
            assert_eq!(judge("ON", "2"), Ok(SemiSync::On));
            assert_eq!(judge("ON", "1"), Err(cannot_commit("has 1 of the 2 replicas it needs")));
        }
        assert_eq!(SemiSync::from_rows(&[]), Ok(SemiSync::Off));
    }
}
