//! Hands what Raft commits to the applier. A Raft snapshot is the newest durable checkpoint.

use std::{io, sync::Arc};

use futures_util::{Stream, StreamExt};
use openraft::{
    RaftSnapshotBuilder, SnapshotMeta,
    storage::{EntryResponder, RaftStateMachine},
    type_config::alias::{SnapshotMetaOf, SnapshotOf},
};
use quorate_replica::{AppliedState, Durable, Replica};
use quorate_store::Checkpoint;

use super::{
    convert,
    types::{LogId, StoredMembership, Types},
};

pub(crate) enum SnapshotData {
    Stored(Arc<Checkpoint>),
    Received(Box<AppliedState>),
}

type Snapshot = SnapshotOf<Types, SnapshotData>;

/// Runs ahead of the applier by its queue. That is safe because readers wait on the applier, never on Raft.
pub(crate) struct StateMachine {
    replica: Replica,
    handed_over: SnapshotMetaOf<Types>,
}

impl StateMachine {
    /// `replica` must not have applied anything since it was opened.
    pub(crate) fn new(replica: Replica) -> Self {
        Self { handed_over: convert::snapshot_meta(&replica.durable().borrow().coverage), replica }
    }

    fn newest_checkpoint(&self) -> Builder {
        Builder(self.replica.durable().borrow().clone())
    }
}

fn stopped() -> io::Error {
    io::Error::other("the applier has stopped after a fault")
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.handed_over.last_log_id, self.handed_over.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut committed: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut entries, mut responders) = (Vec::new(), Vec::new());
        while let Some((entry, responder)) = committed.next().await.transpose()? {
            self.handed_over.last_log_id = Some(entry.log_id);
            if let openraft::EntryPayload::Membership(membership) = &entry.payload {
                self.handed_over.last_membership =
                    StoredMembership::new(Some(entry.log_id), membership.clone());
            }
            entries.push(convert::entry(entry));
            responders.extend(responder);
        }
        self.replica.apply(entries).await.ok_or_else(stopped)?;
        responders.into_iter().for_each(|responder| responder.send(()));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        self.newest_checkpoint()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, data: SnapshotData) -> io::Result<()> {
        let SnapshotData::Received(state) = data else {
            return Err(io::Error::other("a checkpoint is ahead of the state that it was taken from"));
        };
        self.handed_over = meta.clone();
        self.replica.install(state).await.ok_or_else(stopped)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let snapshot = self.newest_checkpoint().build_snapshot().await?;
        Ok(matches!(snapshot.meta, SnapshotMeta { last_log_id: Some(_), .. }).then_some(snapshot))
    }
}

/// It builds nothing, since the checkpoint is there already.
pub(crate) struct Builder(Durable);

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        Ok(Snapshot {
            meta: convert::snapshot_meta(&self.0.coverage),
            snapshot: SnapshotData::Stored(self.0.checkpoint.clone()),
        })
    }
}
