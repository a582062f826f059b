//! Wiring: from an open log and a replica to running tasks, and the handles to them.

use std::sync::{Arc, atomic::AtomicBool};

use futures_util::future::BoxFuture;
use quorate_disk::Fault;
use quorate_machine::State;
use quorate_protocol::Position;
use quorate_replica::{Halt, Reason, Replica, Space};
use quorate_runtime::spawn;
use quorate_wal::{Reader, Wal};
use tokio::sync::watch;

use crate::{
    births::Births,
    client::Clients,
    doubt,
    elections::Elections,
    fitness::{Doubt, Fitness},
    hold::{Hold, time_holds},
    leadership::{Leadership, LeadershipWatch, Monitor},
    peer::{Greeter, Links, Origin},
    raft::{Log, Network, Raft, trim_log},
    reachability::resign_when_unreachable,
    read_index::ReadIndex,
    sequencer::Sequencer,
    server::Server,
    settings::Settings,
    stall::watch_for_stalls,
    stats::Stats,
};

/// The log as it was found on disk.
pub struct OpenLog {
    pub wal: Wal,
    /// Its last frame was not whole, and has been cut off.
    pub is_torn: bool,
    /// How far this member had applied it, by the hint beside it.
    pub applied_before: Option<quorate_wal::Position>,
}

/// A member that has replayed its log, and neither votes nor takes calls yet.
pub struct Opened {
    /// What the replay has led to.
    pub state: State,
    settings: Arc<Settings>,
    raft: Raft,
    log: Log,
    synced: Reader,
    doubt: Option<Doubt>,
    applied_before: Option<Position>,
    links: Arc<Links>,
    births: Births,
    replica: Replica,
    space: Space,
    halt: Halt,
    stats: Arc<Stats>,
    has_lost_majority: Arc<AtomicBool>,
}

/// The handles to a running member's consensus, to be taken apart and given to those who need each.
pub struct Consensus {
    pub raft: Raft,
    pub links: Arc<Links>,
    pub leadership: LeadershipWatch,
    pub elections: Elections,
    pub fitness: Fitness,
    pub sequencer: Sequencer,
    pub clients: Clients,
    pub hold: Arc<Hold>,
    pub server: Server,
    pub stats: Arc<Stats>,
}

/// Returns once `replica` has applied all that is known to be committed.
pub fn open(
    settings: Settings,
    log: OpenLog,
    replica: Replica,
    births: Births,
    greeter: Greeter,
    space: Space,
    halt: Halt,
) -> BoxFuture<'static, Result<Opened, Reason>> {
    // Without the box, all of Raft would be compiled in the caller's crate, which is less optimised.
    Box::pin(replay(settings, log, replica, births, greeter, space, halt))
}

async fn replay(
    settings: Settings,
    OpenLog { wal, is_torn, applied_before }: OpenLog,
    replica: Replica,
    births: Births,
    greeter: Greeter,
    space: Space,
    halt: Halt,
) -> Result<Opened, Reason> {
    let (settings, synced, stats) = (Arc::new(settings), wal.reader(), Arc::<Stats>::default());
    let origin = Origin {
        settings: settings.clone(),
        greeter,
        births: births.clone(),
        replica: replica.clone(),
        halt: halt.clone(),
    };
    let (links, has_lost_majority) = (Arc::new(Links::new(origin)), Arc::<AtomicBool>::default());
    let committed = applied_before.and_then(|applied| synced.last_committed(applied));
    let log = Log::start(settings.me.raft_id, wal, committed, &halt, space.clone(), stats.clone());
    let (last, applied_before) = (synced.last().map(Position::from), applied_before.map(Position::from));
    // A lone voter applies only what it has synced itself, so its log cannot end before that unless it is damaged.
    if applied_before > last
        && settings.has_served
        && Raft::is_alone_in(log.clone(), replica.clone(), settings.me.raft_id).await
    {
        return Err(Arc::new(Fault::damaged(settings.wal_dir.path(), "the end of the log is missing")));
    }
    let network = Network {
        links: links.clone(),
        appends: stats.appends.clone(),
        has_lost_majority: has_lost_majority.clone(),
    };
    let replay = async {
        match Raft::replay(settings.me, settings.timing, network, log.clone(), replica.clone()).await {
            Ok(raft) => replica.inspect(|machine| machine.state()).await.map(|state| (raft, state)),
            Err(error) => {
                // A fault behind it has been reported first. That says more, and may be one that can be repaired.
                halt.report(error);
                None
            }
        }
    };
    let (raft, state) = tokio::select! {
        biased;
        reason = halt.reported() => return Err(reason),
        Some(replayed) = replay => replayed,
    };
    let doubt = Doubt::at_start(is_torn, last, applied_before);
    Ok(Opened {
        state,
        settings,
        raft,
        log,
        synced,
        doubt,
        applied_before,
        links,
        births,
        replica,
        space,
        halt,
        stats,
        has_lost_majority,
    })
}

impl Opened {
    /// `ready` says when this member begins to serve clients.
    pub fn run(self, ready: watch::Receiver<bool>) -> Consensus {
        let Self { settings, raft, links, births, replica, space, halt, stats, .. } = self;
        let (timing, fitness) = (settings.timing, Fitness::new(raft.clone(), self.doubt));
        raft.run();

        let hold = Arc::new(Hold::new(replica.lineage.clone(), timing));
        let sequencer = Sequencer::start(
            raft.clone(),
            replica.clone(),
            hold.clone(),
            settings.has_source,
            settings.peer_queue_bytes(),
        );
        let (published, leadership) =
            watch::channel(Leadership { term: raft.synced_term().term, leader: None });
        let elections = Elections {
            raft: raft.clone(),
            timing,
            links: links.clone(),
            fitness: fitness.clone(),
            contact: Arc::default(),
            leadership: leadership.clone(),
            allowance_restored: Arc::default(),
        };
        let monitor = Monitor {
            raft: raft.clone(),
            timing,
            contact: elections.contact.clone(),
            fitness: fitness.clone(),
            has_lost_majority: self.has_lost_majority,
            stats: stats.clone(),
            published,
        };
        spawn(monitor.run(halt.clone()));
        match self.doubt {
            Some(doubt) => spawn(doubt::resolve(
                elections.clone(),
                doubt,
                self.applied_before,
                settings.wal_dir.clone(),
                halt.clone(),
            )),
            None => spawn(elections.clone().campaign()),
        };
        spawn(watch_for_stalls(elections.clone(), self.log, replica.clone(), space.clone()));
        spawn(resign_when_unreachable(elections.clone()));
        spawn(time_holds(hold.clone(), settings.me, leadership.clone(), links.clone(), ready));
        spawn(trim_log(raft.clone(), links.clone(), replica.clone(), space, settings.catch_up_entries));
        spawn(births.clone().track_logged(self.synced, timing, halt.clone()));

        let read_index = Arc::new(ReadIndex {
            raft: raft.clone(),
            timing,
            links: links.clone(),
            replica: replica.clone(),
        });
        let clients = Clients {
            sequencer: sequencer.clone(),
            read_index: read_index.clone(),
            leadership: leadership.clone(),
            hold: hold.clone(),
            halt: halt.clone(),
        };
        let server = Server {
            settings,
            elections: elections.clone(),
            sequencer: sequencer.clone(),
            read_index,
            hold: hold.clone(),
            births,
            replica,
            stats: stats.clone(),
            halt,
            receiving_snapshot: Default::default(),
        };
        Consensus { raft, links, leadership, elections, fitness, sequencer, clients, hold, server, stats }
    }
}
