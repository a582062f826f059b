//! The chart and the manifests, in a Kubernetes cluster.

use std::{fs, path::Path};

use quorate_harness::{
    Authority, Credentials, Finished, PATIENCE, Process, eventually, eventually_within, patiently,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::path;
use crate::{
    kubernetes::api::{items, metadata},
    node::{Kube, list, text},
    programs,
};

const NAMESPACE: &str = "shop";

/// They share a control plane, which takes as long to start as a cluster does.
#[tokio::test]
async fn the_chart_and_the_examples_form_clusters_that_outlast_a_rollout() {
    let Some(kube) = Kube::start().await else { return };
    // The API server then refuses any pod with more rights than the strictest standard allows.
    let strict = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    kube.api.create("/api/v1/namespaces", json!({"metadata": {"name": NAMESPACE, "labels": strict}})).await;
    kube.api.create("/api/v1/namespaces", json!({"metadata": {"name": "examples"}})).await;
    // Two clusters at a time: more would starve each other on a small machine.
    tokio::join!(resized_chart(&kube), async {
        secured_chart(&kube).await;
        stateful_set(&kube).await;
        sidecar(&kube).await;
        chart_in_a_closed_namespace(&kube).await;
    });
}

/// One cluster, as a client in the test's own namespace sees it.
struct Store<'a> {
    kube: &'a Kube,
    flags: Vec<String>,
}

impl<'a> Store<'a> {
    fn at(kube: &'a Kube, url: &str) -> Self {
        Self { kube, flags: vec![format!("--endpoints={url}")] }
    }

    /// A Service learns of its pods a moment after they change.
    async fn etcdctl(&self, arguments: &[&str]) -> String {
        eventually(&format!("etcdctl {arguments:?}"), async || {
            let logs = self.kube.folder().join(format!("etcdctl-{}", fastrand::u64(..)));
            let mut etcdctl = self.kube.client(programs::etcdctl());
            let finished = Process::spawn(etcdctl.args(&self.flags).args(arguments), &logs).finish().await;
            if finished.status.success() { Ok(finished.stdout) } else { Err(finished.stderr) }
        })
        .await
    }

    async fn wait_for_voters(&self, name: &str, count: usize) {
        let wanted: Vec<_> = (0..count).map(|number| (format!("{name}-{number}"), false)).collect();
        eventually("the voters", async || {
            let listed: Value = self.etcdctl(&["member", "list", "-w=json"]).await.parse().unwrap();
            let members = list(&listed["members"]).iter();
            let mut found: Vec<_> =
                members.map(|it| (text(&it["name"]).into(), it["isLearner"] == true)).collect();
            found.sort();
            if found == wanted { Ok(()) } else { Err(found) }
        })
        .await
    }

    async fn write(&self) {
        self.etcdctl(&["put", "key", "value"]).await;
    }

    async fn assert_written(&self) {
        assert_eq!(self.etcdctl(&["get", "key"]).await, "key\nvalue\n");
    }
}

async fn roll_out(kube: &Kube, namespace: &str, workload: &str) {
    let mut kubectl = kube.client(programs::kubectl());
    kubectl.args(["rollout", "status", "--namespace", namespace, workload]);
    let mut watcher = Process::spawn(&mut kubectl, &kube.folder().join(workload.replace('/', "-")));
    // Up to five pods stop and start, one after another.
    let status =
        eventually_within(3 * PATIENCE, workload, async || watcher.exit_status().ok_or("a rollout")).await;
    assert!(status.success(), "{}", watcher.stderr());
}

/// A finalizer keeps the first pod's successor from being made, and a rollout begins with the last.
async fn roll_out_while_one_is_down(store: &Store<'_>, namespace: &str, name: &str) {
    let (kube, first, workload) = (store.kube, format!("pod/{name}-0"), format!("statefulset/{name}"));
    let kubectl =
        async |arguments: &[&str]| kube.kubectl(&[arguments, &["--namespace", namespace]].concat()).await;
    let set_finalizers = async |finalizers: Value| {
        let patch = json!({"metadata": {"finalizers": finalizers}}).to_string();
        kubectl(&["patch", &first, "--type=merge", "--patch", &patch]).await
    };
    set_finalizers(json!(["test.example/down"])).await;
    kubectl(&["delete", &first, "--wait=false"]).await;
    kubectl(&["wait", &first, "--for=jsonpath={.status.phase}=Succeeded"]).await;
    kubectl(&["rollout", "restart", &workload]).await;
    eventually("the last pod to hold on", async || {
        kube.logs(namespace, &format!("{name}-2")).contains("not stopping until").then_some(()).ok_or(())
    })
    .await;
    store.write().await;
    set_finalizers(Value::Null).await;
    roll_out(kube, namespace, &workload).await;
}

async fn upgrade(kube: &Kube, release: &str, values: &str) -> Finished {
    let mut helm = kube.client(programs::helm());
    helm.args(["upgrade", "--install", release, &path("chart"), "--namespace", NAMESPACE]);
    helm.args(["--reuse-values", "--set", values]);
    Process::spawn(&mut helm, &kube.folder().join(format!("helm-{release}"))).finish().await
}

async fn install(kube: &Kube, release: &str, values: &str) {
    let finished = upgrade(kube, release, values).await;
    assert!(finished.status.success(), "{finished:?}");
    roll_out(kube, NAMESPACE, &format!("statefulset/{release}")).await;
}

async fn uninstall(kube: &Kube, release: &str) {
    let mut helm = kube.client(programs::helm());
    Process::output(helm.args(["uninstall", release, "--namespace", NAMESPACE])).await;
    let selector = format!("--selector=app.kubernetes.io/instance={release}");
    kube.kubectl(&["wait", "--for=delete", "--timeout=1m", "pods", "--namespace", NAMESPACE, &selector])
        .await;
}

/// In the steps of docs/guides/deploying.md.
async fn resized_chart(kube: &Kube) {
    let assert_refused = async |values: &str, reason: &str| {
        let finished = upgrade(kube, "plain", values).await;
        assert!(!finished.status.success() && finished.stderr.contains(reason), "{finished:?}");
    };
    install(kube, "plain", "").await;
    let store = Store::at(kube, "http://plain.shop.svc:2379");
    store.write().await;
    roll_out_while_one_is_down(&store, NAMESPACE, "plain").await;
    assert_refused("size=5", "change size first, with replicas=3").await;
    install(kube, "plain", "size=5,replicas=3").await;
    install(kube, "plain", "replicas=0").await;
    store.wait_for_voters("plain", 5).await;

    install(kube, "plain", "size=3,replicas=5").await;
    assert_refused("size=5", "lower replicas to 3").await;
    assert_refused("replicas=2", "may cost the quorum").await;
    install(kube, "plain", "replicas=0").await;
    store.wait_for_voters("plain", 3).await;
    store.assert_written().await;
}

async fn chart_in_a_closed_namespace(kube: &Kube) {
    kube.api.create("/api/v1/namespaces", json!({"metadata": {"name": "closed"}})).await;
    let policies = "/apis/networking.k8s.io/v1/namespaces/closed/networkpolicies";
    kube.api.create(policies, json!({"metadata": {"name": "deny-all"}, "spec": {"podSelector": {}}})).await;
    let install = async |values: &str| {
        let mut helm = kube.client(programs::helm());
        helm.args([
            "install",
            "store",
            &path("chart"),
            "--namespace=closed",
            "--set=size=1",
            "--set",
            values,
        ]);
        Process::spawn(&mut helm, &kube.folder().join(format!("helm-{}", values.len()))).finish().await
    };
    let refused = install("").await;
    assert!(refused.stderr.contains("deny-all restricts the whole namespace"), "{refused:?}");
    let installed = install("networkPolicyClients[0].podSelector.matchLabels.app=shop").await;
    assert!(installed.status.success(), "{installed:?}");
    let rule = kube.api.get(&format!("{policies}/store")).await["spec"]["ingress"][0].take();
    assert_eq!(rule["ports"], json!([{"port": 2379, "protocol": "TCP"}]));
    assert_eq!(rule["from"], json!([{"podSelector": {"matchLabels": {"app": "shop"}}}]));
}

async fn create_secret(kube: &Kube, name: &str, contents: Value) {
    let secret = json!({"metadata": {"name": name}, "stringData": contents});
    kube.api.create(&format!("/api/v1/namespaces/{NAMESPACE}/secrets"), secret).await;
}

/// Plays an empty bucket for the chart's account, which lets the pods found their cluster. Returns at the first upload.
async fn list_nothing(bucket: TcpListener) {
    const LISTING: &str = "<ListBucketResult></ListBucketResult>";
    loop {
        let mut connection = BufReader::new(bucket.accept().await.unwrap().0);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && connection.read_line(&mut head).await.is_ok_and(|read| read > 0)
        {
        }
        if !head.ends_with("\r\n\r\n") {
            continue;
        }
        assert!(head.contains(" /backups") && head.contains("Credential=shopkeeper/"), "{head}");
        if !head.starts_with("GET") {
            return;
        }
        let answer = format!(
            "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{LISTING}",
            LISTING.len()
        );
        connection.write_all(answer.as_bytes()).await.ok();
    }
}

async fn secured_chart(kube: &Kube) {
    let (clients, peers) = (Authority::new("clients"), Authority::new("peers"));
    for (name, authority, host) in
        [("client", &clients, "safe.shop.svc"), ("peer", &peers, "safe-peers.shop.svc.cluster.local")]
    {
        let issued = authority.issue_for(name, "tests", &[host.into()]);
        let read = |file: &Path| fs::read_to_string(file).unwrap();
        let (certificate, key, authority) =
            (read(&issued.certificate), read(&issued.key), read(&issued.authority));
        let files = json!({"tls.crt": certificate, "tls.key": key, "ca.crt": authority});
        create_secret(kube, name, files).await;
    }
    let account = json!({"AWS_ACCESS_KEY_ID": "shopkeeper", "AWS_SECRET_ACCESS_KEY": "secret"});
    create_secret(kube, "bucket", account).await;
    create_secret(kube, "backup", json!({"key": "k".repeat(32)})).await;
    let bucket = TcpListener::bind((kube.own_address(), 0)).await.unwrap();
    let url = format!("s3://backups/safe?endpoint=http://{}", bucket.local_addr().unwrap());
    let bucket = tokio::spawn(list_nothing(bucket));
    // A greeting must fit in the election timeout, and a debug build is slow at TLS.
    let values = format!(
        "tls.clientSecret=client,tls.peerSecret=peer,spread=required,extraArgs[0]=--election-timeout=2000,\
         backup.url={url},backup.credentialsSecret=bucket,backup.keySecret=backup"
    );
    install(kube, "safe", &values).await;

    let Credentials { authority, certificate, key } = clients.issue("application");
    let mut store = Store::at(kube, "https://safe.shop.svc:2379");
    let files = [("cacert", authority), ("cert", certificate), ("key", key)];
    store.flags.extend(files.map(|(flag, file)| format!("--{flag}={}", file.display())));
    store.write().await;
    store.wait_for_voters("safe", 3).await;
    assert_eq!(store.etcdctl(&["member", "list"]).await.matches("https://").count(), 6);

    // The `s3` tests take it from here.
    patiently("a backup", bucket).await.unwrap();

    // The volumes outlast the release, and two of them are enough.
    uninstall(kube, "safe").await;
    kube.wipe_claim(NAMESPACE, "data-safe-0").await;
    install(kube, "safe", &values).await;
    store.wait_for_voters("safe", 3).await;
    store.assert_written().await;
    uninstall(kube, "safe").await;
}

async fn apply_example(kube: &Kube, file: &str, workload: &str) {
    kube.kubectl(&["apply", "--namespace=examples", "-f", &path(&format!("examples/{file}"))]).await;
    roll_out(kube, "examples", workload).await;
}

async fn stateful_set(kube: &Kube) {
    apply_example(kube, "statefulset.yaml", "statefulset/store").await;
    let store = Store::at(kube, "http://store.examples.svc:2379");
    store.write().await;
    roll_out_while_one_is_down(&store, "examples", "store").await;
    kube.delete_pods(&["--namespace=examples", "--selector=app=store"]).await;
    store.wait_for_voters("store", 3).await;
    store.assert_written().await;
    kube.kubectl(&["delete", "--namespace=examples", "statefulset/store"]).await;
}

async fn app_pods(kube: &Kube) -> Vec<String> {
    let pods = kube.api.get("/api/v1/namespaces/examples/pods?labelSelector=app%3Dapp").await;
    let staying = items(&pods).iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    staying.map(|pod| metadata(pod, "name")).collect()
}

async fn sidecar(kube: &Kube) {
    apply_example(kube, "sidecar.yaml", "deployment/app").await;
    let mut signers = Vec::new();
    for is_restart in [false, true] {
        if is_restart {
            kube.kubectl(&["rollout", "restart", "--namespace=examples", "deployment/app"]).await;
            roll_out(kube, "examples", "deployment/app").await;
        }
        let pods = app_pods(kube).await;
        signers.extend(pods.iter().map(|pod| format!("/replicas/{pod}")));
        for pod in &pods {
            eventually("each app to list all that there have been", async || {
                let log = kube.logs("examples", pod);
                signers.iter().find(|key| !log.contains(*key)).map_or(Ok(()), Err)
            })
            .await;
        }
    }
    assert_eq!(signers.len(), 6);
}
