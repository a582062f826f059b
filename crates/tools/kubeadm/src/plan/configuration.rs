//! The ConfigMap `kubeadm-config`, from which `kubeadm upgrade` and `kubeadm join` write the etcd pod.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Goal, Image, Plan, flags,
    yaml::{self, text},
};
use crate::error::{Context, Result, refuse};

const KEY: &str = "ClusterConfiguration";
/// Holds the [`ImageSettings`] from before quorate. kubeadm leaves annotations alone.
const FORMER: &str = "quorate/etcd-image-settings";

/// The image settings under `etcd.local`. Where one is missing, kubeadm chooses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ImageSettings {
    pub(crate) image_repository: Option<String>,
    pub(crate) image_tag: Option<String>,
}

impl From<&Image> for ImageSettings {
    fn from(image: &Image) -> Self {
        Self { image_repository: Some(image.repository.clone()), image_tag: Some(image.tag.clone()) }
    }
}

pub(crate) struct Configuration {
    config_map: Value,
    pub(crate) cluster: Value,
}

impl Configuration {
    pub(crate) fn parse(config_map: Value) -> Result<Self> {
        let cluster =
            yaml::parse(text(&config_map["data"][KEY])).cannot("read the ConfigMap kubeadm-config")?;
        if !cluster["etcd"]["local"].is_object() {
            return refuse(
                "the ConfigMap kubeadm-config has no etcd.local, so kubeadm does not run this cluster's etcd; \
                 swap the binary where etcd runs",
            );
        }
        Ok(Self { config_map, cluster })
    }

    pub(crate) fn settings(&self) -> ImageSettings {
        let setting =
            |name| Some(text(&self.cluster["etcd"]["local"][name]).to_owned()).filter(|it| !it.is_empty());
        ImageSettings { image_repository: setting("imageRepository"), image_tag: setting("imageTag") }
    }

    pub(crate) fn kubernetes_version(&self) -> &str {
        text(&self.cluster["kubernetesVersion"])
    }

    /// The settings that name etcd, for a cluster whose member runs quorate from `running`.
    pub(crate) fn etcd_settings(&self, running: &str) -> ImageSettings {
        let recorded = serde_json::from_str(text(&self.config_map["metadata"]["annotations"][FORMER])).ok();
        // Without the annotation, the present settings still name etcd if somebody has changed only the manifest.
        let names_quorate = self.image(&self.settings(), "").to_string() == running;
        recorded.unwrap_or_else(|| if names_quorate { ImageSettings::default() } else { self.settings() })
    }

    /// The image that kubeadm makes of such settings.
    pub(crate) fn image(&self, settings: &ImageSettings, default_tag: &str) -> Image {
        let general = self.cluster["imageRepository"].as_str().unwrap_or("registry.k8s.io");
        Image {
            repository: settings.image_repository.as_deref().unwrap_or(general).into(),
            tag: settings.image_tag.as_deref().unwrap_or(default_tag).into(),
        }
    }

    /// The ConfigMap once the plan is recorded in it, or `None` if it says that already.
    pub(crate) fn recording(&self, plan: &Plan) -> Result<Option<Value>> {
        let former = match plan.goal {
            Goal::Adopt if plan.changes_product => Some(self.settings()),
            Goal::Adopt => Some(self.etcd_settings(&plan.old_image)),
            Goal::Revert => None,
        };
        self.naming(&plan.settings, former)
    }

    /// `former` are the settings to go back to, or `None` where `settings` name etcd.
    pub(crate) fn naming(
        &self,
        settings: &ImageSettings,
        former: Option<ImageSettings>,
    ) -> Result<Option<Value>> {
        let (mut config_map, mut cluster) = (self.config_map.clone(), self.cluster.clone());
        let local = &mut cluster["etcd"]["local"];
        for (name, value) in
            [("imageRepository", &settings.image_repository), ("imageTag", &settings.image_tag)]
        {
            match value {
                Some(value) => local[name] = json!(value),
                None => yaml::remove(local, &[name]),
            }
        }
        if former.is_none() {
            // A list since kubeadm's v1beta4, and a map before.
            match local.get_mut("extraArgs") {
                Some(Value::Array(list)) => list.retain(|it| !flags::is_quorates_own(text(&it["name"]))),
                Some(Value::Object(map)) => map.retain(|name, _| !flags::is_quorates_own(name)),
                _ => {}
            }
        }
        if cluster == self.cluster {
            return Ok(None);
        }
        config_map["data"][KEY] = yaml::print(&cluster)?.into();
        let annotations = &mut config_map["metadata"]["annotations"];
        match former {
            Some(former) => annotations[FORMER] = json!(former).to_string().into(),
            None => yaml::remove(annotations, &[FORMER]),
        }
        Ok(Some(config_map))
    }
}
