//! `quorate kubeadm backup`, and what its pod runs.
//!
//! The data is shipped by a standby of the store, in a static pod that kubeadm knows nothing of. So it works for etcd too,
//! needs no restart of the store, and no `kubeadm upgrade` can end it.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    env,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use chrono::Utc;
use quorate_backup::{Key, Vault};
use tokio::time::sleep;

use super::{
    checks::{self, choose_image},
    control_plane::ControlPlane,
    file::File,
    helpers::{self, BACKUP_POD, BACKUP_URL},
    keeper::INTERVAL,
    kit::Kit,
    readiness,
    record::{ADMIN_CONF, BACKUP, BackupSettings, Upkeep},
};
use crate::{
    error::{Context, Error, Result, refuse},
    host::{
        api::Api,
        files,
        manifests::{self, Manifests},
        progress::{SOON, WHENEVER, carry_out, require, say, until},
        store::is_listening,
    },
    plan::Image,
};

/// The variables that hold a bucket's settings begin so.
const CLOUDS: [&str; 3] = ["AWS_", "AZURE_", "GOOGLE_"];

pub struct BackupOptions {
    pub url: String,
    pub key_file: PathBuf,
    pub retention: Option<String>,
    pub image: Option<Image>,
    pub apply: bool,
}

pub async fn back_up(options: BackupOptions) -> Result<()> {
    let manifests = Manifests::lock()?;
    // kubeadm names the member after the node.
    let kit = own_kit(&manifests.etcd()?.config.name).await?;
    let earlier = kit.backup.as_ref().filter(|_| manifests::path_of(BACKUP_POD).exists());
    let image = choose_image(options.image.or(earlier.map(|it| it.image.clone())), &kit.control_plane)?;
    let retention = options.retention.or(earlier.and_then(|it| it.retention.clone()));
    let vault = Vault::open(&options.url, Some(Key::read(&options.key_file)?))?;
    let settings = &settings(&options.url, &options.key_file, image, retention)?;
    if let Some(folder) = vault.folder().filter(|folder| !folder.is_dir()) {
        return refuse(format!(
            "there is no folder {folder:?}; mount storage there that outlasts this machine"
        ));
    }
    if newest_kit(&vault).await?.is_some_and(|saved| !saved.is_of_same_cluster(&kit)) {
        return refuse(format!("{} holds the backup of another cluster; give each its own URL", vault.url()));
    }
    if earlier == Some(settings) && readiness::of_backup().await?.is_empty() {
        say("There is nothing to do: that backup runs, and is current.");
        return Ok(());
    }
    let plan = format!(
        "The plan is to back this master up to {}, from a static pod of {}:
  - Keep a second copy of the store here, and ship its changes once a second.
  - Ship the CAs, the service-account key and the control plane's configuration whenever they change.
All of it is encrypted. Keep {} somewhere else too, since no restore works without it.",
        vault.url(),
        settings.image,
        options.key_file.display()
    );
    let is_fixed = !checks::of_endpoint(&kit.cluster, &kit.control_plane, &[]).is_empty();
    let plan = plan
        + if is_fixed {
            "\nNo controlPlaneEndpoint can move, so a restore will need a machine with this address."
        } else {
            ""
        };
    let work = async {
        // An earlier pod would otherwise answer for the new one.
        files::remove(&manifests::path_of(BACKUP_POD))?;
        let has_ended = async || require(!is_listening(BACKUP_URL).await, "it still answers");
        until("the earlier backup to stop", SOON, has_ended).await?;
        start(settings, &kit.control_plane)?;
        until("the first backup", WHENEVER, async || readiness::first(readiness::of_backup().await?)).await
    };
    carry_out(options.apply, &plan, work).await
}

/// With this command's own variables, by which it has reached the bucket.
pub(super) fn settings(
    url: &str,
    key_file: &Path,
    image: Image,
    retention: Option<String>,
) -> Result<BackupSettings> {
    let (mut variables, mut credentials) = (BTreeMap::new(), BTreeMap::new());
    let readable =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    for (name, value) in
        readable.filter(|(name, _)| CLOUDS.iter().any(|it| name.starts_with(it)) && !name.contains('/'))
    {
        match Path::new(&value) {
            path if path.is_file() => drop(credentials.insert(name, File::read(path)?)),
            _ => drop(variables.insert(name, value)),
        }
    }
    Ok(BackupSettings {
        url: url.into(),
        key: File::read(key_file)?,
        image,
        retention,
        variables,
        credentials,
    })
}

/// On a new master, unless an earlier run has done it.
pub(super) fn resume(settings: &BackupSettings, image: &Image, master: &ControlPlane) -> Result<()> {
    match manifests::path_of(BACKUP_POD).exists() {
        true => Ok(()),
        false => start(&BackupSettings { image: image.clone(), ..settings.clone() }, master),
    }
}

fn start(settings: &BackupSettings, master: &ControlPlane) -> Result<()> {
    files::remove(BACKUP.as_ref())?;
    settings.save()?;
    let pod = helpers::backup(
        &settings.image.to_string(),
        master,
        settings.folder().as_deref(),
        &files::timestamp(),
    );
    manifests::write(BACKUP_POD, &pod.to_string())
}

/// In the pod: becomes `quorate ARGUMENTS`, with the backup's settings as its variables.
pub(super) fn run_with_settings(arguments: &[String]) -> Result<Infallible> {
    let BackupSettings { url, retention, variables, credentials, .. } = own_settings()?;
    let mut command = Command::new(env::current_exe().cannot("find this program")?);
    command.args(arguments).envs(variables).env("ETCD_BACKUP_TO", url);
    command.envs(credentials.keys().map(|name| (name, Path::new(BACKUP).join(name))));
    Err(command.envs(retention.map(|it| ("ETCD_BACKUP_RETENTION", it))).exec()).cannot("start the backup")
}

/// In the pod: ships the kit whenever it is not the newest in the backup.
pub(super) async fn carry(node: &str) -> Result<Infallible> {
    let vault = Vault::open(&own_settings()?.url, Some(Key::read(&BackupSettings::key_path())?))?;
    let mut shipped = None;
    loop {
        let round = async {
            let mut kit = own_kit(node).await?;
            // Whoever restores has the key and the bucket's credentials already.
            kit.backup = kit.backup.map(BackupSettings::without_secrets);
            let newest = vault.control_planes().await?.pop();
            if newest.is_some_and(|newest| shipped == Some((newest, kit.clone()))) {
                return Ok(());
            }
            if newest_kit(&vault).await.ok().flatten().as_ref() != Some(&kit) {
                // Later than the newest, whatever the clocks say.
                let unix_ms = newest.map_or(0, |it| it.unix_ms + 1).max(Utc::now().timestamp_millis() as u64);
                vault.write_control_plane(unix_ms, &kit.encode()?).await?;
            }
            shipped = vault.control_planes().await?.pop().zip(Some(kit));
            Ok(())
        };
        Upkeep::note(BACKUP, round.await)?;
        sleep(INTERVAL).await;
    }
}

fn own_settings() -> Result<BackupSettings> {
    BackupSettings::load()?
        .ok_or_else(|| Error("the backup's settings are gone; run `quorate kubeadm backup` again".into()))
}

async fn own_kit(node: &str) -> Result<Kit> {
    let kit = Kit::gather(node)?;
    let api = Api::at(ADMIN_CONF.as_ref(), Some(&kit.control_plane.api_url())).await?;
    kit.configured_by(&api).await
}

/// `None` also where it has another key.
async fn newest_kit(vault: &Vault) -> Result<Option<Kit>> {
    match vault.control_planes().await?.pop().filter(|it| vault.has_key_of(*it)) {
        Some(object) => Kit::decode(&vault.read_control_plane(object).await?).map(Some),
        None => Ok(None),
    }
}
