//! What `--discover` gives a replica: a way to look up the others, and perhaps a record that they share.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use quorate_consensus::Timing;
use quorate_protocol::{ClusterId, ReplicaSetId};
use tokio::{sync::watch, time::timeout};

use super::initial_cluster::hash;

/// Gives the peer URLs of the replicas, or why it cannot. It may be stale, and may leave some out.
pub type Lookup = Box<dyn Fn() -> BoxFuture<'static, Result<Vec<String>, String>> + Send + Sync>;

type Recorded = Result<Option<u64>, String>;

pub struct Discovery {
    /// Replicas heed only those with the same name.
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

/// A record outside the cluster that only one founding can write first.
pub struct FoundingRecord {
    /// What the log calls it.
    pub name: String,
    /// Stores the given cluster id unless one is there, and gives the one that is there then.
    pub settle: Box<dyn Fn(Option<u64>) -> BoxFuture<'static, Recorded> + Send + Sync>,
}

impl Discovery {
    pub(crate) fn replica_set(&self) -> ReplicaSetId {
        ReplicaSetId(hash(self.name.as_bytes()).max(1))
    }
}

impl FoundingRecord {
    pub(crate) async fn ask(
        &self,
        timing: Timing,
        offer: Option<ClusterId>,
    ) -> Result<Option<ClusterId>, String> {
        let answer = timeout(timing.request_timeout(), (self.settle)(offer.map(|id| id.0))).await;
        let recorded = answer.unwrap_or_else(|_| Err("no answer".into()));
        recorded.map(|id| id.map(ClusterId)).map_err(|why| format!("{}: {why}", self.name))
    }
}
