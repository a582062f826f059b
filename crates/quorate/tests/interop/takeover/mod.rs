//! Swapping the binary on the folders of real etcd.

mod clusters;
mod contents;
mod refusals;

use std::path::PathBuf;

use quorate_harness::{Client, Cluster, Plan, request::*};
use quorate_proto::{
    etcdserverpb::{LeaseLeasesRequest, Member as Listed, MemberListRequest, RangeRequest},
    mvccpb::KeyValue,
};

use crate::{programs, snapshots};

fn both_versions() -> [PathBuf; 2] {
    [programs::old_etcd(), programs::etcd()]
}

/// Its database is hardly ever written, so that a kill leaves most changes only in the log.
fn lazy(etcd: PathBuf, size: u16) -> Plan {
    snapshots::plan(etcd, size).flag("backend-batch-interval", "1h").flag("backend-batch-limit", 1_000_000)
}

fn swap(cluster: &mut Cluster, server: PathBuf) {
    cluster.members.iter_mut().for_each(|member| member.server = server.clone());
}

#[derive(Debug, PartialEq)]
struct Holdings {
    cluster_id: u64,
    revision: i64,
    keys: Vec<KeyValue>,
    /// Each with its TTL and how many keys it has.
    leases: Vec<(i64, i64, usize)>,
    members: Vec<Listed>,
}

async fn holdings(client: &Client) -> Holdings {
    let all = client.call(RangeRequest { range_end: "\0".into(), ..get("\0") }).await;
    let mut leases = Vec::new();
    for lease in client.call(LeaseLeasesRequest {}).await.leases {
        let lease = client.call(time_to_live(lease.id)).await;
        leases.push((lease.id, lease.granted_ttl, lease.keys.len()));
    }
    leases.sort();
    let (header, mut members) =
        (all.header.unwrap(), client.call(MemberListRequest::default()).await.members);
    members.sort_by_key(|member| member.id);
    Holdings { cluster_id: header.cluster_id, revision: header.revision, keys: all.kvs, leases, members }
}
