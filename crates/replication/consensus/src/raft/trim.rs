//! Keeping the log short, but not so short that a member which is catching up never does.

use std::sync::Arc;

use quorate_replica::{Replica, Space};

use super::{convert::log_id, handle::Raft};
use crate::peer::Links;

const CATCH_UP_ENTRIES: u64 = 5000;
const CATCH_UP_BYTES: usize = 32 << 20;
/// The most that is held back for a connected member, such as one that is receiving a snapshot.
const HELD_BYTES: usize = 2 << 30;

pub(crate) async fn trim_log(
    raft: Raft,
    links: Arc<Links>,
    replica: Replica,
    space: Space,
    catch_up_entries: Option<u64>,
) {
    let (log, mut checkpoints) = (&raft.synced, replica.durable());
    loop {
        let lacks_room = tokio::select! {
            biased;
            () = space.room_wanted() => true,
            changed = checkpoints.changed() => if changed.is_ok() { false } else { return },
        };
        let Some(covered) = checkpoints.borrow_and_update().coverage.applied.map(log_id) else { continue };
        // Raft purges only what it knows to be in a snapshot.
        while raft.look(|metrics| metrics.snapshot) < Some(covered) {
            if raft.inner.trigger().snapshot().await.is_err() {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
        let unwanted = match catch_up_entries {
            _ if lacks_room => Some(covered.index),
            Some(entries) => covered.index.checked_sub(entries),
            None => covered.index.checked_sub(CATCH_UP_ENTRIES).max(log.last_index_beyond(CATCH_UP_BYTES)),
        };
        let unheld = slowest_connected(&raft, &links).max(log.last_index_beyond(HELD_BYTES));
        if let Some(through) = unwanted.min(unheld) {
            raft.inner.trigger().purge_log(through.min(covered.index)).await.ok();
        }
    }
}

/// The last index that every connected follower has.
fn slowest_connected(raft: &Raft, links: &Links) -> Option<u64> {
    let status = raft.status();
    let connected = status.configuration.seats().filter(|(_, seat)| links.is_connected(seat.member));
    let followers = connected.filter_map(|(raft_id, _)| status.followers.get(&raft_id));
    followers.map(|follower| follower.matching.map(|at| at.index.0)).min().unwrap_or(Some(u64::MAX))
}
