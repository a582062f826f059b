//! Linearizable reads: everyone waiting shares the next ReadIndex round, never one that has begun.

use std::sync::Arc;

use quorate_planted::planted;
use quorate_protocol::{Body, LogIndex};
use quorate_replica::Published;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::linger::Linger;
use crate::{leadership::LeadershipWatch, read_index::ReadIndex};

pub(super) struct Reader {
    pub(super) answer: oneshot::Sender<Arc<Published>>,
    pub(super) _room: OwnedSemaphorePermit,
}

pub(super) async fn run(
    rounds: Arc<ReadIndex>,
    leadership: LeadershipWatch,
    mut queue: mpsc::UnboundedReceiver<Reader>,
) {
    let (mut readers, mut linger) = (Vec::new(), Linger::default());
    while queue.recv_many(&mut readers, usize::MAX).await > 0 {
        if let Some(patience) = linger.patience(readers.len()) {
            let gather = async {
                while queue.recv_many(&mut readers, usize::MAX).await > 0
                    && linger.patience(readers.len()).is_some()
                {}
            };
            tokio::time::timeout(patience, gather).await.ok();
        }
        let all_gave_up = async {
            for reader in &mut readers {
                reader.answer.closed().await;
            }
        };
        let round = async {
            let index = if planted!("skip-read-index") {
                LogIndex(0)
            } else {
                read_index(&rounds, leadership.clone()).await
            };
            rounds.replica.published_when(|published| published.has_applied(index)).await
        };
        let published = tokio::select! {
            biased;
            published = round => published,
            () = all_gave_up => None,
        };
        if planted!("join-a-read-round-in-flight") {
            readers.extend(std::iter::from_fn(|| queue.try_recv().ok()));
        }
        linger = Linger::of(readers.len() + queue.len());
        for reader in readers.drain(..) {
            published.as_ref().map(|published| reader.answer.send(published.clone()));
        }
    }
}

/// Keeps asking, through elections and broken connections.
async fn read_index(rounds: &Arc<ReadIndex>, mut leadership: LeadershipWatch) -> LogIndex {
    loop {
        let leader = leadership.borrow_and_update().leader;
        let ask = async {
            let index = match leader {
                Some(leader) if leader == rounds.raft.me.member => rounds.confirm_own().await,
                Some(leader) => {
                    match rounds.links.to(leader).call(Body::ConfirmRead(rounds.raft.synced_term())).await {
                        Some(Body::ReadIndex(index)) => Some(LogIndex(index)),
                        _ => None,
                    }
                }
                None => None,
            };
            if index.is_none() {
                tokio::time::sleep(rounds.timing.retry_interval()).await;
            }
            index
        };
        tokio::select! {
            biased;
            index = ask => if let Some(index) = index { return index },
            Ok(()) = leadership.changed() => {}
        }
    }
}
