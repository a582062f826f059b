//! Keeping a standby's kit current.

use std::{convert::Infallible, time::Duration};

use tokio::time::sleep;

use super::{
    control_plane::{API_SERVER, ControlPlane},
    courier::Courier,
    helpers::{self, COURIER, IMAGES},
    kit::Kit,
    record::{ADMIN_CONF, Record, SUCCESSOR, Upkeep, kit_path},
};
use crate::{
    error::{Result, refuse},
    host::{api::Api, files, manifests},
};

pub(super) const INTERVAL: Duration = Duration::from_secs(10);

pub(super) async fn keep() -> Result<Infallible> {
    let mut is_followed = false;
    // Until a switch has started the control plane.
    while !manifests::path_of(API_SERVER).exists() {
        let outcome = refresh(&mut is_followed).await;
        Upkeep::note(SUCCESSOR, outcome)?;
        sleep(INTERVAL).await;
    }
    std::future::pending().await
}

/// `is_followed` says whether the kit on disk came from the courier that is there now.
async fn refresh(is_followed: &mut bool) -> Result<()> {
    let Some(record) = Record::load()? else { return refuse("this machine is no standby") };
    let held = Kit::load(&kit_path())?;
    let api = &Api::at(ADMIN_CONF.as_ref(), Some(&held.control_plane.api_url())).await?;
    let (courier, mut kit) =
        (Courier { api, name: format!("{COURIER}{}", record.machine.node) }, held.clone());
    if !(*is_followed && courier.is_running().await?) {
        *is_followed = false;
        kit = courier.fetch(&record.image.to_string(), &held.control_plane.machine.node, None).await?;
    }
    let kit = kit.configured_by(api).await?;
    if kit != held && !manifests::path_of(API_SERVER).exists() {
        store(&kit)?;
    }
    *is_followed = true;
    Ok(())
}

/// A command's own fetch, which also posts the sentinel on the master.
pub(super) async fn fetch_once(
    api: &Api,
    record: &Record,
    master: &ControlPlane,
    endpoint: &str,
) -> Result<Kit> {
    let (image, courier) =
        (record.image.to_string(), Courier { api, name: format!("{COURIER}once-{}", record.machine.node) });
    let sentinel =
        helpers::sentinel(&image, master, &master.on(&record.machine, &record.image, None), endpoint);
    let fetched = courier.fetch(&image, &master.machine.node, Some(&sentinel)).await;
    courier.dismiss().await?;
    fetched?.configured_by(api).await
}

/// Saves the kit, and has its images pulled.
pub(super) fn store(kit: &Kit) -> Result<()> {
    let (name, pod) = helpers::images(&kit.control_plane);
    manifests::write(&name, &pod.to_string())?;
    for earlier in manifests::named(IMAGES)?.iter().filter(|it| **it != name) {
        files::remove(&manifests::path_of(earlier))?;
    }
    files::save(&kit_path(), kit)
}
