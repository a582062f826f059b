//! Requests over many keys cost the applier no more than they must, and never cost the cluster its leader.

use std::{fs, path::PathBuf};

use quorate_harness::{
    Client, Member,
    request::{self, Operation, get_prefix, put, txn},
};
use quorate_proto::etcdserverpb::{
    Compare, PutRequest, RangeRequest, TxnRequest,
    compare::{CompareResult, CompareTarget, TargetUnion},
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

/// The members' timers are the usual ones, so the txn must take seconds. It grows until it outlasts enough probes.
#[tokio::test]
async fn a_long_apply_is_no_stall() {
    // Four election timeouts, where a stall takes two and may be noticed half of one late.
    const PROBES: usize = 20;
    let mut cluster = plan(1).start().await;
    let client = cluster[0].client();
    fill(&client, 2048, put("", "")).await;
    let mut watch = client.requiring_leader().watch(request::watch_prefix("done")).await;
    // Each nested txn takes a scan of its own.
    let scan = TxnRequest { compare: vec![compare_values(0)], ..txn([]) };
    let long = txn([txn(vec![scan.op(); 100]).op(), put("done", "").op()]);
    let mut at_once = 1;
    loop {
        let mut probes = 0;
        let probe = async {
            loop {
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                assert_eq!(cluster[0].probes.get("/livez").await.status, 200);
                assert_eq!(cluster[0].status().await.errors, [""; 0]);
                probes += 1;
            }
        };
        // A caller may time out, as it does with etcd. The events tell when the txns are done.
        let send = futures_util::future::join_all((0..at_once).map(|_| client.try_call(long.clone())));
        tokio::select! {
            _ = async { tokio::join!(send, watch.events(at_once)) } => {}
            () = probe => {}
        }
        if probes >= PROBES {
            break;
        }
        at_once *= (PROBES / probes.max(1) + 1).min(8);
    }
    assert!(!cluster[0].process().stderr().contains("stalled"));
}
