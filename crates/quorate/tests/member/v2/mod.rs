//! The v2 API. Its single answers are compared with etcd's in `interop/v2`.

mod auth;
mod cluster;
mod keys;

use quorate_harness::{Member, Plan};
use serde_json::Value;

fn plan(size: u16) -> Plan {
    crate::support::plan(size).flag("enable-v2", true)
}

/// The body of an answer that must be a success.
async fn ok(member: &Member, method: &str, path: &str, body: &str) -> Value {
    let reply = member.endpoint.v2(method, path, body).await;
    assert!(reply.status < 300, "{method} {path}: {reply:?}");
    reply.body
}
