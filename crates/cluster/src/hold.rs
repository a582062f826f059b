//! After an outage, a cluster that has a standby holds back its answers for a moment.
//!
//! The standby may have been promoted by force meanwhile. It then calls several times a second to fence this cluster,
//! and must get through before any client does.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use quorate_machine::{Lineage, Role};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::{Node, Unserved, node::Core, peer::wire::Body};

/// For the standby to connect, log in, and have its fence committed.
const LENGTH: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct Hold {
    lineage: watch::Receiver<Arc<Lineage>>,
    /// So long without a leader is an outage.
    outage: Duration,
    phase: Mutex<Phase>,
}

#[derive(Clone, Copy)]
enum Phase {
    Starting,
    NoStandby,
    /// With when this member last had a leader, which also shows a pause of the process.
    Led {
        at: Instant,
        held_since: Option<Instant>,
    },
}

fn is_at_risk(lineage: &Lineage) -> bool {
    lineage.has_standby && lineage.role() == Role::Primary
}

impl Hold {
    pub(crate) fn new(lineage: watch::Receiver<Arc<Lineage>>, outage: Duration) -> Self {
        Self { lineage, outage, phase: Phase::Starting.into() }
    }

    pub(crate) fn is_on(&self) -> bool {
        is_at_risk(&self.lineage.borrow())
            && match *self.phase.lock() {
                Phase::Starting => true,
                Phase::NoStandby => false,
                Phase::Led { at, held_since } => held_since.is_some() || at.elapsed() > self.outage,
            }
    }

    /// Returns whether it has had to wait.
    pub(crate) async fn pass(&self, limit: Duration) -> Result<bool, Unserved> {
        if !self.is_on() {
            return Ok(false);
        }
        let released = async {
            while self.is_on() {
                sleep(POLL_INTERVAL).await;
            }
        };
        // Boxed, since every request's future has room for this.
        Box::pin(timeout(limit, released)).await.map(|()| true).map_err(|_| Unserved::TimedOut)
    }

    fn note_leader(&self, is_released: bool) {
        let (mut phase, now) = (self.phase.lock(), Instant::now());
        let held_since = match *phase {
            Phase::Led { at, held_since } if now - at <= self.outage => held_since,
            Phase::NoStandby => None,
            Phase::Starting | Phase::Led { .. } => Some(now),
        };
        *phase =
            Phase::Led { at: now, held_since: held_since.filter(|it| !is_released && now - *it < LENGTH) };
    }
}

pub(crate) async fn time_holds(core: Arc<Core>, mut ready: watch::Receiver<bool>) {
    let (hold, mut lineage) = (&core.hold, core.replica.lineage.clone());
    // No standby is served before then.
    ready.wait_for(|ready| *ready).await.ok();
    loop {
        if !is_at_risk(&lineage.borrow()) {
            *hold.phase.lock() = Phase::NoStandby;
            if lineage.wait_for(|lineage| is_at_risk(lineage)).await.is_err() {
                return;
            }
        }
        let leader = core.leadership.borrow().leader;
        if let Some(leader) = leader {
            hold.note_leader(false);
            // Where the leader holds nothing back, the outage was this member's alone.
            if hold.is_on() && leader != core.identity.member() {
                let answer = timeout(hold.outage / 2, core.links.to(leader).call(Body::IsReleased(()))).await;
                hold.note_leader(matches!(answer, Ok(Some(_))));
            }
        }
        sleep(core.settings.heartbeat_interval).await;
    }
}

impl Node {
    /// For a read that must be current. Returns at once, except just after an outage of a cluster that has a standby.
    /// It then returns true, and the read must be made again.
    pub async fn pass_hold(&self) -> Result<bool, Unserved> {
        self.core.hold.pass(self.core.settings.request_timeout()).await
    }
}
