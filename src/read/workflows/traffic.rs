//! Which of each workflow's traffic is switched: one call for every MoveTables, and one for each
//! keyspace that is being resharded.

use std::collections::{BTreeSet, HashMap};

use futures_util::future::try_join_all;

use crate::error::Result;
use crate::gather::Gatherer;
use crate::stream::WorkflowType::{MoveTables, Reshard};
use crate::workflow::{Traffic, Workflow};

const WHAT: &str = "The routing rules";

pub(super) async fn of(
    workflows: &[Workflow<'_>],
    gatherer: &Gatherer<'_>,
) -> Result<Vec<Option<Traffic>>> {
    let of_type = |ty| workflows.iter().filter(move |it| it.streams[0].is_of_type(ty));
    let routing = async {
        match of_type(MoveTables).next() {
            Some(_) => gatherer.ask_vtctld(WHAT, async |vtctld| vtctld.routing().await).await,
            None => Ok(None),
        }
    };
    let resharded: BTreeSet<_> =
        of_type(Reshard).map(|workflow| workflow.key.keyspace.as_str()).collect();
    let serving = resharded
        .iter()
        .map(|keyspace| gatherer.ask_vtctld(WHAT, async |vtctld| vtctld.serving(keyspace).await));
    let (routing, serving) = tokio::try_join!(routing, try_join_all(serving.collect::<Vec<_>>()))?;
    let serving: HashMap<_, _> = resharded.iter().copied().zip(serving).collect();
    let traffic = |workflow: &Workflow| match workflow.streams[0] {
        stream if stream.is_of_type(MoveTables) => {
            Traffic::of_move_tables(workflow, routing.as_ref()?)
        }
        stream if stream.is_of_type(Reshard) => {
            Traffic::of_reshard(workflow, serving.get(&*workflow.key.keyspace)?.as_ref()?)
        }
        _ => None,
    };
    Ok(workflows.iter().map(traffic).collect())
}
