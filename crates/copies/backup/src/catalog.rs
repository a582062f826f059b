//! What can be restored from a list of objects. It reads none of them.

use quorate_proto::quoratepb::Gap;

use crate::{Object, object::Position};

/// The objects of one cluster, each list in order.
#[derive(Default)]
pub struct History {
    pub id: u64,
    pub snapshots: Vec<Object>,
    pub changes: Vec<Object>,
}

/// A stretch in which every revision can be restored.
#[derive(Debug, PartialEq)]
pub struct Span {
    pub first_revision: i64,
    pub last_revision: i64,
    pub first_unix_ms: u64,
    pub last_unix_ms: u64,
    pub is_encrypted: bool,
}

impl History {
    /// The changes that lead on from a snapshot, as far as they go. Those of two leaders may overlap.
    pub(crate) fn chain<'a>(&'a self, snapshot: &'a Object) -> impl Iterator<Item = &'a Object> {
        let mut reached = snapshot.end;
        self.changes.iter().filter(move |changes| {
            let leads_on =
                changes.key_id == snapshot.key_id && changes.after <= Some(reached) && reached < changes.end;
            reached = if leads_on { changes.end } else { reached };
            leads_on
        })
    }

    /// The last object of the snapshot's chain, or the snapshot itself if no changes follow it.
    pub(crate) fn end_of<'a>(&'a self, snapshot: &'a Object) -> &'a Object {
        self.chain(snapshot).last().unwrap_or(snapshot)
    }

    pub(crate) fn newest(&self) -> Option<&Object> {
        self.snapshots.last().max(self.changes.last())
    }

    /// The first and the last object of each span.
    fn bounds(&self) -> Vec<(&Object, &Object)> {
        let mut bounds: Vec<(&Object, &Object)> = Vec::new();
        for snapshot in &self.snapshots {
            if bounds.last().is_none_or(|(_, last)| last.end < snapshot.end || last.key_id != snapshot.key_id)
            {
                bounds.push((snapshot, self.end_of(snapshot)));
            }
        }
        bounds
    }

    pub fn spans(&self) -> Vec<Span> {
        let span = |(first, last): (&Object, &Object)| Span {
            first_revision: first.end.revision,
            last_revision: last.end.revision,
            first_unix_ms: first.unix_ms,
            last_unix_ms: last.unix_ms,
            is_encrypted: first.key_id != 0,
        };
        self.bounds().into_iter().map(span).collect()
    }

    /// The revisions after the first snapshot that no span has.
    pub fn gaps(&self) -> Vec<Gap> {
        let beyond = self.newest().map(|newest| (newest.end.revision + 1, 0));
        let spans = self.spans().into_iter().map(|span| (span.first_revision, span.last_revision));
        let (mut gaps, mut reached) = (Vec::new(), None);
        for (first, last) in spans.chain(beyond) {
            let gap = reached.map(|reached| Gap { first_revision: reached + 1, last_revision: first - 1 });
            gaps.extend(gap.filter(|gap| gap.first_revision <= gap.last_revision));
            reached = reached.max(Some(last));
        }
        gaps
    }

    /// Changes that no snapshot leads to, which means that an object before them is missing. Changes from before the
    /// first snapshot do not count: they are only waiting to be removed.
    pub(crate) fn stranded(&self) -> impl Iterator<Item = &Object> {
        let (bounds, first) = (self.bounds(), self.snapshots.first().map(|first| first.end));
        let is_covered =
            move |end: Position| bounds.iter().any(|(first, last)| (first.end..=last.end).contains(&end));
        self.changes.iter().filter(move |changes| Some(changes.end) > first && !is_covered(changes.end))
    }

    /// What is not needed to restore any moment from `unix_ms` on. Snapshots come first, so that none is left without
    /// its changes.
    pub(crate) fn outdated(&self, unix_ms: u64) -> Vec<&Object> {
        let Some(kept) = self.snapshots.iter().rfind(|snapshot| snapshot.unix_ms <= unix_ms) else {
            return Vec::new();
        };
        let snapshots = self.snapshots.iter().filter(|snapshot| snapshot.end < kept.end);
        snapshots.chain(self.changes.iter().filter(|changes| changes.end <= kept.end)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An object's time is its revision.
    fn history(snapshots: &[i64], changes: &[(i64, i64)]) -> History {
        let at = |revision| Position { revision, sequence: 0 };
        let object = |after: Option<i64>, end| {
            let object = Object {
                end: at(end),
                after: after.map(at),
                unix_ms: end as u64,
                witness: 3,
                key_id: 0,
                history: 7,
                bytes: 1,
            };
            Object::parse(7, object.name().rsplit('/').next().unwrap(), 1)
                .filter(|parsed| *parsed == object)
                .unwrap()
        };
        History {
            id: 7,
            snapshots: snapshots.iter().map(|end| object(None, *end)).collect(),
            changes: changes.iter().map(|(after, end)| object(Some(*after), *end)).collect(),
        }
    }

    fn ends<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Vec<i64> {
        objects.into_iter().map(|object| object.end.revision).collect()
    }

    fn gaps(history: &History) -> Vec<(i64, i64)> {
        history.gaps().iter().map(|gap| (gap.first_revision, gap.last_revision)).collect()
    }

    #[test]
    fn overlapping_changes_make_one_chain() {
        let history = history(&[1, 6], &[(1, 3), (4, 5), (1, 6), (5, 8)]);
        assert_eq!(ends(history.chain(&history.snapshots[0])), [3, 6, 8]);
        assert_eq!((history.spans().len(), gaps(&history), history.stranded().count()), (1, vec![], 0));
    }

    #[test]
    fn a_gap_before_a_snapshot_strands_nothing_and_a_missing_object_does() {
        let history = history(&[1, 10], &[(1, 3), (10, 12), (14, 15)]);
        assert_eq!((gaps(&history), ends(history.stranded())), (vec![(4, 9), (13, 15)], vec![15]));
    }

    #[test]
    fn retention_keeps_the_last_snapshot_before_its_start() {
        let history = history(&[1, 5, 9], &[(1, 3), (3, 5), (5, 9)]);
        assert_eq!(ends(history.outdated(4)), [0; 0]);
        assert_eq!(ends(history.outdated(8)), [1, 3, 5]);
        assert_eq!(ends(history.outdated(100)), [1, 5, 3, 5, 9]);
    }
}
