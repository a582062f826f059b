//! Each member comparing its state with the others' as it runs, at no cost but two small calls.
//!
//! Fingerprints cover what applying the log has done. The hash that each compaction makes anyway also covers
//! what has happened to the stored values since.

use std::sync::Arc;

use futures_util::future::join_all;
use quorate_machine::{MemberId, Operation};
use quorate_proto::etcdserverpb::{AlarmMember, AlarmType};
use tokio::time::{sleep, timeout};
use tracing::error;

use crate::{
    Client, Error,
    error::Kind,
    hashing::{LONGEST_HASHING, UNKNOWN, find_suspects, suspects},
    node::Core,
    peer::wire::{Body, Fingerprint, HashQuery, Hashed},
};

/// For a member that could settle a difference to come back, before all writes are stopped.
const UNDECIDED_ROUNDS: u32 = 10;

#[derive(Clone, Copy)]
pub(crate) enum Evidence {
    Fingerprints,
    CompactionHashes,
}

pub(crate) async fn audit(core: Arc<Core>, client: Client, evidence: Evidence) {
    let (mut undecided, mut agreed_compaction) = (0, 0);
    loop {
        sleep(core.settings.election_timeout).await;
        let suspects = match evidence {
            Evidence::Fingerprints => compare_fingerprints(&core).await,
            Evidence::CompactionHashes => compare_compaction(&core, &mut agreed_compaction).await,
        };
        if suspects.contains(&core.identity.member()) {
            let problem = format!(
                "the data in {:?} differs from that of a majority of the members",
                core.settings.data_dir.path()
            );
            return core.halt.report(Error::of_kind(Kind::Difference, problem));
        }
        undecided = if suspects == [UNKNOWN] { undecided + 1 } else { 0 };
        let alarm = AlarmMember { member_id: UNKNOWN.0, alarm: AlarmType::Corrupt.into() };
        if undecided >= UNDECIDED_ROUNDS && !core.replica.published().state.alarms.raised.contains(&alarm) {
            error!(
                "the members' data differs, and no majority shows whose is right; raising the CORRUPT alarm"
            );
            // The next round tries again.
            client.write(Operation::RaiseAlarm(alarm)).await.ok();
        }
    }
}

/// Waits a little for this member to come that far.
pub(crate) async fn fingerprint_at(core: &Core, index: u64) -> Option<Fingerprint> {
    let reached = core.replica.published_when(|published| published.has_applied(index));
    timeout(core.settings.listening_time(), reached).await.ok()??;
    core.replica.fingerprints.at(index)
}

async fn compare_fingerprints(core: &Core) -> Vec<MemberId> {
    let (applied, members) = {
        let published = core.replica.published();
        (published.applied, published.state.members.clone())
    };
    let Some(applied) = applied else { return Vec::new() };
    let ask = async |member: MemberId| {
        let Fingerprint { hash, term } = if member == core.identity.member() {
            core.replica.fingerprints.at(applied.index)?
        } else {
            let answer = core.links.to(member).call(Body::FingerprintAt(applied.index));
            let Body::Fingerprint(theirs) =
                timeout(2 * core.settings.election_timeout, answer).await.ok()??
            else {
                return None;
            };
            theirs
        };
        // Those of different entries are not compared: a minority that applied another may hold its only copy.
        Some((member, Hashed { hash, compacted: term as i64 }))
    };
    let asked: Vec<_> = members.list.iter().map(|member| ask(MemberId(member.id))).collect();
    let answers: Vec<_> = join_all(asked).await.into_iter().flatten().collect();
    suspects(&answers, members.list.len())
}

/// `agreed` is the last compaction that needs no further look.
async fn compare_compaction(core: &Core, agreed: &mut i64) -> Vec<MemberId> {
    let revision = core.replica.published().state.keys.compacted().0;
    if revision <= *agreed {
        return Vec::new();
    }
    let suspects = find_suspects(core, HashQuery { revision, of_compaction: true }, LONGEST_HASHING).await;
    if suspects != [UNKNOWN] {
        *agreed = revision;
    }
    suspects
}
