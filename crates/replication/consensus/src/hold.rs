//! After an outage, a cluster that has a standby holds back its answers for a moment.
//!
//! The standby may have been promoted by force meanwhile. It then calls several times a second to fence this cluster,
//! and must get through before any client does. An outage is an election timeout without a leader.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use quorate_machine::{Lineage, Role};
use quorate_protocol::Body;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::{
    leadership::LeadershipWatch,
    peer::Links,
    settings::{Ids, Timing},
    unserved::Unserved,
};

/// Time for the standby to connect, log in, and have its fence committed.
const LENGTH: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Hold {
    lineage: watch::Receiver<Arc<Lineage>>,
    timing: Timing,
    phase: Mutex<Phase>,
}

#[derive(Clone, Copy)]
enum Phase {
    Starting,
    NoStandby,
    /// `at` is when this member last saw a leader. It also falls behind while the process is paused.
    Led {
        at: Instant,
        held_since: Option<Instant>,
    },
}

fn is_at_risk(lineage: &Lineage) -> bool {
    lineage.has_standby && lineage.role() == Role::Primary
}

impl Hold {
    pub(crate) fn new(lineage: watch::Receiver<Arc<Lineage>>, timing: Timing) -> Self {
        Self { lineage, timing, phase: Phase::Starting.into() }
    }

    pub(crate) fn is_on(&self) -> bool {
        is_at_risk(&self.lineage.borrow())
            && match *self.phase.lock() {
                Phase::Starting => true,
                Phase::NoStandby => false,
                Phase::Led { at, held_since } => {
                    held_since.is_some() || at.elapsed() > self.timing.election_timeout
                }
            }
    }

    /// Returns whether it has had to wait. A read that was made before the wait must then be made again.
    pub async fn wait_out(&self) -> Result<bool, Unserved> {
        if !self.is_on() {
            return Ok(false);
        }
        let released = async {
            while self.is_on() {
                sleep(POLL_INTERVAL).await;
            }
        };
        // Boxed, since every request's future has room for this.
        Box::pin(timeout(self.timing.request_timeout(), released))
            .await
            .map(|()| true)
            .map_err(|_| Unserved::TimedOut)
    }

    fn note_leader(&self, is_released: bool) {
        let (mut phase, now) = (self.phase.lock(), Instant::now());
        let held_since = match *phase {
            Phase::Led { at, held_since } if now - at <= self.timing.election_timeout => held_since,
            Phase::NoStandby => None,
            Phase::Starting | Phase::Led { .. } => Some(now),
        };
        *phase =
            Phase::Led { at: now, held_since: held_since.filter(|it| !is_released && now - *it < LENGTH) };
    }
}

pub(crate) async fn time_holds(
    hold: Arc<Hold>,
    me: Ids,
    leadership: LeadershipWatch,
    links: Arc<Links>,
    mut ready: watch::Receiver<bool>,
) {
    let mut lineage = hold.lineage.clone();
    // The standby cannot call until this member serves clients, so the hold is timed from then.
    ready.wait_for(|ready| *ready).await.ok();
    loop {
        if !is_at_risk(&lineage.borrow()) {
            *hold.phase.lock() = Phase::NoStandby;
            if lineage.wait_for(|lineage| is_at_risk(lineage)).await.is_err() {
                return;
            }
        }
        let leader = leadership.borrow().leader;
        if let Some(leader) = leader {
            hold.note_leader(false);
            // Where the leader holds nothing back, the outage was this member's alone.
            if hold.is_on() && leader != me.member {
                let answer =
                    timeout(hold.timing.election_timeout / 2, links.to(leader).call(Body::IsReleased(())))
                        .await;
                hold.note_leader(matches!(answer, Ok(Some(_))));
            }
        }
        sleep(hold.timing.heartbeat_interval).await;
    }
}
