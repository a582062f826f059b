//! Requests over many keys cost the applier no more than they must, and never cost the cluster its leader.

use std::{fs, path::PathBuf, time::Duration};

use futures_util::future::join_all;
use quorate_harness::{
    Client, Code, Member, eventually,
    request::{self, Operation, get_prefix, put, txn},
};
use quorate_proto::{
    authpb::permission::Type,
    etcdserverpb::{
        Compare, LeaseLeasesRequest, PutRequest, RangeRequest, TxnRequest,
        compare::{CompareResult, CompareTarget, TargetUnion},
    },
};

use crate::support::{KIB, plan, single_member};

/// Writes `template` to this many keys that begin with `key/`.
async fn fill(client: &Client, keys: usize, template: PutRequest) {
    let put = |at: &usize| PutRequest { key: format!("key/{at:06}").into(), ..template.clone() }.op();
    for batch in Vec::from_iter(0..keys).chunks(128) {
        client.call(txn(batch.iter().map(put))).await;
    }
}

/// Holds for all keys from `key/` on. Each `variant` has another range and another operand.
fn compare_values(variant: usize) -> Compare {
    let RangeRequest { range_end, .. } = get_prefix("key/");
    Compare {
        key: format!("key/{variant:06}").into(),
        range_end,
        target: CompareTarget::Value.into(),
        result: CompareResult::NotEqual.into(),
        target_union: Some(TargetUnion::Value(variant.to_string().into())),
    }
}

fn compare_versions() -> Compare {
    Compare { target: CompareTarget::Version.into(), ..compare_values(0) }
}

/// The folder in which the kernel counts the applier's work.
fn applier_of(member: &mut Member) -> PathBuf {
    let threads = fs::read_dir(format!("/proc/{}/task", member.process().id())).unwrap();
    let is_applier = |thread: &PathBuf| fs::read(thread.join("comm")).is_ok_and(|name| name == b"apply\n");
    threads.map(|thread| thread.unwrap().path()).find(is_applier).unwrap()
}

fn first_number_after(label: &str, file: PathBuf) -> usize {
    let text = fs::read_to_string(file).unwrap();
    text.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_value_is_read_once_for_all_comparisons() {
    const KEYS: usize = 1024;
    let (mut cluster, client) = single_member().await;
    // More than the store keeps in memory.
    fill(&client, KEYS, put("", [0; 4 * KIB])).await;
    let applier = applier_of(&mut cluster[0]);
    let reads = || first_number_after("syscr:", applier.join("io"));
    let (before, compare) = (reads(), (0..128).map(compare_values).collect());
    assert!(client.call(TxnRequest { compare, ..txn([put("done", "").op()]) }).await.succeeded);
    let made = reads() - before;
    assert!((KEYS / 4..=KEYS).contains(&made), "{made} reads");
}

/// The txn grows until it outlasts enough probes, whatever the machine's speed.
#[tokio::test]
async fn a_long_apply_is_no_stall() {
    // Three election timeouts, where a stall takes two and may be noticed half of one late.
    const PROBES: usize = 15;
    // Without syncs, since a busy machine's disk may really stall.
    let mut cluster = plan(1).flag("unsafe-no-fsync", true).start().await;
    let client = cluster[0].client();
    fill(&client, 2048, put("", "")).await;
    let mut watch = client.requiring_leader().watch(request::watch_prefix("done")).await;
    let (mut groups, mut probes) = (1, 0);
    while probes < PROBES {
        probes = 0;
        let probe = async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                assert_eq!(cluster[0].probes.get("/livez").await.status, 200);
                assert_eq!(cluster[0].status().await.errors, [""; 0]);
                probes += 1;
            }
        };
        // These may time out, as they do with etcd.
        let send = join_all(scans(groups).into_iter().map(|long| client.try_call(long)));
        tokio::select! {
            _ = send => {}
            () = probe => {}
        }
        groups *= (PROBES / probes.max(1) + 1).min(8);
    }
    eventually("a write", async || client.try_call(put("done", "")).await).await;
    watch.events(1).await;
    assert!(!cluster[0].process().stderr().contains("stalled"));
}

/// Txns that scan all keys 60 times for each group, since each nested txn takes a scan of its own.
fn scans(groups: usize) -> Vec<TxnRequest> {
    let scan = TxnRequest { compare: vec![compare_versions()], ..txn([]) };
    let group = txn(vec![scan.op(); 60]).op();
    vec![group; groups].chunks(60).map(|groups| txn(groups.to_vec())).collect()
}

#[tokio::test]
async fn the_appliers_work_does_not_grow_with_a_lease() {
    const KEYS: usize = 8192;
    let mut cluster = plan(1).flag("bcrypt-cost", 4).start().await;
    let root = cluster[0].client().enable_auth().await;
    root.add_user("ann").await;
    root.grant_prefix("ann", Type::Readwrite, "key/").await;
    let (ann, lease) = (root.log_in("ann").await, root.call(request::grant(600)).await.id);
    let applier = applier_of(&mut cluster[0]);
    // Time on a processor, which other processes do not add to.
    let work = || first_number_after("", applier.join("schedstat"));
    let work_of_using = async |keys: usize| {
        let before = work();
        for _ in 0..20 {
            ann.call(request::put_leased("key/000000", lease)).await;
            assert_eq!(ann.call(request::time_to_live(lease)).await.keys.len(), keys);
            assert_eq!(ann.call(LeaseLeasesRequest {}).await.leases.len(), 1);
        }
        work() - before
    };
    let small = work_of_using(1).await;
    fill(&root, KEYS, request::put_leased("", lease)).await;
    let large = work_of_using(KEYS).await;
    assert!(large < 8 * small, "{large} ns against {small}");
}

#[tokio::test]
async fn a_txn_past_the_bound_on_its_work_is_refused_by_all_members() {
    let cluster = plan(3).start().await;
    let client = cluster[0].client();
    fill(&client, 8, put("", vec![0; 150 * KIB])).await;
    // Only the first comparison would run, since it fails.
    let failing = Compare { result: CompareResult::Equal.into(), ..compare_values(0) };
    let costly = TxnRequest { compare: vec![failing; 64], ..txn([]) };
    let request = txn(vec![costly.op(); 16].into_iter().chain([put("done", "").op()]));
    // The bound comes with the cluster level, a moment after the founding.
    let refusal =
        eventually("a refusal", async || client.try_call(request.clone()).await.err().ok_or("taken")).await;
    assert_eq!(refusal.code(), Code::InvalidArgument);
    assert!(refusal.message().contains("1 GiB of values; narrow its ranges"), "{refusal}");
    let revision = client.revision().await;
    for client in cluster.clients() {
        assert_eq!(client.try_call(request.clone()).await.unwrap_err().message(), refusal.message());
        assert_eq!(client.revision().await, revision);
    }
}
