//! `--discover=kubernetes:`, in the pods of a Deployment.

use quorate_harness::{Client, Endpoint, eventually};
use quorate_proto::etcdserverpb::MemberListRequest;

use crate::node::Kube;

const MANIFEST: &str = include_str!("../../../../deploy/examples/kubernetes-discovery.yaml");
const RECORD: &str = "/api/v1/namespaces/default/configmaps/store-founding";

/// Returns the cluster's id, once it has three voters.
async fn founded(kube: &Kube, service: &Endpoint) -> String {
    kube.kubectl(&["rollout", "status", "deployment/store", "--timeout=40s"]).await;
    let list = eventually("three voters", async || {
        let list = Client::new(service).try_call(MemberListRequest { linearizable: true }).await;
        let list = list.map_err(|status| status.to_string())?;
        let is_whole = list.members.len() == 3 && list.members.iter().all(|member| !member.is_learner);
        if is_whole { Ok(list) } else { Err(format!("{list:?}")) }
    })
    .await;
    format!("{:x}", list.header.unwrap().cluster_id)
}

#[tokio::test]
async fn replicas_record_their_founding_and_found_no_other_cluster_until_the_record_is_deleted() {
    let Some(kube) = Kube::start().await else { return };
    kube.apply(MANIFEST).await;
    let service = Endpoint::plain(kube.forward("store.default.svc:2379").await);
    let (first, record) = (founded(&kube, &service).await, kube.api.get(RECORD).await);
    assert_eq!(record["data"]["cluster"], first);
    assert_eq!(record["metadata"]["ownerReferences"][0]["kind"], "Service");
    Client::new(&service).put("key", "kept").await;

    let pods = async || {
        kube.kubectl(&["get", "pods", "--selector=app=store", "-o=jsonpath={.items[*].metadata.name}"]).await
    };
    kube.delete_pods(&[pods().await.split(' ').next().unwrap()]).await;
    assert_eq!(founded(&kube, &service).await, first);
    assert_eq!(Client::new(&service).value("key").await.as_deref(), Some("kept"));

    kube.kubectl(&["scale", "deployment/store", "--replicas=0"]).await;
    eventually("no pods", async || Some(pods().await).filter(|it| it.trim().is_empty()).ok_or(())).await;
    kube.kubectl(&["scale", "deployment/store", "--replicas=3"]).await;
    eventually("a complaint", async || {
        let logs = String::from_iter(pods().await.split(' ').map(|pod| kube.logs("default", pod)));
        if logs.contains(&format!("the cluster {first} has been founded")) { Ok(()) } else { Err(logs) }
    })
    .await;
    kube.api.delete(RECORD).await;
    assert_ne!(founded(&kube, &service).await, first);
}
