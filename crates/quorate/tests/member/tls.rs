//! Mutual TLS on both ports, and who is kept out.

use std::time::Duration;

use quorate_harness::{Authority, Client, Cluster, Credentials, Endpoint, READY_LINE, request};
use quorate_proto::etcdserverpb::MemberListRequest;
use serde_json::json;
use tokio::time::sleep;

use crate::support::plan;

fn secure_cluster(size: u16, authority: &Authority) -> Cluster {
    let mut cluster = plan(size).token("ours").https(&authority.issue("client")).lay_out();
    cluster.certify(authority);
    cluster
}

/// Trusts the cluster's authority, but is vouched for by another.
fn forged(ours: &Authority, theirs: &Authority) -> Credentials {
    Credentials { authority: ours.certificate(), ..theirs.issue("intruder") }
}

#[tokio::test]
async fn one_port_serves_grpc_and_json_over_mutual_tls() {
    let authority = Authority::new("ours");
    let mut cluster = secure_cluster(3, &authority);
    cluster.start_all().await;
    cluster[0].client().put("key", "one").await;
    for member in &cluster.members {
        assert_eq!(member.client().value("key").await.as_deref(), Some("one"));
        let range = member.endpoint.post("/v3/kv/range", json!({"key": "a2V5"})).await;
        assert_eq!(range.json()["kvs"][0]["value"], "b25l");
        assert_eq!(member.probes.get("/readyz").await.status, 200);
    }
}

#[tokio::test]
async fn clients_without_a_trusted_certificate_are_refused() {
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    let mut cluster = secure_cluster(1, &ours);
    cluster.start_all().await;
    let port = cluster[0].endpoint.port;
    for (who, endpoint) in [
        ("plain text", Endpoint::plain(port)),
        ("no certificate", Endpoint::tls(port, &ours.certificate())),
        ("another authority's certificate", Endpoint::mutual_tls(port, &forged(&ours, &theirs))),
    ] {
        assert!(Client::new(&endpoint).try_call(request::put("key", "")).await.is_err(), "{who}");
        let reply = endpoint.request("POST", "/v3/kv/put", json!({"key": "a2V5"})).await;
        assert!(!reply.is_ok_and(|reply| reply.status == 200), "{who}");
    }
    assert_eq!(cluster[0].client().revision().await, 1);
}

#[tokio::test]
async fn a_member_with_another_token_is_refused() {
    let authority = Authority::new("ours");
    let mut cluster = secure_cluster(3, &authority);
    cluster[2].set_flag("initial-cluster-token", "theirs");
    assert_third_member_is_kept_out(&mut cluster).await;

    cluster[2].set_flag("initial-cluster-token", "ours");
    assert_third_member_joins(&mut cluster).await;
}

#[tokio::test]
async fn a_member_with_another_authoritys_certificate_is_refused() {
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    let mut cluster = secure_cluster(3, &ours);
    cluster[2].set_credentials(&forged(&ours, &theirs));
    assert_third_member_is_kept_out(&mut cluster).await;

    cluster[2].set_credentials(&ours.issue("reissued"));
    assert_third_member_joins(&mut cluster).await;
}

async fn assert_third_member_is_kept_out(cluster: &mut Cluster) {
    cluster[2].spawn();
    cluster.start([0, 1]).await;
    let client = cluster[0].client();
    client.put("secret", "ours").await;
    // Nothing marks the moment at which it has failed to join; this is several election timeouts.
    sleep(Duration::from_millis(1500)).await;

    assert!(!cluster[2].process().stderr().contains(READY_LINE));
    let members = client.call(MemberListRequest { linearizable: true }).await.members;
    assert_eq!(members.iter().filter(|member| !member.client_ur_ls.is_empty()).count(), 2, "{members:?}");
    cluster[2].kill();
    cluster[2].wipe();
}

/// Shows that nothing else had kept it out.
async fn assert_third_member_joins(cluster: &mut Cluster) {
    cluster[2].start().await;
    assert_eq!(cluster[2].client().value("secret").await.as_deref(), Some("ours"));
}
