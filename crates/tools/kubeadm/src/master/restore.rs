//! `quorate kubeadm restore`.

use std::path::{Path, PathBuf};

use quorate_backup::{Archive, Key, Meter, Target, Vault, Wanted, format_time};

use super::{
    backup,
    checks::{self, choose_image, obstacle},
    control_plane::API_SERVER,
    install::{install_files, start_kubelet},
    kit::Kit,
    readiness::{self, refuse_any},
    record::{Identity, KUBELET_CONF, Record, SUCCESSOR, kit_path},
    succession::Succession,
};
use crate::{
    error::{Context, Error, Result, refuse},
    host::{
        data::Data,
        files,
        manifests::{self, Manifests},
        progress::{carry_out, say},
    },
    plan::{Image, pods::ETCD, yaml},
};

pub struct RestoreOptions {
    pub url: String,
    pub key_file: PathBuf,
    pub wanted: Wanted,
    pub image: Option<Image>,
    pub identity: Identity,
    pub move_address: Option<String>,
    pub apply: bool,
}

pub async fn restore(options: RestoreOptions, meter: &dyn Meter) -> Result<()> {
    let _lock = Manifests::lock_new()?;
    let vault = Vault::open(&options.url, Some(Key::read(&options.key_file)?))?;
    let earlier = Record::load()?;
    if earlier.as_ref().is_some_and(|it| it.is_standby) {
        return refuse("this machine is a standby; run `quorate kubeadm switch --force`");
    }
    let mut kit = match earlier.as_ref().map(|_| Kit::load(&kit_path())).transpose()? {
        // The files must be of the same moment as the data.
        Some(kit) if Data::of(&kit.control_plane.manifest()?)?.is_used() => kit,
        _ => read_kit(&vault, options.wanted.target).await?,
    };
    let image = options
        .image
        .or(earlier.as_ref().map(|it| it.image.clone()))
        .or(kit.backup.as_ref().map(|it| it.image.clone()));
    let image = choose_image(image, &kit.control_plane)?;
    let retention = kit.backup.take().and_then(|it| it.retention);
    kit.backup = Some(backup::settings(&options.url, &options.key_file, image.clone(), retention)?);
    let (kit, old) = (&kit, &kit.control_plane);
    let record = &Record::new(false, options.identity, image, old.machine.address, earlier.as_ref())?;
    let succession = Succession { kit, record, move_address: options.move_address.as_deref() };
    let own = &succession.own();
    let data = Data::of(&own.manifest()?)?;
    if earlier.is_none()
        && (data.is_used() || Path::new(KUBELET_CONF).exists() || manifests::path_of(API_SERVER).exists())
    {
        return refuse(
            "this machine is a node already, or holds a store's data; if neither is needed, run `kubeadm reset` first",
        );
    }
    let mut obstacles =
        Vec::from_iter(readiness::of_programs(old).into_iter().chain(readiness::of_paths(kit)));
    if own.machine.address != old.machine.address {
        let remedy = format!("give this machine the address {}", old.machine.address);
        obstacles.extend(
            checks::of_endpoint(&kit.cluster, old, &[]).into_iter().map(|it| obstacle(it.cause, &remedy)),
        );
    }
    refuse_any(&obstacles)?;
    if earlier.is_none() {
        succession.refuse_rivals(true).await?;
    }

    let store = match options.wanted.target {
        _ if data.is_used() => {
            "Keep the store that an earlier run has restored. For another, run `kubeadm reset` first.".into()
        }
        Target::UnixMs(time) => {
            format!("Restore the store as of {}. All that was written later is lost.", format_time(time))
        }
        _ => "Restore all that the backup has of the store.".into(),
    };
    let plan = format!(
        "The plan is to rebuild the master {} on this machine, from {}:
  - Put its keys and configuration in place, and make this machine's certificates.
  - {store}\n{}",
        old.machine.node,
        vault.url(),
        succession.describe()
    );
    let work = async {
        files::create_folder(SUCCESSOR.as_ref())?;
        files::save(&kit_path(), kit)?;
        record.save()?;
        if !data.is_used() {
            say("Making certificates.");
            install_files(kit, record)?;
            succession.refuse_rivals(true).await?;
            files::remove(&data.scratch)?;
            let restored =
                quorate_backup::restore(&Archive::Backup(vault), options.wanted, false, &data.scratch, meter)
                    .await?;
            data.adopt_scratch()?;
            let time = restored.unix_ms.map(|time| format!(", of {}", format_time(time))).unwrap_or_default();
            say(format!("Restored {} keys, as of revision {}{time}.", restored.keys, restored.revision));
        }
        manifests::write(ETCD, &yaml::print(&own.etcd)?)?;
        succession.start_api_server(true)?;
        start_kubelet(kit, record)?;
        succession.complete(true).await.map_err(|error| Error(format!("{error}. To finish, run this again")))
    };
    carry_out(options.apply, &plan, work).await
}

/// The one that was current at the target, since a key for Secrets may have been dropped later.
async fn read_kit(vault: &Vault, target: Target) -> Result<Kit> {
    let objects = vault.control_planes().await?;
    let is_in_time = |unix_ms| !matches!(target, Target::UnixMs(time) if unix_ms > time);
    let Some(object) = objects.iter().rfind(|it| is_in_time(it.unix_ms)).or(objects.first()) else {
        return refuse(format!(
            "{} holds no control plane's keys, which only `quorate kubeadm backup` saves; check the URL, or use `quorate restore`",
            vault.url()
        ));
    };
    Kit::decode(&vault.read_control_plane(*object).await.cannot("read the control plane's keys")?)
}
