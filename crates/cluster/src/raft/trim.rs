//! Keeping the log short, but not so short that a member which is catching up never does.

use std::sync::Arc;

use super::{Metrics, metrics};
use crate::node::Core;

const CATCH_UP_ENTRIES: u64 = 5000;
const CATCH_UP_BYTES: usize = 32 << 20;
/// The most that is held back for a connected member, such as one that is receiving a snapshot.
const HELD_BYTES: usize = 2 << 30;

pub(crate) async fn trim_log(core: Arc<Core>) {
    let (log, mut checkpoints) = (&core.log, core.replica.durable());
    loop {
        let lacks_room = tokio::select! {
            biased;
            () = core.space.room_wanted() => true,
            changed = checkpoints.changed() => if changed.is_ok() { false } else { return },
        };
        let Some(covered) = checkpoints.borrow_and_update().meta.last_log_id else { continue };
        // Raft purges only what it knows to be in a snapshot.
        while metrics(&core.raft).snapshot < Some(covered) {
            if core.raft.trigger().snapshot().await.is_err() {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
        let unwanted = match core.settings.catch_up_entries {
            _ if lacks_room => Some(covered.index),
            Some(entries) => covered.index.checked_sub(entries),
            None => covered.index.checked_sub(CATCH_UP_ENTRIES).max(log.last_index_beyond(CATCH_UP_BYTES)),
        };
        let unheld = slowest_connected(&core, &metrics(&core.raft)).max(log.last_index_beyond(HELD_BYTES));
        if let Some(through) = unwanted.min(unheld) {
            core.raft.trigger().purge_log(through.min(covered.index)).await.ok();
        }
    }
}

/// The last index that every connected follower has.
fn slowest_connected(core: &Core, metrics: &Metrics) -> Option<u64> {
    let seats = metrics.membership_config.membership();
    let is_connected =
        |raft_id: &u64| seats.get_node(raft_id).is_some_and(|seat| core.links.is_connected(seat.member()));
    let followers = metrics.replication.iter().flatten().filter(|(raft_id, _)| is_connected(raft_id));
    followers.map(|(_, matching)| matching.map(|id| id.index)).min().unwrap_or(Some(u64::MAX))
}
