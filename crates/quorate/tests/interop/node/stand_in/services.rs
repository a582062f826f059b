//! In the place of kube-proxy: listens on each ClusterIP, and passes connections on to ready endpoints.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    rc::Rc,
};

use serde_json::Value;
use tokio::{
    net::TcpListener,
    task::{JoinHandle, spawn_local},
    time::sleep,
};

use super::{
    kubelet::{Kubelet, TICK},
    objects::{list, namespace, text},
};
use crate::node::relay::relay;

pub const RANGE: &str = "10.96.0.0/16";
pub const API_SERVER: &str = "10.96.0.1";

pub async fn run(kubelet: &Rc<Kubelet>) {
    let mut listening = BTreeMap::<SocketAddr, JoinHandle<()>>::new();
    loop {
        let wanted: Vec<_> = kubelet.services.all().iter().flat_map(|it| addresses(it)).collect();
        for (_, task) in listening.extract_if(.., |address, _| !wanted.iter().any(|it| it.0 == *address)) {
            task.abort();
        }
        for (address, _) in wanted {
            listening.entry(address).or_insert_with(|| {
                let kubelet = kubelet.clone();
                spawn_local(async move {
                    let listener = TcpListener::bind(address).await;
                    let listener = listener.unwrap_or_else(|error| panic!("cannot serve {address}: {error}"));
                    relay(listener, || fastrand::choice(backends(&kubelet, address))).await;
                })
            });
        }
        assert!(listening.values().all(|task| !task.is_finished()), "a Service is no longer served");
        sleep(TICK).await;
    }
}

fn socket(host: &Value, port: &Value) -> Option<SocketAddr> {
    Some(SocketAddr::new(text(host).parse().ok()?, port["port"].as_u64()?.try_into().ok()?))
}

/// Each with the name of its port. A headless Service has none.
fn addresses(service: &Value) -> Vec<(SocketAddr, String)> {
    let ports = list(&service["spec"]["ports"]).iter();
    ports
        .filter_map(|it| Some((socket(&service["spec"]["clusterIP"], it)?, text(&it["name"]).into())))
        .collect()
}

fn backends(kubelet: &Kubelet, address: SocketAddr) -> Vec<SocketAddr> {
    if address.ip().to_string() == API_SERVER {
        return vec![(Ipv4Addr::LOCALHOST, kubelet.api.0.port).into()];
    }
    let mut found = Vec::new();
    for service in kubelet.services.all() {
        let Some((_, port)) = addresses(&service).into_iter().find(|it| it.0 == address) else { continue };
        for slice in kubelet.endpoints.all() {
            let owner = &slice["metadata"]["labels"]["kubernetes.io/service-name"];
            if namespace(&slice) == namespace(&service)
                && *owner == service["metadata"]["name"]
                && let Some(port) = list(&slice["ports"]).iter().find(|it| text(&it["name"]) == port)
            {
                let ready = list(&slice["endpoints"]).iter().filter(|it| it["conditions"]["ready"] != false);
                found.extend(ready.filter_map(|it| socket(&it["addresses"][0], port)));
            }
        }
    }
    found
}
