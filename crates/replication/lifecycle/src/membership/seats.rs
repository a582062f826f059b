//! The leader's part: making Raft's configuration follow the list of members, one safe change at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use quorate_consensus::{Elections, Links, Raft, RaftStatus, SeatChange, Timing};
use quorate_machine::{MemberId, Members};
use quorate_protocol::{Configuration, RaftId, Seat};
use quorate_replica::Replica;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tracing::info;

/// A learner this many entries from the end of the log will not hold up a majority for long.
const CAUGHT_UP_ENTRIES: u64 = 64;

/// The Raft id under which each member last asked for a seat.
#[derive(Default)]
pub(crate) struct Applicants {
    raft_ids: Mutex<BTreeMap<MemberId, RaftId>>,
    arrived: Notify,
}

impl Applicants {
    pub(crate) fn add(&self, member: MemberId, raft_id: RaftId) {
        self.raft_ids.lock().insert(member, raft_id);
        self.arrived.notify_one();
    }
}

/// What a leader knows of the disks that have seats.
#[derive(Clone)]
pub(crate) struct Seats {
    pub(crate) raft: Raft,
    pub(crate) links: Arc<Links>,
    pub(crate) timing: Timing,
}

impl Seats {
    /// Whether `member` is connected and has nearly all of the log. Only a leader knows.
    pub(crate) fn is_in_sync(&self, member: MemberId) -> bool {
        let status = self.raft.status();
        status.configuration.disks_of(member).any(|raft_id| self.is_caught_up(&status, raft_id))
    }

    fn is_caught_up(&self, status: &RaftStatus, raft_id: RaftId) -> bool {
        let matching = status.followers.get(&raft_id).and_then(|follower| follower.matching);
        status.configuration.seat(raft_id).is_some_and(|seat| self.links.is_connected(seat.member))
            && status.is_live(raft_id, self.timing.election_timeout)
            && matching.map(|at| at.index.0 + CAUGHT_UP_ENTRIES) >= status.last_index.map(|last| last.0)
    }

    pub(crate) async fn manage(self, applicants: Arc<Applicants>, replica: Replica, elections: Elections) {
        let timing = self.timing;
        loop {
            let mut asking = std::mem::take(&mut *applicants.raft_ids.lock());
            let (status, published) = (self.raft.status(), replica.published());
            let (seats, members) = (&status.configuration, &published.state.members);
            let is_caught_up = |raft_id| self.is_caught_up(&status, raft_id);
            let is_live = |raft_id| status.is_live(raft_id, timing.election_timeout);
            let answers = |raft_id| status.has_answered(raft_id, timing.election_timeout);
            asking.retain(|member, raft_id| !another_disk_answers(seats, *member, *raft_id, answers));
            let change = || {
                impostors_seat(seats, answers)
                    .or_else(|| next_change(seats, members, &asking, is_caught_up, is_live))
            };
            let change = (status.is_leader && published.is_current_in(status.term)).then(change).flatten();
            let is_leaving = match &change {
                Some(SeatChange::RemoveVoters(leaving)) if leaving.contains(&status.raft_id) => true,
                // Finishing an earlier leader's change can take away this one's vote. It must then make no other.
                Some(_) => !seats.is_voter(status.raft_id),
                None => false,
            };
            if is_leaving {
                // The others would otherwise wait out an election timeout.
                let transfer = elections.transfer_leadership(|member| members.get(member).is_some());
                timeout(timing.request_timeout(), transfer).await.ok();
            } else if let Some(change) = change {
                info!(%change, "changing Raft's configuration");
                if timeout(timing.request_timeout(), self.raft.change_seats(change)).await == Ok(true) {
                    continue;
                }
            }
            let is_settled = seats.is_uniform()
                && seats.learners().next().is_none()
                && seats.seats().all(|(_, seat)| members.get(seat.member).is_some());
            let pause = if is_settled { timing.election_timeout } else { timing.retry_interval() / 2 };
            tokio::select! {
                () = applicants.arrived.notified() => {}
                () = replica.members_changed.notified() => {}
                () = sleep(pause) => {}
            }
        }
    }
}

/// Whether another disk answers for this member. Then `raft_id` is no successor, but a process that has been started
/// with a live member's flags. Its seat could never be filled, and the log would be kept for it.
fn another_disk_answers(
    seats: &Configuration,
    member: MemberId,
    raft_id: RaftId,
    answers: impl Fn(RaftId) -> bool,
) -> bool {
    seats.disks_of(member).any(|other| other != raft_id && answers(other))
}

/// Takes back a seat that such a process was given while the member itself was silent.
fn impostors_seat(seats: &Configuration, answers: impl Fn(RaftId) -> bool) -> Option<SeatChange> {
    let is_impostor = |(raft_id, seat): &(RaftId, &Seat)| {
        !answers(*raft_id) && another_disk_answers(seats, seat.member, *raft_id, &answers)
    };
    let (found, _) = seats.learners().find(is_impostor).filter(|_| seats.is_uniform())?;
    Some(SeatChange::RemoveLearner(found))
}

fn next_change(
    seats: &Configuration,
    members: &Members,
    applicants: &BTreeMap<MemberId, RaftId>,
    is_caught_up: impl Fn(RaftId) -> bool,
    is_live: impl Fn(RaftId) -> bool,
) -> Option<SeatChange> {
    if !seats.is_uniform() {
        // An earlier leader left a change half done.
        return seats.voter_sets().pop().map(SeatChange::SetVoters);
    }
    let is_listed = |seat: &Seat| members.get(seat.member).is_some();
    let is_obsolete = |(raft_id, seat): &(RaftId, &Seat)| {
        !is_listed(seat) || applicants.get(&seat.member).is_some_and(|new| new != raft_id)
    };
    if let Some((raft_id, _)) = seats.learners().find(is_obsolete) {
        return Some(SeatChange::RemoveLearner(raft_id));
    }
    let mut unseated = applicants.iter().filter(|(_, raft_id)| seats.seat(**raft_id).is_none());
    if let Some((member, raft_id)) = unseated.find_map(|(id, raft_id)| Some((members.get(*id)?, *raft_id))) {
        return Some(SeatChange::AddLearner(raft_id, Seat::of(member)));
    }
    let voters_where = |holds: &dyn Fn(&Seat) -> bool| -> BTreeSet<RaftId> {
        seats.voters().filter(|(_, seat)| holds(seat)).map(|(raft_id, _)| raft_id).collect()
    };
    let should_vote = |seat: &Seat| members.get(seat.member).is_some_and(|member| !member.is_learner);
    if let Some((raft_id, seat)) =
        seats.learners().find(|(raft_id, seat)| should_vote(seat) && is_caught_up(*raft_id))
    {
        let mut wanted = voters_where(&|other| other.member != seat.member);
        wanted.insert(raft_id);
        return Some(SeatChange::SetVoters(wanted));
    }
    // A change takes effect before it commits, and none can follow one that cannot commit. So a voter keeps
    // its seat until most of those who remain are there.
    let (leaving, staying) = (voters_where(&|seat| !is_listed(seat)), voters_where(&is_listed));
    let live = staying.iter().filter(|raft_id| is_live(**raft_id)).count();
    (!leaving.is_empty() && live > staying.len() / 2).then_some(SeatChange::RemoveVoters(leaving))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::member;

    fn disks(raft_ids: &[u64]) -> BTreeSet<RaftId> {
        raft_ids.iter().copied().map(RaftId).collect()
    }

    /// Disks 30 and 31 are member 3's, and so on.
    fn seats(voters: &[u64], learners: &[u64]) -> Configuration {
        let all =
            voters.iter().chain(learners).map(|raft_id| (RaftId(*raft_id), Seat::of(&member(raft_id / 10))));
        Configuration::new(&[disks(voters)], all)
    }

    #[test]
    fn a_lost_disk_is_replaced_before_a_removed_voter_loses_its_seat() {
        // Member 3 votes from its lost disk 30, and asks for a seat for disk 31. Member 2 has been removed.
        let members = Members { list: vec![member(1), member(3)], ..Members::default() };
        let asking = [(MemberId(3), RaftId(31))].into();
        let next = |seats, caught_up| {
            next_change(&seats, &members, &asking, |_| caught_up, |disk| disk != RaftId(30))
        };
        assert_eq!(
            next(seats(&[10, 20, 30], &[]), false),
            Some(SeatChange::AddLearner(RaftId(31), Seat::of(&member(3))))
        );
        // While 31 catches up, only 10 and 20 make a majority.
        assert_eq!(next(seats(&[10, 20, 30], &[31]), false), None);
        assert_eq!(
            next(seats(&[10, 20, 30], &[31]), true),
            Some(SeatChange::SetVoters(disks(&[10, 20, 31])))
        );
        assert_eq!(next(seats(&[10, 20, 31], &[]), true), Some(SeatChange::RemoveVoters(disks(&[20]))));
    }

    #[test]
    fn a_second_disk_loses_its_seat_once_the_first_answers_again() {
        let seats = seats(&[10, 20, 30], &[31]);
        assert_eq!(impostors_seat(&seats, |disk| disk.0 < 30), None);
        assert_eq!(impostors_seat(&seats, |disk| disk.0 <= 30), Some(SeatChange::RemoveLearner(RaftId(31))));
    }
}
