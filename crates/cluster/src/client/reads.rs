//! Linearizable reads: everyone waiting shares the next ReadIndex round, never one that has begun.

use std::sync::Arc;

use quorate_planted::planted;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::company::Company;
use crate::{node::Core, peer::wire::Body, replica::Published};

pub(super) struct Reader {
    pub(super) answer: oneshot::Sender<Arc<Published>>,
    pub(super) _room: OwnedSemaphorePermit,
}

pub(super) async fn run(core: Arc<Core>, mut queue: mpsc::UnboundedReceiver<Reader>) {
    let (mut readers, mut company) = (Vec::new(), Company::default());
    while queue.recv_many(&mut readers, usize::MAX).await > 0 {
        if let Some(patience) = company.patience(readers.len()) {
            let gather = async {
                while queue.recv_many(&mut readers, usize::MAX).await > 0
                    && company.patience(readers.len()).is_some()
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
            let index = if planted!("skip-read-index") { 0 } else { read_index(&core).await };
            core.replica.published_when(|published| published.has_applied(index)).await
        };
        let published = tokio::select! {
            biased;
            published = round => published,
            () = all_gave_up => None,
        };
        if planted!("join-a-read-round-in-flight") {
            readers.extend(std::iter::from_fn(|| queue.try_recv().ok()));
        }
        company = Company::of(readers.len() + queue.len());
        for reader in readers.drain(..) {
            published.as_ref().map(|published| reader.answer.send(published.clone()));
        }
    }
}

/// Keeps asking, through elections and broken connections.
async fn read_index(core: &Arc<Core>) -> u64 {
    let mut leadership = core.leadership.clone();
    loop {
        let leader = leadership.borrow_and_update().leader;
        let ask = async {
            let index = match leader {
                Some(leader) if leader == core.identity.member() => core.confirm_own_read().await,
                Some(leader) => match core.links.to(leader).call(Body::ConfirmRead(core.standing())).await {
                    Some(Body::ReadIndex(index)) => Some(index),
                    _ => None,
                },
                None => None,
            };
            if index.is_none() {
                tokio::time::sleep(core.settings.retry_interval()).await;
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
