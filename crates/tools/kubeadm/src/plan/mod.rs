//! Decisions, from facts and without I/O.

mod configuration;
pub(crate) mod flags;
mod image;
mod journal;
pub(crate) mod manifest;
pub(crate) mod mirror;
pub(crate) mod pods;
#[cfg(test)]
mod tests;
mod wording;
pub(crate) mod yaml;

use std::path::PathBuf;

pub(crate) use configuration::{Configuration, ImageSettings};
pub use image::Image;
pub(crate) use journal::{Findings, Journal, Sequel, Step};
pub(crate) use manifest::Manifest;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, refuse};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Goal {
    /// Run quorate, in the place of etcd or of another image of quorate.
    Adopt,
    /// Run etcd, with all that quorate holds.
    Revert,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) peer_urls: Vec<String>,
    pub(crate) client_url: String,
    pub(crate) is_learner: bool,
}

/// What a master sees of a cluster whose members all answer.
pub(crate) struct Facts {
    pub(crate) manifest: Manifest,
    pub(crate) runs_etcd: bool,
    pub(crate) own_id: u64,
    pub(crate) members: Vec<Member>,
    /// For each etcd pod that the API server knows, its node and its client URL.
    pub(crate) pods: Vec<(String, String)>,
    pub(crate) configuration: Configuration,
}

/// All that the steps need to know, so that they can go on while neither the store nor the API answers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) goal: Goal,
    /// etcd and quorate never share a cluster, so all masters must then act together.
    pub(crate) changes_product: bool,
    pub(crate) old_image: String,
    pub(crate) image: Image,
    /// For kubeadm's configuration.
    pub(crate) settings: ImageSettings,
    pub(crate) old_manifest: String,
    pub(crate) new_manifest: String,
    pub(crate) dropped_flags: Vec<String>,
    pub(crate) own: Master,
    pub(crate) others: Vec<Master>,
    pub(crate) snapshot_dir: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Master {
    pub(crate) node: String,
    pub(crate) member: Member,
}

impl Plan {
    pub(crate) fn new(
        goal: Goal,
        image: Image,
        settings: ImageSettings,
        facts: &Facts,
        snapshot_dir: PathBuf,
    ) -> Result<Self> {
        let old = &facts.manifest;
        let (own, others) = masters(facts)?;
        let changes_product = facts.runs_etcd == (goal == Goal::Adopt);
        if changes_product && image.to_string() == old.image() {
            return refuse(format!("{image} is what runs now; give --image of the other store"));
        }
        // Each of a swap's restarts would drop the other members.
        if old.config.force_new_cluster {
            return refuse(
                "etcd.yaml has --force-new-cluster, which must not stay after it has done its work; remove it",
            );
        }
        let (new, words) = match goal {
            Goal::Adopt => (old.with_image(&image)?, Vec::new()),
            Goal::Revert => (old.for_etcd(&image)?, old.words()),
        };
        let names = || words.iter().filter_map(|word| flags::name_of(word));
        if names().any(|name| name == "config-file") {
            return refuse(
                "etcd cannot be tried out with --config-file; give its settings as flags in etcd.yaml",
            );
        }
        Ok(Self {
            goal,
            changes_product,
            old_image: old.image().into(),
            image,
            settings,
            old_manifest: old.text.clone(),
            new_manifest: new.text,
            dropped_flags: names()
                .filter(|it| flags::is_quorates_own(it))
                .map(|it| format!("--{it}"))
                .collect(),
            own,
            others,
            snapshot_dir,
        })
    }

    pub(crate) fn swaps_pod(&self) -> bool {
        self.image.to_string() != self.old_image
    }

    /// The image that runs the helpers' tasks.
    pub(crate) fn quorate_image(&self) -> String {
        match self.goal {
            Goal::Adopt => self.image.to_string(),
            Goal::Revert => self.old_image.clone(),
        }
    }

    pub(crate) fn masters(&self) -> impl Iterator<Item = &Master> {
        [&self.own].into_iter().chain(&self.others)
    }
}

/// Returns this master, and the others.
fn masters(facts: &Facts) -> Result<(Master, Vec<Master>)> {
    let mut masters = Vec::new();
    for member in &facts.members {
        let Member { name, client_url, .. } = member;
        if member.is_learner {
            return refuse(format!(
                "the member {name} is a learner; let its `kubeadm join` finish, or remove it"
            ));
        }
        let Some((node, _)) = facts.pods.iter().find(|(_, url)| url == client_url) else {
            return refuse(format!(
                "kube-system has no etcd pod for the member {name} at {client_url}; start the kubelet there, \
                 or remove that member"
            ));
        };
        masters.push(Master { node: node.clone(), member: member.clone() });
    }
    masters.sort_by(|one, other| one.node.cmp(&other.node));
    let own = masters.iter().position(|master| master.member.id == facts.own_id);
    let own = own.ok_or_else(|| Error("this master's member has been removed from its cluster".into()))?;
    Ok((masters.remove(own), masters))
}
