//! One `EtcdCluster`, with volumes and issued certificates, through all that may befall it.

use std::cell::Cell;

use quorate_harness::{Client, Credentials, request::get};
use quorate_proto::etcdserverpb::{AlarmRequest, AlarmType, alarm_request::AlarmAction};
use serde_json::json;

use super::{
    CORE,
    resource::{Resource, conditions},
    small_claim, with_operators,
    writer::{Writer, stored},
};
use crate::{
    kubernetes::api::{items, metadata},
    node::{Kube, list, text},
    programs,
};

#[tokio::test]
async fn a_cluster_is_resized_upgraded_and_healed_under_writes() {
    let Some(kube) = Kube::start().await else { return };
    let is_cruel = Cell::new(false);
    let story = async {
        let pod = json!({"persistentVolumeClaimSpec": small_claim()});
        let spec = json!({"size": 3, "version": "3.5.21", "pod": pod, "TLS": {"issued": {}}});
        let cluster = Resource::apply(&kube, "EtcdCluster", "store", spec.clone()).await;
        is_created_at_once(&cluster).await;
        let credentials = cluster.issued_credentials().await;
        let writer = Writer::to(cluster.endpoint(None, Some(&credentials)).await);
        let steps = async {
            is_cruel.set(true);
            for size in [5, 3] {
                cluster.change(json!({"size": size})).await;
                let members = cluster.settle(size).await;
                cluster
                    .until("the claims", async || {
                        Some(cluster.names("persistentvolumeclaims").await)
                            .filter(|it| *it == members)
                            .ok_or(())
                    })
                    .await;
                writer.check().await;
            }
            is_cruel.set(false);
            upgrades_the_leader_last(&cluster).await;
            writer.check().await;
            outlasts_invalid_specs(&cluster).await;
            stops_no_pod_whose_successor_is_refused(&cluster).await;
            keeps_a_network_policy(&cluster).await;
            passes_the_verdict_on(&cluster, &credentials).await;
            renews_certificates(&cluster).await;
            replaces_lost_volumes(&cluster).await;
            writer.check().await;
            recovers_a_lost_quorum(&cluster, &writer, &credentials).await;
            writer.check().await;
        };
        writer.during(steps).await;

        let (members, written) =
            (cluster.settle(3).await, stored(&cluster.endpoint(None, Some(&credentials)).await).await);
        cluster.delete().await;
        cluster
            .until("the end", async || cluster.names("pods").await.is_empty().then_some(()).ok_or(()))
            .await;
        let cluster = Resource::apply(&kube, "EtcdCluster", "store", spec).await;
        assert_eq!(cluster.settle(3).await, members);
        let credentials = cluster.issued_credentials().await;
        assert!(stored(&cluster.endpoint(None, Some(&credentials)).await).await.is_superset(&written));
    };
    with_operators(&kube, &is_cruel, story).await;
}

async fn is_created_at_once(cluster: &Resource<'_>) {
    let members = cluster.settle(3).await;
    let added = cluster.events("MembersAdded").await;
    assert!(members.iter().all(|name| added.len() == 1 && added[0].contains(name)), "{added:?}");
    assert_eq!(cluster.names("services").await, ["store", "store-client"]);
    let mut nodes =
        Vec::from_iter(cluster.objects("pods").await.iter().map(|pod| pod["spec"]["nodeName"].to_string()));
    nodes.sort();
    nodes.dedup();
    assert_eq!(nodes.len(), 3);
    let budget = cluster.kube.api.get("/apis/policy/v1/namespaces/default/poddisruptionbudgets/store").await;
    assert_eq!(budget["spec"]["minAvailable"], 2);
    cluster.kube.kubectl(&["wait", "--for=condition=Available", "etcd/store"]).await;
}

async fn upgrades_the_leader_last(cluster: &Resource<'_>) {
    let members = cluster.settle(3).await;
    let leader =
        cluster.status_where("a leader", |status| status["leader"].is_string()).await["leader"].take();
    let theirs = ["create", "pdb", "theirs", "--selector=etcd_cluster=store", "--min-available=2"];
    cluster.kube.kubectl(&theirs).await;
    cluster.change(json!({"version": "3.6.4", "image": "quorate:next"})).await;
    cluster.status_where("the version", |status| status["currentVersion"] == "3.6.4").await;
    assert_eq!(cluster.settle(3).await, members);
    let mut pods = cluster.objects("pods").await;
    pods.sort_by_key(|pod| (metadata(pod, "creationTimestamp"), pod["metadata"]["name"] == leader));
    assert_eq!(pods[2]["metadata"]["name"], leader);
    for pod in pods {
        assert_eq!(pod["spec"]["containers"][0]["image"], "quorate:next");
        assert_eq!(pod["metadata"]["annotations"]["etcd.version"], "3.6.4");
    }
}

async fn outlasts_invalid_specs(cluster: &Resource<'_>) {
    let uids = async || Vec::from_iter(cluster.objects("pods").await.iter().map(|pod| metadata(pod, "uid")));
    let before = uids().await;
    for (patch, phrase) in
        [(r#"{"spec": {"size": 0}}"#, "spec.size"), (r#"{"spec": {"recovery": "x"}}"#, "spec.recovery")]
    {
        let refused = cluster.kube.try_kubectl(&["patch", "etcd/store", "--type=merge", "-p", patch]).await;
        assert!(!refused.status.success() && refused.stderr.contains(phrase), "{refused:?}");
    }
    for (field, value, phrase) in [
        ("labels", json!({"app": "mine"}), "are the operator's"),
        ("etcdEnv", json!([{"name": "ETCD_ELECTION_TIMEOUT", "value": "soon"}]), "a member would refuse"),
        ("resources", json!({"limits": {"cpu": "-1"}}), "that is refused"),
        ("persistentVolumeClaimSpec", json!(null), "would lose their volumes"),
    ] {
        cluster.change(json!({"size": 1, "pod": {field: value}})).await;
        assert_eq!(conditions(&cluster.wait_for_reason(phrase).await), ["Available"]);
        cluster.change(json!({"size": 3, "pod": {field: value.is_null().then(small_claim)}})).await;
    }
    cluster.settle(3).await;
    assert_eq!(uids().await, before);
}

async fn stops_no_pod_whose_successor_is_refused(cluster: &Resource<'_>) {
    let (api, limits, name) = (&cluster.kube.api, format!("{CORE}/limitranges"), &cluster.settle(3).await[0]);
    let (path, least) = (format!("{CORE}/pods/{name}"), json!({"type": "Pod", "min": {"memory": "1Gi"}}));
    api.create(&limits, json!({"metadata": {"name": "large"}, "spec": {"limits": [least]}})).await;
    // So it looks to an operator whose defaults are new.
    let before = api.get(&path).await["metadata"].take();
    api.patch(&path, json!({"metadata": {"annotations": {"quorate/digest": "older"}}})).await;
    cluster.wait_for_reason("minimum memory usage").await;
    api.patch(&path, json!({"metadata": {"annotations": before["annotations"]}})).await;
    assert_eq!(api.get(&path).await["metadata"]["uid"], before["uid"]);
    api.delete(&format!("{limits}/large")).await;
}

async fn keeps_a_network_policy(cluster: &Resource<'_>) {
    let policies = async || {
        items(&cluster.kube.api.get("/apis/networking.k8s.io/v1/namespaces/default/networkpolicies").await)
            .to_vec()
    };
    assert!(policies().await.is_empty());
    let shop = json!({"podSelector": {"matchLabels": {"app": "shop"}}});
    cluster.change(json!({"networkPolicy": {"clients": [shop]}})).await;
    let policy = cluster.until("a policy", async || policies().await.pop().ok_or(())).await;
    let clients = &policy["spec"]["ingress"][1];
    assert_eq!((&clients["ports"][0]["port"], &clients["from"][0]), (&json!(2379), &shop));
    assert_eq!(
        clients["from"][1]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"],
        "quorate-system"
    );

    cluster.change(json!({"networkPolicy": {"clients": [{"podSelecter": {}}]}})).await;
    cluster.wait_for_reason("podSelecter").await;
    assert_eq!(policies().await, [policy]);
    cluster.change(json!({"networkPolicy": null})).await;
    cluster.until("no policy", async || policies().await.is_empty().then_some(()).ok_or(())).await;
}

async fn passes_the_verdict_on(cluster: &Resource<'_>, credentials: &Credentials) {
    let member = cluster.endpoint(Some(&cluster.settle(3).await[0]), Some(credentials)).await;
    let client = Client::new(&member);
    let member_id = client.call(get("x")).await.header.unwrap().member_id;
    let alarm = |action: AlarmAction| AlarmRequest {
        action: action.into(),
        member_id,
        alarm: AlarmType::Nospace.into(),
    };
    client.call(alarm(AlarmAction::Activate)).await;
    let status = cluster.status_where("the alarm", |status| status["health"] == "Writes have stopped").await;
    let said = programs::tool()
        .with("ETCDCTL_ENDPOINTS", member.url())
        .showing(credentials)
        .run(&["doctor"])
        .await
        .stdout;
    let [cause, remedy] = ["cause", "remedy"].map(|part| text(&status["problems"][0][part]));
    assert!(cause.contains("NOSPACE") && said.contains(cause) && said.contains(remedy), "{status} {said}");
    let message = format!("{cause}; {remedy}");
    assert!(cluster.kube.kubectl(&["get", "etcd"]).await.contains(&message));
    cluster
        .until("an Event", async || {
            cluster.events("Problem").await.contains(&message).then_some(()).ok_or(())
        })
        .await;
    client.call(alarm(AlarmAction::Deactivate)).await;
    // Any change brings a pass forward.
    cluster.change(json!({"paused": false})).await;
    cluster.status_where("health", |status| status["health"] == "Healthy" && status["reason"] == "").await;
}

async fn renews_certificates(cluster: &Resource<'_>) {
    let certificate = |credentials: &Credentials| std::fs::read(&credentials.certificate).unwrap();
    let old = certificate(&cluster.issued_credentials().await);
    cluster.change(json!({"TLS": {"issued": {"validityHours": 48}}})).await;
    let renewed =
        async || Some(cluster.issued_credentials().await).filter(|new| certificate(new) != old).ok_or(());
    let credentials = cluster.until("a new certificate", renewed).await;
    assert!(!stored(&cluster.endpoint(None, Some(&credentials)).await).await.is_empty());
}

async fn replaces_lost_volumes(cluster: &Resource<'_>) {
    let (kube, members) = (cluster.kube, cluster.settle(3).await);
    println!("wiping the volume of {}", members[0]);
    kube.wipe_claim("default", &members[0]).await;
    kube.kill_container("default", &members[0], "etcd").await;
    let folder = kube.claim_folder("default", &members[0]).await.join("data");
    cluster
        .until("new files", async || folder.join("member/identity").exists().then_some(()).ok_or(()))
        .await;
    kube.kubectl(&["wait", "--for=condition=Ready", "pod", &members[0], "--timeout=40s"]).await;
    assert_eq!(cluster.settle(3).await, members);

    // A local volume goes with its node.
    let node = text(&kube.pod("default", &members[1]).await["spec"]["nodeName"]).to_owned();
    kube.kill_node(&node).await;
    // The operator takes this step only while Kubernetes still holds the pod to be ready.
    let names_it = |message: &String| message.contains(&members[1]);
    cluster
        .until("a withdrawal", async || {
            cluster.events("MemberWithdrawn").await.into_iter().find(names_it).ok_or(())
        })
        .await;
    cluster.until("the Service", async || {
        let slices = "/apis/discovery.k8s.io/v1/endpointslices?labelSelector=kubernetes.io/service-name%3Dstore-client";
        let endpoints = kube.api.get(slices).await["items"][0]["endpoints"].take();
        let ready = list(&endpoints).iter().filter(|it| it["conditions"]["ready"] == true);
        if ready.count() == 2 { Ok(()) } else { Err(endpoints) }
    }).await;
    cluster
        .status_where("a degraded cluster", |status| {
            conditions(status).starts_with(&["Available", "Degraded"])
        })
        .await;
    assert_eq!(cluster.wait_for_reason(&format!("not healthy: {}", members[1])).await["ready"], "2/3");
    cluster
        .until("an Event", async || {
            cluster.events("MemberUnhealthy").await.into_iter().find(names_it).ok_or(())
        })
        .await;
    cluster.change(json!({"lostAfterSeconds": 5})).await;
    let is_replaced = |status: &serde_json::Value| conditions(status) == ["Available", "Accepted"];
    cluster.status_where("a replacement", is_replaced).await;
    cluster.change(json!({"lostAfterSeconds": null})).await;
    kube.revive_node(&node).await;
    cluster.settle_without(3, &members[1..2]).await;
}

async fn recovers_a_lost_quorum(cluster: &Resource<'_>, writer: &Writer, credentials: &Credentials) {
    let (kube, members) = (cluster.kube, cluster.settle(3).await);
    let survivor = cluster.endpoint(Some(&members[0]), Some(credentials)).await;
    let (kept, revision) = (stored(&survivor).await, Client::new(&survivor).revision().await);
    // Paused, so that it cannot heal one before the other is gone.
    cluster.change(json!({"paused": true})).await;
    cluster.status_where("a pause", |status| status["controlPaused"] == true).await;
    for name in &members[1..] {
        kube.api.delete(&format!("{CORE}/pods/{name}")).await;
    }
    cluster
        .until("the loss", async || (cluster.names("pods").await.len() == 1).then_some(()).ok_or(()))
        .await;
    for name in &members[1..] {
        kube.wipe_claim("default", name).await;
    }
    cluster.change(json!({"paused": false, "lostAfterSeconds": 5})).await;
    assert!(!conditions(&cluster.wait_for_reason("set spec.recovery").await).contains(&"Available"));

    cluster.change(json!({"recovery": "Survivor"})).await;
    cluster.until("an Event", async || cluster.events("Recovered").await.pop().ok_or(())).await;
    writer.expect_only(kept);
    cluster.change(json!({"lostAfterSeconds": null})).await;
    assert!(cluster.settle_without(3, &members[1..]).await.contains(&members[0]));
    let old = quorate_proto::etcdserverpb::RangeRequest { revision, ..get("x") };
    let refusal = Client::new(&survivor).try_call(old).await.unwrap_err();
    assert!(refusal.message().contains("compacted"), "{refusal}");
    let aside =
        kube.api.get(&format!("{CORE}/persistentvolumeclaims?labelSelector=quorate/set-aside-from")).await;
    assert_eq!(Vec::from_iter(items(&aside).iter().map(|claim| metadata(claim, "name"))), members[1..]);
}
