//! From a folder, in whatever state, to one with an identity and a disk to run on.

use std::{convert::Infallible, sync::Arc};

use quorate_folder::{Identity, InitialState, Marker, Notice, Restoration, etcd_files, takeover_vote};
use quorate_protocol::StateDigest;
use quorate_runtime::blocking;
use tracing::warn;

use super::{
    founding::found_or_join,
    rejoining::rejoin,
    seeking::{finds_an_earlier_restore, seek},
    setup::set_up,
    starting::Starting,
    takeover::take_over,
};
use crate::{
    error::Error,
    settings::{BackupCheck, Settings},
};

pub(crate) struct Prepared {
    pub(crate) identity: Identity,
    /// The member is to drop all others, and go on alone with its data.
    pub(crate) is_forced: bool,
}

/// `stored` and `notice` are what the folder holds. `backup` is heeded for as long as an empty member looks for a place.
pub(crate) async fn prepare_folder(
    settings: &Arc<Settings>,
    starting: &Starting,
    stored: Option<Identity>,
    mut notice: Option<Notice>,
    backup: Option<&BackupCheck>,
) -> Result<Prepared, Error> {
    let places = &settings.places;
    if let Some(discovery) = settings.discovery.as_ref().filter(|_| stored.is_none() && notice.is_none())
        && settings.initial_state.as_ref().is_some_and(|initial| initial.is_sole)
        && finds_an_earlier_restore(settings, discovery, starting).await
    {
        let problem = "the same data has been restored on another replica too".into();
        notice.insert(Notice { problem, is_left_behind: true, ..Notice::default() }).save(&places.member)?;
    }

    let is_recovery = Marker::RECOVER.is_set(&places.member)?;
    let mut is_forced = settings.force_new_cluster || is_recovery;
    let identity = match (stored, notice) {
        (Some(identity), None) => identity,
        (stored, Some(notice)) => {
            let (identity, has_kept_its_data) = rejoin(settings, starting, stored, notice, is_forced).await?;
            is_forced &= has_kept_its_data;
            identity
        }
        (None, None) => {
            // An empty member that left its cluster would serve an empty store under that cluster's id.
            if is_forced && settings.initial_state.is_none() {
                warn!("ignoring --force-new-cluster, since the data folder is empty");
                is_forced = false;
            }
            let (identity, made) = tokio::select! {
                biased;
                never = heed_backup(backup, settings, starting) => match never {},
                place = find_first_place(settings, starting) => place?,
            };
            let settings = settings.clone();
            blocking(move || {
                set_up(&identity, &settings, made.as_ref().or(settings.initial_state.as_ref()))
                    .map(|()| identity)
            })
            .await?
        }
    };
    if is_recovery && !is_forced {
        Marker::RECOVER.clear(&places.member)?;
    }
    // The member has data of its own now, and must never again start from what it began on.
    Restoration::spend(&places.member)?;
    etcd_files::set_aside(&places.member, &places.wal)?;
    if identity.founded_on == Some(StateDigest::TAKEOVER) {
        let dir = places.member.clone();
        blocking(move || takeover_vote::spend(&dir)).await?;
    }
    Ok(Prepared { identity, is_forced })
}

/// Also returns the initial state, if it has been made here.
async fn find_first_place(
    settings: &Settings,
    starting: &Starting,
) -> Result<(Identity, Option<InitialState>), Error> {
    let identity = match (&settings.initial_state, &settings.discovery) {
        (None, Some(discovery)) => return seek(settings, discovery, starting, false).await,
        (Some(initial @ InitialState { etcd_log: Some(log), .. }), _) => {
            take_over(settings, starting, initial, log.end).await?
        }
        _ => found_or_join(settings, starting).await?,
    };
    Ok((identity, None))
}

/// It runs beside the search for a cluster, so that a backup which is slow to answer keeps nobody from joining one.
async fn heed_backup(check: Option<&BackupCheck>, settings: &Settings, starting: &Starting) -> Infallible {
    let Some(check) = check else { return std::future::pending().await };
    loop {
        starting.object(check().await);
        tokio::time::sleep(2 * settings.timing.listening_time()).await;
    }
}
