//! Makes a folder and a PersistentVolume for each claim of the default class. The real controller binds them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    background::Background,
    objects::{Mirror, namespace},
};
use crate::kubernetes::api::{Api, metadata};

const CLASS: &str = "standard";
const VOLUMES: &str = "/api/v1/persistentvolumes";

async fn create_class(api: &Api) {
    let default = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    let class = json!({
        "metadata": {"name": CLASS, "annotations": default},
        "provisioner": "quorate.test/folders",
        "allowVolumeExpansion": true,
    });
    api.create("/apis/storage.k8s.io/v1/storageclasses", class).await;
}

pub fn folder_of(root: &Path, claim: &Value) -> PathBuf {
    root.join("volumes").join(metadata(claim, "uid"))
}

/// The folders are below `root`, which nodes see at `root_on_nodes`.
pub async fn start(api: Api, root: PathBuf, root_on_nodes: PathBuf) -> Background {
    create_class(&api).await;
    Background::spawn(async move || {
        let (claims, volumes) = (Mirror::of("/api/v1/persistentvolumeclaims"), Mirror::of(VOLUMES));
        let (mut provided, mut dropped) = (BTreeSet::new(), BTreeSet::new());
        let provide = async {
            loop {
                for claim in claims.all() {
                    if claim["spec"]["storageClassName"] == CLASS && provided.insert(metadata(&claim, "uid"))
                    {
                        fs::create_dir_all(folder_of(&root, &claim)).unwrap();
                        api.create(VOLUMES, volume_for(&claim, &folder_of(&root_on_nodes, &claim))).await;
                    }
                }
                for volume in volumes.all() {
                    let name = metadata(&volume, "name");
                    if volume["status"]["phase"] == "Released" && dropped.insert(name.clone()) {
                        api.delete(&format!("{VOLUMES}/{name}")).await;
                    }
                }
                sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::join!(claims.follow(&api), volumes.follow(&api), provide);
    })
}

/// A `local` one, since a kubelet applies `fsGroup` to no `hostPath`.
fn volume_for(claim: &Value, folder: &Path) -> Value {
    let any_node = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]});
    let uid = metadata(claim, "uid");
    json!({
        "metadata": {"name": format!("pvc-{uid}")},
        "spec": {
            "storageClassName": CLASS,
            "accessModes": claim["spec"]["accessModes"],
            "capacity": claim["spec"]["resources"]["requests"],
            "claimRef": {"namespace": namespace(claim), "name": metadata(claim, "name"), "uid": uid},
            "local": {"path": folder},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [any_node]}},
        },
    })
}
