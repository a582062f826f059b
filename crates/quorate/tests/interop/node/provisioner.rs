//! Makes a folder and a PersistentVolume for each claim of the default class. The real controller binds them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    kubelet::{Kubelet, TICK},
    objects::{namespace, text},
};
use crate::kubernetes::api::{Api, metadata};

const CLASS: &str = "standard";
const VOLUMES: &str = "/api/v1/persistentvolumes";

pub async fn create_class(api: &Api) {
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

pub async fn run(kubelet: &Kubelet) {
    let (mut provided, mut dropped) = (BTreeSet::new(), BTreeSet::new());
    loop {
        for claim in kubelet.claims.all() {
            if claim["spec"]["storageClassName"] == CLASS && provided.insert(metadata(&claim, "uid")) {
                let folder = folder_of(&kubelet.folder, &claim);
                fs::create_dir_all(&folder).unwrap();
                kubelet.api.create(VOLUMES, volume_for(&claim, &folder)).await;
            }
        }
        for volume in kubelet.volumes.all() {
            let name = metadata(&volume, "name");
            if volume["status"]["phase"] == "Released" && dropped.insert(name.clone()) {
                kubelet.api.delete(&format!("{VOLUMES}/{name}")).await;
                let _ = fs::remove_dir_all(text(&volume["spec"]["hostPath"]["path"]));
            }
        }
        sleep(TICK).await;
    }
}

fn volume_for(claim: &Value, folder: &Path) -> Value {
    let uid = metadata(claim, "uid");
    json!({
        "metadata": {"name": format!("pvc-{uid}")},
        "spec": {
            "storageClassName": CLASS,
            "accessModes": claim["spec"]["accessModes"],
            "capacity": claim["spec"]["resources"]["requests"],
            "claimRef": {"namespace": namespace(claim), "name": metadata(claim, "name"), "uid": uid},
            "hostPath": {"path": folder},
        },
    })
}
