//! Making the data folder of a cluster's first member from a backup.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::Path,
    process::Command,
};

use quorate_buckets::Download;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::store::Store;
use crate::{
    Error,
    api::Namespace,
    error::invalid,
    pod::{mount, push, secret_volume},
};

pub(crate) const VOLUME_DIR: &str = "/var/etcd";
pub(crate) const DATA_DIR: &str = "/var/etcd/data";
/// Where a restore is made. The task removes nothing outside this folder.
const SCRATCH_DIR: &str = "/var/etcd/restoring";
const KEY_DIR: &str = "/etc/quorate/backup-key";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Source {
    /// That object, or else the newest of the periodic snapshots with its name.
    Snapshot(Store),
    Continuous(Continuous, Point),
}

/// `spec.continuousBackup`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["url"]))]
pub(crate) struct Continuous {
    pub(crate) url: String,
    /// A Secret whose keys become environment variables, for the store's credentials.
    secret: Option<String>,
    key_secret: Option<String>,
}

/// Where in a continuous backup to stop, as the flags of `quorate restore` say it. The default is the latest point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Point {
    #[schemars(range(min = 0))]
    revision: Option<i64>,
    time: Option<String>,
    history: Option<String>,
}

impl Continuous {
    pub(crate) async fn check(&self, api: &Namespace) -> Result<(), Error> {
        if !["s3://", "gs://", "az://"].iter().any(|scheme| self.url.starts_with(scheme)) {
            return invalid("the URL of a continuous backup must begin with s3://, gs:// or az://");
        }
        if let Some(name) = &self.secret {
            api.secret(name, []).await?;
        }
        if let Some(name) = &self.key_secret {
            api.secret(name, ["key"]).await?;
        }
        Ok(())
    }

    pub(crate) fn key_flag(&self) -> Option<String> {
        self.key_secret.as_ref().map(|_| format!("--backup-key-file={KEY_DIR}/key"))
    }

    pub(crate) fn equip(&self, spec: &mut Value, container: &mut Value) {
        self.secret
            .iter()
            .for_each(|name| push(&mut container["envFrom"], json!({"secretRef": {"name": name}})));
        self.key_secret.iter().for_each(|name| mount(spec, container, KEY_DIR, secret_volume(name)));
    }
}

impl Source {
    pub(crate) async fn check(&self, api: &Namespace) -> Result<(), Error> {
        match self {
            Self::Snapshot(store) => store.check(api).await,
            Self::Continuous(backup, _) => backup.check(api).await,
        }
    }

    pub(super) fn equip(&self, spec: &mut Value, container: &mut Value) {
        match self {
            Self::Snapshot(store) => store.equip(spec, container),
            Self::Continuous(backup, _) => backup.equip(spec, container),
        }
    }

    /// The folder appears only once it is whole, and is then left alone: a kubelet may run this at each start.
    pub(super) async fn restore(&self) -> Result<(), Error> {
        if Path::new(DATA_DIR).exists() {
            return Ok(());
        }
        let on_disk = |error: io::Error| Error::failed(&format!("write below {VOLUME_DIR}"), error);
        match fs::remove_dir_all(SCRATCH_DIR) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(on_disk(error)),
            _ => fs::create_dir(SCRATCH_DIR).map_err(on_disk)?,
        }
        let (folder, file) = (format!("{SCRATCH_DIR}/data"), format!("{SCRATCH_DIR}/snapshot.db"));
        let mut restore = Command::new("/proc/self/exe");
        restore.args(["restore", "--data-dir", &folder]);
        match self {
            Self::Snapshot(store) => {
                download(store, File::create(&file).map_err(on_disk)?).await?;
                restore.arg(&file);
            }
            Self::Continuous(backup, Point { revision, time, history }) => {
                restore.arg(&backup.url).args(backup.key_flag());
                restore.args(revision.map(|revision| format!("--revision={revision}")));
                restore.args(time.iter().map(|time| format!("--time={time}")));
                restore.args(history.iter().map(|history| format!("--history={history}")));
            }
        }
        let output = restore.output().map_err(|error| Error::failed("run `quorate restore`", error))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let said = Vec::from_iter(said.split_whitespace()).join(" ");
            return Err(Error::Failed(format!("the restore has failed ({}): {said}", output.status)));
        }
        io::stdout().write_all(&output.stdout).ok();
        fs::rename(folder, DATA_DIR).and_then(|()| File::open(VOLUME_DIR)?.sync_all()).map_err(on_disk)?;
        fs::remove_dir_all(SCRATCH_DIR).map_err(on_disk)
    }
}

async fn download(store: &Store, mut file: File) -> Result<(), Error> {
    let (place, unread) = (store.open()?, |error| Error::failed("fetch the snapshot", error));
    let download = match Download::begin(&place.store, &place.path).await {
        Err(error) if error.is_not_found() => match place.periodic().await?.last() {
            Some(newest) => Download::begin(&place.store, &newest.location).await,
            None => return invalid(format!("there is no snapshot at {:?}; correct the path", store.path)),
        },
        found => found,
    };
    let mut download = download.map_err(unread)?;
    while let Some(piece) = download.next().await.map_err(unread)? {
        file.write_all(&piece).map_err(|error| Error::failed("keep the snapshot", error))?;
    }
    Ok(())
}
