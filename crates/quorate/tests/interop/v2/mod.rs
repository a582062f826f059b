//! Sends seeded v2 requests to quorate and to real etcd 3.5, and compares status, index and parsed body.

mod auth;
mod keys;

use std::{collections::BTreeSet, env};

use fastrand::Rng;
use quorate_harness::{Cluster, Plan, V2Reply};
use serde_json::Value;

use crate::programs;

#[derive(Debug, Default)]
struct Request {
    login: Option<&'static str>,
    method: &'static str,
    path: String,
    body: String,
}

struct Pair {
    etcd: Cluster,
    quorate: Cluster,
    rng: Rng,
    /// The actions, error codes and statuses met, so that a test can show that it went everywhere.
    seen: BTreeSet<String>,
}

impl Pair {
    async fn start() -> Self {
        let seed = env::var("QUORATE_TEST_SEED").map_or(2, |seed| seed.parse().expect("a number"));
        println!("QUORATE_TEST_SEED={seed}");
        let start =
            |server| Plan::new(server, 1).flag("enable-v2", true).flag("unsafe-no-fsync", true).start();
        let (etcd, quorate) = tokio::join!(start(programs::etcd()), start(programs::quorate()));
        // etcd notes its version in its v2 store a moment after it begins to serve, which takes an index.
        quorate_harness::eventually("etcd to settle", async || {
            let version = etcd[0].endpoint.get("/version").await.json();
            let index = etcd[0].endpoint.v2("GET", "keys", "").await.index();
            if version["etcdcluster"] == "3.5.0" && index >= Some(3) { Ok(()) } else { Err((version, index)) }
        })
        .await;
        Self { etcd, quorate, rng: Rng::with_seed(seed), seen: BTreeSet::new() }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    async fn ask_etcd(&self, request: &Request) -> V2Reply {
        send(&self.etcd, request).await
    }

    /// `blur` hides what may differ. Returns etcd's body.
    async fn compare(&mut self, request: &Request, mut theirs: V2Reply, blur: fn(&mut V2Reply)) -> Value {
        let mut ours = send(&self.quorate, request).await;
        blur(&mut ours);
        blur(&mut theirs);
        assert_eq!(
            (ours.status, ours.index(), &ours.body),
            (theirs.status, theirs.index(), &theirs.body),
            "quorate (left) and etcd (right) differ on {request:?}"
        );
        let action = theirs.body["action"].as_str().map(str::to_owned);
        let code = theirs.body["errorCode"].as_u64().map(|code| format!("error-{code}"));
        self.seen.extend([Some(theirs.status.to_string()), action, code].into_iter().flatten());
        theirs.body
    }

    fn assert_seen(&self, expected: &str) {
        let missed = Vec::from_iter(expected.split_whitespace().filter(|name| !self.seen.contains(*name)));
        assert!(missed.is_empty(), "the sequence never met {missed:?}");
    }
}

async fn send(cluster: &Cluster, request: &Request) -> V2Reply {
    cluster[0].endpoint.v2_as(request.login, request.method, &request.path, &request.body).await
}
