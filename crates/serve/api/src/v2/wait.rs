//! Waits and streams. Each is a cursor over the store's window of events, so a slow client costs no buffer.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use quorate_machine::v2::Interest;
use tokio::sync::watch;

use super::{
    access::WaitAuth,
    api::V2Api,
    error::Error,
    local::Waiting,
    render::{self, rendered},
};
use crate::{
    http::{Body, Response},
    limits::{Ticket, WatcherClaim},
};

struct Cursor {
    api: Arc<V2Api>,
    wait_auth: WaitAuth,
    interest: Interest,
    next_index: u64,
    store_index: watch::Receiver<u64>,
    ticket: Ticket,
    _waiting: (Waiting, WatcherClaim),
}

/// The headers go out at once, and tell the client that no later change will be missed.
pub(super) fn begin(
    api: &Arc<V2Api>,
    ticket: &Ticket,
    wait_auth: WaitAuth,
    interest: Interest,
    index: u64,
    stream: bool,
) -> Result<(Response, u64), Error> {
    let store = api.node.state().v2;
    let next_index = if index == 0 { store.index() + 1 } else { index };
    store.first_event(&interest, next_index)?;
    let store_index = api.local.changes.follow(&api.node);
    let _waiting = (api.local.counts.waiting(), api.budgets.watcher(interest.key.len())?);
    let cursor = Cursor {
        api: api.clone(),
        wait_auth,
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
            if !self.wait_auth.holds(&self.api, &auth).await {
                return None;
            }
            return Some(rendered(&self.ticket, event.bytes(), move || render::event(&event, false)).await);
        }
    }
}
