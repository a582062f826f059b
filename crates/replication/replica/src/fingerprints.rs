//! The state's fingerprint after each of the latest entries, for comparing with other members'.

use std::collections::VecDeque;

use parking_lot::Mutex;
use quorate_protocol::{Fingerprint, LogIndex, Position};

/// That is some seconds of the busiest log. A member that is further behind is compared once it has caught up.
const KEPT: usize = 16 << 10;

/// The index of the last, and the fingerprints up to it.
#[derive(Default)]
pub struct Fingerprints(Mutex<(u64, VecDeque<Fingerprint>)>);

impl Fingerprints {
    pub(crate) fn record(&self, Position { term, index }: Position, hash: u32) {
        let (last, kept) = &mut *self.0.lock();
        if std::mem::replace(last, index.0) + 1 != index.0 {
            kept.clear();
        }
        if kept.len() == KEPT {
            kept.pop_front();
        }
        kept.push_back(Fingerprint { hash, term: term.0 });
    }

    pub fn at(&self, index: LogIndex) -> Option<Fingerprint> {
        let (last, kept) = &*self.0.lock();
        kept.iter().nth_back(last.checked_sub(index.0)?.try_into().ok()?).copied()
    }
}
