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
    leadership,
    node::Core,
    raft::{self, Membership, Metrics, Seat},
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

pub(super) fn is_caught_up(core: &Core, metrics: &Metrics, raft_id: u64, seat: &Seat) -> bool {
    let matching = metrics.replication.as_ref().and_then(|all| *all.get(&raft_id)?);
    core.links.is_connected(seat.member())
        && raft::is_live(metrics, raft_id, core.settings.election_timeout)
        && matching.map(|id| id.index + CAUGHT_UP_ENTRIES) >= metrics.last_log_index
}

pub(crate) async fn manage_seats(core: Arc<Core>) {
    loop {
        let mut applicants = std::mem::take(&mut *core.applicants.raft_ids.lock());
        let (metrics, published) = (raft::metrics(&core.raft), core.replica.published());
        let seats = metrics.membership_config.membership();
        let members = &published.state.members;
        // Having applied an entry of its own term, a leader knows the whole list.
        let in_charge = metrics.state.is_leader()
            && published.applied.is_some_and(|applied| applied.term == metrics.current_term)
            && members.birth != 0;
        let is_ready = |raft_id: u64, seat: &Seat| is_caught_up(&core, &metrics, raft_id, seat);
        let is_live = |raft_id: u64| raft::is_live(&metrics, raft_id, core.settings.election_timeout);
        let answers = |raft_id: u64| raft::has_answered(&metrics, raft_id, core.settings.election_timeout);
        applicants.retain(|member, raft_id| !has_a_running_rival(seats, *member, *raft_id, answers));
        let change = || {
            impostors_seat(seats, answers)
                .or_else(|| next_change(seats, members, &applicants, is_ready, is_live))
        };
        let change = in_charge.then(change).flatten();
        // Finishing an earlier leader's change can take away its own vote. It must then make no other.
        let is_leaving = match &change {
            Some(ChangeMembers::RemoveVoters(leaving)) if leaving.contains(&metrics.id) => true,
            Some(_) => seats.voter_ids().all(|voter| voter != metrics.id),
            None => false,
        };
        if is_leaving {
            // The others would otherwise wait out an election timeout.
            let handover = leadership::hand_over(&core, |member| members.get(member).is_some());
            timeout(core.settings.request_timeout(), handover).await.ok();
        } else if let Some(change) = change {
            info!(?change, "changing Raft's membership");
            let changed =
                timeout(core.settings.request_timeout(), core.raft.change_membership(change, false)).await;
            if matches!(changed, Ok(Ok(_))) {
                continue;
            }
        }
        let settled = seats.get_joint_config().len() == 1
            && seats.learner_ids().next().is_none()
            && seats.nodes().all(|(_, seat)| members.get(seat.member()).is_some());
        let pause = if settled { core.settings.election_timeout } else { core.settings.retry_interval() / 2 };
        tokio::select! {
            () = core.applicants.arrived.notified() => {}
            () = core.replica.members_changed.notified() => {}
            () = sleep(pause) => {}
        }
    }
}

/// Whether another disk answers for this member. Then `raft_id` is no successor, but a process that has been started
/// with a live member's flags. Its seat could never be filled, and the log would be kept for it.
fn has_a_running_rival(
    seats: &Membership,
    member: MemberId,
    raft_id: u64,
    answers: impl Fn(u64) -> bool,
) -> bool {
    seats.nodes().any(|(other, seat)| seat.member() == member && *other != raft_id && answers(*other))
}

/// Removes one that was given while the member itself was silent.
fn impostors_seat(seats: &Membership, answers: impl Fn(u64) -> bool) -> Option<ChangeMembers<u64, Seat>> {
    let is_impostor = |raft_id: &u64| {
        let member = seats.get_node(raft_id).map(Seat::member);
        !answers(*raft_id)
            && member.is_some_and(|member| has_a_running_rival(seats, member, *raft_id, &answers))
    };
    let found = seats.learner_ids().find(is_impostor).filter(|_| seats.get_joint_config().len() == 1)?;
    Some(ChangeMembers::RemoveNodes([found].into()))
}

fn next_change(
    seats: &Membership,
    members: &Members,
    applicants: &BTreeMap<MemberId, u64>,
    is_caught_up: impl Fn(u64, &Seat) -> bool,
    is_live: impl Fn(u64) -> bool,
) -> Option<ChangeMembers<u64, Seat>> {
    let voters = match &seats.get_joint_config()[..] {
        [voters] => voters,
        // An earlier leader left a change half done.
        [.., wanted] => return Some(ChangeMembers::ReplaceAllVoters(wanted.clone())),
        [] => return None,
    };
    let learners = || seats.nodes().filter(|(raft_id, _)| !voters.contains(raft_id));
    let is_obsolete = |(raft_id, seat): &(&u64, &Seat)| {
        members.get(seat.member()).is_none()
            || applicants.get(&seat.member()).is_some_and(|new| new != *raft_id)
    };
    if let Some((raft_id, _)) = learners().find(is_obsolete) {
        return Some(ChangeMembers::RemoveNodes([*raft_id].into()));
    }
    let unseated = applicants.iter().filter(|(_, raft_id)| seats.get_node(raft_id).is_none());
    if let Some((member, raft_id)) =
        unseated.filter_map(|(id, raft_id)| Some((members.get(*id)?, *raft_id))).next()
    {
        return Some(ChangeMembers::AddNodes([(raft_id, Seat::of(member))].into()));
    }
    let voters_where = |holds: &dyn Fn(&Seat) -> bool| -> BTreeSet<u64> {
        voters.iter().copied().filter(|voter| seats.get_node(voter).is_some_and(holds)).collect()
    };
    let should_vote = |seat: &Seat| members.get(seat.member()).is_some_and(|member| !member.is_learner);
    if let Some((raft_id, seat)) =
        learners().find(|(raft_id, seat)| should_vote(seat) && is_caught_up(**raft_id, seat))
    {
        let mut wanted = voters_where(&|other| other.member_id != seat.member_id);
        wanted.insert(*raft_id);
        return Some(ChangeMembers::ReplaceAllVoters(wanted));
    }
    // A change takes effect before it commits, and none can follow one that cannot commit. So a voter keeps
    // its seat until most of those who remain are there.
    let leaving = voters_where(&|seat| members.get(seat.member()).is_none());
    let live = voters.difference(&leaving).filter(|raft_id| is_live(**raft_id)).count();
    (!leaving.is_empty() && live > (voters.len() - leaving.len()) / 2)
        .then_some(ChangeMembers::RemoveVoters(leaving))
}

#[cfg(test)]
mod tests {
    use quorate_machine::Member;

    use super::*;

    #[test]
    fn a_removed_voter_keeps_its_seat_until_a_lost_disk_has_been_replaced() {
        let member = |id| Member { id, ..Member::default() };
        // Member 3 votes from its lost disk 30, and is catching up on disk 31. Member 2 has been removed.
        let members = Members { list: vec![member(1), member(3)], ..Members::default() };
        let next = |voters: &[u64], learners: &[u64], caught_up: bool| {
            let seats: BTreeMap<u64, Seat> = voters
                .iter()
                .chain(learners)
                .map(|raft_id| (*raft_id, Seat::of(&member(raft_id / 10))))
                .collect();
            let seats = Membership::new(vec![voters.iter().copied().collect()], seats).unwrap();
            next_change(&seats, &members, &BTreeMap::new(), |_, _| caught_up, |raft_id| raft_id != 30)
        };
        assert_eq!(next(&[10, 20, 30], &[31], false), None);
        assert_eq!(
            next(&[10, 20, 30], &[31], true),
            Some(ChangeMembers::ReplaceAllVoters([10, 20, 31].into()))
        );
        assert_eq!(next(&[10, 20, 31], &[], true), Some(ChangeMembers::RemoveVoters([20].into())));
    }
}
