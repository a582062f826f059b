//! Each member comparing its state with the others' as it runs, at no cost but two small calls.
//!
//! Fingerprints cover what applying the log has done. The hash at a compaction also covers what has happened to the
//! stored values since. It reads them all, so a large store is not compared at each compaction.

use std::{path::PathBuf, time::Duration};

use quorate_consensus::Client;
use quorate_machine::{MemberId, Operation};
use quorate_proto::etcdserverpb::{AlarmMember, AlarmType};
use quorate_protocol::HashQuery;
use quorate_runtime::next_tick;
use tokio::time::Instant;
use tracing::error;

use super::comparison::{Comparison, LONGEST_HASHING, UNKNOWN};
use crate::error::{Error, Kind};

/// How long a difference may stay undecided before all writes are stopped. A member that could settle it may return.
const UNDECIDED_ROUNDS: u32 = 10;
/// A store of up to this size is compared at each compaction.
const SMALL_STORE_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Evidence {
    Fingerprints,
    CompactionHashes { at_least_every: Duration },
}

pub(crate) async fn audit(comparison: Comparison, client: Client, folder: PathBuf, evidence: Evidence) {
    let compacted = comparison.replica.published().state.keys.compacted().0;
    let (mut undecided, mut agreed) = (0, Agreed { compacted, at: Instant::now() });
    loop {
        next_tick(comparison.timing.election_timeout).await;
        let suspects = match evidence {
            Evidence::Fingerprints => comparison.suspects_by_fingerprint().await,
            Evidence::CompactionHashes { at_least_every } => {
                compare_compaction(&comparison, &mut agreed, at_least_every).await
            }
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

/// The last compaction that needs no further look.
struct Agreed {
    compacted: i64,
    at: Instant,
}

async fn compare_compaction(
    comparison: &Comparison,
    agreed: &mut Agreed,
    at_least_every: Duration,
) -> Vec<MemberId> {
    let (revision, live_keys, bytes) = {
        let keys = &comparison.replica.published().state.keys;
        (keys.compacted().0, keys.live_keys(), keys.size().in_use_bytes())
    };
    // After as many revisions as there are keys, reading all keys costs about as much as reading the changes.
    let is_worthwhile = bytes <= SMALL_STORE_BYTES || revision.abs_diff(agreed.compacted) >= live_keys;
    if revision <= agreed.compacted || !(is_worthwhile || agreed.at.elapsed() >= at_least_every) {
        return Vec::new();
    }
    let suspects =
        comparison.suspects_by_hash(HashQuery { revision, of_compaction: true }, LONGEST_HASHING).await;
    if suspects != [UNKNOWN] {
        *agreed = Agreed { compacted: revision, at: Instant::now() };
    }
    suspects
}
