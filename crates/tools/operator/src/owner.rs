//! A user's resource: its status, its Events, and the objects that it owns.

use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::{
    Error,
    api::{Kind, Namespace, digest, items, name_of, now, text},
    error::invalid,
    resources::Observed,
};

/// A label on all that the operator makes.
pub(crate) const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "quorate");
/// An annotation: the digest of what the operator wanted when it made the object.
pub(crate) const DIGEST: &str = "quorate/digest";
/// The pause between passes while something is under way.
pub(crate) const SOON: Duration = Duration::from_secs(1);
/// The pause between passes otherwise.
pub(crate) const LATER: Duration = Duration::from_secs(10);
/// The most that an Event takes.
const LONGEST_MESSAGE_CHARS: usize = 1000;

#[derive(Clone)]
pub(crate) struct Owner {
    pub(crate) api: Namespace,
    pub(crate) kind: Kind,
    pub(crate) object: Value,
}

impl Owner {
    pub(crate) fn name(&self) -> &str {
        name_of(&self.object)
    }

    pub(crate) fn uid(&self) -> &str {
        text(&self.object["metadata"]["uid"])
    }

    pub(crate) fn status<T: DeserializeOwned + Default>(&self) -> Result<T, Error> {
        parse_status(&self.object)
    }

    pub(crate) fn references(&self) -> Value {
        let (version, kind) = (self.kind.api_version(), self.kind.name);
        json!([{"apiVersion": version, "kind": kind, "name": self.name(), "uid": self.uid(), "controller": true}])
    }

    /// Metadata for an object that Kubernetes is to delete together with this resource.
    pub(crate) fn metadata(&self, name: &str, mut labels: Value) -> Value {
        labels[MANAGED_BY.0] = MANAGED_BY.1.into();
        json!({"name": name, "labels": labels, "ownerReferences": self.references()})
    }

    /// Fails unless this resource owns `object`, or the operator has made it and nobody owns it any more.
    pub(crate) fn check_claim_to(&self, kind: Kind, object: &Value) -> Result<(), Error> {
        let metadata = &object["metadata"];
        let whose = match items(&metadata["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
        {
            Some(owner) if owner["uid"] == self.uid() => return Ok(()),
            None if metadata["labels"][MANAGED_BY.0] == MANAGED_BY.1 => return Ok(()),
            Some(owner) => format!("another {}", text(&owner["kind"])),
            None => "something else".into(),
        };
        invalid(format!(
            "the {} {:?} belongs to {whose}; remove it, or choose another name",
            kind.name,
            name_of(object)
        ))
    }

    pub(crate) async fn get_own(&self, kind: Kind, name: &str) -> Result<Option<Value>, Error> {
        let found = self.api.get(kind, name).await?;
        found.iter().try_for_each(|object| self.check_claim_to(kind, object))?;
        Ok(found)
    }

    /// Applies `wanted` only if it differs from what was applied last time, so that users' edits stay.
    pub(crate) async fn ensure(&self, kind: Kind, mut wanted: Value) -> Result<(), Error> {
        let (digest, found) = (digest(&wanted), self.get_own(kind, name_of(&wanted)).await?);
        if found.is_none_or(|found| found["metadata"]["annotations"][DIGEST] != digest) {
            wanted["metadata"]["annotations"][DIGEST] = digest.into();
            self.api.apply(kind, wanted).await?;
        }
        Ok(())
    }

    /// Writes the status if it has changed, and returns whether it has.
    pub(crate) async fn set_status<T>(&mut self, status: T) -> Result<bool, Error>
    where
        T: Serialize + DeserializeOwned + Default + PartialEq,
    {
        let status = Observed { status, observed_generation: self.object["metadata"]["generation"].as_i64() };
        if self.status().is_ok_and(|stored: Observed<T>| stored == status) {
            return Ok(false);
        }
        let mut object = self.object.clone();
        object["status"] = json!(status);
        remove_nulls(&mut object["status"]);
        self.object = self.api.put_status(self.kind, object).await?;
        Ok(true)
    }

    pub(crate) async fn announce(&self, reason: &str, message: &str) {
        info!(kind = self.kind.name, namespace = self.api.name, name = self.name(), reason, "{message}");
        self.publish("Normal", reason, message).await;
    }

    pub(crate) async fn warn(&self, reason: &str, message: &str) {
        warn!(kind = self.kind.name, namespace = self.api.name, name = self.name(), reason, "{message}");
        self.publish("Warning", reason, message).await;
    }

    async fn publish(&self, level: &str, reason: &str, message: &str) {
        let event = json!({
            "metadata": {"generateName": format!("{}-", self.name())},
            "involvedObject": {
                "apiVersion": self.kind.api_version(), "kind": self.kind.name, "namespace": self.api.name,
                "name": self.name(), "uid": self.uid(),
            },
            "type": level, "reason": reason, "message": String::from_iter(message.chars().take(LONGEST_MESSAGE_CHARS)),
            "source": {"component": "quorate-operator"}, "firstTimestamp": now(), "lastTimestamp": now(), "count": 1,
        });
        if let Err(error) = self.api.create(Kind::EVENT, event).await {
            warn!(%error, "cannot publish an Event");
        }
    }
}

pub(crate) fn parse_spec<T: DeserializeOwned + Default>(spec: &Value) -> Result<T, Error> {
    parse_or_default(spec).or_else(|error| invalid(format!("the spec is malformed: {error}")))
}

pub(crate) fn parse_status<T: DeserializeOwned + Default>(resource: &Value) -> Result<T, Error> {
    parse_or_default(&resource["status"]).map_err(|error| Error::failed("read the status", error))
}

fn parse_or_default<T: DeserializeOwned + Default>(value: &Value) -> serde_json::Result<T> {
    Option::deserialize(value).map(Option::unwrap_or_default)
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}
