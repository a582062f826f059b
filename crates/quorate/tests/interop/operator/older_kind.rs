//! `Cluster`, as its users wrote it: no volumes, the v2 API, and snapshots in its own spec.

use std::cell::Cell;

use quorate_harness::{Client, eventually};
use serde_json::json;

use super::{CORE, resource::Resource, with_operators};
use crate::{kubernetes::api::metadata, node::Kube};

#[tokio::test]
async fn it_serves_v2_replaces_a_pod_and_comes_back_from_its_snapshots() {
    let Some(kube) = Kube::start().await else { return };
    let story = async {
        let backup = json!({
            "backupIntervalInSecond": 3, "maxBackups": 2, "storageType": "PersistentVolume", "pv": {"volumeSizeInMB": 512},
        });
        let spec = json!({"size": 3, "version": "3.1.8", "backup": backup});
        let cluster = Resource::apply(&kube, "Cluster", "example", spec).await;
        let refused = Resource::apply(&kube, "EtcdCluster", "a.b", json!({"size": 3})).await;
        assert_eq!(refused.wait_for_reason("no dot").await["phase"], "Failed");
        let (labels, spec) = (json!({"app": "etcd", "etcd_cluster": "old"}), super::small_claim());
        let claim = json!({"metadata": {"name": "old-0000", "labels": labels}, "spec": spec});
        kube.api.create(&format!("{CORE}/persistentvolumeclaims"), claim).await;
        let inherited = Resource::apply(&kube, "EtcdCluster", "old", json!({"size": 3})).await;
        inherited.wait_for_reason("another operator has made").await;
        let members = cluster.settle(3).await;
        let service = cluster.endpoint(None, None).await;
        let write = async || match service.request("PUT", "/v2/keys/my_key?value=kept", "").await {
            Ok(reply) if reply.status < 300 => Ok(()),
            other => Err(other),
        };
        eventually("a write", write).await;
        let revision = Client::new(&service).put("key", "kept").await;

        let old = metadata(&kube.pod("default", &members[0]).await, "uid");
        kube.delete_pods(&[&members[0]]).await;
        kube.api.wait_for(&format!("{CORE}/pods/{}", members[0])).await;
        kube.kubectl(&["wait", "--for=condition=Ready", "pod", &members[0], "--timeout=40s"]).await;
        assert_ne!(metadata(&kube.pod("default", &members[0]).await, "uid"), old);
        assert_eq!(cluster.settle(3).await, members);

        let has_snapshots = |status: &serde_json::Value| {
            let ledger = &status["backupServiceStatus"];
            ledger["backups"] == 2 && ledger["recentBackup"]["revision"] == revision
        };
        cluster.status_where("snapshots", has_snapshots).await;
        kube.delete_pods(&["-l", "etcd_cluster=example"]).await;
        cluster.wait_for_reason("has no quorum").await;
        cluster.change(json!({"lostAfterSeconds": 5})).await;
        cluster.settle_without(3, &members).await;
        assert_eq!(Client::new(&service).value("key").await.as_deref(), Some("kept"));
        assert_eq!(service.get("/v2/keys/my_key").await.json()["node"]["value"], "kept");
    };
    with_operators(&kube, &Cell::new(false), story).await;
}
