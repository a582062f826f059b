//! Some of the keys of a backup or a snapshot file, at one revision.

use std::fs::File;

use quorate_backup::{Archive, Meter, Recipient, Wanted};
use quorate_machine::Effects;
use quorate_proto::mvccpb::KeyValue;
use quorate_store::Revision;

use crate::{
    Scope, Span,
    error::{Error, Result},
    scratch::Scratch,
};

const KEYS: &str = "keys";

pub struct Excerpt {
    scope: Scope,
    scratch: Scratch,
    pub revision: Revision,
    /// The time of the last thing that was read, where that is known.
    pub unix_ms: Option<u64>,
    /// 0 in a snapshot of etcd's.
    pub cluster_id: u64,
}

impl Excerpt {
    pub async fn read(archive: &Archive, wanted: Wanted, scope: Scope, meter: &dyn Meter) -> Result<Self> {
        let mut excerpt =
            Self { scope, scratch: Scratch::new()?, revision: Revision(1), unix_ms: None, cluster_id: 0 };
        let retrieved = archive.retrieve(wanted, &mut excerpt, meter).await?;
        Ok(Self { unix_ms: retrieved.unix_ms, cluster_id: retrieved.ancestor.cluster_id, ..excerpt })
    }

    /// In key order.
    pub fn keys(&self, span: &Span) -> impl Iterator<Item = Result<KeyValue>> {
        let mut rest = Some(span.clone());
        std::iter::from_fn(move || {
            let span = rest.take()?;
            let found = self.scratch.first::<KeyValue>(KEYS, &span.key).transpose()?;
            let found =
                found.map(|(_, found)| Some(found).filter(|found| span.contains(&found.key))).transpose()?;
            Some(found.inspect(|found| rest = span.after(&found.key)))
        })
    }

    fn take(&mut self, change: KeyValue) -> Result<(), quorate_backup::Error> {
        self.revision = self.revision.max(Revision(change.mod_revision));
        let taken = match change.version {
            _ if !self.scope.contains(&change.key) => Ok(()),
            0 => self.scratch.take::<KeyValue>(KEYS, &change.key).map(drop),
            _ => self.scratch.insert(KEYS, &change.key, &change),
        };
        taken.map_err(for_backup)
    }
}

fn for_backup(error: Error) -> quorate_backup::Error {
    quorate_backup::Error::Other(error.to_string())
}

impl Recipient for Excerpt {
    fn scratch_file(&self) -> Result<File, quorate_backup::Error> {
        tempfile::tempfile().map_err(Error::scratch).map_err(for_backup)
    }

    fn begin(&mut self) -> Result<(), quorate_backup::Error> {
        (self.scratch, self.revision) = (Scratch::new().map_err(for_backup)?, Revision(1));
        Ok(())
    }

    fn import(&mut self, part: Effects) -> Result<bool, quorate_backup::Error> {
        part.changes.into_iter().try_for_each(|change| self.take(change.key_value))?;
        // A compaction may have left no row of its own revision.
        self.revision = self.revision.max(Revision(part.compacted.unwrap_or(0)));
        Ok(true)
    }

    fn copy(&mut self, effects: Effects) -> Result<bool, quorate_backup::Error> {
        let held = self.revision;
        for change in effects.changes.into_iter().filter(|change| change.revision() > held) {
            if change.revision() > self.revision.next() {
                return Ok(false);
            }
            self.take(change.key_value)?;
        }
        Ok(true)
    }

    fn revision(&self) -> Revision {
        self.revision
    }
}
