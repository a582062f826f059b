//! What the operator must not forget about a cluster, in a ConfigMap. Each step is written here before it is taken.
//!
//! A resource's status would not do: tools that copy or restore resources drop it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::addresses::Addressing;
use crate::{
    Error,
    api::{Kind, text},
    error::invalid,
    owner::Owner,
    task::Source,
};

const FORMAT: u64 = 1;
/// The key that gives pods their `--initial-cluster-state` anew at each start.
pub(super) const STATE_KEY: &str = "state";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    /// The last spec that was valid, as the user wrote it.
    pub(super) spec: Value,
    pub(super) addressing: Addressing,
    /// The cluster has had a leader, so no pod may found it again.
    pub(super) is_founded: bool,
    pub(super) members: Vec<Entry>,
    /// What the member in [`Stage::Restoring`] is made from.
    #[serde(rename = "seed")]
    pub(super) restore: Option<Restore>,
    /// The survivor that has been told to go on alone, until there is a quorum.
    pub(super) recovering: Option<String>,
    /// The uid of the last `EtcdRestore` that has been carried out.
    pub(super) restored: String,
    /// The last `spec.version` that all members have run.
    pub(super) version: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) stage: Stage,
    pub(super) has_claim: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// Not yet seen to vote.
    Joining,
    #[default]
    Member,
    /// The operator has removed it from a sound cluster, so its volume is of no use.
    Removed,
    /// It is out for any other reason, so its volume is kept.
    Abandoned,
    /// The first member of a cluster that is to take this one's place.
    #[serde(rename = "Seed")]
    Restoring,
}

impl Stage {
    pub(super) fn is_current(self) -> bool {
        matches!(self, Self::Joining | Self::Member)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Restore {
    pub(super) source: Source,
    /// The uid of the `EtcdRestore`, or empty where the cluster's own spec asks for it.
    pub(super) order: String,
}

pub(super) fn name(cluster: &str) -> String {
    format!("{cluster}-members")
}

impl Record {
    /// Returns the record and the ConfigMap that holds it, or `None` and null for a new cluster.
    pub(super) async fn load(owner: &Owner) -> Result<(Option<Self>, Value), Error> {
        let name = name(owner.name());
        let Some(stored) = owner.get_own(Kind::CONFIG_MAP, &name).await? else {
            return Ok((None, Value::Null));
        };
        let format = text(&stored["data"]["format"]);
        if format != FORMAT.to_string() {
            return invalid(format!(
                "the ConfigMap {name:?} has the format {format:?}; run a newer operator"
            ));
        }
        match serde_json::from_str(text(&stored["data"]["record"])) {
            Ok(record) => Ok((Some(record), stored)),
            Err(error) => invalid(format!(
                "the ConfigMap {name:?} is damaged ({error}); delete it, and it is made anew"
            )),
        }
    }

    /// The `data` of the ConfigMap.
    pub(super) fn data(&self) -> Value {
        let state = if self.is_founded { "existing" } else { "new" };
        json!({"format": FORMAT.to_string(), "record": json!(self).to_string(), STATE_KEY: state})
    }

    pub(super) fn current(&self) -> impl Iterator<Item = &Entry> {
        self.members.iter().filter(|entry| entry.stage.is_current())
    }

    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        self.members.iter().find(|entry| entry.name == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_is_read_and_written_as_it_was() {
        let stored = json!({
            "spec": {"size": 3}, "addressing": {"domain": "a.b.svc", "peerTls": true, "clientTls": false},
            "isFounded": true, "recovering": "a-1", "restored": "uid", "version": "3.2.13",
            "members": (["Joining", "Member", "Removed", "Abandoned", "Seed"]
                .map(|stage| json!({"name": "a-1", "stage": stage, "hasClaim": true}))),
            "seed": {"order": "", "source": {"snapshot": {
                "provider": "S3", "path": "b/o", "secret": "s", "endpoint": "", "forcePathStyle": false,
            }}},
        });
        assert_eq!(json!(Record::deserialize(&stored).unwrap()), stored);
    }
}
