//! The limits of a whole member, and a budget for each.

use std::{sync::Arc, time::Duration};

use quorate_consensus::Queues;

use super::budget::{Budget, Claim, Usage};
use crate::status::Status;

/// A request or a response up to this size costs no more than its call, and never waits for memory.
pub(crate) const FREE_BYTES: usize = 4 << 10;
/// Calls reserved for health probes, so that an overloaded member still answers them.
const PROBE_CALLS: usize = 1024;
/// How many snapshots may stream at once. Each holds a copy of the leases and a map of the store.
const SNAPSHOTS: usize = 8;

/// For all of a member's clients together. None may be zero.
#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    pub calls: usize,
    pub watchers: usize,
    /// The size of each shared buffer.
    pub buffer_bytes: usize,
    /// How long a client may take to send a request's headers, and each of its messages.
    pub timeout: Duration,
}

pub(crate) struct Budgets {
    pub(super) connections: Arc<Budget>,
    pub(super) calls: Arc<Budget>,
    pub(super) probes: Arc<Budget>,
    watchers: Arc<Budget>,
    watched_keys: Arc<Budget>,
    pub(crate) snapshots: Arc<Budget>,
    /// The bytes of requests, from their arrival until they are queued or answered.
    pub(crate) requests: Arc<Budget>,
    /// What responses hold in order to make their next pieces.
    pub(super) kept: Arc<Budget>,
    /// Pieces that are made and wait for their clients.
    pub(super) unsent: Arc<Budget>,
    pub(crate) queues: Queues,
    /// [`Limits::timeout`], which also decides when a client that does not read is dropped.
    pub(super) timeout: Duration,
}

/// One watcher's claims: on the number of watchers, and on the memory for watched keys.
pub(crate) struct WatcherClaim {
    _claims: [Claim; 2],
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
            timeout: limits.timeout,
        }
    }

    pub(crate) fn watcher(&self, key_bytes: usize) -> Result<WatcherClaim, Status> {
        Ok(WatcherClaim { _claims: [self.watchers.claim(1)?, self.watched_keys.claim(key_bytes)?] })
    }

    /// Whether memory for responses is short. That begins when either buffer is half full, so that as a rule clients
    /// who do read never have to wait.
    pub(super) fn is_short(&self) -> bool {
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
