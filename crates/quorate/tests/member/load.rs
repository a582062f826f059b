//! Concurrent writers that never retry, and checks of what became of their writes.

use std::collections::HashMap;

use quorate_harness::{Client, Status, eventually, request};
use tokio::{sync::watch, task::JoinHandle};

use crate::support::text;

const WRITERS_PER_CLIENT: usize = 4;

/// Every write is to a new key, so one that took effect twice shows as version 2.
pub struct Load {
    prefix: String,
    stop: watch::Sender<bool>,
    writers: Vec<Writer>,
}

struct Writer {
    progress: watch::Receiver<Progress>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Progress {
    acknowledged: Vec<(String, i64)>,
    /// The first error ends a writer.
    error: Option<Status>,
}

pub struct Outcome {
    prefix: String,
    revision_by_key: HashMap<String, i64>,
    errors: Vec<Status>,
}

impl Load {
    pub fn start(prefix: &str, clients: &[Client]) -> Self {
        let stop = watch::Sender::new(false);
        let writers = (0..clients.len() * WRITERS_PER_CLIENT).map(|index| {
            let (report, progress) = watch::channel(Progress::default());
            let client = clients[index % clients.len()].clone();
            Writer {
                progress,
                task: tokio::spawn(write(client, format!("{prefix}{index}/"), stop.subscribe(), report)),
            }
        });
        Self { prefix: prefix.to_owned(), writers: writers.collect(), stop }
    }

    /// Waits until every writer has had `count` more writes acknowledged. An error fails the test.
    pub async fn advance(&self, count: usize) {
        let goals: Vec<_> =
            self.writers.iter().map(|writer| writer.progress.borrow().acknowledged.len() + count).collect();
        for (writer, goal) in self.writers.iter().zip(goals) {
            eventually("a writer to advance", async || {
                let progress = writer.progress.borrow();
                assert!(progress.error.is_none(), "a write failed: {:?}", progress.error);
                (progress.acknowledged.len() >= goal).then_some(()).ok_or(progress.acknowledged.len())
            })
            .await;
        }
    }

    /// Lets the writes in flight end.
    pub async fn finish(self) -> Outcome {
        self.stop.send_replace(true);
        let mut outcome =
            Outcome { prefix: self.prefix, revision_by_key: HashMap::new(), errors: Vec::new() };
        for writer in self.writers {
            writer.task.await.unwrap();
            let progress = writer.progress.borrow();
            outcome.revision_by_key.extend(progress.acknowledged.iter().cloned());
            outcome.errors.extend(progress.error.clone());
        }
        outcome
    }
}

async fn write(client: Client, prefix: String, stop: watch::Receiver<bool>, report: watch::Sender<Progress>) {
    for key in (0..).map(|number| format!("{prefix}{number}")).take_while(|_| !*stop.borrow()) {
        match client.try_call(request::put(&key, &key)).await {
            Ok(response) => report
                .send_modify(|progress| progress.acknowledged.push((key, response.header.unwrap().revision))),
            Err(status) => return report.send_modify(|progress| progress.error = Some(status)),
        }
    }
}

impl Outcome {
    /// Every acknowledged write is there, at the revision acknowledged, and no write took effect twice.
    pub async fn assert_nothing_lost(&self, client: &Client) {
        let mut found = HashMap::new();
        for kv in client.call(request::get_prefix(&self.prefix)).await.kvs {
            assert!(kv.version == 1 && kv.value == kv.key, "{kv:?}");
            found.insert(text(&kv.key).to_owned(), kv.mod_revision);
        }
        for (key, revision) in &self.revision_by_key {
            assert_eq!(found.get(key), Some(revision), "{key}");
        }
    }

    /// No write failed, and the store holds these writes and nothing else.
    pub async fn assert_exactly_once(&self, client: &Client) {
        assert!(self.errors.is_empty(), "{:?}", self.errors);
        self.assert_nothing_lost(client).await;
        assert_eq!(client.revision().await, 1 + self.revision_by_key.len() as i64);
    }
}
