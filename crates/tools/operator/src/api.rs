//! The Kubernetes API, with objects as JSON: what users write into a pod's spec passes through whole, whatever
//! their version.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, SecondsFormat, Utc};
use kube::{
    Client,
    api::{ApiResource, GroupVersionKind},
};
use serde_json::{Value, json};

use crate::Error;

const TIME_LIMIT: Duration = Duration::from_secs(15);
const JSON: &str = "application/json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    pub(crate) group: &'static str,
    pub(crate) version: &'static str,
    pub(crate) name: &'static str,
    pub(crate) plural: &'static str,
}

/// Not a `const fn`: matching on such a constant in async code sends the optimising compiler into a cycle.
macro_rules! kind {
    ($group:literal, $version:literal, $name:literal, $plural:literal) => {
        Kind { group: $group, version: $version, name: $name, plural: $plural }
    };
}

impl Kind {
    pub(crate) const POD: Self = kind!("", "v1", "Pod", "pods");
    pub(crate) const CLAIM: Self = kind!("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims");
    pub(crate) const SERVICE: Self = kind!("", "v1", "Service", "services");
    pub(crate) const CONFIG_MAP: Self = kind!("", "v1", "ConfigMap", "configmaps");
    pub(crate) const SECRET: Self = kind!("", "v1", "Secret", "secrets");
    pub(crate) const EVENT: Self = kind!("", "v1", "Event", "events");
    pub(crate) const BUDGET: Self = kind!("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets");
    pub(crate) const NETWORK_POLICY: Self =
        kind!("networking.k8s.io", "v1", "NetworkPolicy", "networkpolicies");
    pub(crate) const LEASE: Self = kind!("coordination.k8s.io", "v1", "Lease", "leases");
    pub(crate) const SLICE: Self = kind!("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices");
    pub(crate) const ETCD_CLUSTER: Self =
        kind!("etcd.database.coreos.com", "v1beta2", "EtcdCluster", "etcdclusters");
    pub(crate) const ETCD_BACKUP: Self =
        kind!("etcd.database.coreos.com", "v1beta2", "EtcdBackup", "etcdbackups");
    pub(crate) const ETCD_RESTORE: Self =
        kind!("etcd.database.coreos.com", "v1beta2", "EtcdRestore", "etcdrestores");
    /// The older name of [`Kind::ETCD_CLUSTER`].
    pub(crate) const CLUSTER: Self = kind!("etcd.coreos.com", "v1beta1", "Cluster", "clusters");
    pub(crate) const CLUSTERS: [Self; 2] = [Self::ETCD_CLUSTER, Self::CLUSTER];
    pub(crate) const CUSTOM: [Self; 4] =
        [Self::ETCD_CLUSTER, Self::CLUSTER, Self::ETCD_BACKUP, Self::ETCD_RESTORE];

    pub(crate) fn resource(self) -> ApiResource {
        let kind = GroupVersionKind::gvk(self.group, self.version, self.name);
        ApiResource::from_gvk_with_plural(&kind, self.plural)
    }

    pub(crate) fn api_version(self) -> String {
        self.resource().api_version
    }
}

/// Makes a client from `KUBECONFIG`, or else from the pod's service account.
pub(crate) async fn connect() -> Result<Client, Error> {
    let config = kube::Config::infer().await.map_err(Into::into);
    config.and_then(quorate_kube_client::client).map_err(|error| {
        Error::Invalid(format!("{error}; run this in a pod with a service account, or set KUBECONFIG"))
    })
}

/// The API server, for the objects of one namespace.
#[derive(Clone)]
pub(crate) struct Namespace {
    pub(crate) client: Client,
    pub(crate) name: String,
}

impl Namespace {
    pub(crate) async fn get(&self, kind: Kind, name: &str) -> Result<Option<Value>, Error> {
        if_found(self.send("GET", kind, &named(name)?, JSON, None).await)
    }

    /// `labels` is a selector, of names and values that are valid as labels.
    pub(crate) async fn list(&self, kind: Kind, labels: &str) -> Result<Vec<Value>, Error> {
        let query = format!("?labelSelector={}", labels.replace('=', "%3D"));
        match self.send("GET", kind, &query, JSON, None).await?["items"].take() {
            Value::Array(items) => Ok(items),
            _ => Ok(Vec::new()),
        }
    }

    pub(crate) async fn create(&self, kind: Kind, object: Value) -> Result<Value, Error> {
        self.send("POST", kind, "", JSON, Some(typed(kind, object))).await
    }

    /// A dry run: the API server checks and admits the object, but does not store it.
    pub(crate) async fn rehearse(&self, kind: Kind, object: Value) -> Result<Value, Error> {
        self.send("POST", kind, "?dryRun=All&fieldValidation=Strict", JSON, Some(typed(kind, object))).await
    }

    /// Creates the object if it has no `resourceVersion`. Otherwise replaces that version, and fails if there is a
    /// newer one.
    pub(crate) async fn put(&self, kind: Kind, object: Value) -> Result<Value, Error> {
        if object["metadata"]["resourceVersion"].is_null() {
            return self.create(kind, object).await;
        }
        self.send("PUT", kind, &named(name_of(&object))?, JSON, Some(typed(kind, object))).await
    }

    pub(crate) async fn put_status(&self, kind: Kind, object: Value) -> Result<Value, Error> {
        let path = format!("{}/status", named(name_of(&object))?);
        self.send("PUT", kind, &path, JSON, Some(typed(kind, object))).await
    }

    /// A server-side apply, which leaves alone the fields that only others have set.
    pub(crate) async fn apply(&self, kind: Kind, object: Value) -> Result<Value, Error> {
        let path = format!("{}?fieldManager=quorate&force=true", named(name_of(&object))?);
        self.send("PATCH", kind, &path, "application/apply-patch+yaml", Some(typed(kind, object))).await
    }

    pub(crate) async fn patch_metadata(&self, kind: Kind, name: &str, metadata: Value) -> Result<(), Error> {
        let patch = Some(json!({"metadata": metadata}));
        self.send("PATCH", kind, &named(name)?, "application/merge-patch+json", patch).await.map(drop)
    }

    /// Takes a pod out of its Services, as Kubernetes does most of a minute after the pod's node has died. A kubelet that
    /// lives soon writes its own view again, so a mistake mends itself, even with no operator running.
    pub(crate) async fn mark_unready(&self, pod: &Value, reason: &str) -> Result<(), Error> {
        let condition =
            json!({"type": "Ready", "status": "False", "reason": reason, "lastTransitionTime": now()});
        let patch =
            json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": {"conditions": [condition]}});
        let path = format!("{}/status", named(name_of(pod))?);
        if_found(
            self.send("PATCH", Kind::POD, &path, "application/strategic-merge-patch+json", Some(patch)).await,
        )
        .map(drop)
    }

    /// Deletes the object with this uid, and never a later one of the same name.
    pub(crate) async fn delete(&self, kind: Kind, object: &Value) -> Result<(), Error> {
        if_found(self.send("DELETE", kind, &named(name_of(object))?, JSON, Some(only(object))).await)
            .map(drop)
    }

    /// Deletes a pod without waiting for its node to confirm, so its process may go on running there.
    pub(crate) async fn forget_pod(&self, pod: &Value) -> Result<(), Error> {
        let mut options = only(pod);
        options["gracePeriodSeconds"] = 0.into();
        if_found(self.send("DELETE", Kind::POD, &named(name_of(pod))?, JSON, Some(options)).await).map(drop)
    }

    /// As [`Namespace::delete`], unless a disruption budget forbids it.
    pub(crate) async fn evict(&self, pod: &Value) -> Result<(), Error> {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}, "deleteOptions": only(pod),
        });
        let path = format!("{}/eviction", named(name_of(pod))?);
        if_found(self.send("POST", Kind::POD, &path, JSON, Some(eviction)).await).map(drop)
    }

    /// The values of `keys` in the Secret `name`. It is an error if the Secret or any key is missing.
    pub(crate) async fn secret<const N: usize>(
        &self,
        name: &str,
        keys: [&str; N],
    ) -> Result<[String; N], Error> {
        let Some(secret) = self.get(Kind::SECRET, name).await? else {
            return Err(Error::Invalid(format!(
                "there is no Secret {name:?}; create it, or correct its name"
            )));
        };
        let mut values = secret_values(&secret);
        match keys.iter().find(|key| !values.contains_key(**key)) {
            Some(key) => {
                let needed = keys.join(", ");
                Err(Error::Invalid(format!("the Secret {name:?} lacks {key:?}; it needs {needed}")))
            }
            None => Ok(keys.map(|key| values.remove(key).unwrap_or_default())),
        }
    }

    async fn send(
        &self,
        method: &str,
        kind: Kind,
        rest: &str,
        content_type: &str,
        body: Option<Value>,
    ) -> Result<Value, Error> {
        let doing = format!("ask the API server about {}", kind.plural);
        let root = if kind.group.is_empty() { "api" } else { "apis" };
        let path = format!("/{root}/{}/namespaces/{}/{}{rest}", kind.api_version(), self.name, kind.plural);
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let request = request.body(body).map_err(|error| Error::failed(&doing, error))?;
        match tokio::time::timeout(TIME_LIMIT, self.client.request(request)).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => {
                Err(Error::Refused { code: status.code, message: status.message })
            }
            Ok(Err(error)) => Err(Error::failed(&doing, error)),
            Err(late) => Err(Error::failed(&doing, late)),
        }
    }
}

/// Names come from users' specs, and must not reach into another path.
fn named(name: &str) -> Result<String, Error> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    match is_plain && name.starts_with(char::is_alphanumeric) {
        true => Ok(format!("/{name}")),
        false => Err(Error::Invalid(format!("{name:?} is not the name of an object; correct it"))),
    }
}

fn typed(kind: Kind, mut object: Value) -> Value {
    (object["apiVersion"], object["kind"]) = (kind.api_version().into(), kind.name.into());
    object
}

fn only(object: &Value) -> Value {
    json!({"preconditions": {"uid": object["metadata"]["uid"]}})
}

fn if_found(answer: Result<Value, Error>) -> Result<Option<Value>, Error> {
    match answer {
        Err(error) if error.code() == Some(404) => Ok(None),
        answer => answer.map(Some),
    }
}

pub(crate) fn secret_values(secret: &Value) -> BTreeMap<String, String> {
    let decode = |value: &Value| BASE64_STANDARD.decode(text(value)).unwrap_or_default();
    let entries = secret["data"].as_object().into_iter().flatten();
    entries.map(|(key, value)| (key.clone(), String::from_utf8_lossy(&decode(value)).into_owned())).collect()
}

/// Empty where it is absent.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty where it is absent.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub(crate) fn time(value: &Value) -> Option<DateTime<Utc>> {
    DateTime::parse_from_rfc3339(text(value)).ok().map(Into::into)
}

pub(crate) fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// A short hash that is the same for equal objects, in whatever order their fields are.
pub(crate) fn digest(object: &Value) -> String {
    let mut sorted = object.clone();
    sorted.sort_all_objects();
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, sorted.to_string().as_bytes());
    hash.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
