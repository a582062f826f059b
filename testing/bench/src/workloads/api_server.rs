//! Kubernetes' mix again, made by a real kube-apiserver with its default cache. Of each twenty calls to it, ten
//! renew a Lease, five change a ConfigMap of 1 to 10 KiB, four get one and one creates an Event. Every 1,000 calls
//! one lists the ConfigMaps in pages, a watch follows the Leases, and it compacts every ten seconds.

use std::process::Command;

use futures_util::future::join_all;
use quorate_harness::{ApiServer, Session, eventually};
use serde_json::{Value, json};

use super::kubernetes::start_with_mutual_tls;
use crate::{
    load::drive,
    run::{Run, figure},
    usage::{Meter, peak_mib},
};

const CALLERS: usize = 32;
const LIST_EVERY: usize = 1000;
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
pub(super) const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const EVENTS: &str = "/api/v1/namespaces/default/events";

async fn send(session: &Session, method: &str, path: &str, body: &Value) -> String {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let reply = session.request(method, path, body).await.expect("an answer from kube-apiserver");
    assert!((200..300).contains(&reply.status), "{method} {path}: {reply:?}");
    reply.body
}

async fn get(session: &Session, path: &str) -> Value {
    serde_json::from_str(&send(session, "GET", path, &Value::Null).await).expect("JSON")
}

fn text(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect()
}

fn config_map(number: usize) -> Value {
    json!({"metadata": {"name": format!("o{number}")}, "data": {"text": text(fastrand::usize(1 << 10..=10 << 10))}})
}

fn lease(number: usize) -> Value {
    json!({"metadata": {"name": format!("o{number}")}, "spec": {"holderIdentity": text(32)}})
}

async fn count_in_pages(session: &Session) -> usize {
    let (mut seen, mut token) = (0, String::new());
    loop {
        let page = get(session, &format!("{CONFIG_MAPS}?limit=500&continue={token}")).await;
        seen += page["items"].as_array().expect("a list").len();
        let Some(next) = page["metadata"]["continue"].as_str() else { return seen };
        token = next.to_owned();
    }
}

pub async fn api_server(mut run: Run) {
    let (mut cluster, credentials, _authority) = start_with_mutual_tls(&run).await;
    let mut command = Command::new(run.kube_apiserver());
    command.arg("--etcd-compaction-interval=10s");
    let server =
        ApiServer::start(&mut command, &cluster.folder().join("api"), &cluster.urls(), &credentials).await;
    for namespace in ["default", "kube-node-lease"] {
        let path = format!("/api/v1/namespaces/{namespace}");
        eventually(&path, async || {
            Some(server.endpoint.get(&path).await.status).filter(|status| *status == 200).ok_or(())
        })
        .await;
    }
    let (calls, count) = (20 * run.scaled(200), run.scaled(1000).max(4 * CALLERS));
    let open_sessions = async || {
        join_all((0..CALLERS).map(async |_| server.endpoint.session().await.expect("a connection"))).await
    };
    drive(&open_sessions().await, CALLERS, 0..count, async |session, number| {
        send(session, "POST", CONFIG_MAPS, &config_map(number)).await;
        send(session, "POST", LEASES, &lease(number)).await;
    })
    .await;

    for round in 0..3 {
        // The server closes connections that are idle during the other store's round.
        let sessions = open_sessions().await;
        let version =
            get(&sessions[0], &format!("{LEASES}?limit=1")).await["metadata"]["resourceVersion"].take();
        let path = format!("{LEASES}?watch=true&resourceVersion={}", version.as_str().expect("a version"));
        let mut watch = server.endpoint.stream("GET", &path, "").await.expect("a watch");
        let renewals = async {
            for _ in 0..calls / 2 {
                assert_eq!(watch.next().await.expect("a watch that goes on")["type"], "MODIFIED");
            }
        };
        let call = async |session: &Session, number: usize| {
            let object = fastrand::usize(..count);
            let (method, path, body) = match number % 20 {
                0..10 => ("PATCH", format!("{LEASES}/o{object}"), lease(object)),
                10..15 => ("PATCH", format!("{CONFIG_MAPS}/o{object}"), config_map(object)),
                15 if number % LIST_EVERY == 15 => return assert_eq!(count_in_pages(session).await, count),
                15..19 => ("GET", format!("{CONFIG_MAPS}/o{object}"), Value::Null),
                _ => {
                    let event = json!({
                        "metadata": {"name": format!("e{round}.{number}")},
                        "involvedObject": {"kind": "ConfigMap", "namespace": "default", "name": format!("o{object}")},
                        "message": text(300),
                    });
                    ("POST", EVENTS.to_owned(), event)
                }
            };
            send(session, method, &path, &body).await;
        };
        let meter = Meter::start(&mut cluster);
        let (timings, ()) = tokio::join!(drive(&sessions, CALLERS, 0..calls, call), renewals);
        let cpu = meter.per(&mut cluster, "the store's CPU a call", calls).await;
        let memory = figure("peak memory of a member", peak_mib(&mut cluster[0]), "MiB");
        run.report([cpu, timings.rate("calls"), timings.percentile("99th percentile", 99), memory]).await;
    }
}
