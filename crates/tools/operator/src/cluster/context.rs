//! What one pass knows about a cluster. The other files of this folder add the methods for their own parts of a pass.

use serde_json::{Value, json};

use super::{
    objects::Objects,
    record::{self, Entry, Record, Stage},
};
use crate::{Error, api::Kind, owner::Owner, resources::ClusterSpec};

/// How much of the cluster's name goes into a member's, which must be a valid host name.
const LONGEST_STEM: usize = 52;

pub(super) struct Cluster {
    pub(super) owner: Owner,
    /// The spec in force, parsed from the record. It differs from the resource's own while that is invalid.
    pub(super) spec: ClusterSpec,
    pub(super) image: String,
    pub(super) record: Record,
    /// The record's ConfigMap as it was last read or written, or null.
    pub(super) stored: Value,
    pub(super) objects: Objects,
    /// Why the resource's own spec is not followed.
    pub(super) objection: Option<String>,
}

impl Cluster {
    pub(super) fn name(&self) -> &str {
        self.owner.name()
    }

    pub(super) fn is_paused(&self) -> bool {
        self.owner.object["spec"]["paused"] == true
    }

    /// Writes the record if this pass has changed it. Fails if anyone else has written it since it was read.
    pub(super) async fn save(&mut self) -> Result<(), Error> {
        let data = self.record.data();
        if self.stored["data"] != data
            || self.stored["metadata"]["ownerReferences"] != self.owner.references()
        {
            let mut metadata = self.owner.metadata(&record::name(self.name()), json!({}));
            metadata["resourceVersion"] = self.stored["metadata"]["resourceVersion"].clone();
            self.stored =
                self.owner.api.put(Kind::CONFIG_MAP, json!({"metadata": metadata, "data": data})).await?;
        }
        Ok(())
    }

    /// An entry for a new member, under a name that no member has had.
    pub(super) fn new_entry(&self, stage: Stage) -> Entry {
        let letters = || fastrand::choice(b"bcdfghjklmnpqrstvwxz2456789").map(|it| char::from(*it));
        let suffix = String::from_iter(std::iter::from_fn(letters).take(10));
        let name = format!("{}-{suffix}", String::from_iter(self.name().chars().take(LONGEST_STEM)));
        Entry { name, stage, has_claim: self.spec.has_claims() }
    }
}
