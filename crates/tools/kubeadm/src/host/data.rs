//! The member's data folder, from the master's side.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::{files, store::Snapshot};
use crate::{
    error::{Context, Result, refuse},
    plan::{Manifest, Member},
};

/// Inside the data folder, so that pods see it and a rename moves what is made there into place.
const SCRATCH: &str = "kubeadm-scratch";
/// Room for one copy of etcd's log.
const LOG_BYTES: u64 = 512 << 20;

pub(crate) struct Data {
    root: PathBuf,
    /// The folder of `--wal-dir`, unless that is where the log would be anyway.
    wal: Option<PathBuf>,
    pub(crate) scratch: PathBuf,
    pub(crate) scratch_in_pod: PathBuf,
}

impl Data {
    pub(crate) fn of(manifest: &Manifest) -> Result<Self> {
        let config = &manifest.config;
        let root = manifest.on_host(&config.data_dir)?;
        let wal = config.wal_dir.as_deref().map(|path| manifest.on_host(path)).transpose()?;
        let wal = wal.filter(|wal| *wal != root.join("member/wal"));
        Ok(Self { scratch: root.join(SCRATCH), scratch_in_pod: config.data_dir.join(SCRATCH), root, wal })
    }

    /// Whether etcd's database is still in place. quorate replaces it with a folder before it takes any write.
    pub(crate) fn has_etcd_files(&self) -> bool {
        self.root.join("member/snap/db").is_file()
    }

    /// Checks that the swap's copies will fit, since filling the disk under a store that serves is worse than not
    /// starting.
    pub(crate) fn check_room(&self, store_bytes: u64, snapshot_dir: &Path) -> Result<()> {
        // Two snapshots, which may be on the same disk, and two more copies in the data folder.
        for (folder, needed) in [(&*self.root, 4 * store_bytes + LOG_BYTES), (snapshot_dir, 2 * store_bytes)]
        {
            let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
            let disk = rustix::fs::statvfs(existing).cannot_at("measure", existing)?;
            let free = disk.f_bavail.saturating_mul(disk.f_frsize);
            if free < needed {
                let (free, needed) = (free >> 20, needed.div_ceil(1 << 20));
                return refuse(format!("{folder:?} has {free} MiB free, and needs {needed} MiB; make room"));
            }
        }
        Ok(())
    }

    /// Copies a running etcd's log and its Raft snapshots into the scratch folder. Its database cannot be copied whole
    /// while it runs, so a snapshot that is taken *afterwards* takes its place, and is then no older than the log's start.
    pub(crate) fn copy_etcd_log(&self) -> Result<()> {
        let log = self.wal.clone().unwrap_or_else(|| self.root.join("member/wal"));
        for (from, kind) in [(log, "wal"), (self.root.join("member/snap"), "snap")] {
            let to = self.scratch.join("member").join(kind);
            files::create_folder(&to)?;
            for path in
                files::list(&from)?.iter().filter(|path| path.extension().is_some_and(|it| it == kind))
            {
                // etcd may have just removed an old one.
                let copied = fs::copy(path, to.join(path.file_name().unwrap_or_default()));
                files::if_found(copied).cannot_at("copy", path)?;
            }
        }
        Ok(())
    }

    pub(crate) fn complete_copy(&self, snapshot: &Snapshot) -> Result<()> {
        fs::copy(&snapshot.path, self.scratch.join("member/snap/db"))
            .map(drop)
            .cannot_at("copy", &snapshot.path)
    }

    /// Makes the scratch folder a data folder for etcd, as the member `own` of `members`.
    pub(crate) fn restore(
        &self,
        etcdutl: &Path,
        snapshot: &Snapshot,
        own: &Member,
        members: &[&Member],
    ) -> Result<()> {
        files::remove(&self.scratch)?;
        let pairs = members.iter().flat_map(|it| it.peer_urls.iter().map(|url| format!("{}={url}", it.name)));
        let output = Command::new(etcdutl)
            .args(["snapshot", "restore"])
            .arg(&snapshot.path)
            .arg("--data-dir")
            .arg(&self.scratch)
            .arg(format!("--name={}", own.name))
            .arg(format!("--initial-advertise-peer-urls={}", own.peer_urls.join(",")))
            .arg(format!("--initial-cluster={}", Vec::from_iter(pairs).join(",")))
            // Should two masters ever restore different revisions, their members refuse each other.
            .arg(format!("--initial-cluster-token=revision-{}", snapshot.revision))
            .output()
            .cannot_at("run", etcdutl)?;
        if !output.status.success() {
            let errors = String::from_utf8_lossy(&output.stderr);
            return refuse(format!(
                "etcdutl cannot restore the snapshot: {}",
                errors.lines().last().unwrap_or_default()
            ));
        }
        files::sync_tree(&self.scratch)
    }

    /// Whether a member has ever started on it, or a restore is in place.
    pub(crate) fn is_used(&self) -> bool {
        self.root.join("member").exists()
    }

    /// Moves a stopped member's files into a subfolder, which is returned.
    pub(crate) fn set_aside(&self) -> Result<PathBuf> {
        let aside = self.root.join(format!("before-standby-{}", files::timestamp()));
        files::create_folder(&aside)?;
        if let Some(wal) = self.wal.as_ref().filter(|wal| wal.exists()) {
            copy_files(wal, &aside.join("wal"))?;
            files_in(wal)?.try_for_each(|path| files::remove(&path))?;
        }
        files::rename(&self.root.join("member"), &aside.join("member")).map(|()| aside)
    }

    /// Makes a finished restore in the scratch folder the member's data, in one step.
    pub(crate) fn adopt_scratch(&self) -> Result<()> {
        files::rename(&self.scratch.join("member"), &self.root.join("member"))?;
        files::remove(&self.scratch)
    }

    /// Moves what [`Data::restore`] has made into the place of quorate's data, which goes to the folder that is
    /// returned. The member must have stopped. Each rename can be the last before a crash.
    pub(crate) fn put_restored_in_place(&self, label: i64) -> Result<PathBuf> {
        let aside = self.root.join(format!("before-revert-{label}"));
        let (restored, member) = (self.scratch.join("member"), self.root.join("member"));
        if restored.exists() {
            files::create_folder(&aside)?;
            if member.exists() {
                files::rename(&member, &aside.join("member"))?;
            }
            if let Some(wal) = &self.wal {
                replace_log(wal, &restored.join("wal"), &aside.join("wal"))?;
            }
            files::rename(&restored, &member)?;
        }
        Ok(aside)
    }
}

fn files_in(folder: &Path) -> Result<impl Iterator<Item = PathBuf> + use<>> {
    files::list(folder).map(|paths| paths.into_iter().filter(|path| path.is_file()))
}

/// `--wal-dir` may be a disk of its own, so its files cannot be moved.
fn copy_files(from: &Path, to: &Path) -> Result<()> {
    files::create_folder(to)?;
    for path in files_in(from)? {
        fs::copy(&path, to.join(path.file_name().unwrap_or_default())).cannot_at("copy", &path)?;
    }
    files::sync_tree(to)
}

fn replace_log(wal: &Path, restored: &Path, aside: &Path) -> Result<()> {
    if !aside.exists() {
        let unfinished = aside.with_extension("unfinished");
        copy_files(wal, &unfinished)?;
        files::rename(&unfinished, aside)?;
    }
    files_in(wal)?.try_for_each(|path| files::remove(&path))?;
    copy_files(restored, wal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn putting_a_restore_in_place_can_be_repeated_and_keeps_quorates_files() {
        let top = tempfile::tempdir().unwrap();
        let (root, wal) = (top.path().join("data"), top.path().join("log"));
        let data = Data { scratch: root.join(SCRATCH), scratch_in_pod: PathBuf::new(), root, wal: Some(wal) };
        for (path, text) in [
            ("data/member/identity", "quorate's"),
            ("log/1.wal", "quorate's"),
            ("data/kubeadm-scratch/member/snap/db", "etcd's"),
            ("data/kubeadm-scratch/member/wal/0-0.wal", "etcd's"),
        ] {
            let path = top.path().join(path);
            files::create_folder(path.parent().unwrap()).unwrap();
            files::write(&path, text).unwrap();
        }
        data.put_restored_in_place(7).unwrap();
        // As after a crash just before the last rename, and then after one just behind it.
        fs::rename(data.root.join("member"), data.scratch.join("member")).unwrap();
        data.put_restored_in_place(7).unwrap();
        data.put_restored_in_place(7).unwrap();

        let read = |path| files::read(&top.path().join(path)).unwrap();
        assert!(data.has_etcd_files());
        assert_eq!((read("log/0-0.wal").as_deref(), read("log/1.wal")), (Some("etcd's"), None));
        for path in ["data/before-revert-7/member/identity", "data/before-revert-7/wal/1.wal"] {
            assert_eq!(read(path).as_deref(), Some("quorate's"));
        }
        assert_eq!(read("data/before-revert-7/wal/0-0.wal"), None);
    }
}
