//! Electing the one operator that acts, through a Lease. Clocks need to agree only on how long a second is.

use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use crate::{
    Error, OPERATOR_NAME,
    api::{Kind, Namespace, text},
    probes::METRICS,
    scope::Scope,
};

pub(crate) struct Candidate {
    api: Namespace,
    identity: String,
    duration: Duration,
    /// The lease as it last changed, and when that was noticed.
    seen: Option<(Value, Instant)>,
}

impl Candidate {
    pub(crate) fn new(client: kube::Client, scope: &Scope, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_default();
        let api = Namespace { client, name: scope.lease_namespace().into() };
        for gauge in [&METRICS.leading, &METRICS.lease_readable] {
            gauge.with_label_values(&[&api.name]).set(0);
        }
        Self { api, identity: format!("{host}_{:016x}", fastrand::u64(..)), duration, seen: None }
    }

    /// Waits until this operator holds the lease. Returns the time of the request that won it, from which the lease
    /// runs.
    pub(crate) async fn win(&mut self) -> Instant {
        info!(lease_namespace = self.api.name, "waiting to become the leading operator");
        loop {
            let asked = Instant::now();
            match self.take().await {
                Ok(true) => {
                    info!(lease_namespace = self.api.name, "leading");
                    METRICS.leading.with_label_values(&[&self.api.name]).set(1);
                    return asked;
                }
                Err(error) if !error.is_conflict() => warn!(%error, "cannot take part in the election"),
                _ => {}
            }
            sleep(self.duration / 8).await;
        }
    }

    /// Renews the lease for as long as it can. Returns early enough that no other operator can have won it yet.
    pub(crate) async fn hold(&mut self, mut renewed: Instant) -> Error {
        loop {
            sleep(self.duration / 8).await;
            let asked = Instant::now();
            match timeout_at(renewed + self.duration * 2 / 3, self.take()).await {
                Ok(Ok(true)) => renewed = asked,
                Ok(Err(error)) => warn!(%error, "cannot renew the lease"),
                Ok(Ok(false)) | Err(_) => {
                    return Error::Failed("this operator no longer holds its lease; start it again".into());
                }
            }
        }
    }

    /// Gives the lease up, so that the next operator need not wait for it to expire.
    pub(crate) async fn resign(&self) -> Result<(), Error> {
        if let Some(mut lease) = self.api.get(Kind::LEASE, OPERATOR_NAME).await?
            && lease["spec"]["holderIdentity"] == self.identity
        {
            lease["spec"]["holderIdentity"] = "".into();
            self.api.put(Kind::LEASE, lease).await?;
        }
        Ok(())
    }

    async fn take(&mut self) -> Result<bool, Error> {
        let found = self.api.get(Kind::LEASE, OPERATOR_NAME).await;
        METRICS.lease_readable.with_label_values(&[&self.api.name]).set(found.is_ok().into());
        let mut lease = found?.unwrap_or_else(|| json!({"metadata": {"name": OPERATOR_NAME}}));
        self.seen.take_if(|(seen, _)| *seen != lease["spec"]);
        let (spec, since) = self.seen.get_or_insert_with(|| (lease["spec"].clone(), Instant::now()));
        let is_expired =
            since.elapsed().as_secs() >= spec["leaseDurationSeconds"].as_u64().unwrap_or_default();
        if !is_expired && !["", &self.identity].contains(&text(&spec["holderIdentity"])) {
            return Ok(false);
        }
        lease["spec"] = json!({
            "holderIdentity": self.identity, "leaseDurationSeconds": self.duration.as_secs(),
            "renewTime": Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true),
        });
        self.api.put(Kind::LEASE, lease).await.map(|_| true)
    }
}
