//! A read that has to wait for the disk delays no other client.

use std::fs;

use quorate_harness::{Process, eventually, request};
use quorate_proto::etcdserverpb::{
    Compare, TxnRequest, WatchCreateRequest,
    compare::{CompareTarget, TargetUnion},
};

use crate::programs::{self, plan};

/// strace makes every read of the segment that may wait hang, and has the page cache lack all of it.
#[tokio::test]
async fn a_range_a_comparison_and_a_previous_value_all_wait_on_a_helper_thread() {
    let mut cluster = plan(programs::quorate(), 1).start().await;
    let client = cluster[0].client();
    client.put("cold", "old").await;
    // Only the newest records stay in memory.
    for number in 0..4 {
        client.put(&format!("later/{number}"), &"x".repeat(1 << 20)).await;
    }
    client.put("warm", "value").await;
    let segment = fs::read_dir(cluster[0].path("store"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.extension().is_some_and(|it| it == "seg"))
        .unwrap();
    let id = cluster[0].process().id();
    let mut strace = programs::attached_strace(id);
    strace.arg("-P").arg(segment).args([
        "--trace=pread64,preadv2",
        "--inject=pread64:delay_enter=600s",
        "--inject=preadv2:error=EAGAIN",
    ]);
    let mut strace = Process::spawn(&mut strace, &cluster.folder().join("strace"));
    strace.wait_for("attached").await;

    let is_old = Compare {
        key: "cold".into(),
        target: CompareTarget::Value.into(),
        target_union: Some(TargetUnion::Value("old".into())),
        ..Compare::default()
    };
    let clients = [(); 3].map(|()| cluster[0].client());
    let mut watch =
        clients[0].watch(WatchCreateRequest { prev_kv: true, ..request::watch_prefix("cold") }).await;
    let cold = async {
        tokio::join!(
            clients[1].value("cold"),
            clients[2].call(TxnRequest { compare: vec![is_old], ..TxnRequest::default() }),
            watch.events(1)
        )
    };
    let others = async {
        let hanging = async |reads: usize| {
            eventually("the reads to hang", async || {
                Some(strace.stderr().matches("pread64(").count())
                    .filter(|seen| *seen < reads)
                    .map_or(Ok(()), Err)
            })
            .await
        };
        hanging(2).await;
        client.put("cold", "new").await;
        hanging(3).await;
        assert_eq!(client.value("warm").await.as_deref(), Some("value"));
        assert_eq!(cluster[0].endpoint.get("/livez").await.status, 200);
        strace.kill();
    };
    let ((value, txn, events), ()) = tokio::join!(cold, others);
    assert_eq!((value.as_deref(), txn.succeeded), (Some("old"), true));
    assert_eq!(events[0].prev_kv.as_ref().unwrap().value, "old");
}
