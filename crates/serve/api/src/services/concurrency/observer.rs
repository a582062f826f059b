//! Following an election: every leader, and every value that it proclaims, in order.

use std::ops::ControlFlow;

use quorate_machine::Auth;
use quorate_proto::v3electionpb::LeaderResponse;
use quorate_replica::{Subscription, Woken};
use quorate_store::{Revision, View};

use super::queue::Queue;
use crate::{
    call::{Call, StreamAuth},
    limits::WatcherClaim,
    status::Status,
};

/// How much history one search for a change reads before it yields its helper.
const SCAN_BYTES: usize = 16 << 20;

/// A cursor over history, like a watcher, so a client that does not read costs no memory.
pub(super) struct Observer {
    call: Call,
    stream_auth: StreamAuth,
    queue: Queue,
    subscription: Subscription,
    /// A revision at which the leader may have changed.
    due: Option<Revision>,
    /// Where to search for the next such revision, while there may be one.
    unread_from: Option<Revision>,
    /// The key last reported, and the revision of its value.
    reported: Option<(bytes::Bytes, i64)>,
    _watcher: WatcherClaim,
}

impl Observer {
    pub(super) async fn start(call: Call, queue: Queue) -> Result<Self, Status> {
        queue.read(&call, false).await?;
        let stream_auth = StreamAuth::new(call.permit(Auth::check_user).await?);
        let _watcher = call.api.budgets.watcher(queue.key_bytes())?;
        let mut subscription = call.subscribe();
        let due = Some(subscription.add(0, queue.keys()).revision());
        Ok(Self { call, stream_auth, queue, subscription, due, unread_from: None, reported: None, _watcher })
    }

    pub(super) async fn next(&mut self) -> Result<LeaderResponse, Status> {
        loop {
            if self.due.is_none() && self.unread_from.is_none() {
                self.subscription.arrival().await;
            }
            let Woken { view, unread_from } = self.subscription.take();
            if let Some(auth) = self.stream_auth.changed_auth(&self.call.api) {
                self.stream_auth.check(&auth, &self.queue.keys())??;
            }
            self.unread_from = self.unread_from.or(unread_from.first().map(|(_, from)| *from));
            if self.due.or(self.unread_from).is_some_and(|oldest| oldest < view.released()) {
                // The leaders in compacted history are lost, so the observer skips to the current one.
                (self.due, self.unread_from) = (Some(view.revision()), None);
            }
            if self.due.is_none() {
                self.find_change(&view).await?;
            }
            let Some(revision) = self.due.take() else { continue };
            let Some(kv) = self.queue.front(&self.call, &view, revision).await? else { continue };
            let leader = Some((bytes::Bytes::copy_from_slice(&kv.key), kv.mod_revision));
            if self.reported != leader {
                self.reported = leader;
                return Ok(LeaderResponse { header: Some(self.call.api.header(revision)), kv: Some(kv) });
            }
        }
    }

    async fn find_change(&mut self, view: &View) -> Result<(), Status> {
        let Some(from) = self.unread_from else { return Ok(()) };
        let (history, keys) = (view.clone(), self.queue.keys());
        let search = move || {
            let mut found = None;
            let next = history.changes(&keys, from, SCAN_BYTES, |change| {
                found = Some(change.revision);
                Ok(ControlFlow::Break(()))
            });
            next.map(|next| (found, next))
        };
        let (found, next) = self
            .call
            .ticket
            .prepare(move |_| (search(), 0))
            .await
            .map_err(|fault| self.call.api.halt(fault))?;
        (self.due, self.unread_from) = (found, Some(next).filter(|next| *next <= view.revision()));
        Ok(())
    }
}
