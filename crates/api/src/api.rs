//! What every request has at hand.

use std::{
    sync::{Arc, atomic::AtomicI64},
    time::Duration,
};

use quorate_cluster::{Client, Node};
use quorate_disk::Fault;
use quorate_machine::Refusal;
use quorate_net::{BrowserPolicy, Tls};
use quorate_proto::etcdserverpb::ResponseHeader;
use quorate_store::Revision;
use tokio::sync::{Semaphore, watch};

use crate::{
    Authenticator, Claim, Limits,
    insight::{Clients, Spans, Tap},
    limits::{Budgets, Turns},
    services::{self, Recent},
    status::Status,
    v2,
};

const INQUIRIES_AT_ONCE: usize = 8;

pub struct Options {
    pub max_request_bytes: usize,
    pub max_txn_ops: usize,
    pub quota_bytes: Option<u64>,
    /// Refuse membership changes that would leave too few running members.
    pub strict_reconfig: bool,
    pub max_learners: usize,
    pub max_concurrent_streams: u32,
    pub limits: Limits,
    /// How often to ping an idle connection, and how long to wait for the answer.
    pub keepalive: Option<(Duration, Duration)>,
    pub progress_notify_interval: Duration,
    pub json_gateway: bool,
    pub v2: bool,
    pub browsers: BrowserPolicy,
    pub authenticator: Authenticator,
    /// To tell when they expire.
    pub certificates: Vec<Tls>,
    pub spans: Option<Spans>,
}

impl Options {
    /// As in etcd, a little above the largest write, so that one which is too large gets its own error.
    pub(crate) fn longest_message(&self) -> usize {
        self.max_request_bytes.saturating_add(512 << 10)
    }
}

/// The part that all threads share.
pub struct Shared {
    pub(crate) node: Node,
    pub(crate) options: Options,
    pub(crate) budgets: Budgets,
    pub(crate) gateway_streams: Arc<Semaphore>,
    pub(crate) v2: v2::Local,
    pub(crate) clients: Clients,
    pub(crate) tap: Tap,
    /// For calls that ask all members, whose answers share connections with Raft.
    pub(crate) inquiries: Semaphore,
    stopping: watch::Sender<bool>,
}

impl Shared {
    pub fn new(node: Node, options: Options) -> Arc<Self> {
        let streams = (options.max_concurrent_streams as usize).min(Semaphore::MAX_PERMITS);
        let gateway_streams = Arc::new(Semaphore::new(streams));
        let shared = Arc::new(Self {
            node,
            budgets: Budgets::new(options.limits),
            options,
            gateway_streams,
            v2: v2::Local::new(),
            clients: Clients::new(),
            tap: Tap::default(),
            inquiries: Semaphore::new(INQUIRIES_AT_ONCE),
            stopping: watch::Sender::new(false),
        });
        let weak = Arc::downgrade(&shared);
        shared.node.answer_with(move |question| services::answer(&*weak.upgrade()?, question));
        shared
    }

    /// A place for one more connection, if there is any.
    pub fn admit_connection(&self) -> Option<Claim> {
        self.budgets.connections.claim(1).ok()
    }

    /// Ends all streams, and closes each connection once its calls are answered.
    pub fn stop(&self) {
        self.stopping.send_replace(true);
    }

    /// How large the store can grow. Alerts divide by this, so with no quota it is what the disk allows.
    pub(crate) fn capacity_bytes(&self) -> u64 {
        let on_disk = || {
            self.node
                .state()
                .keys
                .size()
                .stored_bytes
                .saturating_add(self.node.free_disk_bytes().unwrap_or(0))
        };
        self.options.quota_bytes.unwrap_or_else(on_disk).min(i64::MAX as u64)
    }

    pub(crate) async fn stopping(&self) {
        self.stopping.subscribe().wait_for(|stopping| *stopping).await.ok();
    }
}

/// The API on one thread.
pub struct Api {
    shared: Arc<Shared>,
    pub(crate) client: Client,
    pub(crate) turns: Turns,
    /// Up to this revision, history has proved too bulky for every watcher to read on this thread.
    pub(crate) bulky_through: AtomicI64,
    pub(crate) recent_events: Recent,
}

impl std::ops::Deref for Api {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Api {
    /// Call it on the runtime that will serve the connections.
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        let client = shared.node.client().within(shared.budgets.queues.clone());
        Arc::new(Self {
            client,
            turns: Turns::new(),
            bulky_through: AtomicI64::new(0),
            recent_events: Recent::default(),
            shared,
        })
    }

    pub(crate) fn header(&self, revision: Revision) -> ResponseHeader {
        let (cluster_id, raft_term) = self.node.public_ids();
        ResponseHeader { cluster_id, member_id: self.node.member_id().0, revision: revision.0, raft_term }
    }

    /// A member that was told to be a standby takes no writes while it waits to become one.
    pub(crate) fn check_wants_writes(&self) -> Result<(), Refusal> {
        if self.node.waits_to_follow() { Err(Refusal::Standby) } else { Ok(()) }
    }

    pub(crate) fn has_leader(&self) -> bool {
        self.node.leadership().borrow().leader.is_some()
    }

    /// A member that cannot read its own files stops, and its clients move on to another.
    pub(crate) fn halt(&self, fault: Fault) -> Status {
        self.node.halt(fault);
        Status::STOPPED
    }
}
