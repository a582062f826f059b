//! Getting a new leader without waiting for Raft's timer: when the old one's port is closed, or at its own wish.
//!
//! Raft's timer has a follower stand after 1.1 to 1.4 election timeouts of silence. A member that has just started does not
//! wait that long either. A leader transfers its office on SIGTERM, when its disk stalls, and when no voter can call it.

use std::{io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use quorate_machine::MemberId;
use tokio::time::{Instant, sleep};
use tracing::info;

use crate::{
    fitness::Fitness,
    leadership::{Contact, LeadershipWatch},
    peer::Links,
    raft::Raft,
    settings::Timing,
};

/// A leader's closed port starts an election this many times in a row, and then once in each election timeout. So a
/// port that flaps starts no more elections than timers could.
const EARLY_ELECTIONS_IN_A_ROW: u32 = 5;

#[derive(Clone)]
pub struct Elections {
    pub(crate) raft: Raft,
    pub(crate) timing: Timing,
    pub(crate) links: Arc<Links>,
    pub(crate) fitness: Fitness,
    pub(crate) contact: Arc<Contact>,
    pub(crate) leadership: LeadershipWatch,
    /// When the early elections so far will no longer count against [`EARLY_ELECTIONS_IN_A_ROW`].
    pub(crate) allowance_restored: Arc<Mutex<Option<Instant>>>,
}

impl Elections {
    /// Stands for election at growing random intervals until there is a leader. After an election timeout it
    /// leaves the matter to Raft's own timer. Each try is a pre-vote, which cannot disturb a living leader.
    pub(crate) async fn campaign(self) {
        let (mut pause, mut seen) = (Duration::from_millis(20), self.raft.role().vote);
        while pause < self.timing.election_timeout {
            if !self.raft.role().is_only_voter {
                sleep(pause.mul_f64(fastrand::f64())).await;
            }
            if self.leadership.borrow().leader.is_some() {
                return;
            }
            // A vote that has just changed means that somebody's election is under way.
            let vote = self.raft.role().vote;
            if std::mem::replace(&mut seen, vote) == vote && self.fitness.may_stand() {
                self.raft.start_pre_vote().await;
            }
            sleep(pause).await;
            pause = pause.mul_f64(1.3);
        }
    }

    /// For when the leader's connection has ended. If its port refuses a new one, or is held by a process that is
    /// still starting, it is dead and not slow.
    pub(crate) async fn check_on(self, leader: MemberId) {
        let (vote, link) = (self.raft.role().vote, self.links.to(leader));
        // A dying process may still accept a connection, and then drop it.
        for _ in 0..3 {
            match link.connect().await.map_err(|error| error.kind()) {
                Ok(_) => return,
                Err(io::ErrorKind::ConnectionRefused | io::ErrorKind::NotConnected)
                    if self.leadership.borrow().leader == Some(leader) =>
                {
                    if !self.may_elect_early() {
                        return;
                    }
                    self.contact.forget();
                    self.raft.end_lease_of(vote).await;
                    return self.campaign().await;
                }
                Err(_) => sleep(Duration::from_millis(2)).await,
            }
        }
    }

    fn may_elect_early(&self) -> bool {
        let (mut restored, now, each) =
            (self.allowance_restored.lock(), Instant::now(), self.timing.election_timeout);
        let with_this_one = restored.unwrap_or(now).max(now) + each;
        let may = with_this_one - now <= EARLY_ELECTIONS_IN_A_ROW * each;
        if may {
            *restored = Some(with_this_one);
        }
        may
    }

    /// If this member leads, asks the `eligible` voter that is furthest along to take over, and waits for the result.
    pub async fn transfer_leadership(&self, eligible: impl Fn(MemberId) -> bool) {
        let (status, mut leadership) = (self.raft.status(), self.leadership.clone());
        let candidates = status.configuration.voters().filter(|(raft_id, seat)| {
            status.is_live(*raft_id, self.timing.election_timeout)
                && eligible(seat.member)
                && self.links.is_connected(seat.member)
        });
        let progress =
            candidates.filter_map(|(raft_id, _)| Some((status.followers.get(&raft_id)?.matching, raft_id)));
        let Some((_, successor)) = progress.max() else { return };
        info!("handing over leadership");
        if self.raft.transfer_leadership(successor).await {
            leadership.wait_for(|now| now.term > status.term && now.leader.is_some()).await.ok();
        }
    }
}
