//! The birth id that a founder can name before it has applied one.
//!
//! A member that knows its birth id refuses Raft's calls from those who cannot name it. Yet the only one that can be
//! elected may be a founder that holds the id in its log and does not know that it is committed.

use std::sync::{Arc, atomic::Ordering};

use quorate_machine::Operation;
use quorate_runtime::blocking;
use tokio::time::sleep;

use crate::{node::Core, sequencer::Round};

/// No client is served before the birth, so it comes early in the log.
const SEARCHED_BYTES: usize = 1 << 20;

/// Returns once this member knows its birth id.
pub(crate) async fn track_logged_birth(core: Arc<Core>) {
    while core.birth() == 0 {
        let log = core.log.clone();
        match blocking(move || log.read(0..u64::MAX, SEARCHED_BYTES)).await {
            // Only the first counts when it is applied.
            Ok(entries) => core
                .logged_birth
                .store(entries.into_iter().find_map(birth_in).unwrap_or(0), Ordering::Relaxed),
            Err(fault) => return core.halt.report(fault),
        }
        sleep(core.settings.retry_interval()).await;
    }
}

fn birth_in(entry: quorate_wal::Entry) -> Option<u64> {
    Round::of_entry(entry)?.operations().find_map(|operation| match operation {
        Operation::Found(found) => Some(found.birth),
        _ => None,
    })
}
