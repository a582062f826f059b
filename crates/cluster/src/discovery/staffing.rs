//! Keeping the cluster at its size: the leader fills the places that fall free, and a member that stops passes its own on.

use std::{collections::BTreeMap, time::Duration};

use quorate_machine::{Enlistment, Level, Member, MemberChange, MemberId, Members, Operation};
use tokio::time::{Instant, sleep};
use tracing::info;

use super::Discovery;
use crate::{Client, Node, level::TooOld, node::Core, peer::wire::Hello, raft};

// How long a member must have been silent, in election timeouts.
/// To give its place to a replica of the same name.
const NAMESAKE_WAIT: u32 = 1;
/// To lose it, once the lookup no longer lists it.
const UNLISTED_WAIT: u32 = 2;
/// To be dropped, where it has yet to catch up.
const ENLISTED_WAIT: u32 = 5;
const LISTED_WAIT: u32 = 30;

pub(super) async fn keep_staffed(core: &Core, client: &Client, discovery: &Discovery) {
    let (mut heard, timeout) = (BTreeMap::<u64, Instant>::new(), core.settings.election_timeout);
    loop {
        sleep(2 * core.settings.retry_interval()).await;
        let (metrics, members) = (raft::metrics(&core.raft), core.replica.published().state.members.clone());
        let seekers = seekers(core);
        heard.retain(|id, _| metrics.state.is_leader() && members.get(MemberId(*id)).is_some());
        if !metrics.state.is_leader() {
            continue;
        }
        for member in &members.list {
            let mut seats = metrics.membership_config.nodes().filter(|(_, seat)| seat.member_id == member.id);
            let is_there = seats.any(|(raft_id, _)| raft::is_live(&metrics, *raft_id, timeout))
                || seekers.iter().filter_map(|theirs| theirs.seeker.as_ref()).any(|seeker| seeker.is(member));
            if is_there || !heard.contains_key(&member.id) {
                heard.insert(member.id, Instant::now());
            }
        }
        let is_silent = |member: &Member, wait: u32| heard[&member.id].elapsed() > wait * timeout;
        let listed = core.surroundings.listed.lock().clone();
        if let Some(change) = next_change(&members, &seekers, listed.as_deref(), discovery.size, is_silent) {
            client.write(change).await.ok();
        }
    }
}

/// A greeting is good for one id. It is remembered for a while, in which its sender may serve and retire.
pub(crate) fn note_seeker(core: &Core, theirs: Hello, is_certified: bool) {
    if !is_certified && !core.surroundings.lists(&theirs) {
        return core.surroundings.is_outdated.notify_one();
    }
    let members = core.replica.published().state.members.clone();
    if let Some(seeker) = theirs.seeker.and_then(|seeker| seeker.without_removed_ids(&members)) {
        core.surroundings.seekers.note(Hello { seeker: Some(seeker), ..theirs });
    }
}

/// Those whose release lets them have a place.
fn seekers(core: &Core) -> Vec<Hello> {
    let mut seekers = core.seekers_of_any_release();
    seekers.retain(|theirs| TooOld::check(theirs.highest_level(), core.level()).is_ok());
    seekers
}

impl Core {
    fn seekers_of_any_release(&self) -> Vec<Hello> {
        self.surroundings.seekers.within(2 * self.settings.election_timeout)
    }

    /// The name and the highest level of each seeker that is not listed.
    pub(crate) fn spares(&self) -> Vec<(String, Level)> {
        let members = self.replica.published().state.members.clone();
        let describe = |theirs: Hello| {
            let seeker =
                theirs.seeker.as_ref().filter(|it| !members.list.iter().any(|member| it.is(member)))?;
            Some((seeker.name.clone(), theirs.highest_level()))
        };
        self.seekers_of_any_release().into_iter().filter_map(describe).collect()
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
        (!members.has_had(seeker.id)).then(|| Member {
            id: seeker.id,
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

impl Node {
    /// Passes this member's place to a spare, if there is one. Returns once that votes, or there is no hope of it.
    ///
    /// A rollout stops the next replica as soon as a new one is ready, which is sooner than a silent one is replaced.
    pub async fn retire(&self) {
        let (core, client) = (&self.core, self.client());
        // A founding that is yet to be recognised must enlist nobody.
        let may_enlist = *core.surroundings.is_recognised.borrow();
        let Some(discovery) = core.settings.discovery.as_ref().filter(|_| may_enlist) else { return };
        let (me, mut hoped_at) = (self.member_id(), None);
        while !core.halt.is_reported() {
            let (members, seekers) = (self.state().members, seekers(core));
            let is_named = |recruit: &Member| members.list.iter().any(|member| member.name == recruit.name);
            let spare = recruits(&members, &seekers).find(|recruit| !is_named(recruit));
            let has_hope = match (members.get(me), members.successor_of(me.0), spare) {
                _ if core.leadership.borrow().leader.is_none() => false,
                // Until Raft has let go of its seat.
                (None, ..) => true,
                (_, Some(successor), _) => !self.reachable([successor].into_iter()).await.is_empty(),
                (Some(old), None, Some(spare)) if !old.is_learner => {
                    client.write(enlist(spare, Some(old), discovery.size)).await.ok();
                    true
                }
                _ => false,
            };
            hoped_at = if has_hope { Some(Instant::now()) } else { hoped_at };
            let patience: Duration = 3 * core.settings.election_timeout;
            if hoped_at.is_none_or(|at| at.elapsed() > patience) {
                return;
            }
            sleep(core.settings.retry_interval()).await;
        }
    }
}
