//! The few calls to the API server, all in kube-system.

use std::{path::Path, time::Duration};

use kube::{Client, Config, config::Kubeconfig};
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    error::{Context, Result, refuse},
    plan::{
        Configuration,
        manifest::CLIENT_URL,
        yaml::{list, text},
    },
};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const CONFIGURATION: &str = "configmaps/kubeadm-config";

pub(super) struct Api(Client);

impl Api {
    /// Makes a client, without calling the API server.
    pub(super) async fn new(kubeconfig: &Path) -> Result<Self> {
        quorate_net::install_cryptography();
        let action = format!("use --kubeconfig={kubeconfig:?}");
        let file = Kubeconfig::read_from(kubeconfig).cannot(&action)?;
        let config = Config::from_custom_kubeconfig(file, &Default::default()).await.cannot(&action)?;
        Client::try_from(config).map(Self).cannot(&action)
    }

    pub(super) async fn configuration(&self) -> Result<Configuration> {
        match self.send("GET", CONFIGURATION, Vec::new()).await? {
            Some(config_map) => Configuration::parse(config_map),
            None => {
                refuse("kube-system has no ConfigMap kubeadm-config; run `kubeadm init phase upload-config`")
            }
        }
    }

    /// Fails if the ConfigMap has changed since it was read.
    pub(super) async fn replace_configuration(&self, config_map: &Value) -> Result<()> {
        let answer = self.send("PUT", CONFIGURATION, config_map.to_string().into()).await?;
        answer.map(drop).map_or_else(|| refuse("the ConfigMap kubeadm-config has been deleted"), Ok)
    }

    /// The node and the client URL of each etcd pod.
    pub(super) async fn etcd_pods(&self) -> Result<Vec<(String, String)>> {
        let pods =
            self.send("GET", "pods?labelSelector=component%3Detcd", Vec::new()).await?.unwrap_or_default();
        let describe = |pod: &Value| {
            (text(&pod["spec"]["nodeName"]).into(), text(&pod["metadata"]["annotations"][CLIENT_URL]).into())
        };
        Ok(list(&pods["items"]).iter().map(describe).collect())
    }

    pub(super) async fn mirror(&self, pod: &str, node: &str) -> Result<Option<Value>> {
        self.send("GET", &format!("pods/{pod}-{node}"), Vec::new()).await
    }

    async fn send(&self, method: &str, path: &str, body: Vec<u8>) -> Result<Option<Value>> {
        let action = "call the API server";
        let request = http::Request::builder().method(method).header("content-type", "application/json");
        let request =
            request.uri(format!("/api/v1/namespaces/kube-system/{path}")).body(body).cannot(action)?;
        match timeout(TIME_LIMIT, self.0.request(request)).await.cannot(action)? {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(kube::Error::Api(status)) => Err(status.message).cannot(action),
            answer => answer.cannot(action),
        }
    }
}
