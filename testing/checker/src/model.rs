//! The plain model: a map and a revision.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    history::{Answer, Refusal, Reply, Step, Txn},
    keys::{Entry, Key, LeaseId, Revision, Span},
};

/// Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Store {
    pub(crate) revision: Revision,
    entries: Arc<BTreeMap<Key, Entry>>,
}

/// What a request comes to.
pub(crate) struct Effect {
    pub(crate) reply: Reply,
    pub(crate) changes: Vec<Entry>,
    pub(crate) store: Store,
}

impl Store {
    /// That of a new cluster.
    pub(crate) fn new() -> Self {
        Self { revision: 1, entries: Arc::default() }
    }

    pub(crate) fn get(&self, key: Key) -> Option<Entry> {
        self.entries.get(&key).copied()
    }

    pub(crate) fn range(&self, span: Span) -> Vec<Entry> {
        self.entries.range(span.keys()).map(|(_, entry)| *entry).collect()
    }

    pub(crate) fn apply(&mut self, changes: &[Entry]) {
        for change in changes {
            self.revision = change.modified;
            let entries = Arc::make_mut(&mut self.entries);
            match change.is_deletion() {
                true => entries.remove(&change.key),
                false => entries.insert(change.key, *change),
            };
        }
    }

    /// The changes that the end of this lease makes.
    pub(crate) fn end_of(&self, lease: LeaseId) -> Vec<Entry> {
        let attached = self.entries.values().filter(|entry| entry.lease == Some(lease));
        attached.map(|entry| Entry::deletion(entry.key, self.revision + 1)).collect()
    }

    /// `past` holds the store as of each revision from 1 on. Compaction and the life of leases are checked apart.
    pub(crate) fn run(&self, txn: &Txn, past: &[Store]) -> Result<Effect, Refusal> {
        let holds = |(key, modified)| self.get(key).map_or(0, |entry| entry.modified) == modified;
        let succeeded = txn.guard.is_none_or(holds);
        let (mut store, mut changes, mut answers) = (self.clone(), Vec::new(), Vec::new());
        let modified = self.revision + 1;
        for step in txn.branch(succeeded) {
            let applied = changes.len();
            answers.push(match *step {
                Step::Get(get) => {
                    let source = match get.revision {
                        Some(revision) if revision > self.revision => return Err(Refusal::FutureRevision),
                        Some(revision) => &past[revision as usize - 1],
                        None => &store,
                    };
                    let mut entries = source.range(get.span);
                    let count = entries.len();
                    entries.truncate(get.limit.unwrap_or(count));
                    Answer::Found { more: entries.len() < count, entries, count }
                }
                Step::Put { key, value, lease, previous } => {
                    let old = store.get(key);
                    let (created, version) = old.map_or((modified, 1), |old| (old.created, old.version + 1));
                    changes.push(Entry { key, value: Some(value), created, modified, version, lease });
                    Answer::Put(old.filter(|_| previous))
                }
                Step::Delete { span, previous } => {
                    let old = store.range(span);
                    changes.extend(old.iter().map(|entry| Entry::deletion(entry.key, modified)));
                    Answer::Deleted { count: old.len(), previous: if previous { old } else { Vec::new() } }
                }
            });
            store.apply(&changes[applied..]);
        }
        Ok(Effect {
            reply: Reply { revision: store.revision, guard_failed: !succeeded, answers },
            changes,
            store,
        })
    }
}
