//! Filling a store with a history that was made elsewhere. A history imported into a new store may skip revisions.

use quorate_disk::Fault;
use quorate_proto::mvccpb::KeyValue;

use crate::{Revision, Store};

impl Store {
    /// Adds a change, which must come after all that the store has. A deletion has version 0.
    pub fn import(&mut self, key_value: KeyValue, sub_revision: u32) -> Result<(), Fault> {
        assert!(key_value.mod_revision >= self.view.revision.0, "checked by the caller");
        (self.view.revision, self.changes_in_revision) = (Revision(key_value.mod_revision), sub_revision);
        self.append(key_value)?;
        self.close_revision();
        self.touched.clear();
        Ok(())
    }

    /// Adds a change that was made elsewhere, to the open revision or as the first of the next.
    pub fn copy(&mut self, key_value: KeyValue) -> Result<(), Fault> {
        assert_eq!(key_value.mod_revision, self.open_revision().0, "checked by the caller");
        self.append(key_value)
    }

    /// Moves on to a revision that no change made. etcd marks it with an empty row, which its hashes cover.
    pub fn import_bump(&mut self, revision: Revision) {
        assert!(revision >= self.view.revision, "checked by the caller");
        (self.view.revision, self.view.bumped) = (revision, Some(revision));
    }

    /// Ends an import by setting the compacted revision. Records from before it are swept in the usual way.
    pub fn import_compaction(&mut self, revision: Revision) {
        self.view.revision = self.view.revision.max(revision);
        self.view.compacted = revision;
    }
}
