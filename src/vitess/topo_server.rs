//! Whether a cluster's locks can be seen at all: that takes etcd, and a vtctld that shows its keys.

use prost::Message;

use super::client::{CallDeadline, Client, UNIMPLEMENTED};

#[derive(Clone, Message)]
struct OldKeyRequest {
    #[prost(string, tag = "1")]
    path: String,
    #[prost(int64, tag = "2")]
    version: i64,
}

/// No call names the topology server, but only etcd can be asked for a key as it once was. Before
/// Vitess 21 the version is ignored, and every server passes for etcd.
pub(super) async fn hides_locks(client: &Client, deadline: CallDeadline) -> bool {
    const METHOD: &str = "/vtctlservice.Vtctld/GetTopologyPath";
    let request = OldKeyRequest { path: "/global/vrproxy-asks-for-an-old-key".into(), version: 1 };
    let answer = client.call::<_, ()>(METHOD, request, deadline).await;
    answer.is_err_and(|cause| {
        cause.contains("GetVersion not supported") || cause.ends_with(UNIMPLEMENTED)
    })
}
