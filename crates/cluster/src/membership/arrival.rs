//! What a member with data does to take part: get a seat, and say where its clients can find it.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::{StreamExt, stream::FuturesUnordered};
use quorate_disk::{Fault, unless_full};
use quorate_machine::{Found, Member, MemberId, Operation, Publish};
use quorate_runtime::{blocking, random_id};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{census::greet_all, founding::of_another_cluster, yield_to_recovered, yield_to_restored};
use crate::{
    Client, Error,
    discovery::await_recognition,
    identity::Identity,
    node::Core,
    peer::{Mismatch, wire::Body},
    raft,
    settings::to_strings,
};

/// Sets `ready` once this member has a seat, is listed truly, and has caught up. Then keeps its identity current.
pub(crate) async fn arrive(core: Arc<Core>, client: Client, ready: watch::Sender<bool>) {
    let become_ready = async {
        await_recognition(&core).await;
        let mut leadership = core.leadership.clone();
        tokio::select! {
            _ = leadership.wait_for(|now| now.leader.is_some()) => {}
            () = halt_among_strangers(&core), if core.settings.discovery.is_none() => return,
        }
        while !announce(&core, &client).await {
            sleep(core.settings.retry_interval() / 5).await;
        }
        let mut saved = core.identity.clone();
        loop {
            match update_identity(&core, &saved).await {
                Ok(updated) => saved = updated.unwrap_or(saved),
                Err(fault) => return core.halt.report(fault),
            }
            core.admission.note_caught_up();
            ready.send_if_modified(|ready| !std::mem::replace(ready, true));
            sleep(core.settings.listening_time() / 4).await;
        }
    };
    tokio::join!(ask_for_seat(&core), become_ready);
}

/// Returns what it saved, if anything.
async fn update_identity(core: &Core, saved: &Identity) -> Result<Option<Identity>, Fault> {
    let members = core.replica.published().state.members.clone();
    if saved.has_served && saved.latest_members == members.list {
        return Ok(None);
    }
    let updated = Identity {
        birth: core.birth(),
        has_served: true,
        latest_members: members.list.clone(),
        ..saved.clone()
    };
    let settings = core.settings.clone();
    blocking(move || unless_full(updated.save(&settings).map(|()| updated))).await
}

fn others(core: &Core) -> Vec<Member> {
    let applied = core.replica.published().state.members.clone();
    let known = if applied.list.is_empty() { core.identity.known_members() } else { &applied.list };
    known.iter().filter(|member| member.id != core.identity.member_id).cloned().collect()
}

fn is_seated(core: &Core) -> bool {
    let seats = raft::metrics(&core.raft).committed_membership_config;
    let (raft_id, members) = (core.identity.raft_id, core.replica.published().state.members.clone());
    match members.get(core.identity.member()) {
        None => false,
        Some(me) if me.is_learner && !me.is_enlisted => seats.membership().get_node(&raft_id).is_some(),
        Some(_) => core.votes(),
    }
}

/// Also while there is no leader: an old disk may believe that it has a seat which was given away, and a
/// member that was removed while it was down learns so this way.
async fn ask_for_seat(core: &Core) {
    // Bounded by the links, which fail the calls of a peer that does not answer.
    let mut answers = FuturesUnordered::new();
    loop {
        let next_round = Instant::now() + 2 * core.settings.retry_interval();
        let led = core.leadership.borrow().leader.is_some();
        if !(led && is_seated(core)) {
            // Those who have called too: the list that it joined by may have been a removed member's.
            let mut asked: BTreeSet<MemberId> = core.links.members().into_iter().collect();
            asked.extend(others(core).iter().map(|member| MemberId(member.id)));
            asked.remove(&core.identity.member());
            answers.extend(
                asked
                    .into_iter()
                    .map(|member| core.links.to(member).call(Body::WantSeat(core.identity.raft_id))),
            );
        }
        while let Ok(Some(dismissal)) = timeout_at(next_round, answers.next()).await {
            if dismissal.is_some() {
                return core.halt.report(Error::removed());
            }
        }
        sleep_until(next_round).await;
    }
}

/// Returns only after finding that most of this folder's members' addresses answer for another cluster.
async fn halt_among_strangers(core: &Core) {
    let started = Instant::now();
    loop {
        sleep((started.elapsed() / 2).clamp(core.settings.retry_interval(), core.settings.request_timeout()))
            .await;
        let (ours, others) = (core.hello(), others(core));
        let answers = greet_all(&core.settings, &ours, others.iter()).await;
        for theirs in answers.iter().flatten() {
            yield_to_recovered(core, theirs);
            yield_to_restored(core, theirs);
        }
        // They have only just been told of this restore, and may give way.
        if ours.restored_from != 0
            && !core.identity.has_served
            && started.elapsed() < core.settings.request_timeout()
        {
            continue;
        }
        let strangers: Vec<Mismatch> = answers
            .iter()
            .flatten()
            .filter(|theirs| theirs.founded)
            .filter_map(|theirs| ours.mismatch(theirs))
            .collect();
        if 2 * strangers.len() > others.len() + 1 {
            return core.halt.report(match strangers[0] {
                Mismatch::Cluster { .. } => of_another_cluster(&core.settings, &core.identity, "the members at its peers' addresses"),
                Mismatch::Birth | Mismatch::Seed => Error::new(format!(
                    "the other members have founded or forced a new cluster without this one, so the folder {:?} may hold \
                     the only copy of the old data: to keep that, stop them, empty their folders and start this member \
                     with --force-new-cluster; to give it up, move this folder aside",
                    core.settings.data_dir.path()
                )),
            });
        }
    }
}

/// Returns whether there is nothing left to do.
async fn announce(core: &Core, client: &Client) -> bool {
    let Ok(state) = client.linearize().await else { return false };
    if state.members.birth == 0 && core.identity.is_founder() {
        let found = Found { birth: random_id(), members: core.identity.members.clone() };
        if client.write(Operation::Found(found)).await.is_err() {
            return false;
        }
    }
    let (name, client_urls) = (core.settings.name.clone(), to_strings(&core.settings.client_urls));
    let peer_urls =
        if core.settings.discovery.is_some() { to_strings(&core.settings.peer_urls) } else { Vec::new() };
    let listed = state.members.get(core.identity.member()).is_some_and(|me| {
        me.name == name
            && me.client_urls == client_urls
            && (peer_urls.is_empty() || me.peer_urls == peer_urls)
    });
    let publish =
        Operation::Publish(Publish { member: core.identity.member_id, name, client_urls, peer_urls });
    (listed || client.write(publish).await.is_ok_and(|outcome| outcome.result.is_ok())) && is_seated(core)
}
