//! What a release stored opens, whole, in every later one.

use std::{path::Path, process::Command};

use quorate_harness::{
    Process,
    request::{get, get_prefix, time_to_live},
};
use quorate_proto::etcdserverpb::{LeaseTimeToLiveRequest, RangeRequest};
use serde_json::json;

use crate::{
    restore::restored,
    support::{keys, plan, text},
};

/// The folder of a lone member that was killed: a rewritten segment with its hint, a checkpoint, and a last
/// write that is only in the log.
#[tokio::test]
async fn format_1() {
    let mut cluster =
        plan(1).flag("enable-v2", true).flag("experimental-initial-corrupt-check", true).lay_out();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/member/fixtures/format-1");
    Process::output(Command::new("cp").arg("-r").arg(fixture).arg(&cluster[0].data_dir)).await;
    cluster[0].start().await;
    let (client, http) = (cluster[0].client(), &cluster[0].endpoint);

    let all = client.call(RangeRequest { range_end: "\0".into(), ..get_prefix("a") }).await;
    assert_eq!(
        (keys(&all.kvs), all.header.unwrap().revision),
        (vec!["filler", "kept", "last", "leased"], 14)
    );
    assert_eq!(client.value("last").await.as_deref(), Some("in-the-log"));
    assert_eq!(text(&client.call(RangeRequest { revision: 6, ..get("kept") }).await.kvs[0].value), "3");
    assert!(client.try_call(RangeRequest { revision: 5, ..get("kept") }).await.is_err());

    let lease = client.call(LeaseTimeToLiveRequest { keys: true, ..time_to_live(77) }).await;
    assert_eq!((lease.granted_ttl, lease.keys), (86_400, vec!["leased".into()]));
    assert_eq!(
        http.post("/v3/auth/user/get", json!({ "name": "ann" })).await.json()["roles"],
        json!(["reader"])
    );
    assert_eq!(http.get("/v2/keys/old/key").await.json()["node"]["value"], "v2");
}

/// An encrypted snapshot, and changes to every kind of state after it.
#[tokio::test]
async fn backup_format_1() {
    let fixture = format!("{}/tests/member/fixtures/backup-1", env!("CARGO_MANIFEST_DIR"));
    let cluster =
        restored(&[&format!("file://{fixture}"), &format!("--backup-key-file={fixture}/key")]).await;
    let (held, http) = (cluster[0].client().holdings().await, &cluster[0].endpoint);
    assert_eq!((keys(&held.keys), &held.leases[..]), (vec!["kept", "leased"], &[(77, 86_400, 1)][..]));
    assert_eq!((text(&held.keys[0].value), held.keys[0].version), ("new", 2));
    assert_eq!(http.post("/v3/auth/user/list", json!({})).await.json()["users"], json!(["ann"]));
    assert_eq!(http.get("/v2/keys/old/key").await.json()["node"]["value"], "v2");
}
