//! How many connections clients get. Each takes a file descriptor, which the log, the store and peers need too.

use std::{collections::VecDeque, future::pending, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{budget::Claim, budgets::Budgets};
use crate::surface::Surface;

/// Connections to the ports of `--listen-metrics-urls`.
const PROBE_CONNECTIONS: usize = 64;
/// Connections beyond the limit, which stay only to be told so.
const SURPLUS_CONNECTIONS: usize = 64;
/// How many connections a member may hold on top of its limit for clients.
pub const EXTRA_CONNECTIONS: usize = PROBE_CONNECTIONS + SURPLUS_CONNECTIONS;

pub(crate) struct Slots {
    budgets: Arc<Budgets>,
    probes: Pool,
    surplus: Pool,
}

/// One connection's right to stay open.
pub struct Slot(Kind);

enum Kind {
    Client { _claim: Claim },
    Probe(Pooled),
    Surplus(Pooled),
}

impl Slots {
    pub(crate) fn new(budgets: Arc<Budgets>) -> Self {
        Self { budgets, probes: Pool::new(PROBE_CONNECTIONS), surplus: Pool::new(SURPLUS_CONNECTIONS) }
    }

    pub(crate) async fn take(&self, surface: Surface) -> Slot {
        if surface == Surface::Probes {
            return Slot(Kind::Probe(self.probes.take().await));
        }
        match self.budgets.connections.claim(1) {
            Ok(_claim) => Slot(Kind::Client { _claim }),
            Err(_) => Slot(Kind::Surplus(self.surplus.take().await)),
        }
    }
}

impl Slot {
    /// Whether the connection is beyond the limit.
    pub(crate) fn is_surplus(&self) -> bool {
        matches!(self.0, Kind::Surplus(_))
    }

    /// Returns when the connection must close to make room.
    pub(crate) async fn lost(&mut self) {
        match &mut self.0 {
            Kind::Client { .. } => pending().await,
            Kind::Probe(pooled) | Kind::Surplus(pooled) => drop((&mut pooled.displaced).await),
        }
    }
}

/// A few slots, where a new connection displaces the oldest, so that silent connections cannot keep a probe out.
struct Pool {
    size: usize,
    free: Arc<Semaphore>,
    oldest_first: Mutex<VecDeque<oneshot::Sender<()>>>,
}

struct Pooled {
    displaced: oneshot::Receiver<()>,
    _taken: Option<OwnedSemaphorePermit>,
}

impl Pool {
    fn new(size: usize) -> Self {
        Self { size, free: Arc::new(Semaphore::new(size)), oldest_first: Mutex::default() }
    }

    /// Returns only once the displaced connection has closed, so that the count of descriptors is strict.
    async fn take(&self) -> Pooled {
        let (displace, displaced) = oneshot::channel();
        {
            let mut taken = self.oldest_first.lock();
            taken.retain(|displace| !displace.is_closed());
            if taken.len() == self.size {
                taken.pop_front();
            }
            taken.push_back(displace);
        }
        Pooled { displaced, _taken: self.free.clone().acquire_owned().await.ok() }
    }
}
