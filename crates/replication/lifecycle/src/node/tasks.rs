//! Every task of a running member beside those of consensus, and the handles that each is given.

use std::sync::{Arc, OnceLock};

use quorate_consensus::{Client, Consensus, Opened, Sequencer};
use quorate_replica::{Halt, Replica, Space};
use quorate_runtime::spawn;
use quorate_wal::Reader;
use tokio::sync::watch;

use super::handle::{Handles, Node};
use crate::{
    addresses::{Search, keep_from_straying},
    auto_compaction,
    capacity::Capacity,
    discovery::{Surroundings, Tracker, keep_recognised},
    duties::DutyReports,
    giving_way::GivingWay,
    integrity::{self, Comparison, Evidence},
    membership::{Arrival, LevelRaiser, Recoverer, Seats, call_enlisted, promote_enlisted},
    peers::{Admission, Answers, Gate},
    profile::Profile,
    settings::Settings,
};

/// What a member has before its consensus runs.
pub(super) struct Local {
    pub(super) profile: Arc<Profile>,
    pub(super) replica: Replica,
    pub(super) log: Reader,
    pub(super) space: Space,
    pub(super) halt: Halt,
}

pub(super) fn start_tasks(
    settings: Arc<Settings>,
    Local { profile, replica, log, space, halt }: Local,
    opened: Opened,
) -> Node {
    let (timing, (set_ready, ready)) = (settings.timing, watch::channel(false));
    let Consensus { raft, links, leadership, elections, fitness, sequencer, clients, hold, server, stats } =
        opened.run(ready.clone());
    let surroundings = Arc::new(Surroundings::new(replica.clone(), timing));
    let capacity =
        Arc::new(Capacity::new(settings.places.clone(), settings.most_index_bytes, replica.clone(), space));
    let giving_way = Arc::new(GivingWay {
        settings: settings.clone(),
        profile: profile.clone(),
        replica: replica.clone(),
        log: log.clone(),
        leadership: leadership.clone(),
        halt: halt.clone(),
    });
    let answers = Arc::new(Answers {
        applicants: Arc::default(),
        seats: Seats { raft: raft.clone(), links: links.clone(), timing },
        comparison: Comparison {
            me: raft.me.member,
            timing,
            replica: replica.clone(),
            links: links.clone(),
            halt: halt.clone(),
        },
        duties: DutyReports::new(replica.clone()),
        recoverer: Recoverer::new(raft.clone(), links.clone(), timing),
        respondent: OnceLock::new(),
    });
    let admission = Admission {
        settings: settings.clone(),
        profile: profile.clone(),
        replica: replica.clone(),
        raft: raft.clone(),
        leadership: leadership.clone(),
        surroundings: surroundings.clone(),
        has_caught_up: ready.clone(),
        digests: Default::default(),
    };
    let gate = Arc::new(Gate::new(admission, giving_way.clone(), links.clone(), server, answers.clone()));
    let node = Node(Arc::new(Handles {
        settings,
        profile,
        replica,
        raft,
        links,
        leadership,
        elections,
        fitness,
        clients,
        hold,
        stats,
        capacity,
        surroundings,
        answers,
        gate,
        ready,
        halt,
    }));
    let client = node.client();
    start_membership(&node.0, &client, sequencer, giving_way.clone(), set_ready);
    start_discovery(&node, &client, giving_way);
    start_maintenance(&node.0, client, log);
    node
}

fn start_membership(
    all: &Handles,
    client: &Client,
    sequencer: Sequencer,
    giving_way: Arc<GivingWay>,
    set_ready: watch::Sender<bool>,
) {
    let Handles { settings, replica, raft, links, surroundings, answers, .. } = all;
    spawn(answers.seats.clone().manage(answers.applicants.clone(), replica.clone(), all.elections.clone()));
    let raiser = LevelRaiser {
        highest: settings.highest_level,
        timing: settings.timing,
        replica: replica.clone(),
        raft: raft.clone(),
        links: links.clone(),
        surroundings: surroundings.clone(),
    };
    spawn(raiser.run(sequencer));
    spawn(promote_enlisted(answers.seats.clone(), replica.clone(), client.clone()));
    spawn(call_enlisted(answers.seats.clone(), replica.clone()));
    let arrival = Arrival {
        settings: settings.clone(),
        profile: all.profile.clone(),
        replica: replica.clone(),
        raft: raft.clone(),
        links: links.clone(),
        leadership: all.leadership.clone(),
        client: client.clone(),
        giving_way,
        halt: all.halt.clone(),
    };
    let surroundings = surroundings.clone();
    spawn(arrival.run(async move { surroundings.recognised().await }, set_ready));
}

/// For a member that is not under `--discover`.
fn start_addresses(all: &Handles) {
    let (settings, profile, halt) = (all.settings.clone(), all.profile.clone(), all.halt.clone());
    let (links, surroundings) = (all.links.clone(), all.surroundings.clone());
    let search = Search {
        settings: settings.clone(),
        profile: profile.clone(),
        replica: all.replica.clone(),
        links,
        leadership: all.leadership.clone(),
        halt: halt.clone(),
    };
    spawn(search.run());
    spawn(async move { keep_from_straying(&settings, &profile, &halt, || surroundings.recognise()).await });
}

fn start_discovery(node: &Node, client: &Client, giving_way: Arc<GivingWay>) {
    let (all, settings) = (&node.0, node.0.settings.clone());
    let Some(size) = settings.discovery.as_ref().map(|discovery| discovery.size) else {
        return start_addresses(all);
    };
    spawn(node.staffing(size, client.clone()).run());
    let tracker = Tracker {
        profile: all.profile.clone(),
        replica: all.replica.clone(),
        links: all.links.clone(),
        leadership: all.leadership.clone(),
        surroundings: all.surroundings.clone(),
        giving_way,
        halt: all.halt.clone(),
    };
    spawn(async move {
        let Some(discovery) = &settings.discovery else { return };
        let Tracker { profile, replica, leadership, surroundings, halt, .. } = &tracker;
        let (record, identity) = (discovery.record.as_ref(), &profile.identity);
        let recognition =
            keep_recognised(record, identity, settings.timing, replica, leadership, surroundings, halt);
        tokio::join!(tracker.run(&settings, discovery), recognition);
    });
}

fn start_maintenance(all: &Handles, client: Client, log: Reader) {
    let Handles { settings, replica, raft, halt, .. } = all;
    let (comparison, folder) = (&all.answers.comparison, settings.places.member.path());
    let audit =
        |evidence| spawn(integrity::audit(comparison.clone(), client.clone(), folder.into(), evidence));
    let check = |interval, of_compaction| {
        spawn(integrity::check_regularly(
            comparison.clone(),
            raft.clone(),
            client.clone(),
            interval,
            of_compaction,
        ))
    };
    spawn(all.capacity.clone().watch(raft.clone(), all.links.clone(), client.clone()));
    spawn(integrity::digest_compactions(replica.clone(), halt.clone()));
    spawn(integrity::scrub(settings.clone(), replica.clone(), log, halt.clone()));
    audit(Evidence::Fingerprints);
    if let Some(interval) = settings.history_check_interval {
        check(interval, false);
    }
    match settings.compaction_check_interval {
        // The flags ask for etcd's alarm, in place of a repair.
        Some(interval) => check(interval, true),
        None => audit(Evidence::CompactionHashes { at_least_every: settings.scrub_interval }),
    };
    if let Some(policy) = settings.auto_compaction {
        let (me, leadership, has_source, lineage) =
            (raft.me.member, all.leadership.clone(), settings.has_source, replica.lineage.clone());
        // A cluster that was told to be a standby, and is not one yet, must change nothing.
        let is_in_charge = move || {
            leadership.borrow().leader == Some(me) && !(has_source && lineage.borrow().is_on_its_own())
        };
        spawn(auto_compaction::run(policy, replica.clone(), client, is_in_charge));
    }
}
