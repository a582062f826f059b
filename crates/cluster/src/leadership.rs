//! Who leads, as far as this member can tell, and getting a new leader without waiting for the timer.
//!
//! Raft goes on naming a leader that has died or lost its majority. Here a leader counts only while it has
//! been heard from, or has heard from a majority, within the election timeout. A member whose
//! disk has stalled is as good as cut off, and knows of none.

use std::{
    io,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use openraft::{async_runtime::WatchReceiver, raft::TransferLeaderRequest};
use parking_lot::Mutex;
use quorate_machine::MemberId;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, MissedTickBehavior, sleep},
};
use tracing::{info, warn};

use crate::{metrics::METRICS, node::Core, raft};

/// After these, one more in each election timeout. So flapping ports start no more elections than timers could.
const ALARMS_IN_A_ROW: u32 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leadership {
    /// Never falls.
    pub term: u64,
    pub leader: Option<MemberId>,
}

/// The last word from a leader.
#[derive(Default)]
pub(crate) struct Contact {
    last: Mutex<Option<Heard>>,
    changed: Notify,
    /// When the alarms so far will all have been forgiven.
    alarms_forgiven: Mutex<Option<Instant>>,
}

#[derive(Clone, Copy)]
struct Heard {
    term: u64,
    from: MemberId,
    at: Instant,
}

impl Contact {
    pub(crate) fn heard(&self, term: u64, from: MemberId) {
        let mut last = self.last.lock();
        if last.is_none_or(|last| last.term < term) {
            self.changed.notify_one();
        }
        if last.is_none_or(|last| last.term <= term) {
            *last = Some(Heard { term, from, at: Instant::now() });
        }
    }

    /// The leader of `term`, if it has been heard within `limit`.
    fn recent(&self, term: u64, limit: Duration) -> Option<MemberId> {
        let mut last = self.last.lock();
        // Forgetting makes the next word news again.
        last.take_if(|last| last.at.elapsed() > limit);
        last.filter(|last| last.term == term).map(|last| last.from)
    }

    /// Whether a refused connection may count as a leader's death once more.
    fn may_raise_alarm(&self, election_timeout: Duration) -> bool {
        let (mut forgiven, now) = (self.alarms_forgiven.lock(), Instant::now());
        let with_this_one = forgiven.unwrap_or(now).max(now) + election_timeout;
        let may = with_this_one - now <= ALARMS_IN_A_ROW * election_timeout;
        if may {
            *forgiven = Some(with_this_one);
        }
        may
    }

    fn forget(&self) {
        *self.last.lock() = None;
        self.changed.notify_one();
    }
}

/// Also sends the heartbeats.
pub(crate) async fn monitor(core: Arc<Core>, published: watch::Sender<Leadership>) {
    let limit = core.settings.election_timeout;
    let mut ticks = tokio::time::interval(core.settings.heartbeat_interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut roles = core.raft.server_metrics();
    let mut elected = (0, Instant::now());
    loop {
        tokio::select! {
            _ = ticks.tick() => if core.raft.is_leader() {
                core.raft.trigger().heartbeat().await.ok();
            },
            () = core.contact.changed.notified() => {}
            changed = roles.changed() => if changed.is_err() { break },
        }
        let metrics = raft::metrics(&core.raft);
        let term = metrics.current_term;
        let leader = if core.fitness.is_stalled() {
            None
        } else if metrics.state.is_leader() {
            if elected.0 != term {
                elected = (term, Instant::now());
            }
            let alone = metrics.membership_config.voter_ids().eq([metrics.id]);
            let confirmed = metrics.last_quorum_acked.map(|at| openraft::Instant::elapsed(&at.into_inner()));
            (alone || confirmed.unwrap_or(Duration::MAX).min(elected.1.elapsed()) <= limit)
                .then(|| core.identity.member())
        } else {
            core.contact.recent(term, limit)
        };
        let has_lost_majority = metrics.state.is_leader() && leader.is_none() && !core.fitness.is_stalled();
        core.has_lost_majority.store(has_lost_majority, Ordering::Relaxed);
        let now = Leadership { term, leader };
        let before = *published.borrow();
        match (before.leader, leader) {
            _ if before == now => continue,
            (_, Some(leader)) => {
                METRICS.leader_changes.inc();
                core.note_election(term, leader);
                info!(%leader, term, "a leader is established");
                if leader == core.identity.member() {
                    // etcd's words, which scripts wait for.
                    info!(term, "{leader} became leader");
                }
            }
            (Some(leader), None) => warn!(%leader, term, "lost the leader"),
            (None, None) => {}
        }
        if leader.is_some() {
            core.links.appends.leader_established();
        }
        published.send_replace(now);
    }
    if let Err(fatal) = raft::metrics(&core.raft).running_state {
        core.halt.report(crate::Error::new(format!("Raft has stopped: {fatal}")));
    }
}

/// Stands for election at growing random intervals until there is a leader. After an election timeout it
/// leaves the matter to Raft's own timer. Each try is a pre-vote, which cannot disturb a living leader.
pub(crate) async fn campaign(core: Arc<Core>) {
    let mut pause = Duration::from_millis(20);
    let mut seen = raft::metrics(&core.raft).vote;
    while pause < core.settings.election_timeout {
        let metrics = raft::metrics(&core.raft);
        if metrics.membership_config.voter_ids().ne([metrics.id]) {
            sleep(pause.mul_f64(fastrand::f64())).await;
        }
        if core.leadership.borrow().leader.is_some() {
            return;
        }
        // A vote that has just changed means that somebody's election is under way.
        let vote = raft::metrics(&core.raft).vote;
        if std::mem::replace(&mut seen, vote) == vote && core.fitness.may_stand() {
            core.raft.trigger().elect(true).await.ok();
        }
        sleep(pause).await;
        pause = pause.mul_f64(1.3);
    }
}

/// A leader whose connection has ended and whose port refuses a new one, or is held by a process that is
/// still starting, is dead and not slow.
pub(crate) async fn check_on_leader(core: Arc<Core>, leader: MemberId) {
    let (vote, link) = (raft::metrics(&core.raft).vote, core.links.to(leader));
    // A dying process may still accept a connection, and then drop it.
    for _ in 0..3 {
        match link.connect().await.map_err(|error| error.kind()) {
            Ok(_) => return,
            Err(io::ErrorKind::ConnectionRefused | io::ErrorKind::NotConnected)
                if core.leadership.borrow().leader == Some(leader) =>
            {
                if !core.contact.may_raise_alarm(core.settings.election_timeout) {
                    return;
                }
                core.contact.forget();
                // A handover from the dead leader to itself ends its lease here, so that this member votes.
                let end_lease = TransferLeaderRequest::new(vote, vote.leader_id.voted_for, None);
                core.raft.handle_transfer_leader(end_lease).await.ok();
                return campaign(core).await;
            }
            Err(_) => sleep(Duration::from_millis(2)).await,
        }
    }
}

/// If this member leads, asks the `eligible` voter that is furthest along to take over, and waits for the result.
pub(crate) async fn hand_over(core: &Core, eligible: impl Fn(MemberId) -> bool) {
    let metrics = raft::metrics(&core.raft);
    let (seats, mut leadership) = (metrics.membership_config.membership(), core.leadership.clone());
    let can_lead = |raft_id: &u64| {
        seats.voter_ids().any(|voter| voter == *raft_id)
            && raft::is_live(&metrics, *raft_id, core.settings.election_timeout)
            && seats
                .get_node(raft_id)
                .is_some_and(|seat| eligible(seat.member()) && core.links.is_connected(seat.member()))
    };
    let candidates = metrics.replication.iter().flatten().filter(|(raft_id, _)| can_lead(raft_id));
    let Some((successor, _)) = candidates.max_by_key(|(_, matching)| **matching) else { return };
    info!("handing over leadership");
    if core.raft.trigger().transfer_leader(*successor).await.is_ok() {
        leadership.wait_for(|now| now.term > metrics.current_term && now.leader.is_some()).await.ok();
    }
}
