//! Metrics, logs and the readiness notice.

use std::{os::unix::net::UnixDatagram, process::Command};

use quorate_harness::{
    Endpoint, PATIENCE, READY_LINE,
    request::{delete, get, put, watch_prefix},
};
use serde_json::Value;

use crate::support::{plan, sample, single_member};

#[tokio::test]
async fn the_series_that_dashboards_use_have_true_values() {
    let mut cluster = plan(3).flag("quota-backend-bytes", 1_000_000).start().await;
    let [leader, follower, _] = cluster.roles().await;
    let (client, status) = (cluster[leader].client(), cluster[follower].status().await);
    let _watch = client.watch(watch_prefix("a")).await;
    for key in ["a", "b", "c"] {
        client.put(key, [7; 1000]).await;
    }
    client.call(delete("c")).await;
    client.call(get("a")).await;
    client.try_call(put("", "")).await.unwrap_err();

    let page = cluster[leader].probes.get("/metrics").await.body;
    let put_calls = r#"grpc_method="Put",grpc_service="etcdserverpb.KV",grpc_type="unary"}"#;
    for (series, value) in [
        ("etcd_server_has_leader".to_owned(), 1),
        ("etcd_server_is_leader".into(), 1),
        ("etcd_server_proposals_pending".into(), 0),
        ("etcd_server_proposals_failed_total".into(), 0),
        ("etcd_server_quota_backend_bytes".into(), 1_000_000),
        (format!(r#"etcd_server_id{{server_id="{:x}"}}"#, status.leader), 1),
        ("etcd_mvcc_put_total".into(), 3),
        ("etcd_mvcc_delete_total".into(), 1),
        ("etcd_debugging_mvcc_keys_total".into(), 2),
        ("etcd_debugging_mvcc_current_revision".into(), 5),
        ("etcd_debugging_mvcc_watcher_total".into(), 1),
        (format!("grpc_server_started_total{{{put_calls}"), 4),
        (format!("grpc_server_handling_seconds_count{{{put_calls}"), 4),
        (format!(r#"grpc_server_handled_total{{grpc_code="OK",{put_calls}"#), 3),
        (format!(r#"grpc_server_handled_total{{grpc_code="InvalidArgument",{put_calls}"#), 1),
    ] {
        assert_eq!(sample(&page, &series), f64::from(value), "{series}");
    }
    for (series, at_least) in [
        ("etcd_server_leader_changes_seen_total", 1),
        ("etcd_disk_wal_fsync_duration_seconds_count", 4),
        ("etcd_mvcc_db_total_size_in_bytes", 3000),
        ("etcd_network_client_grpc_received_bytes_total", 3000),
        ("etcd_network_client_grpc_sent_bytes_total", 1000),
        ("process_resident_memory_bytes", 1_000_000),
    ] {
        assert!(sample(&page, series) >= f64::from(at_least), "{series}");
    }

    cluster[follower].client().call(get("a")).await;
    let page = cluster[follower].probes.get("/metrics").await.body;
    assert_eq!(sample(&page, "etcd_server_is_leader"), 0.0);
    assert!(
        sample(&page, &format!(r#"etcd_network_peer_received_bytes_total{{From="{:x}"}}"#, status.leader))
            >= 3000.0
    );
}

#[tokio::test]
async fn every_log_line_is_json_whatever_the_name_holds() {
    let mut cluster = plan(1).lay_out();
    cluster[0].flags.remove("initial-cluster");
    cluster[0].set_flag("name", "two\nlines\"");
    cluster[0].start().await;
    cluster[0].process().wait_for("the cluster level has risen").await;
    let lines: Vec<Value> =
        cluster[0].process().stderr().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().all(|line| ["level", "ts", "caller", "msg"].iter().all(|field| line[field].is_string()))
    );
    assert!(lines.iter().any(|line| line["name"] == "two\nlines\""));
}

#[tokio::test]
async fn systemd_is_told_when_the_member_is_ready() {
    let (mut cluster, folder) = (plan(1).lay_out(), tempfile::tempdir().unwrap());
    let path = folder.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut command = Command::new(&cluster[0].server);
    command
        .args(cluster[0].flags.iter().map(|(name, value)| format!("--{name}={value}")))
        .env("NOTIFY_SOCKET", path);
    cluster[0].spawn_command(&mut command).wait_for(READY_LINE).await;
    let mut notice = [0; 32];
    let length = systemd.recv(&mut notice).unwrap();
    assert_eq!(&notice[..length], b"READY=1");
}

#[tokio::test]
async fn the_peer_port_lists_the_members_over_http() {
    let (cluster, _) = single_member().await;
    let peer_port = Endpoint::plain(cluster[0].peer_url.rsplit(':').next().unwrap().parse().unwrap());
    assert_eq!(peer_port.get("/members").await.json()[0]["clientURLs"][0], cluster[0].endpoint.url());
    assert_eq!(peer_port.get("/version").await.json()["etcdserver"], "3.7.0");
}
