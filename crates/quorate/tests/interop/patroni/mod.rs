//! Real Patroni and PostgreSQL lose first the store's leader, and then their own primary.

mod node;

use std::time::Duration;

use quorate_harness::{Plan, eventually, eventually_within};
use serde_json::{Value, json};

use self::node::{Installation, Node};
use crate::programs;

/// A failover takes Patroni's shortest TTL of 20 s, and starting PostgreSQL is slow on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

#[tokio::test]
async fn fails_over_through_v3() {
    fail_over("etcd3", Plan::new(programs::quorate(), 3)).await;
}

#[tokio::test]
async fn fails_over_through_v2() {
    fail_over("etcd", Plan::new(programs::quorate(), 3).flag("enable-v2", true)).await;
}

/// `kind` is Patroni's name for the API.
async fn fail_over(kind: &str, plan: Plan) {
    let (mut cluster, installation) = tokio::join!(plan.start(), Installation::new());
    let hosts: Vec<_> =
        cluster.members.iter().map(|member| format!("127.0.0.1:{}", member.endpoint.port)).collect();
    let store = json!({"hosts": hosts});
    let mut first = Node::start(&installation, "first", (kind, &store));
    page(&first, "/primary").await;
    let second = Node::start(&installation, "second", (kind, &store));
    first.sql("create table notes as select 1 as note").await.unwrap();
    notes_become(&second, "1").await;

    let leader = cluster.leader().await;
    cluster[leader].kill();
    eventually("a change of configuration", async || {
        let reply =
            first.api.request("PATCH", "/config", json!({"primary_start_timeout": 77})).await.unwrap();
        if reply.status == 200 { Ok(()) } else { Err(reply) }
    })
    .await;
    eventually("the replica to learn of the change", async || {
        let configuration = page(&second, "/config").await;
        if configuration["primary_start_timeout"] == 77 { Ok(()) } else { Err(configuration) }
    })
    .await;
    assert_eq!(page(&first, "/primary").await["timeline"], 1);
    first.sql("insert into notes values (2)").await.unwrap();
    notes_become(&second, "1\n2").await;
    assert_eq!(second.sql("select pg_is_in_recovery()").await.unwrap(), "t");

    cluster[leader].start().await;
    first.crash();
    page(&second, "/primary").await;
    eventually("a write to the new primary", async || second.sql("insert into notes values (3)").await).await;
    notes_become(&second, "1\n2\n3").await;
    eventually("the store to list only the new primary", async || {
        let members = page(&second, "/cluster").await["members"].take();
        let roles = members.as_array().unwrap().iter().map(|member| [&member["name"], &member["role"]]);
        if json!(roles.collect::<Vec<_>>()) == json!([["second", "leader"]]) { Ok(()) } else { Err(members) }
    })
    .await;
}

/// Waits until Patroni answers `path` with 200.
async fn page(node: &Node<'_>, path: &str) -> Value {
    eventually_within(PATIENCE, path, async || match node.api.request("GET", path, "").await {
        Ok(reply) if reply.status == 200 => Ok(reply.json()),
        other => Err(other),
    })
    .await
}

async fn notes_become(node: &Node<'_>, expected: &str) {
    eventually_within(PATIENCE, "the notes", async || {
        match node.sql("select note from notes order by 1").await {
            Ok(notes) if notes == expected => Ok(()),
            other => Err(other),
        }
    })
    .await
}
