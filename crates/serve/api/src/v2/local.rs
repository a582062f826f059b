//! What a member keeps for v2 beside the replicated store. All client threads share it.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::SystemTime,
};

use quorate_lifecycle::Node;
use quorate_runtime::spawn;
use tokio::sync::watch;

use super::passwords::Passwords;
use crate::metrics::METRICS;

pub(crate) struct Local {
    pub(super) counts: Counts,
    pub(super) changes: Changes,
    pub(super) passwords: Passwords,
}

impl Local {
    pub(crate) fn new() -> Self {
        Self { counts: Counts::new(), changes: Changes::default(), passwords: Passwords::new() }
    }
}

/// What this member has served since it started.
pub(super) struct Counts {
    pub(super) started: SystemTime,
    pub(super) gets_found: AtomicU64,
    pub(super) gets_failed: AtomicU64,
    waiting: Waiting,
}

/// Each wait holds one while it lasts, so the count of references is the count of waits.
#[derive(Clone, Default)]
pub(super) struct Waiting(Arc<()>);

impl Counts {
    pub(super) fn new() -> Self {
        let (gets_found, gets_failed, waiting) = Default::default();
        Self { started: SystemTime::now(), gets_found, gets_failed, waiting }
    }

    pub(super) fn count_get(&self, found: bool) {
        METRICS.v2_reads.inc_by(found.into());
        (if found { &self.gets_found } else { &self.gets_failed }).fetch_add(1, Relaxed);
    }

    pub(super) fn waits(&self) -> usize {
        Arc::strong_count(&self.waiting.0) - 1
    }

    pub(super) fn waiting(&self) -> Waiting {
        self.waiting.clone()
    }
}

/// Publishes the v2 store's index. One task follows the member's state, so that v3's writes wake that task and not
/// every v2 wait.
#[derive(Default)]
pub(super) struct Changes(OnceLock<watch::Receiver<u64>>);

impl Changes {
    pub(super) fn follow(&self, node: &Node) -> watch::Receiver<u64> {
        let start = || {
            let (node, (sender, receiver)) = (node.clone(), watch::channel(0));
            spawn(async move {
                while let Some(state) = node.state_when(|state| state.v2.index() != *sender.borrow()).await {
                    sender.send_replace(state.v2.index());
                }
            });
            receiver
        };
        self.0.get_or_init(start).clone()
    }
}
