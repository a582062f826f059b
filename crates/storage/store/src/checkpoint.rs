//! Making an instant of the store durable.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use quorate_disk::Fault;
use quorate_planted::planted;

use crate::{
    Folder, Store,
    folder::FileNumber,
    manifest::{ListedSegment, Manifest},
    segment::{BLOCK_BYTES, Segment},
};

/// An instant of the store, with an *attachment*: the caller's own state at that instant. It keeps its files readable.
pub struct Checkpoint {
    pub(crate) folder: Folder,
    pub(crate) manifest: LazyLock<Manifest, Box<dyn FnOnce() -> Manifest + Send>>,
    pub(crate) segments: Arc<[Arc<Segment>]>,
    unsynced: Vec<Arc<Segment>>,
    retired: Vec<FileNumber>,
}

/// A sync of the newest segment ahead of the next checkpoint, which would otherwise hold up the log's syncs with all its
/// megabytes at once.
pub struct WriteBack(Arc<Segment>);

impl WriteBack {
    /// Run it on the thread that persists checkpoints. The kernel reports a failed write to one sync only, so a
    /// checkpoint's sync that ran beside this one could succeed though data was lost.
    pub fn run(self) -> Result<(), Fault> {
        self.0.file.sync()
    }
}

impl Store {
    /// `None` until enough has been written since the last.
    pub fn next_write_back(&mut self) -> Option<WriteBack> {
        let (segment, ledger) = (self.view.segments.last()?, self.ledgers.last_mut()?);
        let written = segment.written_bytes();
        (written - ledger.written_back_bytes >= BLOCK_BYTES).then(|| {
            ledger.written_back_bytes = written;
            WriteBack(segment.clone())
        })
    }

    pub fn checkpoint(&mut self, attachment: Bytes) -> Result<Checkpoint, Fault> {
        self.checkpoint_with(|| attachment)
    }

    /// Quick: [`Checkpoint::persist`] makes the attachment and does the rest. Every checkpoint must be persisted, in order.
    /// A full disk changes nothing, here or there, and the step can be tried again.
    pub fn checkpoint_with(
        &mut self,
        attachment: impl FnOnce() -> Bytes + Send + 'static,
    ) -> Result<Checkpoint, Fault> {
        assert_eq!(self.changes_in_revision, 0, "a checkpoint falls between revisions");
        self.active().flush()?;
        if let Some(mut adopted) = self.unadopted.take() {
            adopted.numbers.clear();
        }
        let (mut listed, mut unsynced) = (Vec::new(), Vec::new());
        for (segment, ledger) in self.view.segments.iter().zip(&mut self.ledgers) {
            let bytes = segment.bytes();
            if std::mem::replace(&mut ledger.checkpointed_bytes, bytes) != bytes {
                unsynced.push(segment.clone());
            }
            let dead = if planted!("forget-dead-records") { Vec::new() } else { ledger.dead.clone() };
            listed.push(ListedSegment { number: segment.number.0, bytes, dead });
        }
        let manifest = Manifest {
            revision: self.view.revision.0,
            compacted: self.view.compacted.0,
            swept: self.sweep.finished.0,
            segments: listed,
            attachment: Bytes::new(),
            bumped: self.view.bumped.map(|bumped| bumped.0),
        };
        let manifest =
            LazyLock::new(Box::new(move || Manifest { attachment: attachment(), ..manifest }) as Box<_>);
        let (folder, segments) = (self.folder.clone(), self.view.segments.clone());
        Ok(Checkpoint { folder, manifest, segments, unsynced, retired: std::mem::take(&mut self.retired) })
    }

    /// Whether files wait for a checkpoint before they can be removed.
    pub fn has_retired_files(&self) -> bool {
        !self.retired.is_empty()
    }
}

impl Checkpoint {
    /// After this the store opens at this instant, and files that only earlier instants needed are gone.
    pub fn persist(&self) -> Result<(), Fault> {
        if !planted!("checkpoint-unsynced-segments") {
            self.unsynced.iter().try_for_each(|segment| segment.file.sync())?;
        }
        // The names of new segments must be durable before a manifest that lists them.
        self.folder.dir.sync()?;
        self.manifest.save(&self.folder)?;
        self.retired.iter().try_for_each(|number| self.folder.remove(*number))
    }
}
