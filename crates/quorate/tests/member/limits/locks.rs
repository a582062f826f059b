//! Waiters for a lock on a member whose queues are full. Each queue here takes one request at a time.

use futures_util::future::join_all;
use quorate_harness::{Client, Code, Status, eventually, patiently, request};
use quorate_proto::{
    etcdserverpb::RangeRequest,
    v3lockpb::{LockRequest, LockResponse},
};
use tokio::task::JoinHandle;

use super::Capped;
use crate::support::plan;

async fn contenders_become(client: &Client, count: i64) {
    eventually("the lock's keys", async || {
        let keys = client.call(RangeRequest { serializable: true, ..request::get_prefix("name/") }).await;
        if keys.count == count { Ok(()) } else { Err(keys.count) }
    })
    .await;
}

async fn wait_behind_a_holder(member: &Capped, client: &Client) -> JoinHandle<Result<LockResponse, Status>> {
    client.put("name/holder", "").await;
    let lease = client.call(request::grant(3600)).await.id;
    let waiter = client.clone();
    let waiting =
        tokio::spawn(async move { waiter.try_call(LockRequest { name: "name".into(), lease }).await });
    contenders_become(client, 2).await;
    member.use_becomes("queued_write_bytes", |used| used == 0).await;
    waiting
}

#[tokio::test]
async fn a_waiter_that_leaves_takes_its_key_along_once_there_is_room() {
    let mut member = Capped::start(plan(2).flag("max-buffer-bytes", 1).flag("election-timeout", 3000)).await;
    let client = member.client();
    let waiting = wait_behind_a_holder(&member, &client).await;
    member.cluster[1].kill();
    let writer = client.clone();
    tokio::spawn(async move { writer.try_call(request::put("key", "")).await });
    member.use_becomes("queued_write_bytes", |used| used == 1).await;
    waiting.abort();
    member.cluster[1].start().await;
    contenders_become(&client, 1).await;
}

#[tokio::test]
async fn a_waiter_that_has_written_its_key_is_not_told_too_many_requests() {
    let member = Capped::start(plan(1).flag("max-buffer-bytes", 1)).await;
    let client = member.client();
    // The waiter's last read must meet one of these in the queue, which may take a few rounds.
    let read_on = async || loop {
        client.try_call(request::get("key")).await.ok();
    };
    let refusal = patiently("a waiter to meet a full queue", async {
        loop {
            let waiting = wait_behind_a_holder(&member, &client).await;
            let release = async {
                client.call(request::delete_prefix("name/holder")).await;
                waiting.await.unwrap()
            };
            tokio::select! {
                _ = join_all((0..16).map(|_| read_on())) => {}
                outcome = release => if let Err(refusal) = outcome { break refusal },
            }
            client.call(request::delete_prefix("name/")).await;
        }
    });
    assert_eq!(refusal.await.code(), Code::Unavailable);
    contenders_become(&client, 0).await;
}
