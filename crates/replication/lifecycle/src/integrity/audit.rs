//! Each member comparing its state with the others' as it runs, at no cost but two small calls.
//!
//! Fingerprints cover what applying the log has done. The hash that each compaction makes anyway also covers
//! what has happened to the stored values since.

use std::path::PathBuf;

use quorate_consensus::Client;
use quorate_machine::{MemberId, Operation};
use quorate_proto::etcdserverpb::{AlarmMember, AlarmType};
use quorate_protocol::HashQuery;
use tokio::time::sleep;
use tracing::error;

use super::comparison::{Comparison, LONGEST_HASHING, UNKNOWN};
use crate::error::{Error, Kind};

/// How long a difference may stay undecided before all writes are stopped. A member that could settle it may return.
const UNDECIDED_ROUNDS: u32 = 10;

#[derive(Clone, Copy)]
pub(crate) enum Evidence {
    Fingerprints,
    CompactionHashes,
}

pub(crate) async fn audit(comparison: Comparison, client: Client, folder: PathBuf, evidence: Evidence) {
    let (mut undecided, mut agreed_compaction) = (0, 0);
    loop {
        sleep(comparison.timing.election_timeout).await;
        let suspects = match evidence {
            Evidence::Fingerprints => comparison.suspects_by_fingerprint().await,
            Evidence::CompactionHashes => compare_compaction(&comparison, &mut agreed_compaction).await,
        };
        if suspects.contains(&comparison.me) {
            let problem = format!("the data in {:?} differs from that of a majority of the members", folder);
            return comparison.halt.report(Error::of_kind(Kind::Difference, problem));
        }
        undecided = if suspects == [UNKNOWN] { undecided + 1 } else { 0 };
        let alarm = AlarmMember { member_id: UNKNOWN.0, alarm: AlarmType::Corrupt.into() };
        if undecided >= UNDECIDED_ROUNDS
            && !comparison.replica.published().state.alarms.raised.contains(&alarm)
        {
            error!(
                "the members' data differs, and no majority shows whose is right; raising the CORRUPT alarm"
            );
            // The next round tries again.
            client.write(Operation::RaiseAlarm(alarm)).await.ok();
        }
    }
}

/// `agreed` is the last compaction that needs no further look.
async fn compare_compaction(comparison: &Comparison, agreed: &mut i64) -> Vec<MemberId> {
    let revision = comparison.replica.published().state.keys.compacted().0;
    if revision <= *agreed {
        return Vec::new();
    }
    let suspects =
        comparison.suspects_by_hash(HashQuery { revision, of_compaction: true }, LONGEST_HASHING).await;
    if suspects != [UNKNOWN] {
        *agreed = revision;
    }
    suspects
}
