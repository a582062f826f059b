//! The leader's part: making Raft's membership follow the list of members, one safe change at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use openraft::ChangeMembers;
use parking_lot::Mutex;
use quorate_machine::{MemberId, Members};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tracing::info;

use crate::{
    node::Core,
    raft::{self, Membership, Seat},
};

/// A learner this many entries from the end of the log will not hold up a majority for long.
const CAUGHT_UP_ENTRIES: u64 = 64;

/// The Raft id under which each member last asked for a seat.
#[derive(Default)]
pub(crate) struct Applicants {
    raft_ids: Mutex<BTreeMap<MemberId, u64>>,
    arrived: Notify,
}

impl Applicants {
    pub(crate) fn add(&self, member: MemberId, raft_id: u64) {
        self.raft_ids.lock().insert(member, raft_id);
        self.arrived.notify_one();
    }
}

pub(crate) async fn manage_seats(core: Arc<Core>) {
    loop {
        let applicants = std::mem::take(&mut *core.applicants.raft_ids.lock());
        let (metrics, published) = (raft::metrics(&core.raft), core.replica.published());
        let seats = metrics.membership_config.membership();
        let is_caught_up = |raft_id: u64, seat: &Seat| {
            let matching = metrics.replication.as_ref().and_then(|all| *all.get(&raft_id)?);
            core.links.is_connected(seat.member())
                && matching.map(|id| id.index + CAUGHT_UP_ENTRIES) >= metrics.last_log_index
        };
        // Having applied an entry of its own term, a leader knows the whole list.
        let in_charge = metrics.state.is_leader()
            && published.applied.is_some_and(|applied| applied.term == metrics.current_term)
            && published.state.members.birth != 0;
        if let Some(change) = in_charge
            .then(|| next_change(seats, &published.state.members, &applicants, is_caught_up))
            .flatten()
        {
            info!(?change, "changing Raft's membership");
            let changed =
                timeout(core.settings.request_timeout(), core.raft.change_membership(change, false)).await;
            if matches!(changed, Ok(Ok(_))) {
                continue;
            }
        }
        let has_learners = in_charge && seats.learner_ids().next().is_some();
        let pause =
            if has_learners { core.settings.retry_interval() / 2 } else { core.settings.election_timeout };
        tokio::select! {
            () = core.applicants.arrived.notified() => {}
            () = sleep(pause) => {}
        }
    }
}

fn next_change(
    seats: &Membership,
    members: &Members,
    applicants: &BTreeMap<MemberId, u64>,
    is_caught_up: impl Fn(u64, &Seat) -> bool,
) -> Option<ChangeMembers<u64, Seat>> {
    let voters = match &seats.get_joint_config()[..] {
        [voters] => voters,
        // An earlier leader left a change half done.
        [.., wanted] => return Some(ChangeMembers::ReplaceAllVoters(wanted.clone())),
        [] => return None,
    };
    let learners = || seats.nodes().filter(|(raft_id, _)| !voters.contains(raft_id));
    let is_replaced =
        |(raft_id, seat): &(&u64, &Seat)| applicants.get(&seat.member()).is_some_and(|new| new != *raft_id);
    if let Some((raft_id, _)) = learners().find(is_replaced) {
        return Some(ChangeMembers::RemoveNodes([*raft_id].into()));
    }
    let unseated = applicants.iter().filter(|(_, raft_id)| seats.get_node(raft_id).is_none());
    if let Some((member, raft_id)) =
        unseated.filter_map(|(id, raft_id)| Some((members.get(*id)?, *raft_id))).next()
    {
        return Some(ChangeMembers::AddNodes([(raft_id, Seat::of(member))].into()));
    }
    let should_vote = |seat: &Seat| members.get(seat.member()).is_some_and(|member| !member.is_learner);
    let (raft_id, seat) =
        learners().find(|(raft_id, seat)| should_vote(seat) && is_caught_up(**raft_id, seat))?;
    let is_anothers =
        |voter: &u64| seats.get_node(voter).is_some_and(|other| other.member_id != seat.member_id);
    let voters: BTreeSet<u64> = voters.iter().copied().filter(is_anothers).chain([*raft_id]).collect();
    Some(ChangeMembers::ReplaceAllVoters(voters))
}
