//! Keeping the cluster at its size: the leader fills the places that fall free, and a member that stops passes its own on.

use std::{collections::BTreeMap, sync::Arc};

use quorate_consensus::{Client, LeadershipWatch, Links, Raft, Timing};
use quorate_machine::{Enlistment, Member, MemberChange, MemberId, Members, Operation};
use quorate_protocol::{Body, Hello};
use quorate_replica::{Halt, Replica};
use tokio::time::{Instant, sleep, timeout};
use tracing::info;

use super::surroundings::Surroundings;

// How long a member must have been silent, in election timeouts.
/// Before it gives its place to a replica of the same name.
const NAMESAKE_WAIT: u32 = 1;
/// Before it loses its place, once the lookup no longer lists it.
const UNLISTED_WAIT: u32 = 2;
/// Before it is dropped, where it has yet to catch up.
const ENLISTED_WAIT: u32 = 5;
/// Before it loses its place, though the lookup still lists it.
const LISTED_WAIT: u32 = 30;

pub(crate) struct Staffing {
    pub(crate) size: usize,
    pub(crate) timing: Timing,
    pub(crate) replica: Replica,
    pub(crate) raft: Raft,
    pub(crate) client: Client,
    pub(crate) surroundings: Arc<Surroundings>,
}

impl Staffing {
    pub(crate) async fn run(self) {
        // A founding that is yet to be recognised must enlist nobody, so that it can still be given up.
        self.surroundings.recognised().await;
        let (mut heard, unit) = (BTreeMap::<u64, Instant>::new(), self.timing.election_timeout);
        loop {
            sleep(2 * self.timing.retry_interval()).await;
            let (status, members, seekers) =
                (self.raft.status(), self.replica.members(), self.surroundings.seekers());
            heard.retain(|id, _| status.is_leader && members.get(MemberId(*id)).is_some());
            if !status.is_leader {
                continue;
            }
            for member in &members.list {
                let is_there =
                    status.configuration.disks_of(MemberId(member.id)).any(|disk| status.is_live(disk, unit))
                        || seekers
                            .iter()
                            .filter_map(|theirs| theirs.seeker.as_ref())
                            .any(|seeker| seeker.is(member));
                if is_there || !heard.contains_key(&member.id) {
                    heard.insert(member.id, Instant::now());
                }
            }
            let is_silent = |member: &Member, wait: u32| heard[&member.id].elapsed() > wait * unit;
            let listed = self.surroundings.listed_urls();
            if let Some(change) = next_change(&members, &seekers, listed.as_deref(), self.size, is_silent) {
                self.client.write(change).await.ok();
            }
        }
    }

    /// Passes this member's place to a spare, if there is one. Returns once that votes, or there is no hope of it.
    ///
    /// A rollout stops the next replica as soon as a new one is ready, which is sooner than a silent one is replaced.
    pub(crate) async fn retire(&self, links: &Links, leadership: &LeadershipWatch, halt: &Halt) {
        let (me, may_enlist, mut hoped_at) =
            (self.raft.me.member, *self.surroundings.is_recognised.borrow(), None);
        while may_enlist && !halt.is_reported() {
            let (members, seekers) = (self.replica.members(), self.surroundings.seekers());
            let is_named = |recruit: &Member| members.list.iter().any(|member| member.name == recruit.name);
            let spare = recruits(&members, &seekers).find(|recruit| !is_named(recruit));
            let has_hope = match (members.get(me), members.successor_of(me.0), spare) {
                _ if leadership.borrow().leader.is_none() => false,
                // It has been replaced in the list, and stays until Raft has let go of its seat.
                (None, ..) => true,
                (_, Some(successor), _) => {
                    let ping = links.to(MemberId(successor.id)).call(Body::Ping(()));
                    matches!(timeout(self.timing.election_timeout, ping).await, Ok(Some(_)))
                }
                (Some(old), None, Some(spare)) if !old.is_learner => {
                    self.client.write(enlist(spare, Some(old), self.size)).await.ok();
                    true
                }
                _ => false,
            };
            hoped_at = if has_hope { Some(Instant::now()) } else { hoped_at };
            if hoped_at.is_none_or(|at| at.elapsed() > 3 * self.timing.election_timeout) {
                return;
            }
            sleep(self.timing.retry_interval()).await;
        }
    }
}

fn next_change(
    members: &Members,
    seekers: &[Hello],
    listed: Option<&[String]>,
    size: usize,
    is_silent: impl Fn(&Member, u32) -> bool,
) -> Option<Operation> {
    let remove = |member: &Member| {
        info!(name = member.name, "removing a member that has vanished");
        Some(Operation::RemoveMember(MemberChange { id: member.id, strict: false }))
    };
    if let Some(member) =
        members.list.iter().find(|member| member.is_enlisted && is_silent(member, ENLISTED_WAIT))
    {
        return remove(member);
    }
    let vanished = members.staff().filter(|member| !member.is_enlisted).find(|member| {
        let is_unlisted =
            listed.is_some_and(|listed| !member.peer_urls.iter().any(|url| listed.contains(url)));
        is_silent(member, if is_unlisted { UNLISTED_WAIT } else { LISTED_WAIT })
    });
    let staff = members.staff().count();
    if let Some(member) = vanished.filter(|_| staff > size) {
        return remove(member);
    }
    let mut spare = None;
    for recruit in recruits(members, seekers) {
        match members.staff().find(|member| member.name == recruit.name) {
            Some(old) if !is_silent(old, NAMESAKE_WAIT) => {}
            Some(old) if old.is_enlisted => return remove(old),
            Some(old) => return Some(enlist(recruit, Some(old), size)),
            None if members.list.iter().any(|member| member.name == recruit.name) => {}
            None => spare = spare.or(Some(recruit)),
        }
    }
    spare
        .filter(|_| staff < size || vanished.is_some())
        .map(|recruit| enlist(recruit, vanished.filter(|_| staff >= size), size))
}

/// The records for those seekers that have none.
fn recruits<'a>(members: &'a Members, seekers: &'a [Hello]) -> impl Iterator<Item = Member> + 'a {
    seekers.iter().filter_map(|theirs| {
        let seeker =
            theirs.seeker.as_ref().filter(|seeker| !members.list.iter().any(|member| seeker.is(member)))?;
        (!members.has_had(seeker.id.0)).then(|| Member {
            id: seeker.id.0,
            name: seeker.name.clone(),
            peer_urls: theirs.peer_urls.clone(),
            ..Member::default()
        })
    })
}

fn enlist(recruit: Member, old: Option<&Member>, size: usize) -> Operation {
    info!(name = recruit.name, replaces = old.map(|old| &old.name), "enlisting a replica");
    let member = Member { replaces: old.map_or(0, |old| old.id), ..recruit };
    Operation::Enlist(Enlistment { member, size: size as u64 })
}

#[cfg(test)]
mod tests {
    use quorate_protocol::Seeker;

    use super::*;
    use crate::samples::{member, urls};

    const NEW_ID: u64 = 1 << 32;

    fn seeker(name: &str) -> Hello {
        let seeker = Seeker { id: MemberId(NEW_ID), name: name.into(), ..Seeker::default() };
        Hello { seeker: Some(seeker), peer_urls: urls(4), ..Hello::default() }
    }

    /// Whom the seeker replaces in a cluster of three, once m3 has been silent for so many election timeouts.
    fn replaced(seeker: Hello, silence: u32, is_listed: bool) -> Option<u64> {
        let members = Members { list: [1, 2, 3].map(member).into(), ..Members::default() };
        let listed = [urls(1), urls(2), urls(4), if is_listed { urls(3) } else { Vec::new() }].concat();
        let is_silent = |member: &Member, wait| member.id == 3 && silence > wait;
        let Operation::Enlist(enlistment) = next_change(&members, &[seeker], Some(&listed), 3, is_silent)?
        else {
            panic!("only an enlistment is due");
        };
        assert_eq!(enlistment.member.id, NEW_ID);
        Some(enlistment.member.replaces)
    }

    #[test]
    fn a_silent_member_is_replaced_the_sooner_the_surer_it_is_gone() {
        // A replica of its name comes back empty.
        assert_eq!([1, 2].map(|silence| replaced(seeker("m3"), silence, true)), [None, Some(3)]);
        // Another is spare, and the lookup has dropped m3.
        assert_eq!([2, 3].map(|silence| replaced(seeker("m4"), silence, false)), [None, Some(3)]);
        // The lookup still lists m3, which may only be restarting.
        assert_eq!([30, 31].map(|silence| replaced(seeker("m4"), silence, true)), [None, Some(3)]);
    }
}
