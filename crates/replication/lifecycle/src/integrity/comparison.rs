//! Asking every member for a hash, and saying whose is wrong.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use quorate_consensus::{Links, Timing};
use quorate_machine::MemberId;
use quorate_protocol::{Body, Fingerprint, HashQuery, Hashed, LogIndex};
use quorate_replica::{Halt, Replica};
use quorate_runtime::blocking;
use quorate_store::{HistoryHash, Revision};
use tokio::time::timeout;
use tracing::error;

/// Stands for the member at fault where no majority agrees, as in etcd.
pub(super) const UNKNOWN: MemberId = MemberId(0);
pub(super) const LONGEST_HASHING: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) struct Comparison {
    pub(crate) me: MemberId,
    pub(crate) timing: Timing,
    pub(crate) replica: Replica,
    pub(crate) links: Arc<Links>,
    pub(crate) halt: Halt,
}

impl Comparison {
    /// This member's own. It waits a little for the member to come that far.
    pub(crate) async fn fingerprint_at(&self, index: LogIndex) -> Option<Fingerprint> {
        let reached = self.replica.published_when(|published| published.has_applied(index));
        timeout(self.timing.listening_time(), reached).await.ok()??;
        self.replica.fingerprints.at(index)
    }

    /// This member's own. `None` where it has not come that far, or has gone too far beyond.
    pub(crate) async fn hash(&self, query: HashQuery) -> Option<Hashed> {
        let revision = Revision(query.revision);
        let reached = self.replica.published_when(|published| published.state.keys.revision() >= revision);
        let keys = timeout(self.timing.election_timeout, reached).await.ok()??.state.keys.clone();
        let hashed = blocking(move || match query.of_compaction {
            true => keys.hash_of_compaction(revision),
            false => (keys.compacted() <= revision).then(|| keys.hash_of_remains(revision)).transpose(),
        });
        let HistoryHash { hash, compacted, .. } =
            hashed.await.map_err(|fault| self.halt.report(fault)).ok()??;
        Some(Hashed { hash, compacted: compacted.0 })
    }

    pub(super) async fn suspects_by_fingerprint(&self) -> Vec<MemberId> {
        let (applied, members) = {
            let published = self.replica.published();
            (published.applied, published.state.members.clone())
        };
        let Some(applied) = applied else { return Vec::new() };
        let ask = async |member: MemberId| {
            let Fingerprint { hash, term } = if member == self.me {
                self.replica.fingerprints.at(applied.index)?
            } else {
                let answer = self.links.to(member).call(Body::FingerprintAt(applied.index.0));
                let Body::Fingerprint(theirs) =
                    timeout(2 * self.timing.election_timeout, answer).await.ok()??
                else {
                    return None;
                };
                theirs
            };
            // The term stands where a hash has its compaction, so that fingerprints of different entries are not
            // compared. A minority that has applied another entry may hold its only copy.
            Some((member, Hashed { hash, compacted: term as i64 }))
        };
        let asked: Vec<_> = members.list.iter().map(|member| ask(MemberId(member.id))).collect();
        let answers: Vec<_> = join_all(asked).await.into_iter().flatten().collect();
        suspects(&answers, members.list.len())
    }

    pub(super) async fn suspects_by_hash(&self, query: HashQuery, patience: Duration) -> Vec<MemberId> {
        let members = self.replica.members();
        if members.list.len() < 2 {
            return Vec::new();
        }
        let ask = async |id: MemberId| {
            if id == self.me {
                return Some((id, self.hash(query).await?));
            }
            let Body::Hashed(hashed) = self.links.to(id).call_apart(Body::HashQuery(query), patience).await?
            else {
                return None;
            };
            Some((id, hashed))
        };
        let asked: Vec<_> = members.list.iter().map(|member| ask(MemberId(member.id))).collect();
        let answers: Vec<_> = join_all(asked).await.into_iter().flatten().collect();
        let suspects = suspects(&answers, members.list.len());
        if !suspects.is_empty() {
            let describe = |(id, it): &(MemberId, Hashed)| {
                format!("{id}: {} since compaction {}", it.hash, it.compacted)
            };
            let hashes = Vec::from_iter(answers.iter().map(describe)).join("; ");
            error!(revision = query.revision, hashes, "the members' histories differ");
        }
        suspects
    }
}

/// Hashes that were made under different compactions say nothing about each other.
fn suspects(answers: &[(MemberId, Hashed)], members: usize) -> Vec<MemberId> {
    let differ = |one: &Hashed, other: &Hashed| one.compacted == other.compacted && one.hash != other.hash;
    let hashes = || answers.iter().map(|(_, hashed)| hashed);
    match hashes().find(|one| hashes().filter(|other| other == one).count() > members / 2) {
        Some(right) => {
            answers.iter().filter(|(_, hashed)| differ(hashed, right)).map(|(id, _)| *id).collect()
        }
        None if hashes().any(|one| hashes().any(|other| differ(one, other))) => vec![UNKNOWN],
        None => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_majority_can_say_who_is_wrong() {
        let blamed = |hashes: &[(u32, i64)], members| {
            let answers =
                (1..).zip(hashes).map(|(id, &(hash, compacted))| (MemberId(id), Hashed { hash, compacted }));
            suspects(&answers.collect::<Vec<_>>(), members).iter().map(|id| id.0).collect::<Vec<_>>()
        };
        assert_eq!(blamed(&[(7, 0), (8, 0), (8, 0)], 3), [1]);
        assert_eq!(blamed(&[(7, 0), (8, 0), (8, 0)], 5), [0]);
        assert_eq!(blamed(&[(7, 0), (8, 0), (9, 0)], 3), [0]);
        assert!(blamed(&[(7, 5), (8, 0), (8, 0)], 3).is_empty());
        assert!(blamed(&[(7, 0), (7, 0)], 5).is_empty());
    }
}
