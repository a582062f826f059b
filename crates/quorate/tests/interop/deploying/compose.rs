//! Compose reads its example, and the commands that it finds there run without Docker.

use std::process::Command;

use quorate_harness::{Process, READY_LINE};
use serde_json::{Value, json};

use super::path;
use crate::{
    node::{list, text},
    pods::{PodNetwork, SERVICE},
    programs,
};

#[tokio::test]
async fn its_services_form_a_cluster() {
    let (mut compose, home) = (Command::new(programs::compose()), tempfile::tempdir().unwrap());
    compose.env_clear().env("HOME", home.path());
    compose.args(["--file", &path("examples/compose.yaml"), "config", "--format=json"]);
    let project: Value = serde_json::from_str(&Process::output(&mut compose).await).unwrap();

    let (mut network, mut pods) = (PodNetwork::start().await, Vec::new());
    for service in project["services"].as_object().unwrap().values() {
        assert_eq!(service["networks"]["default"]["aliases"], json!(["store"]));
        let discover = format!("--discover=dns:{SERVICE}");
        let words = list(&service["command"]).iter().map(text);
        let words: Vec<_> =
            words.map(|it| if it == "--discover=dns:store" { &discover } else { it }).collect();
        let mut pod = network.add_pod(Some(text(&service["hostname"]))).await;
        pod.run_quorate(words.strip_prefix(&["quorate"]).unwrap());
        pods.push(pod);
    }
    for pod in &mut pods {
        pod.process().wait_for(READY_LINE).await;
    }
    let endpoints = format!("--endpoints={SERVICE}:2379");
    pods[0].sidecar().run(programs::etcdctl(), &[&endpoints, "put", "key", "value"]).await.unwrap();
    for pod in &pods {
        assert_eq!(pod.sidecar().run(programs::etcdctl(), &["get", "key"]).await.unwrap(), "key\nvalue\n");
    }
}
