//! `--discover`: replicas that all have the same flags found one cluster, and keep it at its size.
//!
//! A replica without data is a *seeker*, and greets every address that the lookup gives. Seekers found a cluster only
//! where they find nothing but each other. After that the leader enlists them as places fall free, and the rest are
//! *spares*. No replica is known by its name or its address, since both change and pass on to others.

mod founding_record;
mod seeking;
mod staffing;
mod surroundings;
mod survey;
mod tracking;

use std::sync::Arc;

use bytes::Bytes;
pub use founding_record::FoundingRecord;
use futures_util::future::BoxFuture;
pub(crate) use seeking::Seeker;
pub(crate) use staffing::note_seeker;
pub(crate) use surroundings::Surroundings;
use tokio::sync::watch;

use crate::{Client, membership::hash, node::Core};

/// Gives the peer URLs of the replicas, or why it cannot. It may be stale, and may leave some out.
pub type Lookup = Box<dyn Fn() -> BoxFuture<'static, Result<Vec<String>, String>> + Send + Sync>;

pub struct Discovery {
    /// Replicas heed only those with the same.
    pub name: String,
    /// How many of them are members.
    pub size: usize,
    pub lookup: Lookup,
    pub record: Option<FoundingRecord>,
    /// While this replica is a spare, the members that can serve its clients.
    pub serving: watch::Sender<Vec<Route>>,
}

/// A spare's way to a member.
#[derive(Clone, PartialEq, Eq)]
pub struct Route {
    pub peer_url: String,
    /// For [`Node::admits_tunnel`](crate::Node::admits_tunnel). A member of release 0.1 takes none.
    pub pass: Option<Bytes>,
}

impl Discovery {
    pub(crate) fn flock(&self) -> u64 {
        hash(self.name.as_bytes()).max(1)
    }
}

pub(crate) async fn await_recognition(core: &Core) {
    if core.settings.discovery.is_some() {
        core.surroundings.is_recognised.subscribe().wait_for(|is_recognised| *is_recognised).await.ok();
    }
}

pub(crate) async fn keep_up(core: Arc<Core>, client: Client) {
    if let Some(discovery) = &core.settings.discovery {
        let keep_whole = async {
            founding_record::seek_recognition(&core).await;
            core.surroundings.is_recognised.send_replace(true);
            tokio::join!(
                staffing::keep_staffed(&core, &client, discovery),
                founding_record::keep_recorded(&core)
            );
        };
        tokio::join!(tracking::track(&core, discovery), keep_whole);
    }
}
