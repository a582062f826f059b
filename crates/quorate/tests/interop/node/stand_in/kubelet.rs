//! The thread that plays the kubelet of every node, and what its tasks share.

use std::{collections::BTreeSet, path::PathBuf, rc::Rc, sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::sleep};

use super::{
    Background,
    objects::{Mirror, text},
    pod::Pod,
    services,
};
use crate::{
    bridge::Bridge,
    kubernetes::api::{Api, metadata},
};

/// How often each task looks at the mirrors and at its processes.
pub const TICK: Duration = Duration::from_millis(50);

/// What the test asks for, and how it learns that it is done.
#[derive(Default)]
pub struct Faults {
    pub dead_nodes: BTreeSet<String>,
    /// The node and the uid of each pod that is plugged in.
    pub plugged: BTreeSet<(String, String)>,
    /// The uid of a pod and the name of a container. Taken out once it is killed.
    pub to_kill: BTreeSet<(String, String)>,
}

pub struct Kubelet {
    pub api: Api,
    pub bridge: Bridge,
    pub folder: PathBuf,
    pub faults: Arc<Mutex<Faults>>,
    pub pods: Mirror,
    pub secrets: Mirror,
    pub config_maps: Mirror,
    pub claims: Mirror,
    pub services: Mirror,
    pub endpoints: Mirror,
}

impl Kubelet {
    pub fn spawn(api: Api, bridge: Bridge, folder: PathBuf, faults: Arc<Mutex<Faults>>) -> Background {
        Background::spawn(async move || {
            let kubelet = Rc::new(Self {
                api,
                bridge,
                folder,
                faults,
                pods: Mirror::of("/api/v1/pods"),
                secrets: Mirror::of("/api/v1/secrets"),
                config_maps: Mirror::of("/api/v1/configmaps"),
                claims: Mirror::of("/api/v1/persistentvolumeclaims"),

                services: Mirror::of("/api/v1/services"),
                endpoints: Mirror::of("/apis/discovery.k8s.io/v1/endpointslices"),
            });
            tokio::join!(kubelet.follow(), kubelet.run_pods(), services::run(&kubelet));
        })
    }

    async fn follow(&self) {
        let Self { pods, secrets, config_maps, claims, services, endpoints, .. } = self;
        let mirrors = [pods, secrets, config_maps, claims, services, endpoints];
        join_all(mirrors.map(|mirror| mirror.follow(&self.api))).await;
    }

    async fn run_pods(self: &Rc<Self>) {
        let (mut seen, mut tasks) = (BTreeSet::new(), JoinSet::new());
        loop {
            for pod in self.pods.all() {
                if !text(&pod["spec"]["nodeName"]).is_empty() && seen.insert(metadata(&pod, "uid")) {
                    tasks.spawn_local(Pod::new(self.clone(), pod).run());
                }
            }
            while let Some(outcome) = tasks.try_join_next() {
                outcome.expect("a pod's task");
            }
            sleep(TICK).await;
        }
    }
}
