//! Noticing that the disk has stopped answering, while the network still does.
//!
//! An applier that makes progress is not stalled, however long one command takes it. All members apply the same
//! command, so they would all give up at once.

use std::sync::Arc;

use futures_util::future::join;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::{leadership, node::Core, raft::Log};

/// In election timeouts. A slow sync must not move the leader: its successor's disk may be no better.
const LIMIT: u32 = 2;

pub(crate) async fn watch_for_stalls(core: Arc<Core>, log: Log) {
    let limit = LIMIT * core.settings.election_timeout;
    loop {
        sleep(core.settings.election_timeout / 2).await;
        let mut drained = std::pin::pin!(join(log.drained(), core.replica.makes_progress()));
        // In two halves, since a process that was paused finds the first over before its threads have run.
        while timeout(limit / 2, &mut drained).await.is_err()
            && timeout(limit / 2, &mut drained).await.is_err()
        {
            // A lone member that waits for space still has all its reads to serve.
            let is_alone = core.replica.published().state.members.voters().count() == 1;
            let stalled = !(is_alone && core.space.is_full());
            if stalled && !core.fitness.is_stalled() {
                warn!(?limit, "the disk has stalled; this member is not ready, and will not lead");
            }
            core.fitness.set_stalled(stalled);
            timeout(limit, leadership::hand_over(&core, |_| true)).await.ok();
        }
        if core.fitness.is_stalled() {
            info!("the disk answers again");
            core.fitness.set_stalled(false);
        }
    }
}
