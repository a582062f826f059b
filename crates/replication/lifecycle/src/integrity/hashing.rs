//! Digesting each compaction, and the checks of the history that etcd's flags ask for.

use std::{path::Path, time::Duration};

use quorate_consensus::{Client, Raft};
use quorate_machine::Operation;
use quorate_proto::etcdserverpb::{AlarmMember, AlarmType};
use quorate_protocol::HashQuery;
use quorate_replica::{Halt, Replica};
use quorate_runtime::{Pace, blocking, next_tick};

use super::comparison::{Comparison, LONGEST_HASHING, UNKNOWN};
use crate::error::Error;

/// Compacted history is kept for about this long anyway, and looking now and then costs writes nothing.
const INTERVAL: Duration = Duration::from_millis(500);

/// Digests what each compaction removes, so that the store can let go of it.
pub(crate) async fn digest_compactions(replica: Replica, halt: Halt) {
    loop {
        next_tick(INTERVAL).await;
        let keys = replica.published().state.keys.clone();
        let (mut pace, mut has_writes) = (Pace::start(), replica.folder().pulse().listen());
        // Only while there are writes to make way for.
        let mut rest = move || {
            pace.rest_if(has_writes());
            Ok(())
        };
        if keys.has_undigested_compactions()
            && let Err(fault) = blocking(move || keys.digest_compactions(&mut rest)).await
        {
            return halt.report(fault);
        }
    }
}

/// Refuses to start where peers hold another history, unless a majority holds this member's.
pub(crate) async fn check_at_start(comparison: &Comparison, folder: &Path) -> Result<(), Error> {
    let revision = comparison.replica.published().state.keys.revision().0;
    // A member with no changes yet has nothing to compare, and should not wait for anybody.
    if revision == 1 {
        return Ok(());
    }
    let query = HashQuery { revision, of_compaction: false };
    let suspects = comparison.suspects_by_hash(query, comparison.timing.request_timeout()).await;
    if suspects.contains(&comparison.me) || suspects.contains(&UNKNOWN) {
        return Err(Error::new(format!(
            "member {} found data inconsistency with peers at revision {revision}; move the folder {:?} aside \
             and start again to take their data",
            comparison.me, folder
        )));
    }
    Ok(())
}

/// While this member leads, compares the members' hashes of the present or of the last compaction.
pub(crate) async fn check_regularly(
    comparison: Comparison,
    raft: Raft,
    client: Client,
    interval: Duration,
    of_compaction: bool,
) {
    loop {
        tokio::time::sleep(interval).await;
        let state = comparison.replica.published().state.clone();
        let revision = if of_compaction { state.keys.compacted() } else { state.keys.revision() }.0;
        let raised = state.alarms.raised.clone();
        drop(state);
        if !raft.is_leader() || revision <= 1 {
            continue;
        }
        for suspect in
            comparison.suspects_by_hash(HashQuery { revision, of_compaction }, LONGEST_HASHING).await
        {
            let alarm = AlarmMember { member_id: suspect.0, alarm: AlarmType::Corrupt.into() };
            if !raised.contains(&alarm) {
                // The next check tries again.
                client.write(Operation::RaiseAlarm(alarm)).await.ok();
            }
        }
    }
}
