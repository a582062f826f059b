//! What load balancers, kubelets and kube-apiserver ask to learn a member's state and version.

use quorate_harness::{Authority, Code, Endpoint, Reply};
use quorate_proto::health::{HealthCheckRequest, health_check_response::ServingStatus};
use serde_json::json;

use crate::support::{plan, single_member};

#[tokio::test]
async fn probes_answer_on_the_client_port_and_the_metrics_port() {
    let (cluster, _) = single_member().await;
    for endpoint in [&cluster[0].endpoint, &cluster[0].probes] {
        for path in ["/livez", "/readyz", "/readyz/linearizable_read", "/livez/serializable_read"] {
            let Reply { status, body } = endpoint.get(path).await;
            assert_eq!((status, body.as_str()), (200, "ok\n"), "{path}");
        }
        for path in ["/health", "/health?serializable=true", "/health?exclude=NOSPACE"] {
            let reply = endpoint.get(path).await;
            assert_eq!(
                (reply.status, reply.json()),
                (200, json!({"health": "true", "reason": ""})),
                "{path}"
            );
        }
        assert_eq!(passed_checks(endpoint, "/livez?verbose").await, ["serializable_read"]);
        assert_eq!(
            passed_checks(endpoint, "/readyz?verbose").await,
            ["data_corruption", "linearizable_read", "non_learner", "serializable_read"]
        );
        assert_eq!(
            passed_checks(endpoint, "/readyz?verbose&exclude=non_learner&exclude=data_corruption").await,
            ["linearizable_read", "serializable_read"]
        );
        assert_eq!(endpoint.get("/readyz/unknown").await.status, 404);
    }
}

/// Sorted, since etcd lists them in any order.
async fn passed_checks(endpoint: &Endpoint, path: &str) -> Vec<String> {
    let body = endpoint.get(path).await.body;
    let mut lines: Vec<_> = body.lines().collect();
    assert_eq!(lines.pop(), Some("ok"), "{body}");
    lines.sort_unstable();
    let name = |line: &str| Some(line.strip_prefix("[+]")?.strip_suffix(" ok")?.to_owned());
    lines.into_iter().map(|line| name(line).expect(line)).collect()
}

#[tokio::test]
async fn the_metrics_port_gives_no_access_to_keys() {
    let (cluster, client) = single_member().await;
    assert_eq!(cluster[0].probes.post("/v3/kv/put", json!({"key": "a2V5"})).await.status, 404);
    assert_eq!(client.revision().await, 1);
}

#[tokio::test]
async fn the_version_is_etcds_with_our_own_beside_it() {
    let (cluster, _) = single_member().await;
    let version = cluster[0].endpoint.get("/version").await.json();
    assert_eq!(version["etcdserver"], "3.7.0");
    assert_eq!(version["etcdcluster"], "3.7.0");
    assert_eq!(version["quorate"], env!("CARGO_PKG_VERSION"));
    assert_eq!(cluster[0].status().await.version, "3.7.0");
}

#[tokio::test]
async fn status_follows_the_log() {
    let (cluster, client) = single_member().await;
    let before = cluster[0].status().await;
    let revision = client.put("key", "value").await;
    let after = cluster[0].status().await;
    let header = after.header.unwrap();
    assert_eq!(
        (header.revision, header.member_id, header.raft_term),
        (revision, after.leader, after.raft_term)
    );
    assert!(after.raft_index > before.raft_index && after.raft_applied_index > before.raft_applied_index);
    assert!(after.db_size > 0 && after.errors.is_empty() && !after.is_learner, "{after:?}");
}

#[tokio::test]
async fn grpc_health_says_serving() {
    let (_cluster, client) = single_member().await;
    assert_eq!(client.call(HealthCheckRequest::default()).await.status(), ServingStatus::Serving);
    let unknown = client.try_call(HealthCheckRequest { service: "unknown".to_owned() }).await;
    assert_eq!(unknown.unwrap_err().code(), Code::NotFound);
}

/// kube-apiserver tries newer methods and falls back on this code alone.
#[tokio::test]
async fn unknown_methods_are_unimplemented() {
    let (_cluster, client) = single_member().await;
    for path in ["/etcdserverpb.KV/Unknown", "/unknown.Service/Range"] {
        assert_eq!(client.call_raw(path, "".into()).await.unwrap_err().code(), Code::Unimplemented, "{path}");
    }
}

#[tokio::test]
async fn debug_vars_name_the_command_line_and_the_leader() {
    let (cluster, _) = single_member().await;
    let variables = cluster[0].endpoint.get("/debug/vars").await.json();
    assert!(variables["cmdline"].as_array().unwrap().contains(&"--name=test-0".into()), "{variables}");
    assert_eq!(variables["raft.status"]["lead"], format!("{:x}", cluster[0].status().await.leader));
}

#[tokio::test]
async fn a_member_that_waits_for_the_others_tells_probes_why_and_keeps_its_clients() {
    let authority = Authority::new("ca");
    let mut secure = plan(3).https(&authority.issue("client")).lay_out();
    secure.certify(&authority);
    for mut cluster in [plan(3).lay_out(), secure] {
        cluster[0].spawn().wait_for("waiting for the other members").await;
        let client = cluster[0].client();
        let early = tokio::spawn(async move { client.put("key", "sent early").await });
        for port in [&cluster[0].probes, &cluster[0].endpoint] {
            assert_eq!(port.get("/livez").await.status, 200);
            let (ready, health) = (port.get("/readyz").await, port.get("/health").await);
            assert_eq!((ready.status, health.status), (503, 503));
            for reason in [&ready.body[..], health.json()["reason"].as_str().unwrap()] {
                assert!(
                    reason.contains("waiting for the other members") && reason.contains(&cluster[1].peer_url)
                );
            }
        }
        cluster.start(1..3).await;
        assert_eq!(early.await.unwrap(), 2);
    }
}
