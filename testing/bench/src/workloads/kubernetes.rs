//! The calls of three API servers, over mutual TLS: of each twenty, ten renew a node's lease object, five change
//! an object of 1 to 10 KiB, four get one and one writes an event under a lease. Each API server watches it all with
//! previous values. Every 2,000 calls one lists the objects in pages, and each round ends with a compaction.

use std::{cell::RefCell, collections::VecDeque, time::Duration};

use futures_util::future::join_all;
use quorate_harness::{
    Authority, Client, Cluster, Credentials, Watch,
    request::{self, Operation},
};
use quorate_proto::etcdserverpb::{
    Compare, PutRequest, TxnRequest, WatchCreateRequest,
    compare::{CompareTarget, TargetUnion},
};

use super::scale::read_in_pages;
use crate::{
    load::{self, Timings, connections, drive, drive_steadily, noise},
    run::{Run, figure},
    usage::{Meter, peak_mib},
};

const CALLERS: usize = 64;
const LIST_EVERY: usize = 2000;

/// Keys with the revisions that a cache would hold. Each is lent to one caller at a time, so no update conflicts.
struct Objects {
    key: fn(usize) -> String,
    idle: RefCell<VecDeque<(usize, i64)>>,
}

impl Objects {
    fn new(key: fn(usize) -> String, count: usize) -> Self {
        Self { key, idle: RefCell::new((0..count).map(|number| (number, 0)).collect()) }
    }

    async fn update_next(&self, client: &Client, bytes: usize) {
        // A server that cannot hold a steady rate ends up with all of them in use.
        let (number, revision) = loop {
            if let Some(idle) = self.idle.borrow_mut().pop_front() {
                break idle;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        };
        let key = (self.key)(number);
        let revision = write_if_at(client, &key, revision, request::put(&key, noise(bytes))).await;
        self.idle.borrow_mut().push_back((number, revision));
    }
}

/// Three members, and a client's credentials, which last as long as their authority.
pub async fn start_with_mutual_tls(run: &Run) -> (Cluster, Credentials, Authority) {
    let authority = Authority::new("bench");
    let credentials = authority.issue("kube-apiserver");
    let mut cluster = run.plan(3).https(&credentials).lay_out();
    cluster.certify(&authority);
    cluster.start_all().await;
    (cluster, credentials, authority)
}

pub async fn kubernetes(mut run: Run) {
    let (mut cluster, _, _authority) = start_with_mutual_tls(&run).await;
    let (mut mix, calls) = (Mix::start(&run, &cluster).await, 20 * run.scaled(500));
    for _ in 0..4 {
        let meter = Meter::start(&mut cluster);
        let timings = mix.round(calls, None).await;
        let cpu = meter.per(&mut cluster, "CPU a call", calls).await;
        let memory = figure("peak memory of a member", peak_mib(&mut cluster[0]), "MiB");
        run.report([cpu, timings.rate("calls"), timings.percentile("99th percentile", 99), memory]).await;
    }
}

/// The API servers.
pub struct Mix {
    clients: Vec<Client>,
    watches: Vec<Watch>,
    objects: Objects,
    nodes: Objects,
    count: usize,
    lease: i64,
}

fn object_bytes() -> usize {
    fastrand::usize(1 << 10..=10 << 10)
}

impl Mix {
    pub async fn start(run: &Run, cluster: &Cluster) -> Self {
        let (clients, count) = (connections(cluster, 3).await, run.scaled(5000).max(CALLERS));
        let (objects, nodes) = (
            Objects::new(load::key, count),
            Objects::new(|number| format!("/registry/leases/{number}"), count),
        );
        drive(&clients, CALLERS, 0..count, async |client, _| {
            objects.update_next(client, object_bytes()).await
        })
        .await;
        let (lease, next) = (clients[0].call(request::grant(3600)).await.id, clients[0].revision().await + 1);
        let everything =
            WatchCreateRequest { prev_kv: true, ..request::watch_prefix_from("/registry/", next) };
        let watches = join_all(clients.iter().map(|client| client.watch(everything.clone()))).await;
        Self { clients, watches, objects, nodes, count, lease }
    }

    /// `calls` is a multiple of twenty. Without a `rate`, they come as fast as they are answered.
    pub async fn round(&mut self, calls: usize, rate: Option<usize>) -> Timings {
        let Self { clients, watches, objects, nodes, count, lease } = self;
        let earlier = clients[0].revision().await;
        let call = async |client: &Client, number: usize| match number % 20 {
            0..10 => nodes.update_next(client, 500).await,
            10..15 => objects.update_next(client, object_bytes()).await,
            15 if number % LIST_EVERY == 15 => assert_eq!(read_in_pages(client, 500).await, *count),
            15..19 => assert_eq!(
                client.call(request::get(&load::key(fastrand::usize(..*count)))).await.kvs.len(),
                1
            ),
            _ => {
                let key = format!("/registry/events/{earlier}.{number}");
                write_if_at(client, &key, 0, PutRequest { lease: *lease, ..request::put(&key, noise(700)) })
                    .await;
            }
        };
        let calling = async {
            match rate {
                Some(rate) => drive_steadily(clients, rate, calls, call).await,
                None => drive(clients, CALLERS, 0..calls, call).await,
            }
        };
        let (timings, _) =
            tokio::join!(calling, join_all(watches.iter_mut().map(|watch| watch.events(calls / 20 * 16))));
        clients[0].call(request::compact(earlier)).await;
        timings
    }
}

/// Kubernetes' one way of writing. Returns the new revision.
async fn write_if_at(client: &Client, key: &str, revision: i64, put: PutRequest) -> i64 {
    let unchanged = Compare {
        key: put.key.clone(),
        target: CompareTarget::Mod.into(),
        target_union: Some(TargetUnion::ModRevision(revision)),
        ..Compare::default()
    };
    let failure = Vec::from_iter((revision > 0).then(|| request::get(key).op()));
    let reply = client.call(TxnRequest { compare: vec![unchanged], success: vec![put.op()], failure }).await;
    assert!(reply.succeeded);
    reply.header.expect("a header").revision
}
