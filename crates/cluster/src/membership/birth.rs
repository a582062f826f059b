//! The birth id that a founder can name before it has applied one.
//!
//! A member that knows its birth id refuses Raft's calls from those who cannot name it. Yet the only one that can be
//! elected may be a founder that holds the id in its log and does not know that it is committed.

use std::sync::{Arc, atomic::Ordering};

use openraft::EntryPayload;
use prost::Message;
use quorate_machine::{Command, Operation};
use quorate_runtime::blocking;
use tokio::time::sleep;

use crate::{
    node::Core,
    raft::from_stored,
    sequencer::{Batch, Round},
};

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
    let EntryPayload::Normal(payload) = from_stored(entry)?.payload else { return None };
    let batches =
        Round::decode(payload.body()).ok()?.batches.into_iter().filter_map(|batch| Batch::decode(batch).ok());
    batches.flat_map(|batch| batch.commands).find_map(|command| {
        match Command::decode(command).ok()?.operation? {
            Operation::Found(found) => Some(found.birth),
            _ => None,
        }
    })
}
