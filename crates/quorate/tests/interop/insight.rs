//! Which member a kubectl command has reached, where each of three API servers has its own.

use std::process::Command;

use futures_util::future::join_all;
use quorate_harness::{ApiServer, Authority, Process, eventually};
use quorate_proto::etcdserverpb::MoveLeaderRequest;
use serde_json::json;

use crate::{
    collector::{Collector, has},
    kubernetes::kubeconfig,
    programs::{self, plan},
};

#[tokio::test]
async fn history_and_trace_name_the_member_and_the_leader_of_each_kubectl_command() {
    let authority = Authority::new("store");
    // Three API servers that start at once leave a small machine little time for heartbeats.
    let mut cluster =
        plan(programs::quorate(), 3).flag("election-timeout", 3000).https(&authority.issue("test")).lay_out();
    cluster.certify(&authority);
    let (collector, tracing) = (Collector::start().await, cluster.folder().join("tracing.json"));
    let config = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "TracingConfiguration",
        "endpoint": collector.address, "samplingRatePerMillion": 1_000_000,
    });
    std::fs::write(&tracing, config.to_string()).unwrap();
    cluster[0].set_flag("enable-distributed-tracing", true);
    cluster[0].set_flag("distributed-tracing-address", &collector.address);
    cluster.start_all().await;
    let start = async |at: usize| {
        let (name, mut command) = (format!("api-{at}"), Command::new(programs::kubernetes("kube-apiserver")));
        command.args((at == 0).then(|| format!("--tracing-config-file={}", tracing.display())));
        let logs = cluster.folder().join(&name);
        ApiServer::start(&mut command, &logs, &[cluster[at].endpoint.url()], &authority.issue(&name)).await
    };
    let servers = join_all((0..3).map(start)).await;
    let tool = programs::tool()
        .with("ETCDCTL_ENDPOINTS", cluster[0].endpoint.url())
        .showing(&authority.issue("admin"));
    let trace = tool.trace(&["--prefix", "/registry/configmaps/kube-system/made-"]).await;

    for round in 0..2 {
        let leader = cluster.leader().await;
        for (at, server) in servers.iter().enumerate() {
            let (name, config) = (format!("made-{round}-{at}"), cluster.folder().join("kubeconfig"));
            kubeconfig::write_for_admin(&config, &server.endpoint, &server.admin);
            let mut kubectl = Command::new(programs::kubectl());
            kubectl.env("KUBECONFIG", config).env("HOME", cluster.folder());
            Process::output(kubectl.args(["-n", "kube-system", "create", "configmap", &name])).await;

            let key = format!("/registry/configmaps/kube-system/{name}");
            let (history, traced) = (tool.json(&["history", &key]).await, trace.find("Txn", &key).await);
            let wanted =
                json!([cluster[at].name, cluster[leader].name, format!("api-{at}"), traced["revision"]]);
            for row in [&history[0], &traced] {
                assert_eq!(
                    json!([row["member"], row["leader"], row["certificate"], row["revision"]]),
                    wanted
                );
            }
            assert_eq!(traced["route"], if at == leader { "local" } else { "forwarded" });
        }
        let target_id = cluster[(leader + 1) % 3].id().await;
        cluster[leader].client().call(MoveLeaderRequest { target_id }).await;
    }
    let key = "/registry/configmaps/kube-system/made-1-0";
    let ours =
        eventually("a span", async || collector.find(|span| has(span, "quorate.key", key)).ok_or(())).await;
    assert!(
        ours.name == "etcdserverpb.KV/Txn" && has(&ours, "service.instance.id", &cluster[0].name),
        "{ours:?}"
    );
    let theirs = eventually("its parent", async || {
        collector.find(|span| span.span_id == ours.parent_span_id).ok_or(())
    })
    .await;
    assert!(has(&theirs, "service.name", "apiserver") && theirs.trace_id == ours.trace_id, "{theirs:?}");
    assert!((theirs.start_unix_ns..theirs.end_unix_ns).contains(&ours.start_unix_ns));
    let wait = eventually("its child", async || {
        collector.find(|span| span.parent_span_id == ours.span_id).ok_or(())
    })
    .await;
    assert!(
        wait.name == "quorum"
            && ours.start_unix_ns <= wait.start_unix_ns
            && wait.start_unix_ns < wait.end_unix_ns
    );

    let (status, top) = (tool.json(&["status"]).await, tool.json(&["top", "--seconds=1"]).await);
    let servers = status["clients"].as_array().unwrap().iter().filter_map(|it| {
        Some((it["certificate"].as_str()?.strip_prefix("api-")?.parse::<usize>().ok()?, &it["member"]))
    });
    assert_eq!(servers.filter(|(at, member)| **member == cluster[*at].name).count(), 3, "{status}");
    assert!(top["largest"].as_array().unwrap().iter().any(|it| it["group"] == "clusterroles"), "{top}");
}
