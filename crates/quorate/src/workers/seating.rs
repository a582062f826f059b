//! How many connections clients get. Each takes a file descriptor, which the log, the store and peers need too.

use std::{collections::VecDeque, future::pending, sync::Arc};

use parking_lot::Mutex;
use quorate_api::{Claim, Shared, Surface};
use rustix::process::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// Those on the ports of `--listen-metrics-urls`.
const PROBE_CONNECTIONS: usize = 64;
/// Those beyond the limit, which stay only to be told so.
const SURPLUS_CONNECTIONS: usize = 64;

/// What `wanted` comes to once a quarter of the process's descriptors is kept for the member itself.
pub fn most_connections(wanted: usize) -> usize {
    let files = getrlimit(Resource::Nofile).current.and_then(|files| usize::try_from(files).ok());
    let for_clients =
        |files: usize| (files - files / 4).saturating_sub(PROBE_CONNECTIONS + SURPLUS_CONNECTIONS);
    files.map_or(wanted, |files| for_clients(files).clamp(1, wanted))
}

pub(super) struct Seating {
    shared: Arc<Shared>,
    probes: Bench,
    surplus: Bench,
}

pub(super) enum Seat {
    Client { _claim: Claim },
    Probe(Place),
    Surplus(Place),
}

impl Seating {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, probes: Bench::new(PROBE_CONNECTIONS), surplus: Bench::new(SURPLUS_CONNECTIONS) }
    }

    pub(super) async fn seat(&self, surface: Surface) -> Seat {
        if surface == Surface::Probes {
            return Seat::Probe(self.probes.sit().await);
        }
        match self.shared.admit_connection() {
            Some(_claim) => Seat::Client { _claim },
            None => Seat::Surplus(self.surplus.sit().await),
        }
    }
}

impl Seat {
    /// Returns when the connection must close to make room.
    pub(super) async fn lost(&mut self) {
        match self {
            Self::Client { .. } => pending().await,
            Self::Probe(place) | Self::Surplus(place) => drop((&mut place.displaced).await),
        }
    }
}

/// A few places, where a newcomer displaces the oldest. So silent connections cannot keep a probe out.
struct Bench {
    size: usize,
    free: Arc<Semaphore>,
    oldest_first: Mutex<VecDeque<oneshot::Sender<()>>>,
}

pub(super) struct Place {
    displaced: oneshot::Receiver<()>,
    _taken: Option<OwnedSemaphorePermit>,
}

impl Bench {
    fn new(size: usize) -> Self {
        Self { size, free: Arc::new(Semaphore::new(size)), oldest_first: Mutex::default() }
    }

    /// Returns only once the displaced connection has closed, so that the count of descriptors is strict.
    async fn sit(&self) -> Place {
        let (displace, displaced) = oneshot::channel();
        {
            let mut seated = self.oldest_first.lock();
            seated.retain(|displace| !displace.is_closed());
            if seated.len() == self.size {
                seated.pop_front();
            }
            seated.push_back(displace);
        }
        Place { displaced, _taken: self.free.clone().acquire_owned().await.ok() }
    }
}
