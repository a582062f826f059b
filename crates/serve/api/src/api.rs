//! The state that request handlers use: one part for the whole member, and one for each client thread.

use std::sync::{Arc, atomic::AtomicI64};

use quorate_consensus::Client;
use quorate_disk::Fault;
use quorate_lifecycle::Node;
use quorate_machine::Refusal;
use quorate_proto::etcdserverpb::ResponseHeader;
use quorate_store::Revision;
use tokio::sync::{Semaphore, watch};

use crate::{
    activity::{Clients, ConnectionActivity, TraceBuffer},
    limits::{Account, Budgets, Helpers},
    options::Options,
    status::Status,
    watch::ResponseCache,
};

const INQUIRIES_AT_ONCE: usize = 8;

/// The state that all client threads share.
pub(crate) struct Shared {
    pub(crate) node: Node,
    pub(crate) options: Options,
    pub(crate) budgets: Arc<Budgets>,
    pub(crate) gateway_streams: Arc<Semaphore>,

    pub(crate) clients: Clients,
    pub(crate) trace_buffer: TraceBuffer,
    /// Bounds the calls that ask all members, since those answers share connections with Raft.
    pub(crate) inquiries: Semaphore,
    /// What the last scrape of the metrics has gathered, and when it had.
    pub(crate) scraped:
        tokio::sync::Mutex<Option<(tokio::time::Instant, quorate_proto::quoratepb::OverviewResponse)>>,
    stopping: watch::Sender<bool>,
}

impl Shared {
    pub(crate) fn new(node: Node, options: Options) -> Arc<Self> {
        let streams = (options.max_concurrent_streams as usize).min(Semaphore::MAX_PERMITS);
        let gateway_streams = Arc::new(Semaphore::new(streams));
        Arc::new(Self {
            node,
            budgets: Arc::new(Budgets::new(options.limits)),
            options,
            gateway_streams,
            scraped: Default::default(),

            clients: Clients::new(),
            trace_buffer: TraceBuffer::default(),
            inquiries: Semaphore::new(INQUIRIES_AT_ONCE),
            stopping: watch::Sender::new(false),
        })
    }

    pub(crate) fn stop(&self) {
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

/// The state of one client thread. It dereferences to the state that all threads share.
pub(crate) struct Api {
    shared: Arc<Shared>,
    pub(crate) client: Client,
    helpers: Arc<Helpers>,
    /// Up to this revision, history has proved too bulky for every watcher to read on this thread.
    pub(crate) bulky_through: AtomicI64,
    pub(crate) watch_cache: ResponseCache,
}

impl std::ops::Deref for Api {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Api {
    /// Call it on the runtime that will serve the connections.
    pub(crate) fn new(shared: Arc<Shared>) -> Arc<Self> {
        let client = shared.node.client().within(shared.budgets.queues.clone());
        Arc::new(Self {
            client,
            helpers: Arc::new(Helpers::new()),
            bulky_through: AtomicI64::new(0),
            watch_cache: ResponseCache::default(),
            shared,
        })
    }

    pub(crate) fn open_account(&self, activity: ConnectionActivity) -> Arc<Account> {
        Account::open(self.node.clone(), self.budgets.clone(), self.helpers.clone(), activity)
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

    pub(crate) fn halt(&self, fault: Fault) -> Status {
        Status::halt(&self.node, fault)
    }
}
