//! A standby of a quorate cluster. Those of etcd, and kills at each step of a promotion, are among the interop tests.

mod following;
mod promotion;

use quorate_harness::{Client, Cluster, Plan, eventually, request::*};

use crate::support::plan;

fn standby_of(source: &Cluster, size: u16) -> Plan {
    plan(size).token("standby").flag("standby-of", source.urls().join(","))
}

/// A source of one member with one key, and a standby of one that has it.
async fn pair() -> (Cluster, Cluster) {
    let source = plan(1).start().await;
    source[0].client().put("first", "value").await;
    let standby = standby_of(&source, 1).start().await;
    standby[0].client().wait_to_hold_as(&source[0].client()).await;
    (source, standby)
}

async fn wait_for_refusal(client: &Client, message: &str) {
    eventually(message, async || match client.try_call(put("refused", "")).await {
        Err(status) if status.message().contains(message) => Ok(()),
        other => Err(other),
    })
    .await
}
