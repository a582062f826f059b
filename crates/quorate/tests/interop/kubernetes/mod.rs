//! A real control plane on three members, set up as kubeadm would, through crashes of the store.

pub mod api;
pub mod control_plane;
mod from_etcd;
mod kubeadm;
pub mod kubeconfig;
mod long_list;
mod moving;
mod widgets;
mod workload;

use self::{
    control_plane::ControlPlane,
    long_list::LongList,
    widgets::{WidgetWatch, Widgets},
    workload::Workload,
};

#[tokio::test]
async fn a_control_plane_loses_nothing_when_the_leader_and_then_every_member_is_killed() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, store_credentials) = kubeadm::lay_out_store(folder.path()).await;
    store.start_all().await;
    for member in &store.members {
        assert_eq!(member.probes.get("/livez").await.status, 200);
        assert_eq!(member.probes.get("/readyz").await.status, 200);
    }
    let mut control_plane = ControlPlane::start(folder.path(), &store.urls(), &store_credentials).await;
    let (cached, direct) = (control_plane.cached.clone(), control_plane.direct.clone());

    let workload = Workload::create(&cached).await;
    let mut widgets = Widgets::define(&cached).await;
    let mut watch = WidgetWatch::start(&direct).await;
    let mut list = LongList::create(&cached, &direct).await;
    workload.scale_to(3).await;
    watch.expect(widgets.churn(10).await).await;
    list.read_pages(2).await;

    println!("killing the leader");
    let leader = store.leader().await;
    let changes = widgets.churn_around(async || store[leader].kill()).await;
    watch.expect(changes).await;
    workload.scale_to(8).await;
    list.read_pages(2).await;
    store[leader].start().await;

    println!("killing every member");
    let pods = workload.pods().await;
    let restart_all = async || {
        store.kill_all();
        store.start_all().await;
    };
    let changes = widgets.churn_around(restart_all).await;
    watch.expect(changes).await;
    assert_eq!(workload.pods().await, pods);
    workload.scale_to(12).await;
    workload.scale_to(2).await;
    list.read_to_the_end().await;

    // The cached list is served only once the store's progress notices show the cache to be current.
    for api in [&direct, &cached] {
        widgets.assert_listed_by(api).await;
    }
    control_plane.assert_running();
}
