//! One stream of many watches, read so that the outcome does not depend on timing.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use quorate_harness::{Client, Watch, patiently, request};
use quorate_proto::{
    etcdserverpb::{WatchCreateRequest, WatchResponse},
    mvccpb::Event,
};
use tokio::time::timeout;

/// A progress request goes unanswered while any watch is catching up.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);

pub struct Watches {
    client: Client,
    stream: Watch,
    open_ids: BTreeSet<i64>,
    events: BTreeMap<i64, Vec<Event>>,
}

impl Watches {
    /// Starts with watch 0 on keys that nobody writes, since a stream without a watch reports no progress.
    pub async fn open(client: &Client) -> Self {
        let stream = client.watch(request::watch_prefix("unused")).await;
        Self { client: client.clone(), stream, open_ids: BTreeSet::new(), events: BTreeMap::new() }
    }

    pub async fn create(&mut self, create: WatchCreateRequest) -> WatchResponse {
        // A watch starts from its member's revision, so that member must not lag.
        self.client.revision().await;
        self.stream.send(request::create_watch(create));
        let response = self.next_acknowledgement().await;
        if !response.canceled {
            self.open_ids.insert(response.watch_id);
        }
        response
    }

    /// An unknown id gets no answer. One that came all the same would be taken for the next, and differ.
    pub async fn cancel(&mut self, id: i64) -> Option<WatchResponse> {
        self.stream.send(request::cancel_watch(id));
        if self.open_ids.remove(&id) { Some(self.next_acknowledgement().await) } else { None }
    }

    /// The events since the last call. A progress notice ahead of its events would leave some out.
    pub async fn collect(&mut self, revision: i64) -> BTreeMap<i64, Vec<Event>> {
        patiently("progress", async {
            loop {
                self.stream.send(request::request_progress());
                while let Ok(response) = timeout(ASK_AGAIN_AFTER, self.next_without_events()).await {
                    assert!(is_progress(&response), "{response:?}");
                    let reached = response.header.unwrap().revision;
                    assert!(reached <= revision, "progress to {reached} in a store at {revision}");
                    if reached == revision {
                        return mem::take(&mut self.events);
                    }
                }
            }
        })
        .await
    }

    async fn next_acknowledgement(&mut self) -> WatchResponse {
        loop {
            let response = self.next_without_events().await;
            if !is_progress(&response) {
                return response;
            }
        }
    }

    async fn next_without_events(&mut self) -> WatchResponse {
        loop {
            let response = self.stream.next().await;
            let Some(first) = response.events.first() else { return response };
            assert!(self.open_ids.contains(&response.watch_id), "events for no open watch: {response:?}");
            let earlier = self.events.entry(response.watch_id).or_default();
            let revision = |event: &Event| event.kv.as_ref().unwrap().mod_revision;
            assert!(
                earlier.last().map(revision) < Some(revision(first)),
                "a revision was split: {response:?}"
            );
            assert!(
                response.header.unwrap().revision >= revision(response.events.last().unwrap()),
                "{response:?}"
            );
            earlier.extend(response.events);
        }
    }
}

fn is_progress(response: &WatchResponse) -> bool {
    response.watch_id == -1 && !response.created && !response.canceled
}
