//! Wiring: from a folder, in whatever state, to a running member.

use std::sync::{Arc, OnceLock};

use quorate_consensus::{self as consensus, Births, Ids, OpenLog, Opened};
use quorate_folder::{Identity, Marker, Notice};
use quorate_net::Port;
use quorate_planted::planted;
use quorate_protocol::{Hello, Passes, Position};
use quorate_replica::{AppliedState, Halt, Replica, Space, Tuning};
use quorate_runtime::{blocking, spawn};
use quorate_store::{Store, Verify};
use quorate_wal::{CommitHint, Reader, Record, Wal};
use tracing::{info, warn};

use super::{
    handle::Node,
    tasks::{Local, start_tasks},
};
use crate::{
    addresses::{locate, refuse_known_stray},
    bootstrap::{
        Prepared, Starting, check_folder, force_is_due, force_new_cluster, hello_while_starting,
        prepare_folder,
    },
    error::Error,
    giving_way::check_not_left_behind,
    integrity,
    peers::{self, PeerPort},
    profile::Profile,
    repair,
    settings::Settings,
};

impl Node {
    /// Returns once the member's own data is readable. One with no data, or bad data, first waits for its peers.
    ///
    /// Give it a runtime that serves no clients, so that a flood of requests cannot delay a heartbeat.
    pub async fn start(mut settings: Settings, listeners: Vec<impl Port>) -> Result<Self, Error> {
        consensus::register_metrics();
        settings.force_new_cluster = force_is_due(&settings)?;
        let settings = Arc::new(settings);
        let (stored, notice) = Notice::inspect(&settings.places, settings.initial_state.as_ref())?;
        let starting = Starting::new(match notice.as_ref().map(|notice| &notice.identity) {
            None => hello_while_starting(&settings, stored.as_ref()),
            Some(Some(identity)) => hello_while_starting(&settings, Some(identity)),
            // It has data, and cannot read whose.
            Some(None) => Hello { founded: true, ..Hello::default() },
        });
        let is_empty = stored.is_none() && notice.is_none() && settings.initial_state.is_none();
        let backup = settings.backup_check.as_ref().filter(|_| is_empty);
        // The objection must stand before the first greeting goes out.
        starting.object(backup.map(|_| "this member is empty, and has yet to hear from its backup".into()));
        let port = Arc::new(PeerPort { starting, gate: OnceLock::new() });
        for listener in listeners {
            spawn(peers::serve(listener, port.clone()));
        }

        let place = prepare_folder(&settings, &port.starting, stored, notice, backup).await?;
        let identity = place.identity.clone();
        let (local, opened) = match open(&settings, place, port.starting.passes.clone()).await {
            Ok(opened) => opened,
            Err(error) => return Err(repair::conclude(&settings, identity, None, error).await),
        };
        let node = start_tasks(settings.clone(), local, opened);
        if settings.force_new_cluster {
            Marker::FORCED.set(&settings.places.member)?;
        }
        port.gate.get_or_init(|| node.0.gate.clone());
        if settings.verify_everything {
            integrity::check_at_start(&node.0.answers.comparison, settings.places.member.path()).await?;
        }
        Ok(node)
    }
}

/// Replays the log, and checks that this data is the one to run on.
async fn open(
    settings: &Settings,
    Prepared { mut identity, is_forced }: Prepared,
    passes: Passes,
) -> Result<(Local, Opened), Error> {
    let (state, hint, open_log) = open_files(settings, &mut identity, is_forced).await?;
    let (halt, space, log): (_, _, Reader) = (Halt::default(), Space::default(), open_log.wal.reader());
    let Settings { snapshot_count, highest_level, slow_apply, .. } = *settings;
    let replica = Replica::start(
        state,
        hint,
        Tuning { snapshot_count, highest_level, slow_apply },
        &halt,
        space.clone(),
    )?;
    let births = Births::new(identity.birth, replica.clone());
    let consensus_settings = consensus::Settings {
        me: Ids { member: identity.member, raft_id: identity.raft_id },
        timing: settings.timing,
        dialer: settings.dialer.clone(),
        known_members: identity.known_members().into(),
        addresses_change: settings.discovery.is_some(),
        has_served: identity.has_served,
        has_source: settings.has_source,
        catch_up_entries: settings.catch_up_entries,
        memory_bytes: settings.memory_bytes,
        store: replica.folder().clone(),
        wal_dir: settings.places.wal.clone(),
    };
    let profile =
        Arc::new(Profile::new(settings, identity, replica.clone(), log.clone(), births.clone(), passes));
    let greeting = profile.clone();
    let greeter = Box::new(move |callee| greeting.hello_to(callee));
    let opened = consensus::open(
        consensus_settings,
        open_log,
        replica.clone(),
        births,
        greeter,
        space.clone(),
        halt.clone(),
    )
    .await?;

    let (identity, members) = (&profile.identity, &opened.state.members.list);
    check_folder(settings, identity, members)?;
    refuse_known_stray(settings, &profile.hello())?;
    locate(settings, &profile, members).await?;
    if let Some(birth) = profile.birth().filter(|_| !is_forced) {
        let others = members.iter().filter(|member| member.id != identity.member.0);
        let (ours, urls) =
            (hello_while_starting(settings, Some(identity)), others.flat_map(|it| it.peer_urls.clone()));
        check_not_left_behind(settings, &replica, &log, birth, &ours, urls.collect()).await?;
    }
    let revision = opened.state.keys.revision().0;
    info!(member = %identity.member, cluster = %identity.cluster_id, revision, "opened the data folder");
    Ok((Local { profile, replica, log, space, halt }, opened))
}

/// Opens the store and the log, and brings the log into line with the store and with a forced start.
async fn open_files(
    settings: &Settings,
    identity: &mut Identity,
    is_forced: bool,
) -> Result<(AppliedState, CommitHint, OpenLog), Error> {
    let (places, disk_id) = (&settings.places, identity.disk_id.0);
    let verify = if settings.verify_everything { Verify::Everything } else { Verify::Summaries };
    let (store, wal_dir) = (places.store()?, places.wal.clone());
    let (state, wal) = tokio::join!(
        blocking(move || AppliedState::new(Store::open(&store, verify)?)),
        blocking(move || Wal::open(&wal_dir, disk_id)),
    );
    let (state, mut wal) = (state?, wal?);
    let is_torn = wal.cut_torn_frame() && !planted!("vote-with-a-torn-log");
    if is_torn {
        warn!("the last write to the log was not whole, and has been cut off");
    }
    // A crash can fall between installing a snapshot and purging the log that it replaces.
    let log = wal.reader();
    let is_ahead = |applied: &Position| log.last().is_none_or(|last| last.index < applied.index.0);
    if let Some(applied) = state.coverage().applied.filter(is_ahead) {
        wal.write(&[Record::PurgeThrough(applied.into())])?;
    }
    let (mut hint, mut applied_before) = CommitHint::open(&places.wal, disk_id)?;
    if is_forced {
        let is_recovery = Marker::RECOVER.is_set(&places.member)?;
        if log.last().is_none() {
            Marker::RECOVER.clear(&places.member)?;
            let problem =
                "going on alone needs data, and this member has received none yet; use another member";
            return Err(Error::new(problem.into()));
        }
        // A founder's identity has the birth only once that founder has been ready.
        identity.birth = identity.birth.or_else(|| state.birth());
        hint.give_up_floor();
        applied_before = Some(force_new_cluster(settings, identity, &mut wal, is_recovery)?.into());
        Marker::RECOVER.clear(&places.member)?;
    }
    Ok((state, hint, OpenLog { wal, is_torn, applied_before }))
}
