//! Mutual TLS on both ports, and who is kept out.

use std::time::Duration;

use quorate_harness::{Authority, Client, Cluster, Credentials, Endpoint, READY_LINE, request};
use quorate_proto::etcdserverpb::MemberListRequest;
use serde_json::json;
use tokio::time::sleep;

use crate::support::{plan, quorate};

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

#[tokio::test]
async fn a_command_says_when_tls_is_missing_or_unexpected() {
    let authority = Authority::new("ours");
    let (mut secure, plain) = (secure_cluster(1, &authority), plan(1).start().await);
    secure.start_all().await;
    let (port, tool) =
        (secure[0].endpoint.port, quorate().with("ETCDCTL_CACERT", authority.certificate().display()));
    for (tool, url, words) in [
        (quorate(), format!("http://127.0.0.1:{port}"), "it speaks TLS"),
        (tool.clone(), format!("https://127.0.0.1:{port}"), "certificate required"),
        (tool, format!("https://127.0.0.1:{}", plain[0].endpoint.port), "does not speak TLS"),
    ] {
        tool.fail(&["get", "key", "--endpoints", &url], words).await;
    }
}

#[tokio::test]
async fn a_peer_that_is_called_without_tls_is_named() {
    let (authority, mut cluster) = (Authority::new("ours"), plan(2).lay_out());
    let secure = cluster[1].peer_url.replace("http", "https");
    cluster[1].set_credentials(&authority.issue("member"));
    cluster[1].set_flag("listen-peer-urls", secure);
    cluster[1].spawn();
    cluster[0].spawn().wait_for("it speaks TLS").await;
}

#[tokio::test]
async fn a_flaw_in_a_members_own_chain_is_named_at_a_reload_and_by_doctor_and_abandoned_dials_are_not() {
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    let mut cluster = secure_cluster(1, &ours);
    let (peer, stranger) = (ours.issue("peer"), theirs.issue("peer"));
    cluster[0].set_flag("peer-cert-file", peer.certificate.display());
    cluster[0].set_flag("peer-key-file", peer.key.display());
    cluster.start_all().await;
    for _ in 0..3 {
        drop(tokio::net::TcpStream::connect(("127.0.0.1", cluster[0].endpoint.port)).await.unwrap());
    }
    cluster[0].client().put("key", "").await;
    let log = cluster[0].process().stderr();
    assert!(!log.contains("rejected connection") && !log.contains("will fail"), "{log}");

    std::fs::copy(&stranger.certificate, &peer.certificate).unwrap();
    std::fs::copy(&stranger.key, &peer.key).unwrap();
    let words = quorate().on(&cluster).showing(&ours.issue("root")).diagnose("certificate").await;
    assert!(
        words.contains(r#"--peer-cert-file: certificate signed by unknown authority "theirs""#),
        "{words}"
    );
    drop(
        tokio::net::TcpStream::connect(cluster[0].peer_url.strip_prefix("https://").unwrap()).await.unwrap(),
    );
    cluster[0].process().wait_for("TLS connections will fail").await;
}
