//! Swapping the binary on the folders of real etcd.

mod clusters;
mod contents;
mod folders;
mod refusals;
mod releases;

use std::path::PathBuf;

use quorate_harness::{Client, Cluster, Holdings, Plan, request::*};
use quorate_proto::etcdserverpb::{Member as Listed, MemberListRequest};

use crate::programs::{self, Release};

/// Prints each as its turn comes, so that a failure names it.
fn every_etcd() -> impl Iterator<Item = PathBuf> {
    Release::ALL.into_iter().inspect(|release| println!("{release:?}")).map(Release::etcd)
}

/// Its database is hardly ever written, so that a kill leaves most changes only in the log.
fn lazy(etcd: PathBuf, size: u16) -> Plan {
    programs::plan(etcd, size).flag("backend-batch-interval", "1h").flag("backend-batch-limit", 1_000_000)
}

fn swap(cluster: &mut Cluster, server: PathBuf) {
    cluster.members.iter_mut().for_each(|member| member.server = server.clone());
}

async fn holdings(client: &Client) -> (Holdings, Vec<Listed>) {
    let mut members = client.call(MemberListRequest::default()).await.members;
    members.sort_by_key(|member| member.id);
    (client.holdings().await, members)
}
