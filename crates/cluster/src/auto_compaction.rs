//! `--auto-compaction-*`, on etcd's schedule. Every member keeps the notes, so that any can take over.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use quorate_machine::Operation;
use quorate_store::Revision;
use tokio::time::{Instant, sleep};
use tracing::info;

use crate::{AutoCompaction, Client, node::Core};

const BY_REVISION_INTERVAL: Duration = Duration::from_secs(5 * 60);
const LONGEST_PERIODIC_INTERVAL: Duration = Duration::from_secs(60 * 60);

pub(crate) async fn run(core: Arc<Core>, client: Client, policy: AutoCompaction) {
    let revision = || core.replica.published().state.keys.revision();
    match policy {
        AutoCompaction::Revision(kept) => loop {
            sleep(BY_REVISION_INTERVAL).await;
            compact(&core, &client, Revision(revision().0.saturating_sub(kept))).await;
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
                    && compact(&core, &client, old).await
                {
                    last_compaction = Instant::now();
                }
            }
        }
    }
}

/// Returns whether it compacted.
async fn compact(core: &Core, client: &Client, revision: Revision) -> bool {
    let leads = core.leadership.borrow().leader == Some(core.identity.member());
    let is_news = revision.0 > 0 && revision > core.replica.published().state.keys.compacted();
    let compacted = leads
        && is_news
        && !core.waits_to_follow()
        && client.write(Operation::Compact(revision.0)).await.is_ok();
    if compacted {
        info!(revision = revision.0, "compacted automatically");
    }
    compacted
}
