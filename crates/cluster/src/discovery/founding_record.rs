//! Where the replicas share a record that only one can write first, that settles which cluster is theirs.
//!
//! A founding is recorded once it has a leader, so that one which fails leaves nothing behind. Until then its members
//! serve no client and enlist nobody, so that one which comes second can be given up.

use futures_util::future::BoxFuture;
use quorate_planted::planted;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use crate::{Error, Settings, error::Kind, membership::COMPLAINT_INTERVAL, node::Core};

/// In election timeouts.
const RENEWAL_INTERVAL: u32 = 60;

type Recorded = Result<Option<u64>, String>;

pub struct FoundingRecord {
    /// As the log calls it.
    pub name: String,
    /// Stores the given cluster id unless one is there, and gives the one that is there then.
    pub settle: Box<dyn Fn(Option<u64>) -> BoxFuture<'static, Recorded> + Send + Sync>,
}

impl FoundingRecord {
    async fn ask(&self, settings: &Settings, offer: Option<u64>) -> Recorded {
        let answer = timeout(settings.request_timeout(), (self.settle)(offer)).await;
        answer.unwrap_or_else(|_| Err("no answer".into())).map_err(|why| format!("{}: {why}", self.name))
    }

    /// Why no cluster may be founded now.
    pub(super) async fn obstacle(&self, settings: &Settings) -> Option<String> {
        match self.ask(settings, None).await {
            Ok(None) => None,
            Ok(Some(id)) => Some(format!(
                "{} says that the cluster {id:x} has been founded; if all its data is gone, start one replica from \
                 a backup, or delete that record to begin empty",
                self.name
            )),
            Err(problem) => Some(problem),
        }
    }
}

fn record_of(core: &Core) -> Option<&FoundingRecord> {
    core.settings.discovery.as_ref()?.record.as_ref()
}

/// Returns once this member's cluster is known to be the one. For any other it halts the member, and never returns.
pub(super) async fn seek_recognition(core: &Core) {
    let (Some(record), identity) = (record_of(core), &core.identity) else { return };
    // Only a recognised cluster adds members, and it adds them as learners.
    let was_added = identity.members.iter().any(|it| it.id == identity.member_id && it.is_learner);
    let is_proven = identity.has_served || was_added;
    let mut next_complaint = Instant::now();
    while !is_proven && !core.replica.published().state.has_taken_writes() && !planted!("serve-unrecorded") {
        let offer = core.leadership.borrow().leader.map(|_| identity.cluster_id);
        match record.ask(&core.settings, offer).await {
            Ok(Some(id)) if id == identity.cluster_id => return,
            Ok(Some(id)) => {
                let problem =
                    format!("{} says that the cluster {id:x} was founded before this one", record.name);
                core.halt.report(Error::of_kind(Kind::Stillborn, problem));
                return std::future::pending().await;
            }
            Err(problem) if Instant::now() >= next_complaint => {
                warn!(problem, "cannot record the founding, so this member does not serve yet");
                next_complaint = Instant::now() + COMPLAINT_INTERVAL;
            }
            Ok(None) | Err(_) => {}
        }
        sleep(core.settings.election_timeout / 4).await;
    }
}

/// A cluster may be older than its record, which goes when its Service is deleted.
pub(super) async fn keep_recorded(core: &Core) {
    let Some(record) = record_of(core) else { return };
    loop {
        record.ask(&core.settings, Some(core.identity.cluster_id)).await.ok();
        sleep(RENEWAL_INTERVAL * core.settings.election_timeout).await;
    }
}
