//! `--auto-compaction-*`, on etcd's schedule. Every member notes past revisions, so that any can go on as leader.

use std::{collections::VecDeque, time::Duration};

use quorate_consensus::Client;
use quorate_machine::Operation;
use quorate_replica::Replica;
use quorate_store::Revision;
use tokio::time::{Instant, sleep};
use tracing::info;

use crate::settings::AutoCompaction;

const BY_REVISION_INTERVAL: Duration = Duration::from_secs(5 * 60);
const LONGEST_PERIODIC_INTERVAL: Duration = Duration::from_secs(60 * 60);

/// It compacts only while `is_in_charge`.
pub(crate) async fn run(
    policy: AutoCompaction,
    replica: Replica,
    client: Client,
    is_in_charge: impl Fn() -> bool,
) {
    let revision = || replica.published().state.keys.revision();
    let compact = async |to| is_in_charge() && compact(&replica, &client, to).await;
    match policy {
        AutoCompaction::Revision(kept) => loop {
            sleep(BY_REVISION_INTERVAL).await;
            compact(Revision(revision().0.saturating_sub(kept))).await;
        },
        AutoCompaction::Periodic(retention) => {
            let interval = retention.min(LONGEST_PERIODIC_INTERVAL);
            let (mut notes, mut last_compaction) = (VecDeque::new(), Instant::now());
            loop {
                notes.push_back((Instant::now(), revision()));
                sleep(interval / 10).await;
                let old_enough =
                    std::iter::from_fn(|| notes.pop_front_if(|(at, _)| at.elapsed() >= retention)).last();
                if let Some((_, old)) = old_enough
                    && last_compaction.elapsed() >= interval
                    && compact(old).await
                {
                    last_compaction = Instant::now();
                }
            }
        }
    }
}

/// Returns whether it compacted.
async fn compact(replica: &Replica, client: &Client, revision: Revision) -> bool {
    let is_news = revision.0 > 0 && revision > replica.published().state.keys.compacted();
    let compacted = is_news && client.write(Operation::Compact(revision.0)).await.is_ok();
    if compacted {
        info!(revision = revision.0, "compacted automatically");
    }
    compacted
}
