//! The test node does as a kubelet would, where other tests lean on that.

use quorate_harness::{Client, Endpoint, eventually};
use serde_json::{Value, json};

use super::{Kube, list, text};

const PODS: &str = "/api/v1/namespaces/default/pods";
const MANIFEST: &str = include_str!("tests.yaml");

async fn wait_for(kube: &Kube, pod: &str, field: &str, wanted: impl Into<Value>) -> Value {
    let wanted = wanted.into();
    eventually(&format!("{field} of {pod} to be {wanted}"), async || {
        let pod = kube.api.0.get(&format!("{PODS}/{pod}")).await.json();
        if pod.pointer(field) == Some(&wanted) { Ok(pod) } else { Err(pod.to_string()) }
    })
    .await
}

async fn wait_for_ready(kube: &Kube, status: &str) -> Value {
    eventually(&format!("readiness to be {status}"), async || {
        let pod = kube.api.0.get(&format!("{PODS}/store-0")).await.json();
        let is_it = |condition: &Value| condition["type"] == "Ready" && condition["status"] == status;
        if list(&pod["status"]["conditions"]).iter().any(is_it) { Ok(pod) } else { Err(pod.to_string()) }
    })
    .await
}

async fn value(kube: &Kube, host: &str) -> Option<String> {
    let client = Client::new(&Endpoint::plain(kube.forward(&format!("{host}:2379")).await));
    client.value("key").await
}

#[tokio::test]
async fn it_runs_pods_and_fails_them_on_demand() {
    let Some(kube) = Kube::start().await else { return };
    kube.apply(MANIFEST).await;
    let state = "/status/containerStatuses/0/state";
    wait_for(&kube, "unknown", &format!("{state}/waiting/reason"), "ErrImagePull").await;
    wait_for(&kube, "overdue", "/status/reason", "DeadlineExceeded").await;
    let refused = wait_for(&kube, "refused", "/status/phase", "Failed").await;
    assert!(refused.pointer(state).unwrap().to_string().contains("Read-only file system"), "{refused}");

    wait_for(&kube, "app", &format!("{state}/waiting/reason"), "CreateContainerConfigError").await;
    let late = json!({"metadata": {"name": "late"}, "data": {"WORD": "hello"}});
    kube.api.create("/api/v1/namespaces/default/configmaps", late).await;
    eventually("the app", async || kube.logs("default", "app").contains("waiting").then_some(()).ok_or(""))
        .await;
    kube.api.patch("/api/v1/namespaces/default/secrets/note", json!({"stringData": {"note": "new"}})).await;
    wait_for(&kube, "app", &format!("{state}/terminated/message"), "hello $(WORD) app 100 first new\n").await;
    let account = kube.kubeconfig_of("default", "default").await;
    let denied = kube.try_kubectl(&["get", "pods", "--kubeconfig", account.to_str().unwrap()]).await;
    assert!(denied.stderr.contains("system:serviceaccount:default:default"), "{denied:?}");

    let own_name = "store-0.peers.default.svc";
    kube.kill_container("default", "store-0", "store").await;
    wait_for(&kube, "store-0", "/status/containerStatuses/0/lastState/terminated/exitCode", 137).await;
    let pod = wait_for_ready(&kube, "True").await;
    assert_eq!(value(&kube, own_name).await.as_deref(), Some("value"));

    let node = text(&pod["spec"]["nodeName"]);
    kube.kill_node(node).await;
    wait_for_ready(&kube, "False").await;
    kube.wipe_claim("default", "data-store-0").await;
    kube.api.delete(&format!("{PODS}/store-0")).await;
    tokio::time::sleep(super::kubelet::TICK * 10).await;
    assert_eq!(kube.pod("default", "store-0").await["metadata"]["uid"], pod["metadata"]["uid"]);
    kube.revive_node(node).await;
    let pod = wait_for_ready(&kube, "True").await;
    assert_eq!(value(&kube, text(&pod["status"]["podIP"])).await, None);

    let folder = kube.claim_folder("default", "data-store-0").await;
    kube.kubectl(&["delete", "statefulset/store", "pvc/data-store-0"]).await;
    eventually("the volume to go", async || (!folder.exists()).then_some(()).ok_or("its folder")).await;
}
