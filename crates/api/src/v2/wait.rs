//! Waits and streams. Each is a cursor over the store's window of events, so a slow client costs no buffer.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use quorate_cluster::Node;
use quorate_machine::v2::Interest;
use quorate_runtime::spawn;
use tokio::sync::watch;

use super::{access::Pass, error::Error, render, rendered, stats::Waiting};
use crate::{
    Api,
    limits::{Ticket, Watcher},
    transport::{Body, Response},
};

/// Passes on the store's index, so that v3's writes wake one task and not every wait.
#[derive(Default)]
pub(super) struct Changes(OnceLock<watch::Receiver<u64>>);

impl Changes {
    fn follow(&self, node: &Node) -> watch::Receiver<u64> {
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

struct Cursor {
    api: Arc<Api>,
    pass: Pass,
    interest: Interest,
    next_index: u64,
    store_index: watch::Receiver<u64>,
    ticket: Ticket,
    _waiting: (Waiting, Watcher),
}

/// The headers go out at once, and tell the client that no later change will be missed.
pub(super) fn begin(
    api: &Arc<Api>,
    ticket: &Ticket,
    pass: Pass,
    interest: Interest,
    index: u64,
    stream: bool,
) -> Result<(Response, u64), Error> {
    let store = api.node.state().v2;
    let next_index = if index == 0 { store.index() + 1 } else { index };
    store.first_event(&interest, next_index)?;
    let store_index = api.v2.changes.follow(&api.node);
    let _waiting = (api.v2.counts.waiting(), api.budgets.watcher(interest.key.len())?);
    let cursor = Cursor {
        api: api.clone(),
        pass,
        interest,
        next_index,
        store_index,
        ticket: ticket.clone(),
        _waiting,
    };
    let lines = stream::unfold(Some(cursor), move |cursor| async move {
        let mut cursor = cursor?;
        Some((cursor.next().await?, stream.then_some(cursor)))
    });
    Ok((Body::Stream(lines.boxed()).respond(StatusCode::OK, "application/json"), store.index()))
}

impl Cursor {
    /// `None` if the member stops, the permission is gone, or the window has moved past the cursor. Clients take an
    /// empty reply as a reason to ask again, and are then told why.
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            tokio::select! {
                biased;
                () = self.api.stopping() => return None,
                reached = self.store_index.wait_for(|index| *index >= self.next_index) => drop(reached.ok()?),
            }
            let store = self.api.node.state().v2;
            let Some(event) = store.first_event(&self.interest, self.next_index).ok()?.cloned() else {
                self.next_index = store.index() + 1;
                continue;
            };
            self.next_index = event.index() + 1;
            let auth = store.auth().clone();
            drop(store);
            if !self.pass.holds(&self.api, &auth).await {
                return None;
            }
            return Some(rendered(&self.ticket, event.bytes(), move || render::event(&event, false)).await);
        }
    }
}
