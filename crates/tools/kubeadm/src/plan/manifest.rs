//! kubeadm's `etcd.yaml`.

use std::path::{Path, PathBuf};

use quorate_config::{Config, Invocation};
use serde_json::Value;

use super::{
    Image, flags,
    yaml::{self, list, text},
};
use crate::error::{Error, Result, refuse};

/// kubeadm finds its members by this annotation.
pub(crate) const CLIENT_URL: &str = "kubeadm.kubernetes.io/etcd.advertise-client-urls";

pub(crate) struct Manifest {
    pub(crate) text: String,
    pub(crate) pod: Value,
    /// The pod's flags. Paths in them are as the container sees them.
    pub(crate) config: Config,
}

impl Manifest {
    pub(crate) fn parse(source: &str) -> Result<Self> {
        let invalid = |problem: String| Error(format!("etcd.yaml cannot be used: {problem}"));
        let pod = yaml::parse(source).map_err(invalid)?;
        let container = &pod["spec"]["containers"][0];
        let words = words_of(container);
        let program = words.first().and_then(|word| Path::new(word).file_name()).unwrap_or_default();
        if !is_etcd_pod(&pod) || !["etcd", "quorate"].iter().any(|name| program == *name) {
            return Err(invalid(
                "it is not kubeadm's pod etcd in kube-system, whose first container runs etcd".into(),
            ));
        }
        if !pod["metadata"]["uid"].is_null() {
            return Err(invalid(
                "it sets metadata.uid, so the kubelet would overlook changes; remove that".into(),
            ));
        }
        let variable = |it: &Value| Some((it["name"].as_str()?.into(), it["value"].as_str()?.into()));
        let variables = Vec::from_iter(list(&container["env"]).iter().filter_map(variable));
        match quorate_config::parse(&words[1..], &variables).map_err(|error| invalid(error.to_string()))? {
            Invocation::Serve(config) => Ok(Self { text: source.into(), pod, config: *config }),
            _ => Err(invalid("its flags start no member".into())),
        }
    }

    pub(crate) fn container(&self) -> &Value {
        &self.pod["spec"]["containers"][0]
    }

    pub(crate) fn image(&self) -> &str {
        text(&self.container()["image"])
    }

    /// The program and its flags.
    pub(crate) fn words(&self) -> Vec<String> {
        words_of(self.container())
    }

    /// `HOST:PORT`.
    pub(crate) fn peer_address(&self) -> Result<String> {
        match self.config.listen_peer_urls.iter().find_map(|url| Some((url.host(), url.port()?))) {
            Some((host, port)) if host.contains(':') => Ok(format!("[{host}]:{port}")),
            Some((host, port)) => Ok(format!("{host}:{port}")),
            None => refuse("etcd.yaml has no TCP address in --listen-peer-urls; add one"),
        }
    }

    /// Where a path of the container's is on the master.
    pub(crate) fn on_host(&self, path: &Path) -> Result<PathBuf> {
        on_host(&self.pod, path)
            .ok_or_else(|| Error(format!("{path:?} is on no hostPath volume of etcd.yaml; put it on one")))
    }

    pub(crate) fn with_image(&self, image: &Image) -> Result<Self> {
        self.with(image, self.words())
    }

    pub(crate) fn for_etcd(&self, image: &Image) -> Result<Self> {
        let version = image.etcd_version().unwrap_or((3, 6));
        self.with(image, flags::for_etcd(&self.words(), version))
    }

    fn with(&self, image: &Image, words: Vec<String>) -> Result<Self> {
        let mut pod = self.pod.clone();
        let container = &mut pod["spec"]["containers"][0];
        container["image"] = image.to_string().into();
        if words != self.words() {
            set_words(container, words);
        }
        // Changing only the image's name keeps the owner's comments and layout.
        let edited = self.text.replace(self.image(), &image.to_string());
        Self::parse(&if yaml::parse(&edited).as_ref() == Ok(&pod) { edited } else { yaml::print(&pod)? })
    }

    /// The same pod under a new hash, by which the kubelet forgets that it has been failing.
    pub(crate) fn renewed(&self, mark: &str) -> Result<String> {
        let mut pod = self.pod.clone();
        pod["metadata"]["annotations"]["quorate/started-again"] = mark.into();
        yaml::print(&pod)
    }
}

/// Where a path of a pod's first container is on its machine.
pub(crate) fn on_host(pod: &Value, path: &Path) -> Option<PathBuf> {
    let mounts = list(&pod["spec"]["containers"][0]["volumeMounts"]).iter();
    let within =
        mounts.filter_map(|mount| Some((mount, path.strip_prefix(mount["mountPath"].as_str()?).ok()?)));
    within.min_by_key(|(_, rest)| rest.components().count()).and_then(|(mount, rest)| {
        let volume = list(&pod["spec"]["volumes"]).iter().find(|it| it["name"] == mount["name"])?;
        let root = Path::new(volume["hostPath"]["path"].as_str()?);
        Some(root.join(text(&mount["subPath"])).join(rest).components().collect())
    })
}

pub(crate) fn is_etcd_pod(pod: &Value) -> bool {
    pod["kind"] == "Pod" && pod["metadata"]["name"] == "etcd" && pod["metadata"]["namespace"] == "kube-system"
}

pub(crate) fn set_words(container: &mut Value, words: Vec<String>) {
    container["command"] = words.into();
    yaml::remove(container, &["args"]);
}

pub(crate) fn words_of(container: &Value) -> Vec<String> {
    list(&container["command"]).iter().chain(list(&container["args"])).map(|word| text(word).into()).collect()
}
