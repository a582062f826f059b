//! What one pass knows about a cluster. The other files of this folder add the methods for their own parts of a pass.

use serde_json::{Value, json};

use super::{
    objects::Objects,
    record::{self, Entry, Record, Stage},
    spec::Spec,
};
use crate::{Error, api::Kind, owner::Owner};

/// So that a member's name is a valid host name.
const LONGEST_STEM: usize = 52;

pub(super) struct Cluster {
    pub(super) owner: Owner,
    /// The one in the record.
    pub(super) spec: Spec,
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

    /// Writes it if it has changed, and fails if anyone else has changed it.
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

    /// Under a name that no member has had.
    pub(super) fn new_entry(&self, stage: Stage) -> Entry {
        let letters = || fastrand::choice(b"bcdfghjklmnpqrstvwxz2456789").map(|it| char::from(*it));
        let suffix = String::from_iter(std::iter::from_fn(letters).take(10));
        let name = format!("{}-{suffix}", String::from_iter(self.name().chars().take(LONGEST_STEM)));
        Entry { name, stage, has_claim: self.spec.has_claims() }
    }
}
