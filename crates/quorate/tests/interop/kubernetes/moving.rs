//! A control plane behind a gateway, whose store is promoted away from under it, or restored.

use std::{collections::BTreeSet, path::Path};

use quorate_harness::{
    Client, Cluster, Credentials, Endpoint, Gateway, eventually_within, request::get_prefix,
};
use serde_json::json;

use super::{
    api::{Api, PATIENCE, items, metadata},
    *,
};
use crate::programs;

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// With the one URL that API servers are given.
async fn gateway_to(
    clusters: &[&Cluster],
    credentials: &Credentials,
    folder: &Path,
) -> (Gateway, [String; 1]) {
    let urls: Vec<String> = clusters.iter().flat_map(|cluster| cluster.urls()).collect();
    let gateway = Gateway::start(&programs::quorate(), &urls, &Gateway::flags_for(credentials), folder).await;
    let url = Endpoint::mutual_tls(gateway.port, credentials).url();
    (gateway, [url])
}

/// Promotes a standby of `source` under load, and then stops `source`.
async fn move_while_running(
    folder: &Path,
    mut source: Cluster,
    credentials: &Credentials,
) -> (Cluster, ControlPlane, Gateway) {
    source.start_all().await;
    let mut standby = kubeadm::lay_out_standby(folder, &source, credentials).await;
    let (gateway, urls) = gateway_to(&[&source, &standby], credentials, folder).await;
    let mut control_plane = ControlPlane::start(folder, &urls, credentials).await;
    let (cached, direct) = (control_plane.cached.clone(), control_plane.direct.clone());
    let (workload, mut widgets) = (Workload::create(&cached).await, Widgets::define(&cached).await);
    let mut watches = [WidgetWatch::start(&direct).await, WidgetWatch::start(&cached).await];
    workload.scale_to(3).await;
    let (pods, tool) = (workload.pods().await, programs::tool().on(&standby).showing(credentials));

    let take_over = async || {
        standby.start_all().await;
        assert_eq!(tool.json(&["promote"]).await["lossless"], true);
        source.kill_all();
    };
    let changes = widgets.churn_around(take_over).await;
    for watch in &mut watches {
        watch.expect(changes.clone()).await;
    }
    assert_eq!(workload.pods().await, pods);
    workload.scale_to(6).await;
    assert!(workload.pods().await.is_superset(&pods));
    for api in [&direct, &cached] {
        widgets.assert_listed_by(api).await;
    }
    control_plane.assert_running();
    (standby, control_plane, gateway)
}

#[tokio::test]
async fn a_control_plane_moves_from_etcd_to_a_standby_and_misses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (mut etcd, credentials) = kubeadm::lay_out_store(folder.path()).await;
    kubeadm::run_on_etcd(&mut etcd);
    move_while_running(folder.path(), etcd, &credentials).await;
}

/// From the API server's cache, which is what a restore can leave stale.
async fn wait_to_list_what_is_stored(api: &Api, store: &Client) -> BTreeSet<String> {
    const PREFIX: &str = "/registry/configmaps/default/";
    eventually_within(PATIENCE, "the cache to hold what the store does", async || {
        let list = api.get(&format!("{CONFIG_MAPS}?resourceVersion=0")).await;
        let listed = BTreeSet::from_iter(items(&list).iter().map(|map| metadata(map, "name")));
        let stored = store.call(get_prefix(PREFIX)).await.kvs;
        let stored = BTreeSet::from_iter(
            stored.iter().map(|kv| String::from_utf8_lossy(&kv.key[PREFIX.len()..]).into()),
        );
        if listed == stored { Ok(listed) } else { Err((listed, stored)) }
    })
    .await
}

#[tokio::test]
async fn a_control_plane_moves_between_quorates_and_then_outlasts_a_restore() {
    let folder = tempfile::tempdir().unwrap();
    let (source, credentials) = kubeadm::lay_out_store(folder.path()).await;
    let (mut store, mut control_plane, _gateway) =
        move_while_running(folder.path(), source, &credentials).await;
    let backup = format!("file://{}/backup", folder.path().display());
    store.kill_all();
    store.members.iter_mut().for_each(|member| member.set_flag("backup-to", &backup));
    store.start_all().await;
    let (api, tool) = (control_plane.cached.clone(), programs::tool().on(&store).showing(&credentials));
    tool.wait_for_copy("backup", 1).await;

    println!("deleting by mistake");
    let workload = Workload::of(&api);
    let (pods, create) = (workload.pods().await, async |name| {
        api.create(CONFIG_MAPS, json!({"metadata": {"name": name}})).await
    });
    create("precious").await;
    let before = store[0].client().revision().await;
    api.delete(&format!("{CONFIG_MAPS}/precious")).await;
    create("later").await;
    assert!(wait_to_list_what_is_stored(&api, &store[0].client()).await.contains("later"));
    tool.wait_for_copy("backup", store[0].client().revision().await).await;

    println!("restoring");
    store.kill_all();
    store.members.iter_mut().for_each(|member| member.wipe());
    let data_dir = store[0].data_dir.to_str().unwrap();
    tool.succeed(&["restore", &backup, "--data-dir", data_dir, "--revision", &before.to_string()]).await;
    store.members.iter_mut().for_each(|member| drop(member.flags.remove("standby-of")));
    store.start_all().await;
    let listed = wait_to_list_what_is_stored(&api, &store[0].client()).await;
    assert!(listed.contains("precious") && !listed.contains("later"), "{listed:?}");
    assert_eq!(workload.pods().await, pods);
    workload.scale_to(7).await;
    control_plane.assert_running();
}

#[tokio::test]
async fn a_second_master_takes_over_on_the_standby_when_the_whole_first_is_gone() {
    let folder = tempfile::tempdir().unwrap();
    let (mut source, credentials) = kubeadm::lay_out_store(folder.path()).await;
    let mut standby = kubeadm::lay_out_standby(folder.path(), &source, &credentials).await;
    tokio::join!(source.start_all(), standby.start_all());
    let (first_gateway, urls) = gateway_to(&[&source, &standby], &credentials, folder.path()).await;
    let first = ControlPlane::start(folder.path(), &urls, &credentials).await;
    let workload = Workload::create(&first.cached).await;
    workload.scale_to(3).await;
    let (pods, tool) = (workload.pods().await, programs::tool().on(&standby).showing(&credentials));
    tool.wait_for_copy("standby", source[0].client().revision().await).await;

    drop((first, first_gateway));
    source.kill_all();
    assert_eq!(tool.json(&["promote", "--force"]).await["lossless"], false);
    let (_gateway, urls) = gateway_to(&[&source, &standby], &credentials, folder.path()).await;
    let mut second = ControlPlane::start(folder.path(), &urls, &credentials).await;
    let workload = Workload::of(&second.cached);
    assert_eq!(workload.pods().await, pods);
    workload.scale_to(5).await;
    assert!(workload.pods().await.is_superset(&pods));
    second.assert_running();
}
