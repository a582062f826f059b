//! What consensus has done lately, for people to look at. No decision rests on it.

mod appends;

use std::{collections::VecDeque, sync::Arc, time::Duration};

pub(crate) use appends::Appends;
pub use appends::{AppendStats, Flow, RoundTrips};
use parking_lot::Mutex;
use quorate_machine::MemberId;
use quorate_proto::quoratepb::Election;
use quorate_protocol::Term;
use quorate_runtime::unix_ms;

const KEPT_SYNCS: usize = 64;
const KEPT_ELECTIONS: usize = 16;

#[derive(Default)]
pub struct Stats {
    pub(crate) appends: Arc<Appends>,
    syncs: Mutex<VecDeque<Duration>>,
    elections: Mutex<VecDeque<Election>>,
    last_term: Mutex<Option<u64>>,
}

impl Stats {
    pub fn appends(&self) -> AppendStats {
        self.appends.stats()
    }

    /// How long the latest syncs of the log took.
    pub fn syncs(&self) -> Vec<Duration> {
        self.syncs.lock().iter().copied().collect()
    }

    pub fn elections(&self) -> Vec<Election> {
        self.elections.lock().clone().into()
    }

    pub(crate) fn note_sync(&self, took: Duration) {
        keep_latest(&mut self.syncs.lock(), took, KEPT_SYNCS);
    }

    pub(crate) fn note_leader(&self, Term(term): Term, leader: MemberId, is_this_member: bool) {
        self.appends.leader_established();
        let mut elections = self.elections.lock();
        // A leader that was lost and is heard from again in the same term has not been elected again. And the first one
        // that a member finds may have been elected long before it started.
        if self.last_term.lock().replace(term).map_or(is_this_member, |last| last != term) {
            keep_latest(
                &mut elections,
                Election { unix_ms: unix_ms(), term, leader: leader.0 },
                KEPT_ELECTIONS,
            );
        }
    }
}

fn keep_latest<T>(items: &mut VecDeque<T>, item: T, most: usize) {
    if items.len() == most {
        items.pop_front();
    }
    items.push_back(item);
}
