//! A plan with all that its steps act on, and the moves on static pods that those share.

use std::path::PathBuf;

use serde_json::Value;

use crate::{
    error::{Error, Result, refuse},
    host::{
        api::Api,
        data::Data,
        files,
        manifests::{self, Manifests},
        progress::{SOON, require, until},
        store::Store,
    },
    plan::{
        Manifest, Plan,
        mirror::{Condition, condition},
        pods,
        yaml::text,
    },
    task,
};

pub(super) struct Job<'a> {
    pub(super) plan: Plan,
    pub(super) new: Manifest,
    pub(super) manifests: &'a Manifests,
    pub(super) api: &'a Api,
    pub(super) store: Store,
    pub(super) data: Data,
}

impl<'a> Job<'a> {
    pub(super) fn new(plan: Plan, manifests: &'a Manifests, api: &'a Api) -> Result<Self> {
        let new = Manifest::parse(&plan.new_manifest)?;
        Ok(Self { store: Store::new(&new)?, data: Data::of(&new)?, plan, new, manifests, api })
    }

    pub(super) fn own_url(&self) -> &str {
        &self.plan.own.member.client_url
    }

    pub(super) fn has_old_manifest(&self) -> Result<bool> {
        Ok(self.manifests.read(pods::ETCD)?.as_ref() == Some(&self.plan.old_manifest))
    }

    /// The store's log files in the pod etcd: one for each start of its container, as far as the kubelet has kept them.
    pub(super) fn store_logs(&self) -> Vec<PathBuf> {
        manifests::logs(pods::ETCD, &self.plan.own.node, text(&self.new.container()["name"]))
    }

    pub(super) async fn mirror(&self, pod: &str) -> Result<Value> {
        let mirror = self.api.mirror(pod, &self.plan.own.node).await?;
        mirror.ok_or_else(|| Error(format!("the kubelet has not registered the pod {pod}")))
    }

    /// Removes a static pod, and waits until the kubelet has stopped it and deleted its mirror.
    pub(super) async fn retire(&self, pod: &str) -> Result<()> {
        self.manifests.remove(pod)?;
        let is_gone =
            async || require(self.api.mirror(pod, &self.plan.own.node).await?.is_none(), "it is there");
        until(&format!("the kubelet to remove the pod {pod}"), SOON, is_gone).await
    }

    pub(super) fn park(&self, pod: &str) -> Result<()> {
        self.manifests.write(pod, &self.parked(pod))
    }

    pub(super) fn is_parked(&self, pod: &str) -> Result<bool> {
        Ok(self.manifests.read(pod)? == Some(self.parked(pod)))
    }

    fn parked(&self, pod: &str) -> String {
        pods::parked(pod, &self.plan.quorate_image()).to_string()
    }

    pub(super) fn write_stand_in(&self) -> Result<()> {
        let pod = pods::stand_in(&self.new, &self.plan.quorate_image(), &self.manifests.shared())?;
        self.manifests.write(pods::STAND_IN, &pod.to_string())
    }

    pub(super) async fn await_running(&self, pod: &str) -> Result<()> {
        let runs = async || match condition(&self.mirror(pod).await?) {
            Condition::Running => Ok(()),
            Condition::Starting(reason) | Condition::Failed(reason) => refuse(reason),
            Condition::Succeeded => refuse("it has ended"),
        };
        until(&format!("the pod {pod} to run"), SOON, runs).await
    }

    pub(super) async fn await_stop(&self) -> Result<()> {
        let address = self.new.peer_address()?;
        let is_free =
            async || require(!task::is_in_use(&address), "its peer port is open; does the kubelet run?");
        until("the member to stop", SOON, is_free).await
    }

    /// Leaves nothing of this command's on the master but snapshots.
    pub(super) fn clear(&self) -> Result<()> {
        files::remove(&self.data.scratch)?;
        self.manifests.clear()
    }
}
