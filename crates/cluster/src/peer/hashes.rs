//! Asking another member for a hash of its history.

use std::time::Duration;

use quorate_runtime::blocking;
use quorate_store::{HistoryHash, Revision};
use tokio::time::timeout;

use super::{
    Link,
    wire::{Body, Frame, HashQuery, Hashed},
};
use crate::node::Core;

impl HashQuery {
    /// `None` where this member has not come that far, or has gone too far beyond.
    pub(crate) async fn answer(self, core: &Core) -> Option<Hashed> {
        let revision = Revision(self.revision);
        let reached = core.replica.published_when(|published| published.state.keys.revision() >= revision);
        let keys = timeout(core.settings.election_timeout, reached).await.ok()??.state.keys.clone();
        let hashed = blocking(move || match self.of_compaction {
            true => keys.hash_of_compaction(revision),
            false => (keys.compacted() <= revision).then(|| keys.hash_of_remains(revision)).transpose(),
        });
        let HistoryHash { hash, compacted, .. } =
            hashed.await.map_err(|fault| core.halt.report(fault)).ok()??;
        Some(Hashed { hash, compacted: compacted.0 })
    }

    /// On a connection of its own, since the answer can take longer than a link may stay silent.
    pub(crate) async fn ask(self, link: &Link, patience: Duration) -> Option<Hashed> {
        let mut channel = timeout(link.local.settings.election_timeout, link.connect()).await.ok()?.ok()?;
        channel.writer.push(Frame { call: 1, birth: link.local.birth(), body: Some(Body::HashQuery(self)) });
        channel.writer.flush().await.ok()?;
        match timeout(patience, channel.reader.next()).await.ok()?.ok()?.body? {
            Body::Hashed(hashed) => Some(hashed),
            _ => None,
        }
    }
}
