//! The way from etcd that the manual gives, under a control plane that keeps running.

use quorate_harness::{Endpoint, Gateway};

use super::*;
use crate::programs;

#[tokio::test]
async fn a_control_plane_behind_the_gateway_goes_on_when_etcd_is_swapped_and_a_member_freezes() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, credentials) = kubeadm::lay_out_store(folder.path()).await;
    kubeadm::run_on_etcd(&mut store);
    store.start_all().await;
    let (given, flags) = ([store[0].endpoint.url()], Gateway::flags_for(&credentials));
    let mut gateway = Gateway::start(&programs::quorate(), &given, &flags, folder.path()).await;
    for member in &store.members {
        gateway.wait_for_member(member).await;
    }
    let address = Endpoint::mutual_tls(gateway.port, &credentials);
    let mut control_plane = ControlPlane::start(folder.path(), &[address.url()], &credentials).await;
    let (cached, direct) = (control_plane.cached.clone(), control_plane.direct.clone());
    let (workload, mut widgets) = (Workload::create(&cached).await, Widgets::define(&cached).await);
    let mut watch = WidgetWatch::start(&direct).await;
    workload.scale_to(3).await;
    let pods = workload.pods().await;

    println!("swapping the binary");
    let swap = async || {
        store.kill_all();
        store.members.iter_mut().for_each(|member| member.server = programs::quorate());
        store.start_all().await;
    };
    watch.expect(widgets.churn_around(swap).await).await;
    assert_eq!(workload.pods().await, pods);

    println!("freezing a member");
    watch.expect(widgets.churn_around(async || store[0].process().pause()).await).await;
    workload.scale_to(6).await;
    for api in [&direct, &cached] {
        widgets.assert_listed_by(api).await;
    }
    control_plane.assert_running();
}
