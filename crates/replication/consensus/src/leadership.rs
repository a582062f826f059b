//! Who leads, as far as this member can tell.
//!
//! Raft goes on naming a leader that has died or lost its majority. Here a leader counts only while it has been heard
//! from, or has heard from a majority, within the election timeout. A member whose disk has stalled is as good as cut
//! off, and knows of none.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use quorate_machine::MemberId;
use quorate_protocol::Term;
use quorate_replica::Halt;
use quorate_runtime::until_tick;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};
use tracing::{info, warn};

use crate::{fitness::Fitness, metrics::METRICS, raft::Raft, settings::Timing, stats::Stats};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leadership {
    /// It never falls.
    pub term: Term,
    pub leader: Option<MemberId>,
}

pub type LeadershipWatch = watch::Receiver<Leadership>;

/// When a leader last called.
#[derive(Default)]
pub(crate) struct Contact {
    last: Mutex<Option<Heard>>,
    changed: Notify,
}

#[derive(Clone, Copy)]
struct Heard {
    term: Term,
    from: MemberId,
    at: Instant,
}

impl Contact {
    pub(crate) fn heard(&self, term: Term, from: MemberId) {
        let mut last = self.last.lock();
        if last.is_none_or(|last| last.term < term) {
            self.changed.notify_one();
        }
        if last.is_none_or(|last| last.term <= term) {
            *last = Some(Heard { term, from, at: Instant::now() });
        }
    }

    /// The leader of `term`, if it has been heard within `limit`.
    fn recent(&self, term: Term, limit: Duration) -> Option<MemberId> {
        let mut last = self.last.lock();
        // An old call is forgotten, so that the next one wakes the monitor.
        last.take_if(|last| last.at.elapsed() > limit);
        last.filter(|last| last.term == term).map(|last| last.from)
    }

    fn is_younger_than(&self, age: Duration) -> bool {
        self.last.lock().is_some_and(|last| last.at.elapsed() < age)
    }

    pub(crate) fn forget(&self) {
        *self.last.lock() = None;
        self.changed.notify_one();
    }
}

/// Publishes the leadership, and sends the heartbeats.
pub(crate) struct Monitor {
    pub(crate) raft: Raft,
    pub(crate) timing: Timing,
    pub(crate) contact: Arc<Contact>,
    pub(crate) fitness: Fitness,
    /// Raft has this member lead, and no majority answers. Its appends then say so.
    pub(crate) has_lost_majority: Arc<AtomicBool>,
    pub(crate) stats: Arc<Stats>,
    pub(crate) published: watch::Sender<Leadership>,
}

impl Monitor {
    pub(crate) async fn run(self, halt: Halt) {
        let limit = self.timing.election_timeout;
        let mut tick = std::pin::pin!(sleep(Duration::ZERO));
        let mut roles = self.raft.roles();
        let mut elected = (Term(0), Instant::now());
        loop {
            tokio::select! {
                biased;
                () = &mut tick => self.raft.send_heartbeats().await,
                () = self.contact.changed.notified() => {}
                is_running = roles.changed() => if !is_running { break },
            }
            let (role, is_stalled) = (self.raft.role(), self.fitness.is_stalled());
            let leader = if is_stalled {
                None
            } else if role.is_leader {
                if elected.0 != role.term {
                    elected = (role.term, Instant::now());
                }
                let unconfirmed_for =
                    role.since_majority_answered.unwrap_or(Duration::MAX).min(elected.1.elapsed());
                (role.is_only_voter || unconfirmed_for <= limit).then_some(self.raft.me.member)
            } else {
                self.contact.recent(role.term, limit)
            };
            self.has_lost_majority
                .store(role.is_leader && leader.is_none() && !is_stalled, Ordering::Relaxed);
            self.publish(Leadership { term: role.term, leader });

            // A follower that hears from its leader has little to look for, and each look wakes its thread.
            let is_content = !role.is_leader && self.contact.is_younger_than(limit / 2);
            let next = Instant::now()
                + until_tick(if is_content { limit / 4 } else { self.timing.heartbeat_interval });
            if tick.is_elapsed() || next < tick.deadline() {
                tick.as_mut().reset(next);
            }
        }
        if let Some(failure) = self.raft.failure() {
            halt.report(failure);
        }
    }

    fn publish(&self, now: Leadership) {
        let (before, term) = (*self.published.borrow(), now.term.0);
        match (before.leader, now.leader) {
            _ if before == now => return,
            (_, Some(leader)) => {
                METRICS.leader_changes.inc();
                self.stats.note_leader(now.term, leader, leader == self.raft.me.member);
                info!(%leader, term, "a leader is established");
                if leader == self.raft.me.member {
                    // These are etcd's words, which scripts wait for.
                    info!(term, "{leader} became leader");
                }
            }
            (Some(leader), None) => warn!(%leader, term, "lost the leader"),
            (None, None) => {}
        }
        self.published.send_replace(now);
    }
}
