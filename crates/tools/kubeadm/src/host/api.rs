//! Calls to the API server.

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
pub(crate) const SYSTEM: &str = "/api/v1/namespaces/kube-system";

pub(crate) struct Api(Client);

impl Api {
    /// Makes a client, without calling the API server.
    pub(crate) async fn new(kubeconfig: &Path) -> Result<Self> {
        Self::at(kubeconfig, None).await
    }

    /// `server` takes the place of the file's own URL.
    pub(crate) async fn at(kubeconfig: &Path, server: Option<&str>) -> Result<Self> {
        let action = format!("use the kubeconfig {kubeconfig:?}");
        let file = Kubeconfig::read_from(kubeconfig).cannot(&action)?;
        let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await.cannot(&action)?;
        if let Some(server) = server {
            (config.cluster_url, config.tls_server_name) =
                (server.parse().cannot(&format!("call {server}"))?, None);
        }
        quorate_kube_client::client(config).map(Self).cannot(&action)
    }

    pub(crate) async fn configuration(&self) -> Result<Configuration> {
        match self.config_map("kubeadm-config").await? {
            Some(config_map) => Configuration::parse(config_map),
            None => {
                refuse("kube-system has no ConfigMap kubeadm-config; run `kubeadm init phase upload-config`")
            }
        }
    }

    /// Fails if the ConfigMap has changed since it was read.
    pub(crate) async fn replace_configuration(&self, config_map: &Value) -> Result<()> {
        let answer = self.send("PUT", &format!("{SYSTEM}/configmaps/kubeadm-config"), config_map).await?;
        answer.map(drop).map_or_else(|| refuse("the ConfigMap kubeadm-config has been deleted"), Ok)
    }

    /// The node and the client URL of each etcd pod.
    pub(crate) async fn etcd_pods(&self) -> Result<Vec<(String, String)>> {
        let pods = self.list(&format!("{SYSTEM}/pods?labelSelector=component%3Detcd")).await?;
        let describe = |pod: &Value| {
            (text(&pod["spec"]["nodeName"]).into(), text(&pod["metadata"]["annotations"][CLIENT_URL]).into())
        };
        Ok(pods.iter().map(describe).collect())
    }

    pub(crate) async fn mirror(&self, pod: &str, node: &str) -> Result<Option<Value>> {
        self.get(&format!("{SYSTEM}/pods/{pod}-{node}")).await
    }

    /// In kube-system.
    pub(crate) async fn config_map(&self, name: &str) -> Result<Option<Value>> {
        self.get(&format!("{SYSTEM}/configmaps/{name}")).await
    }

    /// The address and port of the API server that answers.
    pub(crate) async fn own_address(&self) -> Result<String> {
        let versions = self.get("/api").await?.unwrap_or_default();
        Ok(text(&versions["serverAddressByClientCIDRs"][0]["serverAddress"]).into())
    }

    pub(crate) async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(list(&self.get(path).await?.unwrap_or_default()["items"]).to_vec())
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Option<Value>> {
        let answer = self.send("GET", path, &Value::Null).await?;
        answer.map(|text| serde_json::from_str(&text).cannot("read the API server's answer")).transpose()
    }

    /// `None` where there is no such object. A patch is a merge patch.
    pub(crate) async fn send(&self, method: &str, path: &str, body: &Value) -> Result<Option<String>> {
        let action = "call the API server";
        let form = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let request =
            http::Request::builder().method(method).header("content-type", form).uri(path).body(body);
        match timeout(TIME_LIMIT, self.0.request_text(request.cannot(action)?)).await.cannot(action)? {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(kube::Error::Api(status)) => Err(status.message).cannot(action),
            Err(error) => {
                let innermost =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last();
                Err(innermost.unwrap_or(&error)).cannot(action)
            }
            Ok(answer) => Ok(Some(answer)),
        }
    }
}
