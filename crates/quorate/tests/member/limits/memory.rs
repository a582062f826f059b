//! With no other flag, a member stays within the memory that it has.

use futures_util::future::join_all;
use quorate_harness::{
    Client, Cluster, Code, Member, eventually,
    request::{compact, delete_prefix, get, get_prefix, put},
};
use quorate_proto::etcdserverpb::{CompactionRequest, DefragmentRequest, RangeRequest};

use super::{TOO_MANY, status_bytes};
use crate::support::{KIB, MIB, assert_refused, plan, quorate};

const NO_SPACE: &str = "etcdserver: mvcc: database space exceeded";

/// Only root can make a cgroup, so the first member is told its memory instead.
async fn start_with_memory(size: u16, bytes: usize) -> Cluster {
    let mut cluster = plan(size).flag("election-timeout", 2000).lay_out();
    cluster[0].variables.push(("ETCD_MAX_MEMORY_BYTES".into(), bytes.to_string()));
    cluster.start_all().await;
    cluster
}

/// Leaves out the program's own file, which is large in a debug build, and which the kernel can take back.
#[track_caller]
fn assert_has_stayed_within(member: &mut Member, bytes: usize) {
    let pid = member.process().id();
    let peak = status_bytes(pid, "VmHWM") - status_bytes(pid, "RssFile");
    println!("the member has taken {} MiB", peak / MIB);
    assert!(peak < bytes, "the member has taken {} MiB", peak / MIB);
}

#[tokio::test]
async fn many_large_writes_at_once_fit() {
    const MEMORY_BYTES: usize = 256 * MIB;
    let mut cluster = start_with_memory(1, MEMORY_BYTES).await;
    let (clients, large) = (Vec::from_iter((0..20).map(|_| cluster[0].client())), put("key", vec![0; MIB]));
    let writes = clients.iter().cycle().take(300).map(|client| client.try_call(large.clone()));
    let refusals = join_all(writes).await.into_iter().filter_map(Result::err);
    let refusals = Vec::from_iter(refusals.filter(|status| status.message() == TOO_MANY));
    assert!(!refusals.is_empty());
    assert_has_stayed_within(&mut cluster[0], MEMORY_BYTES);
    eventually("a large write", async || clients[0].try_call(large.clone()).await).await;
}

/// Returns how many were taken.
async fn put_long_keys_until_refused(client: &Client) -> i64 {
    for count in 0..684 {
        let answer = client.try_call(put(&format!("key/{count:03}{}", "x".repeat(100 * KIB)), "")).await;
        if answer.is_err() {
            assert_refused(answer, Code::ResourceExhausted, NO_SPACE);
            return count;
        }
    }
    panic!("no key was refused");
}

#[tokio::test]
async fn keys_are_refused_on_all_members_before_one_runs_out_of_memory() {
    const MEMORY_BYTES: usize = 128 * MIB;
    let mut cluster = start_with_memory(2, MEMORY_BYTES).await;
    let client = cluster[1].client();
    let taken = put_long_keys_until_refused(&client).await;
    assert!(taken >= 100, "{taken}");
    assert_has_stayed_within(&mut cluster[0], MEMORY_BYTES);

    let cause = format!("the memory of member {:x} is full of keys and their history", cluster[0].id().await);
    eventually("the cause", async || {
        let errors = cluster[1].status().await.errors;
        if errors.contains(&cause) { Ok(()) } else { Err(errors) }
    })
    .await;
    let findings = quorate().on(&cluster).diagnose("alarm").await;
    assert!(
        findings.contains("NOSPACE on test-0 (memory)") && findings.contains("more memory"),
        "{findings}"
    );

    cluster[0].kill();
    cluster[0].start().await;
    let client = cluster[0].client();
    assert_eq!(client.call(RangeRequest { count_only: true, ..get_prefix("key/") }).await.count, taken);
    assert_refused(client.try_call(put("small", "")).await, Code::ResourceExhausted, NO_SPACE);
    let revision = client.call(delete_prefix("key/")).await.header.unwrap().revision;
    client.call(CompactionRequest { physical: true, ..compact(revision) }).await;
    client.call(DefragmentRequest {}).await;
    eventually("the alarm to clear", async || client.try_call(put("small", "")).await).await;
    assert_eq!(client.call(get("small")).await.count, 1);
    assert_has_stayed_within(&mut cluster[0], MEMORY_BYTES);
}
