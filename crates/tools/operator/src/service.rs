//! `--discover=kubernetes:`: the pods of a Service, and the record of the cluster that they have founded.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Error,
    api::{self, Kind, Namespace, items, text},
    error::invalid,
};

const FORMAT: &str = "1";
/// How long a list of addresses is reused. A replica that waits asks far more often than the API server should hear
/// from it.
const LIST_LIFE: Duration = Duration::from_secs(1);

type Slices = Result<Vec<Value>, Error>;

pub struct Service {
    api: Namespace,
    name: String,
    listed: Mutex<Option<(Instant, Slices)>>,
}

impl Service {
    /// `name` is `SERVICE`, in the pod's own namespace, or `SERVICE.NAMESPACE`. It calls nobody yet.
    pub async fn new(name: &str) -> Result<Self, Error> {
        let client = api::connect().await?;
        let (name, namespace) = name.split_once('.').unwrap_or((name, client.default_namespace()));
        let (name, namespace) = (name.to_owned(), namespace.to_owned());
        Ok(Self { api: Namespace { client, name: namespace }, name, listed: Mutex::default() })
    }

    /// The addresses of all the Service's pods, ready or not.
    pub async fn addresses(&self) -> Result<Vec<IpAddr>, Error> {
        let slices = self.slices().await?;
        let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
        Ok(endpoints.filter_map(|endpoint| text(&endpoint["addresses"][0]).parse().ok()).collect())
    }

    /// The name of the ConfigMap that records the founding.
    pub fn record_name(&self) -> String {
        format!("{}-founding", self.name)
    }

    /// Records `offer` unless a cluster is recorded, and returns the id of the one that is recorded then.
    pub async fn settle_founding(&self, offer: Option<u64>) -> Result<Option<u64>, Error> {
        loop {
            let record = match (self.api.get(Kind::CONFIG_MAP, &self.record_name()).await?, offer) {
                (Some(record), _) => record,
                (None, None) => return Ok(None),
                (None, Some(id)) => match self.api.create(Kind::CONFIG_MAP, self.record(id).await?).await {
                    Err(error) if error.code() == Some(409) => continue,
                    created => created?,
                },
            };
            let id = u64::from_str_radix(text(&record["data"]["cluster"]), 16);
            return match id {
                Ok(id) if record["data"]["format"] == FORMAT => Ok(Some(id)),
                _ => invalid(
                    "it is no founding record that this version can read; upgrade, or rename the Service",
                ),
            };
        }
    }

    /// The Service owns the record, so that deleting an application and installing it anew founds a new cluster.
    async fn record(&self, cluster_id: u64) -> Result<Value, Error> {
        let slices = self.slices().await?;
        let mut owners = slices.iter().flat_map(|slice| items(&slice["metadata"]["ownerReferences"]));
        let Some(service) = owners.find(|owner| owner["kind"] == Kind::SERVICE.name) else {
            return invalid(format!("there is no Service {:?} with a selector; create it", self.name));
        };
        let service = json!({"apiVersion": "v1", "kind": service["kind"], "name": service["name"], "uid": service["uid"]});
        Ok(json!({
            "metadata": {"name": self.record_name(), "ownerReferences": [service]},
            "immutable": true,
            "data": {"format": FORMAT, "cluster": format!("{cluster_id:x}")},
        }))
    }

    async fn slices(&self) -> Slices {
        if let Some((_, slices)) = self.listed.lock().as_ref().filter(|(at, _)| at.elapsed() < LIST_LIFE) {
            return slices.clone();
        }
        let slices = self.api.list(Kind::SLICE, &format!("kubernetes.io/service-name={}", self.name)).await;
        *self.listed.lock() = Some((Instant::now(), slices.clone()));
        slices
    }
}
