//! The calls of three API servers, over mutual TLS: of each twenty, ten renew a node's lease object, five change
//! an object of 1 to 10 KiB, four get one and one writes an event under a lease. Each API server watches it all with
//! previous values. Every 2,000 calls one lists the objects in pages, and each round ends with a compaction.

use std::{cell::RefCell, collections::VecDeque};

use futures_util::future::join_all;
use quorate_harness::{
    Authority, Client, Cluster, Credentials,
    request::{self, Operation},
};
use quorate_proto::etcdserverpb::{
    Compare, PutRequest, TxnRequest, WatchCreateRequest,
    compare::{CompareTarget, TargetUnion},
};

use super::scale::read_in_pages;
use crate::{
    load::{self, connections, drive, noise},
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
        let (number, revision) = self.idle.borrow_mut().pop_front().expect("more objects than callers");
        let put = PutRequest { value: noise(bytes).into(), ..request::put(&(self.key)(number), "") };
        let unchanged = Compare {
            key: put.key.clone(),
            target: CompareTarget::Mod.into(),
            target_union: Some(TargetUnion::ModRevision(revision)),
            ..Compare::default()
        };
        let failure = vec![request::get(&(self.key)(number)).op()];
        let reply =
            client.call(TxnRequest { compare: vec![unchanged], success: vec![put.op()], failure }).await;
        assert!(reply.succeeded);
        self.idle.borrow_mut().push_back((number, reply.header.expect("a header").revision));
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
    let (clients, calls, count) =
        (connections(&cluster, 3).await, 20 * run.scaled(500), run.scaled(5000).max(CALLERS));
    let (objects, nodes) =
        (Objects::new(load::key, count), Objects::new(|number| format!("/registry/leases/{number}"), count));
    let object_bytes = || fastrand::usize(1 << 10..=10 << 10);
    drive(&clients, CALLERS, 0..count, async |client, _| objects.update_next(client, object_bytes()).await)
        .await;
    let lease = clients[0].call(request::grant(3600)).await.id;
    let everything = WatchCreateRequest { prev_kv: true, ..request::watch_prefix("/registry/") };
    let mut watches = join_all(clients.iter().map(|client| client.watch(everything.clone()))).await;

    for round in 0..4 {
        let (meter, earlier) = (Meter::start(&mut cluster), clients[0].revision().await);
        let call = async |client: &Client, number: usize| match number % 20 {
            0..10 => nodes.update_next(client, 500).await,
            10..15 => objects.update_next(client, object_bytes()).await,
            15 if number % LIST_EVERY == 15 => assert_eq!(read_in_pages(client, 500).await, count),
            15..19 => {
                assert_eq!(client.call(request::get(&load::key(fastrand::usize(..count)))).await.count, 1)
            }
            _ => drop(
                client
                    .call(PutRequest {
                        lease,
                        ..request::put(&format!("/registry/events/{round}.{number}"), noise(700))
                    })
                    .await,
            ),
        };
        let events = join_all(watches.iter_mut().map(|watch| watch.events(calls / 20 * 16)));
        let (timings, _) = tokio::join!(drive(&clients, CALLERS, 0..calls, call), events);
        clients[0].call(request::compact(earlier)).await;
        let cpu = meter.per(&mut cluster, "CPU a call", calls).await;
        let memory = figure("peak memory of a member", peak_mib(&mut cluster[0]), "MiB");
        run.report([cpu, timings.rate("calls"), timings.percentile("99th percentile", 99), memory]).await;
    }
}
