//! A client that writes all the time, and remembers what was acknowledged.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use quorate_harness::{
    Client, Endpoint, eventually,
    request::{get_prefix, put},
};
use tokio::time::{sleep, timeout};

const CALL_LIMIT: Duration = Duration::from_secs(3);

pub struct Writer {
    endpoint: Endpoint,
    acknowledged: RefCell<BTreeSet<String>>,
}

impl Writer {
    pub fn to(endpoint: Endpoint) -> Self {
        Self { endpoint, acknowledged: RefCell::default() }
    }

    pub async fn during(&self, work: impl Future<Output = ()>) {
        let write = async {
            for key in (0..).map(|number| format!("written-{number}")) {
                // A connection of its own, so that the Service chooses anew.
                if let Ok(Ok(_)) =
                    timeout(CALL_LIMIT, Client::new(&self.endpoint).try_call(put(&key, "x"))).await
                {
                    self.acknowledged.borrow_mut().insert(key);
                }
                sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            () = work => {}
            () = write => {}
        }
    }

    /// Waits for another write, and returns all that were acknowledged by then, having found them in the store.
    pub async fn check(&self) -> BTreeSet<String> {
        let before = self.acknowledged.borrow().len();
        eventually("a write", async || (self.acknowledged.borrow().len() > before).then_some(()).ok_or(()))
            .await;
        let acknowledged = self.acknowledged.borrow().clone();
        let lost = Vec::from_iter(acknowledged.difference(&stored(&self.endpoint).await).cloned());
        assert!(lost.is_empty(), "{lost:?} are lost");
        acknowledged
    }

    /// After a step that may lose the latest writes.
    pub fn expect_only(&self, keys: BTreeSet<String>) {
        self.acknowledged.replace(keys);
    }
}

pub async fn stored(endpoint: &Endpoint) -> BTreeSet<String> {
    let read =
        async || match timeout(CALL_LIMIT, Client::new(endpoint).try_call(get_prefix("written-"))).await {
            Ok(answer) => answer.map_err(|status| status.to_string()),
            Err(late) => Err(late.to_string()),
        };
    eventually("a read", read)
        .await
        .kvs
        .iter()
        .map(|it| String::from_utf8_lossy(&it.key).into_owned())
        .collect()
}
