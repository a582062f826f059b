//! Every workload, by name.

mod api_server;
mod kubernetes;
mod outages;
mod promotion;
mod requests;
mod scale;

use futures_util::{FutureExt, future::LocalBoxFuture};

use crate::run::Run;

pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    /// False where it is beyond etcd.
    pub is_compared: bool,
    pub play: fn(Run) -> LocalBoxFuture<'static, ()>,
}

macro_rules! workloads {
    ($($name:literal $is_compared:literal $play:path: $about:literal,)*) => {
        &[$(Workload { name: $name, about: $about, is_compared: $is_compared, play: |run| $play(run).boxed_local() },)*]
    };
}

pub const WORKLOADS: &[Workload] = workloads! {
    "put" true requests::put: "Puts of 256 bytes; 3 members, 256 clients",
    "put-serial" true requests::put_serial: "The same from one client",
    "get" true requests::get: "Linearizable reads of 256 bytes; 3 members, 256 clients",
    "list" true requests::list: "Lists of 20,000 keys of 2 KiB, 4 at once",
    "watch" true requests::watch: "1,000 watchers of 50 puts a second",
    "restart" true outages::restart: "150,000 keys of 2 KiB",
    "failover" true outages::failover: "Loss of the leader; 3 members",
    "kubernetes" true kubernetes::kubernetes: "Kubernetes' mix over mutual TLS; 3 members, 64 clients",
    "api-server" true api_server::api_server: "That mix through a real kube-apiserver; 3 members, 32 clients",
    "promotion" true promotion::promotion: "A standby takes over from 100,000 keys of 2 KiB, under kube-apiserver",
    "flapping" true outages::flapping: "Peer connections that break 20 times a second; 3 members",
    "ten-lists" true scale::ten_lists: "Ten lists of 300 MB at once; 3 members",
    "paging" true scale::paging: "All keys in pages of 500",
    "reclaim" true scale::reclaim: "Half of 1 GB is deleted, compacted and defragmented",
    "idle-watchers" true scale::idle_watchers: "100,000 idle watchers",
    "leases" true scale::leases: "100,000 leases that end together",
    "large" false scale::large: "10 million keys of 2 KiB",
    "catch-up" false scale::catch_up: "A new member takes 5 GB while writes go on",
};
