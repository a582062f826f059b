//! What Raft would make of etcd's log after a restart: the last snapshot, and the entries that stand after it.

use std::io::Read;

use quorate_wal::Position;

use super::log::{Entry, LogFile, Owner, Record, SnapshotMark, State};
use crate::error::{Problem, damage};

/// Takes in the log's files, in order.
#[derive(Default)]
pub(super) struct Reading {
    owner: Option<Owner>,
    state: State,
    checksum: Option<u32>,
    items: Vec<Item>,
}

enum Item {
    Entry(Entry),
    Snapshot(SnapshotMark),
}

#[derive(Debug, PartialEq)]
pub(super) struct Journal {
    pub(super) owner: Owner,
    pub(super) term: u64,
    /// At index 0 if there has been none.
    pub(super) snapshot: SnapshotMark,
    /// From the snapshot on, without a gap. The last ones may not have been committed.
    pub(super) entries: Vec<Entry>,
}

impl Reading {
    /// An entry that is not `is_needed` loses its data, and then does nothing.
    pub(super) fn add_file(
        &mut self,
        mut file: LogFile<impl Read>,
        is_last: bool,
        is_needed: impl Fn(&Entry) -> bool,
    ) -> Result<(), Problem> {
        match file.next()? {
            Some(Record::Start(checksum)) if self.checksum.is_none_or(|ours| ours == checksum) => {}
            _ => return Err(damage("it does not follow on from the file before it")),
        }
        loop {
            match file.next() {
                Ok(Some(Record::Owner(owner)))
                    if self.owner.replace(owner).is_none_or(|old| old == owner) => {}
                Ok(Some(Record::Owner(_) | Record::Start(_))) => {
                    return Err(damage("it is part of another log"));
                }
                Ok(Some(Record::State(state))) => self.state = state,
                Ok(Some(Record::Snapshot(mark))) => self.items.push(Item::Snapshot(mark)),
                Ok(Some(Record::Entry(entry))) if is_needed(&entry) => self.items.push(Item::Entry(entry)),
                Ok(Some(Record::Entry(Entry { term, index, .. }))) => {
                    self.items.push(Item::Entry(Entry { term, index, ..Entry::default() }))
                }
                Ok(None) => break,
                // It was never synced, so nobody was told of it.
                Err(Problem::Damage(_)) if is_last && file.is_torn => break,
                Err(problem) => return Err(problem),
            }
        }
        self.checksum = Some(file.checksum);
        file.check_rest_is_blank()
    }

    pub(super) fn finish(self) -> Result<Journal, Problem> {
        let owner = self.owner.filter(|owner| owner.cluster_id != 0 && owner.member_id != 0);
        let owner = owner.ok_or_else(|| damage("it does not say whose it is"))?;
        let (mut snapshot, mut entries) = (SnapshotMark::default(), Vec::<Entry>::new());
        for item in self.items {
            match item {
                Item::Entry(entry) if entry.index > snapshot.index => {
                    entries.truncate(entries.partition_point(|old| old.index < entry.index));
                    entries.push(entry);
                }
                // As in etcd, a snapshot counts once the commit index has reached it.
                Item::Snapshot(mark) if snapshot.index < mark.index && mark.index <= self.state.committed => {
                    let covered = entries.partition_point(|old| old.index <= mark.index);
                    // One from the leader also replaces a tail that disagrees with it.
                    let agrees =
                        entries.drain(..covered).next_back().is_none_or(|last| last.term == mark.term);
                    entries.retain(|_| agrees);
                    snapshot = mark;
                }
                Item::Entry(_) | Item::Snapshot(_) => {}
            }
        }
        let journal = Journal { owner, term: self.state.term, snapshot, entries };
        let end = journal.end().index;
        if end - snapshot.index != journal.entries.len() as u64 || end < self.state.committed {
            return Err(damage("entries are missing"));
        }
        Ok(journal)
    }
}

impl Journal {
    pub(super) fn end(&self) -> Position {
        let snapshot = Position { term: self.snapshot.term, index: self.snapshot.index };
        self.entries.last().map_or(snapshot, |last| Position { term: last.term, index: last.index })
    }
}
