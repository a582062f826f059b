use quorate_harness::V2Reply;
use serde_json::Value;

use super::{Pair, Request};

const STEPS: usize = 6000;
/// None begins with another, since etcd's replay takes the removal of `/a` for that of `/ab`.
const NAMES: &[&str] = &["a", "a", "b", "b", "_h", "%C3%A9%20x"];
const VALUES: &[&str] = &["1", "2", "", "a+b%26%3C%22%0A", "%F0%9F%94%91"];
const BAD_FIELDS: &[&str] = &[
    "ttl=x",
    "ttl=-1",
    "prevIndex=",
    "waitIndex=1.5",
    "recursive=yes",
    "sorted=",
    "dir=2",
    "quorum=no",
    "stream=x",
    "prevValue=",
    "prevExist=",
    "refresh=x",
    "noValueOnSuccess=x",
    "value=%zz",
    "value=a;b",
    "wait=x",
    "unknown=1",
];

/// Times differ, so only their presence is compared, and a TTL to the nearest hour.
fn blur(reply: &mut V2Reply) {
    fn blur_node(node: &mut Value) {
        if let Some(expiration) = node.get_mut("expiration") {
            *expiration = expiration.as_str().is_some_and(|time| time.ends_with('Z')).into();
        }
        if let Some(ttl) = node.get_mut("ttl") {
            *ttl = ((ttl.as_u64().unwrap() + 1800) / 3600).into();
        }
        node.get_mut("nodes").and_then(Value::as_array_mut).into_iter().flatten().for_each(blur_node);
    }
    for name in ["node", "prevNode"] {
        reply.body.get_mut(name).map(blur_node);
    }
}

impl Pair {
    fn key(&mut self) -> String {
        let levels = if self.rng.u8(..40) == 0 { 0 } else { self.rng.usize(1..=3) };
        let key: String = (0..levels).map(|_| format!("/{}", self.pick(NAMES))).collect();
        key + self.pick(&["", "", "", "/"])
    }

    /// `latest` is the last change, which gives comparisons and waits something to hit.
    fn key_request(&mut self, latest: &Value) -> Request {
        let method =
            self.pick(&["GET", "GET", "PUT", "PUT", "PUT", "PUT", "PUT", "POST", "DELETE", "DELETE", "HEAD"]);
        let method = if self.rng.u16(..500) == 0 { "PATCH" } else { method };
        let key = match latest["node"]["key"].as_str() {
            Some(key) if self.rng.u8(..3) == 0 => escape(key),
            _ => self.key(),
        };
        let refreshes = self.rng.u8(..8) == 0;
        let choices = [
            (if refreshes { 10 } else { 80 }, format!("value={}", self.pick(VALUES))),
            (if refreshes { 100 } else { 0 }, "refresh=true".into()),
            (if refreshes { 90 } else { 25 }, format!("ttl={}", self.pick(&["36000", "72000", ""]))),
            (if method == "DELETE" { 40 } else { 12 }, format!("dir={}", self.pick(&["true", "1", "false"]))),
            (30, format!("recursive={}", self.pick(&["true", "T", "False"]))),
            (25, format!("prevExist={}", self.rng.bool())),
            (12, format!("prevValue={}", self.pick(&["1", "2"]))),
            (12, format!("prevIndex={}", latest["node"]["modifiedIndex"].as_u64().unwrap_or(0))),
            (10, "quorum=true".into()),
            (5, "noValueOnSuccess=true".into()),
            (if method == "GET" { 0 } else { 1 }, "wait=true".into()),
            (4, self.pick(BAD_FIELDS).into()),
        ];
        // etcd lists in no order unless it is asked to sort.
        let (mut query, mut body) = (vec!["sorted=true".to_owned()], Vec::new());
        for (percent, field) in choices {
            if self.rng.u8(..100) < percent {
                let in_body = matches!(method, "PUT" | "POST") && self.rng.bool();
                if in_body { body.push(field) } else { query.push(field) }
            }
        }
        Request { login: None, method, path: format!("keys{key}?{}", query.join("&")), body: body.join("&") }
    }

    /// A wait from some time before `event` that is sure to be answered, by that event at the latest.
    fn replay(&mut self, event: &Value) -> (String, Request) {
        let (key, index) =
            (event["node"]["key"].as_str().unwrap(), event["node"]["modifiedIndex"].as_u64().unwrap());
        let recursive = self.rng.bool();
        let key = if recursive { &key[..key.rfind('/').unwrap()] } else { key };
        let most_back = self.pick(&[0, 20, 1200]);
        // The first indexes are etcd's own bookkeeping.
        let from = index.saturating_sub(self.rng.u64(..=most_back)).max(4);
        let path = format!("keys{}?wait=true&recursive={recursive}&waitIndex={from}", escape(key));
        (key.to_owned(), Request { method: "GET", path, ..Request::default() })
    }
}

fn escape(key: &str) -> String {
    key.replace('é', "%C3%A9").replace(' ', "%20")
}

#[tokio::test]
async fn keys_answer_as_etcds_do() {
    let mut pair = Pair::start().await;
    let mut latest = Value::Null;
    for _ in 0..STEPS {
        let request = pair.key_request(&latest);
        let theirs = pair.ask_etcd(&request).await;
        // etcd 3.5 fails to update a directory, which 3.4 could. It has changed nothing.
        if theirs.body["errorCode"] == 300 && theirs.body["cause"].as_str().unwrap().contains("Not a file") {
            continue;
        }
        let body = pair.compare(&request, theirs, blur).await;
        let is_refresh = format!("{request:?}").contains("refresh=true");
        if body["node"]["key"].is_null() || body["action"] == "get" || is_refresh {
            continue;
        }
        latest = body;
        let (key, request) = pair.replay(&latest);
        let theirs = pair.ask_etcd(&request).await;
        // etcd replays changes of hidden keys that it would not have sent as they happened.
        let rest = theirs.body["node"]["key"].as_str().and_then(|changed| changed.strip_prefix(&key));
        if !rest.is_some_and(|rest| rest.contains("/_")) {
            pair.compare(&request, theirs, blur).await;
        }
    }
    pair.assert_seen(
        "get set create update delete compareAndSwap compareAndDelete 405 error-100 error-101 error-102 \
         error-104 error-105 error-107 error-108 error-201 error-202 error-203 error-209 error-210 error-211 \
         error-212 error-401",
    );
}

#[tokio::test]
async fn keys_expire_as_etcds_do() {
    let mut pair = Pair::start().await;
    for (index, body) in [(4, "value=1&ttl=1"), (6, "dir=true&ttl=0")] {
        let put = Request {
            method: "PUT",
            path: "keys/k?noValueOnSuccess=true".into(),
            body: body.into(),
            login: None,
        };
        let theirs = pair.ask_etcd(&put).await;
        pair.compare(&put, theirs, blur).await;
        let path = format!("keys/k?wait=true&waitIndex={}", index + 1);
        let wait = Request { method: "GET", path, ..Request::default() };
        let theirs = pair.ask_etcd(&wait).await;
        // Whether the key had gone before the wait began, and how late it went, are matters of timing.
        let blur_timing = |reply: &mut V2Reply| {
            reply.headers.clear();
            reply.body["prevNode"].as_object_mut().unwrap().remove("ttl");
            blur(reply);
        };
        assert_eq!(pair.compare(&wait, theirs, blur_timing).await["action"], "expire");
    }
}
