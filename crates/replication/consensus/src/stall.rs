//! Noticing that the disk has stopped answering, while the network still does.
//!
//! An applier that makes progress is not stalled, however long one command takes it. All members apply the same
//! command, so they would all give up at once.

use futures_util::future::join;
use quorate_replica::{Replica, Space};
use quorate_runtime::next_tick;
use tokio::time::timeout;
use tracing::{info, warn};

use crate::{elections::Elections, raft::Log};

/// In election timeouts. A slow sync must not move the leader: its successor's disk may be no better.
const LIMIT: u32 = 2;

pub(crate) async fn watch_for_stalls(elections: Elections, log: Log, replica: Replica, space: Space) {
    let Elections { timing, fitness, .. } = &elections;
    let limit = LIMIT * timing.election_timeout;
    loop {
        next_tick(timing.election_timeout / 2).await;
        let mut drained = std::pin::pin!(join(log.drained(), replica.makes_progress()));
        // The limit is waited out in two halves. A process that was paused finds the first over before its threads
        // have run, and they get the second to catch up.
        while timeout(limit / 2, &mut drained).await.is_err()
            && timeout(limit / 2, &mut drained).await.is_err()
        {
            // A lone member that waits for space still has all its reads to serve.
            let is_alone = replica.members().voters().count() == 1;
            let stalled = !(is_alone && space.is_full());
            if stalled && !fitness.is_stalled() {
                warn!(
                    limit_ms = limit.as_millis() as u64,
                    "the disk has stalled; this member is not ready, and will not lead"
                );
            }
            fitness.set_stalled(stalled);
            timeout(limit, elections.transfer_leadership(|_| true)).await.ok();
        }
        if fitness.is_stalled() {
            info!("the disk answers again");
            fitness.set_stalled(false);
        }
    }
}
