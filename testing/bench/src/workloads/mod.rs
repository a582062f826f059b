//! Every workload, by name.

mod api_server;
mod kubernetes;
mod outages;
mod promotion;
mod requests;
mod scale;
mod steady;

use futures_util::{FutureExt, future::LocalBoxFuture};

use crate::run::{Kind, Run};

pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    beside: Beside,
    pub play: fn(Run) -> LocalBoxFuture<'static, ()>,
}

enum Beside {
    /// It is beyond etcd.
    Nobody,
    Etcd,
    EtcdAndKine,
}

impl Workload {
    pub fn runs_on(&self, kind: Kind) -> bool {
        matches!(
            (&self.beside, kind),
            (_, Kind::Quorate) | (Beside::Etcd, Kind::Etcd) | (Beside::EtcdAndKine, _)
        )
    }
}

macro_rules! workloads {
    ($($name:literal $beside:ident $play:path: $about:literal,)*) => {
        &[$(Workload { name: $name, about: $about, beside: Beside::$beside, play: |run| $play(run).boxed_local() },)*]
    };
}

pub const WORKLOADS: &[Workload] = workloads! {
    "steady-put" Etcd steady::put: "Puts of 4 KiB; 3 members",
    "steady-mix" Etcd steady::kubernetes: "Kubernetes' mix over mutual TLS; 3 members",
    "steady-alone" EtcdAndKine steady::kubernetes_alone: "Kubernetes' mix; 1 member",
    "put" Etcd requests::put: "Puts of 256 bytes; 3 members, 256 clients",
    "put-serial" Etcd requests::put_serial: "The same from one client",
    "get" Etcd requests::get: "Linearizable reads of 256 bytes; 3 members, 256 clients",
    "list" Etcd requests::list: "Lists of 20,000 keys of 2 KiB, 4 at once",
    "watch" Etcd requests::watch: "1,000 watchers of 50 puts a second",
    "restart" Etcd outages::restart: "150,000 keys of 2 KiB",
    "failover" Etcd outages::failover: "Loss of the leader; 3 members",
    "kubernetes" Etcd kubernetes::kubernetes: "Kubernetes' mix over mutual TLS; 3 members, 64 clients",
    "api-server" Etcd api_server::api_server: "That mix through a real kube-apiserver; 3 members, 32 clients",
    "promotion" Etcd promotion::promotion: "A standby takes over from 100,000 keys of 2 KiB, under kube-apiserver",
    "flapping" Etcd outages::flapping: "Peer connections that break 20 times a second; 3 members",
    "ten-lists" Etcd scale::ten_lists: "Ten lists of 300 MB at once; 3 members",
    "paging" Etcd scale::paging: "All keys in pages of 500",
    "reclaim" Etcd scale::reclaim: "Half of 1 GB is deleted, compacted and defragmented",
    "idle-watchers" Etcd scale::idle_watchers: "100,000 idle watchers",
    "leases" Etcd scale::leases: "100,000 leases that end together",
    "large" Nobody scale::large: "10 million keys of 2 KiB",
    "catch-up" Nobody scale::catch_up: "A new member takes 5 GB while writes go on",
};
