//! The kubelet's folder of static pods, and the journal in it.
//!
//! The journal's folder begins with a dot, so the kubelet ignores it, and `kubeadm reset` removes it with the pods.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use super::files;
use crate::{
    error::{Error, Result, refuse},
    plan::{Journal, Manifest, manifest::is_etcd_pod, pods, yaml},
};

pub(crate) const FOLDER: &str = "/etc/kubernetes/manifests";
/// The kubelet's default.
pub(crate) const POD_LOGS: &str = "/var/log/pods";

/// The folder, with a lock on it. No other `quorate kubeadm` runs on this master while this value lives.
pub(crate) struct Manifests {
    _lock: File,
}

impl Manifests {
    /// On a machine where kubeadm may not have run yet.
    pub(crate) fn lock_new() -> Result<Self> {
        files::create_folder(FOLDER.as_ref()).map_err(|error| Error(format!("{error}; run this as root")))?;
        Self::lock()
    }

    pub(crate) fn lock() -> Result<Self> {
        let unusable = |error| Error(format!("cannot open {FOLDER}: {error}; run this as root on a master"));
        let folder = File::open(FOLDER).map_err(unusable)?;
        match folder.try_lock() {
            Ok(()) => Ok(Self { _lock: folder }),
            Err(TryLockError::WouldBlock) => {
                refuse("another `quorate kubeadm` runs on this master; let it end")
            }
            Err(TryLockError::Error(error)) => Err(unusable(error)),
        }
    }

    /// The folder that holds the journal, and that the helper pods mount.
    pub(crate) fn shared(&self) -> PathBuf {
        Path::new(FOLDER).join(".quorate")
    }

    pub(crate) fn read(&self, pod: &str) -> Result<Option<String>> {
        files::read(&path_of(pod))
    }

    pub(crate) fn write(&self, pod: &str, text: &str) -> Result<()> {
        write(pod, text)
    }

    pub(crate) fn remove(&self, pod: &str) -> Result<()> {
        files::remove(&path_of(pod))
    }

    pub(crate) fn etcd(&self) -> Result<Manifest> {
        let own = path_of(pods::ETCD);
        let Some(text) = files::read(&own)? else {
            return refuse(format!("there is no {own:?}; run this on a master where kubeadm runs etcd"));
        };
        refuse_copies(Path::new(FOLDER))?;
        Manifest::parse(&text)
    }

    pub(crate) fn journal(&self) -> Result<Option<Journal>> {
        files::load(&self.journal_path())
    }

    pub(crate) fn note(&self, journal: &Journal) -> Result<()> {
        files::save(&self.journal_path(), journal)
    }

    /// Removes the journal and the helper pods. The stand-in must not be serving.
    pub(crate) fn clear(&self) -> Result<()> {
        files::remove(&self.journal_path())?;
        [pods::STAND_IN, pods::PROOF].iter().try_for_each(|pod| self.remove(pod))?;
        files::remove(&self.shared())
    }

    fn journal_path(&self) -> PathBuf {
        self.shared().join("journal.json")
    }
}

/// The kubelet reads every file that is not hidden, whatever its ending, and runs one of those that name the same pod.
fn refuse_copies(folder: &Path) -> Result<()> {
    for path in files::list(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let pod = || yaml::parse(&files::read(&path).ok()??).ok();
        if name != "etcd.yaml" && !name.starts_with('.') && pod().is_some_and(|pod| is_etcd_pod(&pod)) {
            return refuse(format!(
                "{path:?} is the etcd pod too, and the kubelet may run it in the place of etcd.yaml; \
                 move it out of that folder, and wait for the restart of etcd that follows"
            ));
        }
    }
    Ok(())
}

/// For a helper pod, which holds no lock.
pub(crate) fn write(pod: &str, text: &str) -> Result<()> {
    files::write_by_way_of(
        &Path::new(FOLDER).join(format!(".{pod}.unfinished")),
        &path_of(pod),
        text.as_bytes(),
    )
}

/// The names of the static pods that begin so.
pub(crate) fn named(prefix: &str) -> Result<Vec<String>> {
    let name = |path: &PathBuf| Some(path.file_name()?.to_str()?.strip_suffix(".yaml")?.to_owned());
    Ok(files::list(Path::new(FOLDER))?.iter().filter_map(name).filter(|it| it.starts_with(prefix)).collect())
}

/// A file for each start of a static pod's container, as far as the kubelet has kept them.
pub(crate) fn logs(pod: &str, node: &str, container: &str) -> Vec<PathBuf> {
    let prefix = format!("{POD_LOGS}/kube-system_{pod}-{node}_");
    let mut folders = files::list(Path::new(POD_LOGS)).unwrap_or_default();
    folders.retain(|folder| folder.to_string_lossy().starts_with(&prefix));
    folders.iter().flat_map(|folder| files::list(&folder.join(container)).unwrap_or_default()).collect()
}

pub(crate) fn path_of(pod: &str) -> PathBuf {
    Path::new(FOLDER).join(format!("{pod}.yaml"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_the_manifest_that_the_kubelet_would_read_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let etcd = "{kind: Pod, metadata: {name: etcd, namespace: kube-system}}";
        let write = |name, text| files::write(&folder.path().join(name), text).unwrap();
        for (name, text) in
            [("etcd.yaml", etcd), (".etcd.yaml.swp", etcd), ("notes", "["), ("other.yaml", "kind: Pod")]
        {
            write(name, text);
        }
        refuse_copies(folder.path()).unwrap();
        write("etcd.yaml.bak", etcd);
        assert!(refuse_copies(folder.path()).unwrap_err().to_string().contains("etcd.yaml.bak"));
    }
}
