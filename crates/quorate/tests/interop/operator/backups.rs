//! `EtcdBackup`, `EtcdRestore` and `continuousBackup`, with a real S3 server and the user's own certificates.

use std::fs;

use quorate_harness::{Authority, Client, Credentials, Endpoint, eventually};
use serde_json::{Value, json};

use super::{create_secret, install, resource::Resource, writer::Writer};
use crate::{
    kubernetes::api::items,
    node::{Kube, text},
    programs,
    seaweed::Seaweed,
};

/// Returns the client's.
async fn create_certificates(kube: &Kube, authority: &Authority) -> Credentials {
    let hosts = ["*.store.default.svc", "store-client.default.svc", "127.0.0.1"].map(String::from);
    for name in ["peer", "server", "etcd-client"] {
        let Credentials { authority, certificate, key } = authority.issue_for(name, "tests", &hosts);
        let files = [("-ca.crt", authority), (".crt", certificate), (".key", key)];
        let files =
            files.map(|(ending, path)| (format!("{name}{ending}"), fs::read_to_string(path).unwrap()));
        create_secret(kube, name, Value::from_iter(files)).await;
    }
    authority.issue("writer")
}

async fn is_confined_and_observable(kube: &Kube) {
    let account = "--as=system:serviceaccount:quorate-system:quorate-operator";
    for (namespace, answer) in [("default", "yes\n"), ("kube-system", "no\n"), ("quorate-system", "no\n")] {
        let asked =
            kube.try_kubectl(&["auth", "can-i", "get", "secrets", account, "--namespace", namespace]).await;
        assert_eq!(asked.stdout, answer, "{namespace}");
    }
    kube.kubectl(&["rollout", "status", "--namespace=quorate-system", "deployment/quorate-operator"]).await;
    let mut metrics = String::new();
    for pod in items(&kube.api.get("/api/v1/namespaces/quorate-system/pods").await) {
        let port = kube.forward(&format!("{}:8080", text(&pod["status"]["podIP"]))).await;
        metrics += &Endpoint::plain(port).get("/metrics").await.body;
    }
    assert_eq!(
        metrics.matches(r#"quorate_operator_leading{lease_namespace="default"} 1"#).count(),
        1,
        "{metrics}"
    );
    assert!(metrics.contains(r#"_count{kind="EtcdCluster",outcome="finished"}"#), "{metrics}");
    eventually("the budget to allow one eviction", async || {
        let path = "/apis/policy/v1/namespaces/quorate-system/poddisruptionbudgets/quorate-operator";
        let status = kube.api.get(path).await["status"].take();
        if status["disruptionsAllowed"] == 1 { Ok(()) } else { Err(status) }
    })
    .await;
}

#[tokio::test]
async fn a_cluster_is_backed_up_and_restored_under_writes() {
    let Some(kube) = Kube::start().await else { return };
    let (mut seaweed, authority) = (Seaweed::lay_out(), Authority::new("users"));
    seaweed.start();
    install(&kube, true, &["--watch-namespace=default,kube-public"]).await;
    let endpoint = format!("http://{}", kube.expose(seaweed.port()).await);
    let profile = "[default]\naws_access_key_id = access\naws_secret_access_key = secret\n";
    create_secret(&kube, "aws", json!({"credentials": profile, "config": "[default]\nregion = us-east-1\n"}))
        .await;
    let variables = json!({"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "access", "AWS_SECRET_ACCESS_KEY": "secret"});
    create_secret(&kube, "variables", variables).await;
    let credentials = create_certificates(&kube, &authority).await;
    seaweed.make_bucket().await;

    let tls =
        json!({"member": {"peerSecret": "peer", "serverSecret": "server"}, "operatorSecret": "etcd-client"});
    let continuous = json!({"url": "s3://backups/continuous", "secret": "variables"});
    let spec = json!({"size": 3, "version": "3.4.0", "TLS": {"static": tls}, "continuousBackup": continuous});
    let cluster = Resource::apply(&kube, "EtcdCluster", "store", spec).await;
    let members = cluster.settle(3).await;
    is_confined_and_observable(&kube).await;
    let service = cluster.endpoint(None, Some(&credentials)).await;
    let (writer, client) = (Writer::to(service.clone()), || Client::new(&service));
    let s3 =
        |path: &str| json!({"path": path, "awsSecret": "aws", "endpoint": endpoint, "forcePathStyle": true});
    let restore = async |name, path| {
        let spec = json!({"etcdCluster": {"name": "store"}, "backupStorageType": "S3", "s3": s3(path)});
        Resource::apply(&kube, "EtcdRestore", name, spec).await
    };
    let story = async {
        let saved = writer.check().await;
        let spec = json!({
            "etcdEndpoints": ["https://store-client.default.svc:2379"], "clientTLSSecret": "etcd-client",
            "storageType": "S3", "s3": s3("backups/one.db"),
        });
        let backup = Resource::apply(&kube, "EtcdBackup", "one", spec).await;
        let status = backup.status_where("success", |status| status["succeeded"] == true).await;
        let later = client().put("later", "x").await;
        assert!((2..later).contains(&status["etcdRevision"].as_i64().unwrap()), "{status}");

        let mistaken = restore("mistaken", "backups/none.db").await;
        mistaken.wait_for_reason("none.db").await;
        mistaken.delete().await;
        assert_eq!(cluster.settle(3).await, members);
        writer.check().await;

        restore("store", "backups/one.db")
            .await
            .status_where("success", |status| status["succeeded"] == true)
            .await;
        writer.expect_only(saved);
        let restored = cluster.settle_without(3, &members).await;
        let kept = writer.check().await;
        assert_eq!(client().value("later").await, None);
        assert!(client().revision().await > later + 1_000_000);

        println!("losing all members, which have no volumes");
        let revision = client().put("shipped", "x").await;
        let tool = programs::tool().with("ETCDCTL_ENDPOINTS", service.url()).showing(&credentials);
        tool.wait_for_copy("backup", revision).await;
        kube.delete_pods(&["-l", "etcd_cluster=store"]).await;
        writer.expect_only(kept);
        cluster.change(json!({"recovery": "SurvivorOrBackup", "lostAfterSeconds": 5})).await;
        cluster.settle_without(3, &restored).await;
        writer.check().await;
        assert_eq!(client().value("shipped").await.as_deref(), Some("x"));
    };
    writer.during(story).await;
}
