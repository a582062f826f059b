//! Pairs each revision with the one request that made it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Log, Sightings};
use crate::{
    History, Violation,
    history::{Call, Step},
    keys::{LeaseId, Revision},
};

/// What made a revision that no reply tells of.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cause<'a> {
    Call(&'a Call),
    LeaseEnd(LeaseId),
}

/// Finds every acknowledged write in the log, and a cause for each other revision. An unknown write that is the
/// cause of none changed nothing.
pub(super) fn settle<'a>(
    history: &'a History,
    log: &Log,
    sightings: &Sightings,
) -> Result<Vec<(Revision, Cause<'a>)>, Violation> {
    let acknowledged = find_acknowledged(history, log)?;
    let unknown = history.calls.iter().filter(|call| call.is_unknown());
    let unknown: Vec<_> = unknown.filter(|call| call.txn().is_some_and(|txn| txn.may_write())).collect();
    let (mut causes, mut pairing) = (Vec::new(), Pairing::default());
    for revision in (2..=log.last()).filter(|revision| !acknowledged.contains_key(revision)) {
        let changes = log.changes(revision);
        if let Some(lease) = log.lease_ended_at(revision) {
            let due = log.before(revision).end_of(lease);
            ensure!(
                changes == due,
                LeaseOutlived,
                "lease {lease} ended with {changes:?} in place of {due:?}"
            );
            causes.push((revision, Cause::LeaseEnd(lease)));
            continue;
        }
        let (seen, value) = (sightings.first(revision), changes.iter().find_map(|change| change.value));
        let fits = |call: &Call| {
            call.sent < seen && value.is_none_or(|value| puts(call, value.id)) && makes(call, revision, log)
        };
        pairing.suspects.insert(revision, (0..unknown.len()).filter(|index| fits(unknown[*index])).collect());
        if !pairing.assign(revision, &mut BTreeSet::new()) {
            let author = value.and_then(|value| history.calls.iter().find(|call| puts(call, value.id)));
            let author = author.map_or(String::new(), |call| format!("\nIts value is from\n{call}"));
            return Err(violation!(
                PhantomWrite,
                "no request is left to account for {changes:?}, seen at {seen}{author}"
            ));
        }
    }
    causes.extend(pairing.made.into_iter().map(|(index, revision)| (revision, Cause::Call(unknown[index]))));
    Ok(causes)
}

fn find_acknowledged<'a>(history: &'a History, log: &Log) -> Result<BTreeMap<Revision, &'a Call>, Violation> {
    let mut found = BTreeMap::new();
    for call in &history.calls {
        let Some(reply) = call.reply().filter(|reply| reply.made_revision()) else { continue };
        let (revision, changes) = (reply.revision, log.changes(reply.revision));
        ensure!(
            makes(call, revision, log),
            LostWrite,
            "revision {revision} holds {changes:?}, which is not\n{call}"
        );
        if let Some(other) = found.insert(revision, call) {
            return Err(violation!(LostWrite, "two writes were given revision {revision}\n{other}\n{call}"));
        }
    }
    Ok(found)
}

/// Whether the call, run just before `revision`, makes exactly its changes.
fn makes(call: &Call, revision: Revision, log: &Log) -> bool {
    let changes = log.changes(revision);
    let effect =
        call.txn().filter(|_| !changes.is_empty()).map(|txn| log.before(revision).run(txn, &log.stores));
    matches!(effect, Some(Ok(effect)) if effect.changes == changes)
}

fn puts(call: &Call, id: u32) -> bool {
    call.txn()
        .is_some_and(|txn| txn.steps().any(|step| matches!(step, Step::Put { value, .. } if value.id == id)))
}

/// A bipartite matching. Deletes carry no value, so several may fit one revision, and one several.
#[derive(Default)]
struct Pairing {
    suspects: BTreeMap<Revision, Vec<usize>>,
    made: BTreeMap<usize, Revision>,
}

impl Pairing {
    fn assign(&mut self, revision: Revision, tried: &mut BTreeSet<usize>) -> bool {
        for suspect in self.suspects[&revision].clone() {
            if tried.insert(suspect)
                && self.made.get(&suspect).copied().is_none_or(|other| self.assign(other, tried))
            {
                self.made.insert(suspect, revision);
                return true;
            }
        }
        false
    }
}
