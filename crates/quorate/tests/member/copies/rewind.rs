//! `quorate rewind`, and `quorate get` on the past. A real cluster's namespace is among the kubeadm scenarios.

use std::time::Duration;

use quorate_harness::{Client, Cluster, Tool, request::*};
use quorate_proto::{authpb::permission::Type, etcdserverpb::LeaseRevokeRequest};
use serde_json::{Value, json};

use crate::{
    copies::backup::{Shelf, put_backed_up},
    support::{describe, keys, noise, plan, quorate, single_member, text},
};

async fn run(tool: &Tool, line: &str) -> String {
    tool.succeed(&Vec::from_iter(line.split(' '))).await
}

async fn refuse(tool: &Tool, line: &str, complaint: &str) {
    tool.fail(&Vec::from_iter(line.split(' ')), complaint).await
}

async fn contents(client: &Client, prefix: &str) -> Vec<String> {
    let kvs = client.call(get_prefix(prefix)).await.kvs;
    kvs.iter().map(|it| format!("{}={}", text(&it.key), text(&it.value))).collect()
}

fn number_after(output: &str, flag: &str) -> i64 {
    output.split_once(flag).expect(flag).1.split_whitespace().next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn it_brings_a_prefix_back_as_new_writes_and_can_be_undone() {
    let (cluster, client) = single_member().await;
    let tool = quorate().on(&cluster);
    for key in ["a/changed", "a/deleted\x1b", "a/same", "b/other"] {
        client.put(key, "old").await;
    }
    let (then, before) = (client.revision().await, contents(&client, "a/").await);
    for key in ["a/changed", "a/new", "b/other"] {
        client.put(key, "new").await;
    }
    client.put("a/same", "old").await;
    client.call(delete("a/deleted\x1b")).await;
    let (now, after) = (client.revision().await, contents(&client, "a/").await);
    let mut watch = client.watch(watch_prefix_from("a/", now + 1)).await;

    let printed = run(&tool, &format!("rewind --prefix=a/ --revision={then}")).await;
    assert!(
        printed.contains("  change  a/changed\n  create  a/deleted\\u{1b}\n  delete  a/new\n1 to create"),
        "{printed}"
    );
    assert_eq!(client.revision().await, now);

    let printed = run(&tool, &format!("rewind --prefix=a/ --revision={then} --apply")).await;
    assert_eq!(
        (contents(&client, "a/").await, contents(&client, "b/").await),
        (before, vec!["b/other=new".into()])
    );
    let events = ["PUT a/changed", "PUT a/deleted\x1b", "DELETE a/new"].map(|it| format!("{it}@{}", now + 1));
    assert_eq!(describe(&watch.events(3).await), events);
    assert!(
        run(&tool, &format!("rewind --prefix=a/ --revision={then} --apply")).await.contains("nothing to do")
    );

    run(&tool, &format!("rewind --prefix=a/ --revision={} --apply", number_after(&printed, "--revision=")))
        .await;
    assert_eq!(contents(&client, "a/").await, after);
    refuse(&tool, "rewind --prefix=a/ --apply", "give --revision, --time or --from").await;
    refuse(&tool, "rewind --revision=2 --apply", "--prefix").await;
    refuse(&tool, "rewind --prefix=a/ --revision=999", "has not reached revision 999").await;
}

#[tokio::test]
async fn it_leaves_what_has_changed_since_the_plan_and_keys_whose_lease_is_gone() {
    let cluster = plan(1).flag("max-txn-ops", 20).start().await;
    let (client, tool) = (cluster[0].client(), quorate().on(&cluster));
    let [living, ended] = [client.call(grant(600)).await.id, client.call(grant(600)).await.id];
    client.call(put_leased("k/living", living)).await;
    client.call(put_leased("k/ended", ended)).await;
    for tens in 0..20 {
        client
            .call(txn((0..10).map(|ones| put(&format!("k/{tens:02}{ones}"), noise(ones, 20_000)).op())))
            .await;
    }
    let then = client.revision().await;
    client.call(delete_prefix("k/")).await;
    client.call(LeaseRevokeRequest { id: ended }).await;
    let rewind = format!("rewind --prefix=k/ --revision={then}");
    let printed = run(&tool, &rewind).await;
    assert!(printed.contains("leave   k/ended: its lease is gone"), "{printed}");

    client.put("k/077", "somebody's").await;
    // As if an earlier run had been cut short.
    client.put("k/000", noise(0, 20_000)).await;
    let printed =
        run(&tool, &format!("{rewind} --apply --planned-at={}", number_after(&printed, "--planned-at=")))
            .await;
    assert!(printed.contains("k/077: it has changed since the plan"), "{printed}");
    assert!(printed.contains("199 written, 1 found as wanted, 2 left out"), "{printed}");
    assert_eq!(client.value("k/077").await.unwrap(), "somebody's");
    assert_eq!(client.call(get("k/199")).await.kvs[0].value, noise(9, 20_000));
    assert_eq!(client.call(get("k/living")).await.kvs[0].lease, living);
}

#[tokio::test]
async fn it_writes_nothing_for_a_user_who_may_not_write_all() {
    let cluster = plan(1).flag("bcrypt-cost", 4).start().await;
    let client = cluster[0].client();
    client.put("a/own/key", "old").await;
    let then = client.put("a/shown", "old").await;
    client.call(delete_prefix("a/")).await;
    client.add_user("ann").await;
    client.grant_prefix("ann", Type::Read, "a/").await;
    client.grant_prefix("ann", Type::Readwrite, "a/own/").await;
    let root = client.enable_auth().await;
    let tool = quorate()
        .on(&cluster)
        .with("ETCDCTL_USER", format!("ann:{}", quorate_harness::auth::password_of("ann")));
    refuse(&tool, &format!("rewind --prefix= --revision={then}"), "permission denied").await;
    refuse(&tool, &format!("rewind --prefix=a/ --revision={then} --apply"), "permission denied").await;
    assert!(contents(&root, "a/").await.is_empty());
    run(&tool, &format!("rewind --prefix=a/own/ --revision={then} --apply")).await;
    assert_eq!(contents(&root, "a/").await, ["a/own/key=old"]);
}

/// The time of the key's last change. Later writes get a later one.
async fn time_of(tool: &Tool, key: &str) -> String {
    let history = tool.json(&["history", key]).await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    history.as_array().unwrap().last().unwrap()["time"].as_str().unwrap().into()
}

#[tokio::test]
async fn the_past_is_found_by_time_and_after_a_compaction_in_a_backup_or_a_snapshot() {
    let shelf = Shelf::new();
    let cluster = shelf.plan(1).start().await;
    let (client, tool, file) = (cluster[0].client(), quorate().on(&cluster), shelf.path("saved.db"));
    put_backed_up(&cluster, "start").await;
    let mut moments = Vec::new();
    for value in 0..5 {
        moments.push((client.put("a/key", value.to_string()).await, time_of(&tool, "a/key").await));
    }
    run(&tool, &format!("snapshot save {}", file.display())).await;
    client.call(delete("a/key")).await;
    let last = put_backed_up(&cluster, "a/later").await;
    for (value, (revision, time)) in moments.iter().enumerate() {
        let (url, file) = (&shelf.url, file.display());
        let flags = [
            format!("--time={time}"),
            format!("--from={url} --time={time}"),
            format!("--from={file} --rev={revision}"),
        ];
        for flags in flags {
            assert_eq!(
                run(&tool, &format!("get a/ --prefix {flags}")).await,
                format!("a/key\n{value}\n"),
                "{flags}"
            );
        }
    }
    assert_eq!(run(&tool, "get a/key --time=2020-01-01T00:00:00Z").await, "");
    assert_eq!(
        run(&tool, &format!("get --from-key a --keys-only --limit=1 --from={}", shelf.url)).await,
        "a/later\n\n"
    );

    client.call(compact(last)).await;
    let (revision, time) = &moments[2];
    refuse(&tool, &format!("rewind --prefix=a/ --revision={revision}"), "compacted; add --from").await;
    refuse(&tool, &format!("rewind --prefix=a/ --time={time}"), "does not reach back").await;
    run(&tool, &format!("rewind --prefix=a/ --time={time} --from={} --apply", shelf.url)).await;
    assert_eq!(contents(&client, "a/").await, ["a/key=2"]);

    let (other, _) = single_member().await;
    refuse(
        &quorate().on(&other),
        &format!("rewind --prefix=a/ --from={} --apply", shelf.url),
        "the wrong backup",
    )
    .await;
}

/// As kube-apiserver stores it with `--storage-media-type=application/json`.
async fn store(cluster: &Cluster, path: &str, kind: &str, more: Value) -> i64 {
    let mut object =
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"uid": path}, "spec": more["spec"]});
    object["metadata"]["ownerReferences"] = json!([{"uid": more["owner"]}]);
    object["metadata"]["deletionTimestamp"] = more["deleted"].clone();
    cluster[0].client().put(&format!("/registry/{path}"), object.to_string()).await
}

#[tokio::test]
async fn a_namespace_comes_back_owners_first_and_what_cannot_is_named() {
    let (cluster, client) = single_member().await;
    let (tool, address) = (quorate().on(&cluster), json!({"spec": {"clusterIPs": ["10.96.0.7"]}}));
    for (path, kind, more) in [
        ("namespaces/shop", "Namespace", json!({})),
        ("deployments/shop/web", "Deployment", json!({"owner": "z.example.com/shops/shop/one"})),
        ("endpointslices/shop/web", "EndpointSlice", json!({"owner": "services/specs/shop/web"})),
        ("events/shop/started", "Event", json!({})),
        (
            "persistentvolumeclaims/shop/data",
            "PersistentVolumeClaim",
            json!({"spec": {"volumeName": "pv-1"}}),
        ),
        ("pods/shop/web-1", "Pod", json!({"owner": "deployments/shop/web"})),
        ("pods/shop2/other", "Pod", json!({})),
        ("services/specs/shop/web", "Service", address.clone()),
        ("z.example.com/shops/shop/one", "Shop", json!({})),
    ] {
        store(&cluster, path, kind, more).await;
    }
    let then = client.revision().await;
    let too_late =
        store(&cluster, "namespaces/shop", "Namespace", json!({"deleted": "2026-12-24T18:30:00Z"})).await;
    refuse(&tool, &format!("rewind -n shop --revision={then} --apply"), "still being deleted").await;
    client.call(delete_prefix("/registry/")).await;
    store(&cluster, "statefulsets/shop/later", "StatefulSet", json!({})).await;
    store(
        &cluster,
        "persistentvolumeclaims/shop/later",
        "PersistentVolumeClaim",
        json!({"owner": "statefulsets/shop/later"}),
    )
    .await;
    refuse(&tool, &format!("rewind -n shoq --revision={then} --apply"), "check the name").await;
    let now = store(&cluster, "services/specs/default/squatter", "Service", address).await;
    let mut watch = client.watch(watch_prefix_from("/registry/", now + 1)).await;

    refuse(&tool, &format!("rewind -n shop --revision={too_late} --apply"), "already being deleted").await;
    let printed = run(&tool, &format!("rewind -n shop --revision={then} --apply")).await;
    for line in [
        "create  Deployment shop/web\n",
        "shop/data: its volume pv-1 has been deleted",
        "leave   Service shop/web: its address 10.96.0.7 now belongs to default/squatter",
        "leave   EndpointSlice shop/web: its owner has been left out",
        "leave   PersistentVolumeClaim shop/later",
        "leave   StatefulSet shop/later: the claim shop/later would go with it",
        "Shop shop/one: its definition is gone",
    ] {
        assert!(printed.contains(line), "{line}: {printed}");
    }
    let written = Vec::from_iter(watch.events(5).await.into_iter().flat_map(|event| event.kv));
    let order = [
        "namespaces/shop",
        "persistentvolumeclaims/shop/data",
        "z.example.com/shops/shop/one",
        "deployments/shop/web",
        "pods/shop/web-1",
    ];
    assert_eq!(keys(&written), order.map(|path| format!("/registry/{path}")));
    assert_eq!(client.call(get_prefix("/registry/")).await.count, 8);
}
