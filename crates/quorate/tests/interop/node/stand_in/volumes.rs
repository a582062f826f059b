//! The folders behind a pod's volumes.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{
    kubelet::Kubelet,
    objects::{list, namespace, text},
    provisioner,
    sources::{self, Contents, Kind},
};

#[derive(Default)]
pub struct Volumes {
    folders: BTreeMap<String, PathBuf>,
    written: BTreeMap<String, Contents>,
    token: Option<String>,
}

impl Volumes {
    /// Also whether it can only be read.
    pub fn folder(&self, name: &str) -> (&Path, bool) {
        (&self.folders[name], self.written.contains_key(name))
    }

    /// Makes them, or brings them up to date. An error says what is missing.
    pub async fn refresh(&mut self, kubelet: &Kubelet, pod: &Value, root: &Path) -> Result<(), String> {
        for volume in list(&pod["spec"]["volumes"]) {
            let name = text(&volume["name"]);
            let mut folder = root.join("volumes").join(name);
            if let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() {
                let claim = kubelet.claims.get(namespace(pod), claim).ok_or("a claim is missing")?;
                folder = provisioner::folder_of(&kubelet.folder, &claim);
            }
            if !self.folders.contains_key(name) {
                fs::create_dir_all(&folder).unwrap();
                self.folders.insert(name.into(), folder.clone());
            }
            if volume.get("emptyDir").or(volume.get("persistentVolumeClaim")).is_some() {
                continue;
            }
            let mut files = Contents::new();
            for source in volume["projected"].get("sources").map_or(std::slice::from_ref(volume), list) {
                files.extend(self.files(kubelet, pod, source).await?);
            }
            if self.written.get(name) != Some(&files) {
                swap_in(&folder, &files);
                self.written.insert(name.into(), files);
            }
        }
        Ok(())
    }

    async fn files(&mut self, kubelet: &Kubelet, pod: &Value, source: &Value) -> Result<Contents, String> {
        let path = |item: &Value| text(&item["path"]).to_owned();
        if let Some(token) = source.get("serviceAccountToken") {
            if self.token.is_none() {
                self.token = Some(token_for(kubelet, pod).await?);
            }
            return Ok([(path(token), self.token.clone().unwrap().into())].into());
        }
        if let Some(fields) = source.get("downwardAPI") {
            let items = list(&fields["items"]).iter();
            return Ok(items.map(|it| (path(it), sources::field(pod, &it["fieldRef"]).into())).collect());
        }
        let (kind, reference) = match (source.get("secret"), source.get("configMap")) {
            (Some(reference), _) => (Kind::Secret, reference),
            (_, Some(reference)) => (Kind::ConfigMap, reference),
            _ => panic!("the test node has no such volume: {source}"),
        };
        let all = sources::contents(kubelet, pod, kind, reference)?;
        let Some(items) = reference.get("items") else { return Ok(all) };
        let chosen = list(items).iter().filter_map(|item| match all.get(text(&item["key"])) {
            Some(bytes) => Some(Ok((path(item), bytes.clone()))),
            None if reference["optional"] == true => None,
            None => Some(Err(format!("references non-existent key {}", item["key"]))),
        });
        chosen.collect()
    }
}

async fn token_for(kubelet: &Kubelet, pod: &Value) -> Result<String, String> {
    let account = text(&pod["spec"]["serviceAccountName"]);
    let path = format!("/api/v1/namespaces/{}/serviceaccounts/{account}/token", namespace(pod));
    let (name, uid) = (&pod["metadata"]["name"], &pod["metadata"]["uid"]);
    let bound_to = json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid});
    let reply = kubelet.api.0.post(&path, json!({"spec": {"boundObjectRef": bound_to}})).await;
    reply.json()["status"]["token"].as_str().map(String::from).ok_or(reply.body)
}

/// As the kubelet does it: each file is a link through `..data`, so that all change at once.
fn swap_in(folder: &Path, files: &Contents) {
    let version = format!("..{}", fastrand::u64(..));
    fs::create_dir(folder.join(&version)).unwrap();
    for (name, bytes) in files {
        let path = folder.join(&version).join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    symlink(&version, folder.join("..next")).unwrap();
    fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
    for entry in fs::read_dir(folder.join(&version)).unwrap() {
        let name = entry.unwrap().file_name();
        if !folder.join(&name).is_symlink() {
            symlink(Path::new("..data").join(&name), folder.join(&name)).unwrap();
        }
    }
    for entry in fs::read_dir(folder).unwrap() {
        let link = entry.unwrap().path();
        if !link.exists() {
            fs::remove_file(link).unwrap();
        }
    }
}
