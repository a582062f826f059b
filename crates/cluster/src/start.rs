//! From a folder, in whatever state, to a running member.

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock},
};

use openraft::StorageHelper;
use quorate_disk::Fault;
use quorate_machine::State;
use quorate_net::Port;
use quorate_planted::planted;
use quorate_runtime::{blocking, spawn};
use quorate_store::{Store, Verify};
use quorate_wal::{CommitHint, Record, Wal};
use tokio::sync::watch;
use tracing::{info, warn};

use crate::{
    BackupCheck, Client, Error, Estate, Leadership, Node, Restoration, Seed, Settings,
    audit::{self, Evidence},
    auto_compaction, discovery,
    error::Halt,
    fitness::{self, Doubt, Fitness, Space},
    hashing,
    hold::{self, Hold},
    identity::{Identity, store_folder},
    layout::etcd_files,
    leadership, level,
    membership::{self, ForceMark, Heir, RecoveryOrder},
    metrics::METRICS,
    node::{Core, Local},
    peer::{self, Host, Links, pass::Passes, wire::Hello},
    raft::{self, Log, Network, Position, Raft, StateMachine},
    reachability,
    repair::{self, Notice},
    replica::{Replica, Restored},
    sequencer::{self, Sequencer},
};

impl Node {
    /// Returns once the member's own data is readable. One with no data, or bad data, first waits for its peers.
    ///
    /// Give it a runtime that serves no clients, so that a flood of requests cannot delay a heartbeat.
    pub async fn start(mut settings: Settings, ports: Vec<impl Port>) -> Result<Self, Error> {
        LazyLock::force(&METRICS);
        settings.force_new_cluster = ForceMark::is_due(&settings)?;
        let settings = Arc::new(settings);
        let (stored, mut notice) = Notice::inspect(&settings)?;
        let host = Arc::new(Host::new(match notice.as_ref().map(|notice| &notice.identity) {
            None => membership::hello_while_starting(&settings, stored.as_ref()),
            Some(Some(identity)) => membership::hello_while_starting(&settings, Some(identity)),
            Some(None) => Hello { founded: true, ..Hello::default() },
        }));
        let is_new = stored.is_none() && notice.is_none();
        let backup = settings.backup_check.as_ref().filter(|_| is_new && settings.seed.is_none());
        host.object(backup.map(|_| "this member is empty, and has yet to hear from its backup".into()));
        for port in ports {
            spawn(peer::serve(port, host.clone()));
        }
        if let Some(discovery) = settings.discovery.as_ref().filter(|_| is_new)
            && settings.seed.as_ref().is_some_and(|seed| seed.is_sole)
            && discovery.finds_an_earlier_restore(&settings, &host).await
        {
            let problem = "the same data has been restored on another replica too".into();
            notice.insert(Notice { problem, is_outlived: true, ..Notice::default() }).save(&settings)?;
        }

        let is_recovery = RecoveryOrder::stands(&settings.data_dir)?;
        let mut force = settings.force_new_cluster || is_recovery;
        let identity = match (stored, notice) {
            (Some(identity), None) => identity,
            (stored, Some(notice)) => {
                let (identity, kept_its_data) =
                    repair::recover(&settings, &host, stored, notice, force).await?;
                force &= kept_its_data;
                identity
            }
            (None, None) => {
                // An empty member that left its cluster would serve an empty store under that cluster's id.
                if force && settings.seed.is_none() {
                    warn!("ignoring --force-new-cluster, since the data folder is empty");
                    force = false;
                }
                let (identity, seed) = tokio::select! {
                    biased;
                    never = heed_backup(backup, &settings, &host) => match never {},
                    place = find_first_place(&settings, &host) => place?,
                };
                let settings = settings.clone();
                blocking(move || {
                    identity.create(&settings, seed.as_ref().or(settings.seed.as_ref())).map(|()| identity)
                })
                .await?
            }
        };
        if is_recovery && !force {
            RecoveryOrder::withdraw(&settings.data_dir)?;
        }
        Restoration::spend(&settings)?;
        etcd_files::set_aside(&settings.data_dir, &settings.wal_dir)?;
        if identity.restored_from == Estate::DIGEST {
            Heir::spend(&settings).await?;
        }
        let node = match Self::open(settings.clone(), identity.clone(), host.passes.clone(), force).await {
            Ok(node) => node,
            Err(error) => return Err(repair::conclude(&settings, identity, None, error).await),
        };
        if settings.force_new_cluster {
            ForceMark::set(&settings)?;
        }
        host.core.get_or_init(|| node.core.clone());
        if settings.verify_everything {
            hashing::check_at_start(&node.core).await?;
        }
        Ok(node)
    }

    async fn open(
        settings: Arc<Settings>,
        mut identity: Identity,
        passes: Passes,
        force: bool,
    ) -> Result<Self, Error> {
        let (halt, space, folder) = (Halt::default(), Space::default(), store_folder(&settings)?);
        let verify = if settings.verify_everything { Verify::Everything } else { Verify::Summaries };
        let (store_files, wal_dir, disk_id) = (folder.clone(), settings.wal_dir.clone(), identity.disk_id);
        let (restored, wal) = tokio::join!(
            blocking(move || Restored::new(Store::open(&store_files, verify)?)),
            blocking(move || Wal::open(&wal_dir, disk_id)),
        );
        let (restored, mut wal) = (restored?, wal?);
        let torn = wal.cut_torn_frame() && !planted!("vote-with-a-torn-log");
        if torn {
            warn!("the last write to the log was not whole, and has been cut off");
        }
        // A crash can fall between installing a snapshot and purging the log that it replaces.
        let (log, applied) = (wal.reader(), restored.meta().last_log_id.map(Position::from));
        if let Some(applied) =
            applied.filter(|applied| log.last().is_none_or(|last| last.index < applied.index))
        {
            wal.write(&[Record::PurgeThrough(applied.into())])?;
        }
        let (mut hint, mut hinted) = CommitHint::open(&settings.wal_dir, disk_id)?;
        if force {
            let is_recovery = RecoveryOrder::stands(&settings.data_dir)?;
            if log.last().is_none() {
                RecoveryOrder::withdraw(&settings.data_dir)?;
                return Err(Error::new(
                    "going on alone needs data, and this member has received none yet; use another member"
                        .into(),
                ));
            }
            // A founder's identity has it only once that has been ready.
            if identity.birth == 0 {
                identity.birth = restored.birth();
            }
            hint.give_up_floor();
            hinted = Some(membership::force_new_cluster(&settings, &mut identity, &mut wal, is_recovery)?);
            RecoveryOrder::withdraw(&settings.data_dir)?;
        }
        let committed = hinted.and_then(|hinted| log.last_committed(hinted));
        let replica = Replica::start(
            restored,
            hint,
            settings.snapshot_count,
            settings.highest_level,
            &halt,
            space.clone(),
        )?;
        let (logged_birth, has_lost_majority) = Default::default();
        let local = Arc::new(Local {
            settings,
            identity,
            replica,
            halt,
            space,
            log,
            logged_birth,
            has_lost_majority,
            syncs: Arc::default(),
            started: tokio::time::Instant::now(),
            passes,
            is_stopping: false.into(),
        });
        let links = Arc::new(Links::new(local.clone()));
        let log = Log::start(wal, committed, &local.halt, local.space.clone(), local.syncs.clone());
        let (last, hinted) = (local.log.last().map(Position::from), hinted.map(Position::from));
        // A lone voter applies only what it has synced itself.
        if hinted > last && local.identity.has_served && has_the_only_seat(&local, log.clone()).await {
            return Err(Fault::damaged(local.settings.wal_dir.path(), "the end of the log is missing").into());
        }
        let (raft, state) = tokio::select! {
            biased;
            error = local.halt.reported() => Err(error),
            replayed = replay(&local, &links, log.clone()) => replayed,
        }?;

        membership::check_folder(&local.settings, &local.identity, &state.members.list)?;
        if !force {
            membership::check_not_outlived(&local, &state).await?;
        }
        let doubt = Doubt::at_start(torn, last, hinted);
        let fitness = Fitness::new(raft.clone(), doubt);
        raft.run();
        info!(
            member = %local.identity.member(),
            cluster = format!("{:x}", local.identity.cluster_id),
            revision = state.keys.revision().0,
            "opened the data folder"
        );

        let (sequencer, proposals) = Sequencer::new(local.settings.peer_queue_bytes());
        let term = local.log.vote().map_or(0, |vote| vote.term);
        let (leadership_sender, leadership) = watch::channel(Leadership { term, leader: None });
        let (contact, applicants, surroundings, recoverer, receiving_snapshot, receive_visitor, duties) =
            Default::default();
        let core = Arc::new(Core {
            hold: Hold::new(local.replica.lineage.clone(), local.settings.election_timeout).into(),
            local,
            raft,
            links,
            sequencer,
            contact,
            fitness,
            leadership,
            admission: Default::default(),
            applicants,
            surroundings,
            recoverer,
            folder,
            receiving_snapshot,
            receive_visitor,
            duties,
            elections: Default::default(),
            respondent: Default::default(),
        });
        spawn(sequencer::run(core.clone(), proposals));
        spawn(leadership::monitor(core.clone(), leadership_sender));
        match doubt {
            Some(doubt) => spawn(fitness::resolve_doubt(core.clone(), doubt, hinted)),
            None => spawn(leadership::campaign(core.clone())),
        };
        spawn(fitness::watch_for_stalls(core.clone(), log));
        Ok(start_duties(core))
    }
}

async fn find_first_place(settings: &Arc<Settings>, host: &Host) -> Result<(Identity, Option<Seed>), Error> {
    match settings.discovery.as_ref().filter(|_| settings.seed.is_none()) {
        Some(discovery) => discovery.seek(settings, host, false).await,
        None => Ok((membership::found_or_join(settings, host).await?, None)),
    }
}

/// Beside the search for a cluster, so that a backup which is slow to answer keeps nobody from joining one.
async fn heed_backup(check: Option<&BackupCheck>, settings: &Settings, host: &Host) -> Infallible {
    let Some(check) = check else { return std::future::pending().await };
    loop {
        host.object(check().await);
        tokio::time::sleep(2 * settings.listening_time()).await;
    }
}

/// By the log, since a short one may not be replayed and the checkpoint can be older than any change of members.
/// A log that cannot be read is left to [`replay`] to report.
async fn has_the_only_seat(local: &Local, mut log: Log) -> bool {
    let mut machine = StateMachine::new(local.replica.clone());
    StorageHelper::new(&mut log, &mut machine).get_membership().await.is_ok_and(|seats| {
        seats.effective().nodes().map(|(raft_id, _)| *raft_id).eq([local.identity.raft_id])
    })
}

/// Returns once all that is known to be committed has been applied.
async fn replay(local: &Local, links: &Arc<Links>, log: Log) -> Result<(Raft, State), Error> {
    let (config, machine) = (raft::config(&local.settings)?, StateMachine::new(local.replica.clone()));
    let built = Raft::build(local.identity.raft_id, config, Network(links.clone()), log, machine).await;
    let raft = match built {
        Ok(raft) => raft,
        // The fault behind it says more, and may be one that can be repaired.
        Err(_) if local.halt.is_reported() => return Err(local.halt.reported().await),
        Err(fatal) => return Err(Error::new(format!("cannot start Raft: {fatal}"))),
    };
    match local.replica.inspect(|machine| machine.state()).await {
        Some(state) => Ok((raft, state)),
        None => Err(local.halt.reported().await),
    }
}

fn start_duties(core: Arc<Core>) -> Node {
    let (client, (ready_sender, ready)) = (Client::start(&core), watch::channel(false));
    spawn(reachability::resign_when_unreachable(core.clone()));
    spawn(hold::time_holds(core.clone(), ready.clone()));
    spawn(raft::trim_log(core.clone()));
    spawn(hashing::hash_compactions(core.clone()));
    spawn(membership::track_logged_birth(core.clone()));
    spawn(membership::manage_seats(core.clone()));
    spawn(level::raise_level(core.clone()));
    spawn(membership::promote_enlisted(core.clone(), client.clone()));
    spawn(membership::call_enlisted(core.clone()));
    spawn(discovery::keep_up(core.clone(), client.clone()));
    spawn(membership::arrive(core.clone(), client.clone(), ready_sender));
    spawn(fitness::watch_space(core.clone(), client.clone()));
    spawn(audit::audit(core.clone(), client.clone(), Evidence::Fingerprints));
    spawn(repair::scrub(core.clone()));
    if let Some(interval) = core.settings.history_check_interval {
        spawn(hashing::check_regularly(core.clone(), client.clone(), interval, false));
    }
    match core.settings.compaction_check_interval {
        // The operator has asked for etcd's alarm.
        Some(interval) => spawn(hashing::check_regularly(core.clone(), client.clone(), interval, true)),
        None => spawn(audit::audit(core.clone(), client.clone(), Evidence::CompactionHashes)),
    };
    if let Some(policy) = core.settings.auto_compaction {
        spawn(auto_compaction::run(core.clone(), client, policy));
    }
    Node { core, ready }
}
