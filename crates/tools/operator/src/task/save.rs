//! Copying one snapshot of a quorate or etcd cluster to a store.

use std::{fs, time::Duration};

use chrono::Utc;
use futures_util::future::join_all;
use object_store::{ObjectStoreExt, path::Path};
use quorate_buckets::Upload;
use quorate_client::{Access, Login, Member};
use quorate_net::{ClientFiles, Dialer, Endpoint};
use quorate_proto::etcdserverpb::{SnapshotRequest, StatusRequest, StatusResponse};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;

use super::store::Store;
use crate::{
    Error,
    api::Namespace,
    error::invalid,
    pod::{mount, secret_volume},
};

/// The certificate, its key and the CA.
pub(crate) const CLIENT_KEYS: [&str; 3] = ["etcd-client.crt", "etcd-client.key", "etcd-client-ca.crt"];
pub(crate) const LOGIN_KEYS: [&str; 2] = ["username", "password"];
const TLS_DIR: &str = "/etc/quorate/client-tls";
const LOGIN_DIR: &str = "/etc/quorate/login";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Save {
    pub(crate) endpoints: Vec<String>,
    pub(crate) tls_secret: Option<String>,
    pub(crate) root_secret: Option<String>,
    pub(crate) store: Store,
    /// If so, each snapshot gets a name of its own, with its revision and time.
    pub(crate) is_periodic: bool,
    /// How many periodic snapshots to keep. 0 keeps all.
    pub(crate) most_kept: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Saved {
    pub(crate) path: String,
    pub(crate) version: String,
    pub(crate) revision: i64,
    pub(crate) bytes: u64,
    pub(crate) took: Duration,
    /// How many periodic snapshots the store now holds.
    pub(crate) kept: usize,
    pub(crate) kept_bytes: u64,
}

impl Save {
    pub(crate) async fn check(&self, api: &Namespace) -> Result<(), Error> {
        self.urls()?;
        if let Some(name) = &self.tls_secret {
            api.secret(name, CLIENT_KEYS).await?;
        }
        if let Some(name) = &self.root_secret {
            api.secret(name, LOGIN_KEYS).await?;
        }
        self.store.check(api).await
    }

    pub(super) fn equip(&self, spec: &mut Value, container: &mut Value) {
        for (path, name) in [(TLS_DIR, &self.tls_secret), (LOGIN_DIR, &self.root_secret)] {
            name.iter().for_each(|name| mount(spec, container, path, secret_volume(name)));
        }
        self.store.equip(spec, container);
    }

    fn urls(&self) -> Result<Vec<Endpoint>, Error> {
        let scheme = if self.tls_secret.is_some() { "https" } else { "http" };
        let parse = |text: &String| {
            let url = if text.contains("://") { text.parse() } else { format!("{scheme}://{text}").parse() };
            url.or_else(|error| invalid(format!("spec.etcdEndpoints is invalid: {error}")))
        };
        match self.endpoints.is_empty() {
            true => invalid("spec.etcdEndpoints is empty; give the cluster's client URLs"),
            false => self.endpoints.iter().map(parse).collect(),
        }
    }

    pub(super) async fn run(&self) -> Result<Saved, Error> {
        let (place, began) = (self.store.open()?, Instant::now());
        let (member, status) = self.most_advanced().await?;
        let revision = status.header.unwrap_or_default().revision;
        let path =
            if self.is_periodic { place.periodic_path(revision, Utc::now())? } else { place.path.clone() };
        let bytes = copy(&member, &place.store, path.clone()).await?;

        let mut kept = if self.is_periodic { place.periodic().await? } else { Vec::new() };
        while self.most_kept > 0 && kept.len() > self.most_kept && kept[0].location != path {
            let oldest = kept.remove(0).location;
            let removed = place.store.ask(|| place.store.objects.delete(&oldest)).await;
            removed.map_err(|error| Error::failed("remove an old snapshot", error))?;
        }
        Ok(Saved {
            path: format!("{}/{path}", self.store.path.split('/').next().unwrap_or_default()),
            version: status.version,
            revision,
            bytes,
            took: began.elapsed(),
            kept: kept.len(),
            kept_bytes: kept.iter().map(|object| object.size).sum(),
        })
    }

    async fn most_advanced(&self) -> Result<(Member, StatusResponse), Error> {
        let (urls, access) = (self.urls()?, self.access()?);
        let ask = async |url: &Endpoint| {
            let member = Member::connect(url, &access).await?;
            member.introduce().await?;
            member.call(StatusRequest {}).await.map(|status| (member, status))
        };
        let answers = join_all(urls.iter().map(ask)).await;
        let failures =
            urls.iter().zip(&answers).filter_map(|(url, it)| Some(format!("{url}: {}", it.as_ref().err()?)));
        let failure = Error::Failed(format!("no member answers: {}", Vec::from_iter(failures).join("; ")));
        answers
            .into_iter()
            .flatten()
            .max_by_key(|(_, status)| status.header.map(|it| it.revision))
            .ok_or(failure)
    }

    fn access(&self) -> Result<Access, Error> {
        let [certificate, key, authorities] =
            CLIENT_KEYS.map(|key| (key, self.tls_secret.as_ref().map(|_| format!("{TLS_DIR}/{key}").into())));
        let dialer = Dialer::for_client(ClientFiles { certificate, key, authorities });
        let login = match LOGIN_KEYS.map(|key| fs::read_to_string(format!("{LOGIN_DIR}/{key}"))) {
            [Ok(user), Ok(password)] => Some(Login { user, password }),
            _ => None,
        };
        Ok(Access { dialer: dialer.or_else(|error| invalid(error.to_string()))?, login })
    }
}

/// Returns the number of bytes.
async fn copy(member: &Member, store: &quorate_buckets::Store, path: Path) -> Result<u64, Error> {
    let unread = |error| Error::failed(&format!("take a snapshot of {}", member.url()), error);
    let mut pieces = member.open(SnapshotRequest {}).await.map_err(unread)?;
    let mut next = pieces.next().await.map_err(unread)?;
    let mut upload = Upload::new(store, path, next.as_ref().map_or(0, |first| first.remaining_bytes));
    let send = async {
        while let Some(piece) = next {
            upload.write(&piece.blob).await?;
            next = pieces.next().await.map_err(unread)?;
        }
        Ok(())
    };
    let written = send.await;
    upload.conclude(written).await
}
