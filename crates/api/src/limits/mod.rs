//! What clients may take of a member.
//!
//! A member has [`Budgets`], each connection an [`Account`], and each call a [`Ticket`]. What a call holds
//! beyond [`FREE_BYTES`] is claimed from a budget, so the limit on calls bounds the rest.

mod account;
mod budget;
mod ticket;
mod turns;

use std::{sync::Arc, time::Duration};

pub(crate) use account::{Account, Hold};
use budget::Budget;
pub use budget::Claim;
use quorate_cluster::Queues;
pub(crate) use ticket::{Piece, Pieces, Source, Ticket};
pub(crate) use turns::Turns;

use crate::status::Status;

/// A request or a response up to this size costs no more than its call, and never waits for memory.
pub(crate) const FREE_BYTES: usize = 4 << 10;
/// Probes have these calls to themselves.
const PROBE_CALLS: usize = 1024;
/// Each holds a copy of the leases and a map of the store.
const SNAPSHOTS: usize = 8;

/// For all of a member's clients together. None may be zero.
#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    pub calls: usize,
    pub watchers: usize,
    /// The size of each shared buffer.
    pub buffer_bytes: usize,
    /// For a request's headers, and for each of its messages.
    pub timeout: Duration,
}

pub(crate) struct Budgets {
    pub(crate) connections: Arc<Budget>,
    calls: Arc<Budget>,
    probes: Arc<Budget>,
    watchers: Arc<Budget>,
    watched_keys: Arc<Budget>,
    pub(crate) snapshots: Arc<Budget>,
    /// From their first byte until they are queued or answered.
    pub(crate) requests: Arc<Budget>,
    /// What responses hold in order to make their next pieces.
    kept: Arc<Budget>,
    /// Pieces that are made and wait for their clients.
    unsent: Arc<Budget>,
    pub(crate) queues: Queues,
}

/// A place among the watchers.
pub(crate) struct Watcher {
    _claims: [Claim; 2],
}

/// The use of one limit, for the metrics.
pub(crate) struct Usage {
    pub(crate) name: &'static str,
    pub(crate) used: usize,
    pub(crate) limit: usize,
}

impl Budgets {
    pub(crate) fn new(limits: Limits) -> Self {
        let buffer = |name| Budget::new(name, "raise --max-buffer-bytes", limits.buffer_bytes);
        Self {
            connections: Budget::new(
                "connections",
                "raise the limit on open files and --max-client-connections",
                limits.connections,
            ),
            calls: Budget::new("calls", "raise --max-client-calls", limits.calls),
            probes: Budget::new("probes", "probe less often", PROBE_CALLS),
            watchers: Budget::new("watchers", "raise --max-watchers", limits.watchers),
            watched_keys: buffer("watched_key_bytes"),
            snapshots: Budget::new("snapshots", "take fewer at once", SNAPSHOTS),
            requests: buffer("request_bytes"),
            kept: buffer("pending_response_bytes"),
            unsent: buffer("unsent_response_bytes"),
            queues: Queues::new(limits.buffer_bytes),
        }
    }

    pub(crate) fn watcher(&self, key_bytes: usize) -> Result<Watcher, Status> {
        Ok(Watcher { _claims: [self.watchers.claim(1)?, self.watched_keys.claim(key_bytes)?] })
    }

    /// True already when either buffer is half full, so that as a rule those who read never wait.
    fn is_short(&self) -> bool {
        self.unsent.is_half_full() || self.kept.is_half_full()
    }

    pub(crate) fn usage(&self) -> impl Iterator<Item = Usage> {
        let Self { connections, calls, probes, watchers, watched_keys, snapshots, requests, .. } = self;
        let budgets = [
            connections,
            calls,
            probes,
            watchers,
            watched_keys,
            snapshots,
            requests,
            &self.kept,
            &self.unsent,
        ];
        let queue = |name, used| Usage { name, used, limit: self.queues.capacity_bytes() };
        budgets.into_iter().map(|budget| budget.usage()).chain([
            queue("queued_write_bytes", self.queues.write_bytes()),
            queue("waiting_read_bytes", self.queues.read_bytes()),
        ])
    }
}
