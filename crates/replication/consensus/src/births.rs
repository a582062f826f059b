//! The birth that this member's calls carry, and that it demands of others' calls.
//!
//! A member that knows its birth refuses Raft's calls from those who cannot name it. Yet the only member that can be
//! elected may be a founder that holds the birth in its log and does not know that it is committed. So a founder's
//! calls claim the birth in its log.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use quorate_machine::Operation;
use quorate_planted::planted;
use quorate_protocol::{Birth, Round};
use quorate_replica::{Halt, Replica};
use quorate_runtime::blocking;
use quorate_wal::Reader;
use tokio::time::sleep;

use crate::settings::Timing;

/// No client is served before the birth, so it comes early in the log.
const SEARCHED_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Births {
    /// From the data folder's identity.
    stored: Option<Birth>,
    replica: Replica,
    logged: Arc<AtomicU64>,
}

impl Births {
    pub fn new(stored: Option<Birth>, replica: Replica) -> Self {
        Self { stored, replica, logged: Arc::default() }
    }

    pub fn known(&self) -> Option<Birth> {
        self.stored.or_else(|| self.replica.published().birth())
    }

    pub(crate) fn claimed(&self) -> Option<Birth> {
        let logged =
            || Birth::known(self.logged.load(Ordering::Relaxed)).filter(|_| !planted!("claim-no-birth"));
        self.known().or_else(logged)
    }

    /// Returns once the birth is known.
    pub(crate) async fn track_logged(self, log: Reader, timing: Timing, halt: Halt) {
        while self.known().is_none() {
            let log = log.clone();
            match blocking(move || log.read(0..u64::MAX, SEARCHED_BYTES)).await {
                // Several founders may have logged one, and only the first takes effect.
                Ok(entries) => {
                    self.logged.store(entries.into_iter().find_map(birth_in).unwrap_or(0), Ordering::Relaxed)
                }
                Err(fault) => return halt.report(fault),
            }
            sleep(timing.retry_interval()).await;
        }
    }
}

fn birth_in(entry: quorate_wal::Entry) -> Option<u64> {
    Round::of_entry(entry)?.operations().find_map(|operation| match operation {
        Operation::Found(found) => Some(found.birth),
        _ => None,
    })
}
