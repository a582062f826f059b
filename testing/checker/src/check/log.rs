//! Every revision's changes, and the store after each, as the recorder saw them.

use crate::{
    History, Violation,
    history::{News, Watch},
    keys::{Entry, LeaseId, Revision},
    model::Store,
};

/// Both lists begin with revision 1, which has no changes.
pub(super) struct Log {
    pub(super) stores: Vec<Store>,
    changes: Vec<Vec<Entry>>,
}

impl Log {
    pub(super) fn of(history: &History) -> Result<Self, Violation> {
        let mut store = Store::new();
        let mut log = Self { stores: vec![store.clone()], changes: vec![Vec::new()] };
        for watch in history.watches.iter().filter(|watch| watch.client == Watch::RECORDER) {
            for (at, news) in &watch.news {
                let due = store.revision + 1;
                match news {
                    News::Events(events) => {
                        for events in events.chunk_by(|one, next| one.entry.modified == next.entry.modified) {
                            let (came, due) = (events[0].entry.modified, store.revision + 1);
                            ensure!(
                                came == due,
                                WatchEvents,
                                "revision {came} came at {at} in place of {due}\n{watch}"
                            );
                            let changes: Vec<_> = events.iter().map(|event| event.entry).collect();
                            store.apply(&changes);
                            log.stores.push(store.clone());
                            log.changes.push(changes);
                        }
                    }
                    News::Progress(revision) => {
                        ensure!(
                            *revision < due,
                            WatchProgress,
                            "{news:?} came at {at}, before revision {due}\n{watch}"
                        );
                    }
                    News::Compacted(_) => {
                        return Err(violation!(
                            Compaction,
                            "{news:?} at {at}, but nobody compacted {due}\n{watch}"
                        ));
                    }
                }
            }
        }
        Ok(log)
    }

    pub(super) fn last(&self) -> Revision {
        self.stores.len() as Revision
    }

    pub(super) fn store(&self, revision: Revision) -> Option<&Store> {
        self.stores.get(usize::try_from(revision - 1).ok()?)
    }

    /// For a revision from 2 to the last.
    pub(super) fn before(&self, revision: Revision) -> &Store {
        &self.stores[revision as usize - 2]
    }

    /// None for a revision that is not in the log.
    pub(super) fn changes(&self, revision: Revision) -> &[Entry] {
        usize::try_from(revision - 1)
            .ok()
            .and_then(|index| self.changes.get(index))
            .map_or(&[], Vec::as_slice)
    }

    pub(super) fn changes_from(&self, revision: Revision) -> impl Iterator<Item = &Entry> {
        self.changes.iter().skip(revision.max(1) as usize - 1).flatten()
    }

    pub(super) fn lease_ended_at(&self, revision: Revision) -> Option<LeaseId> {
        let mut deletions = self.changes(revision).iter().filter(|change| change.is_deletion());
        deletions.find_map(|deletion| deletion.key.anchored_lease())
    }
}
