//! The requests that flannel and Calico send. Each script runs on real etcd too, which checks its expectations.

mod calico;
mod flannel;

use quorate_harness::{Client, Plan};
use quorate_proto::etcdserverpb::{
    Compare, RequestOp, TxnRequest,
    compare::{CompareTarget, TargetUnion},
};

use crate::programs;

/// Gives `script` a client of each of three members.
async fn on_etcd_and_quorate(script: impl AsyncFn([Client; 3])) {
    for server in [programs::etcd(), programs::quorate()] {
        println!("on {}", server.display());
        let cluster = Plan::new(server, 3).start().await;
        script([0, 1, 2].map(|index| cluster[index].client())).await;
    }
}

fn if_absent(key: &str, then: RequestOp) -> TxnRequest {
    guarded(key, CompareTarget::Version, TargetUnion::Version(0), then)
}

fn if_modified_at(key: &str, revision: i64, then: RequestOp) -> TxnRequest {
    guarded(key, CompareTarget::Mod, TargetUnion::ModRevision(revision), then)
}

fn guarded(key: &str, target: CompareTarget, equals: TargetUnion, then: RequestOp) -> TxnRequest {
    let compare = Compare {
        key: key.to_owned().into(),
        target: target.into(),
        target_union: Some(equals),
        ..Default::default()
    };
    TxnRequest { compare: vec![compare], success: vec![then], failure: Vec::new() }
}
