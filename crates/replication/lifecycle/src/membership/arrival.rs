//! What a member with data does to take part: get a seat, and say where its clients can find it.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::{StreamExt, stream::FuturesUnordered};
use quorate_consensus::{Client, LeadershipWatch, Links, Raft};
use quorate_disk::{Fault, unless_full};
use quorate_folder::{Identity, advertised};
use quorate_machine::{Found, Level, Member, MemberId, Operation, Publish};
use quorate_protocol::{Body, Mismatch};
use quorate_replica::{Halt, Replica};
use quorate_runtime::{blocking, random_id};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use crate::{
    bootstrap::of_another_cluster,
    error::Error,
    giving_way::GivingWay,
    profile::Profile,
    settings::{Settings, to_strings},
    survey::greet_all,
};

pub(crate) struct Arrival {
    pub(crate) settings: Arc<Settings>,
    pub(crate) profile: Arc<Profile>,
    pub(crate) replica: Replica,
    pub(crate) raft: Raft,
    pub(crate) links: Arc<Links>,
    pub(crate) leadership: LeadershipWatch,
    pub(crate) client: Client,
    pub(crate) giving_way: Arc<GivingWay>,
    pub(crate) halt: Halt,
}

impl Arrival {
    /// Sets `ready` once this member's cluster is `recognised`, and the member has a seat, is listed truly, and has
    /// caught up. Then keeps its identity current.
    pub(crate) async fn run(self, recognised: impl Future<Output = ()>, ready: watch::Sender<bool>) {
        let timing = self.settings.timing;
        let become_ready = async {
            recognised.await;
            let mut leadership = self.leadership.clone();
            tokio::select! {
                _ = leadership.wait_for(|now| now.leader.is_some()) => {}
                () = self.halt_if_outnumbered(), if self.settings.discovery.is_none() => return,
            }
            while !self.announce().await {
                sleep(timing.retry_interval() / 5).await;
            }
            let mut saved = self.profile.identity.clone();
            loop {
                match self.update_identity(&saved).await {
                    Ok(updated) => saved = updated.unwrap_or(saved),
                    Err(fault) => return self.halt.report(fault),
                }
                ready.send_if_modified(|ready| !std::mem::replace(ready, true));
                self.profile.note_arrival();
                self.publish_key().await;
                sleep(timing.listening_time() / 4).await;
            }
        };
        tokio::join!(self.ask_for_seat(), become_ready);
    }

    /// Apart from [`Self::announce`], since the level may rise at any later time.
    async fn publish_key(&self) {
        let (members, me, key) =
            (self.replica.members(), self.raft.me.member, self.profile.disk_key.public());
        let is_due = self.replica.level() >= Level::TWO
            && members.public_key(me) != Some(key)
            && self.settings.discovery.is_none();
        if let Some(Member { id, name, client_urls, .. }) = members.get(me).filter(|_| is_due).cloned() {
            let publish =
                Publish { member: id, name, client_urls, public_key: key.into(), ..Publish::default() };
            if self
                .client
                .write(Operation::Publish(publish))
                .await
                .is_ok_and(|outcome| outcome.result.is_ok())
            {
                tracing::info!("published the key by which this member can now move to another address");
            }
        }
    }

    /// Returns what it saved, if anything.
    async fn update_identity(&self, saved: &Identity) -> Result<Option<Identity>, Fault> {
        let members = self.replica.members();
        if saved.has_served && saved.latest_members == members.list {
            return Ok(None);
        }
        let updated = Identity {
            birth: self.profile.birth(),
            has_served: true,
            latest_members: members.list.clone(),
            ..saved.clone()
        };
        let dir = self.settings.places.member.clone();
        let moved_to = self.profile.has_moved().then(|| self.settings.advertised_peer_urls());
        // In this order, so that the flags count as new until the move is on record.
        let save = move || {
            updated.save(&dir)?;
            moved_to.map_or(Ok(()), |urls| advertised::keep(&dir, &urls)).map(|()| updated)
        };
        blocking(move || unless_full(save())).await
    }

    fn others(&self) -> Vec<Member> {
        let applied = self.replica.members();
        let known =
            if applied.list.is_empty() { self.profile.identity.known_members() } else { &applied.list };
        known.iter().filter(|member| member.id != self.raft.me.member.0).cloned().collect()
    }

    fn is_seated(&self) -> bool {
        let status = self.raft.status();
        match self.replica.members().get(self.raft.me.member) {
            None => false,
            Some(me) if me.is_learner && !me.is_enlisted => {
                status.committed_configuration.seat(status.raft_id).is_some()
            }
            Some(_) => status.is_settled_voter(),
        }
    }

    /// It also asks while there is no leader. An old disk may believe that it has a seat which was given away, and a
    /// member that was removed while it was down learns so this way.
    async fn ask_for_seat(&self) {
        // The links bound this, since they fail the calls of a peer that does not answer.
        let (mut answers, me) = (FuturesUnordered::new(), self.raft.me);
        loop {
            let next_round = Instant::now() + 2 * self.settings.timing.retry_interval();
            let is_led = self.leadership.borrow().leader.is_some();
            if !(is_led && self.is_seated()) {
                // It asks those who have called too, since the list that it joined by may have been a removed member's.
                let mut asked: BTreeSet<MemberId> = self.links.members().into_iter().collect();
                asked.extend(self.others().iter().map(|member| MemberId(member.id)));
                asked.remove(&me.member);
                answers.extend(
                    asked.into_iter().map(|member| self.links.to(member).call(Body::WantSeat(me.raft_id.0))),
                );
            }
            while let Ok(Some(dismissal)) = timeout_at(next_round, answers.next()).await {
                if dismissal.is_some() {
                    return self.halt.report(Error::removed());
                }
            }
            sleep_until(next_round).await;
        }
    }

    /// Returns only after finding that most of its members' addresses answer for another cluster.
    async fn halt_if_outnumbered(&self) {
        let (settings, timing, identity, started) =
            (&self.settings, self.settings.timing, &self.profile.identity, Instant::now());
        loop {
            sleep((started.elapsed() / 2).clamp(timing.retry_interval(), timing.request_timeout())).await;
            let (ours, others) = (self.profile.hello(), self.others());
            let answers = greet_all(&settings.dialer, &ours, others.iter()).await;
            for theirs in answers.iter().flatten() {
                self.giving_way.heed(theirs);
            }
            // The others have only just been told of this restore, and may yet give way to it.
            if ours.founded_on.is_some()
                && !identity.has_served
                && started.elapsed() < timing.request_timeout()
            {
                continue;
            }
            let founded = answers.iter().flatten().filter(|theirs| theirs.founded);
            let mismatches: Vec<Mismatch> = founded.filter_map(|theirs| ours.mismatch(theirs)).collect();
            if 2 * mismatches.len() > others.len() + 1 {
                return self.halt.report(match mismatches[0] {
                    Mismatch::Cluster { .. } => of_another_cluster(settings, identity, "the members at its peers' addresses"),
                    Mismatch::Birth | Mismatch::InitialState => Error::new(format!(
                        "the other members have founded or forced a new cluster without this one, so the folder {:?} may hold \
                         the only copy of the old data: to keep that, stop them, move their folders aside and start this member \
                         with --force-new-cluster; to give it up, move this folder aside",
                        settings.places.member.path()
                    )),
                });
            }
        }
    }

    /// Logs the cluster's birth and this member's name and URLs, where that is needed. Returns whether it has arrived.
    async fn announce(&self) -> bool {
        let (settings, identity) = (&self.settings, &self.profile.identity);
        let Ok(state) = self.client.linearize().await else { return false };
        if state.members.birth == 0 && identity.is_founder() {
            let found = Found { birth: random_id(), members: identity.members.clone() };
            if self.client.write(Operation::Found(found)).await.is_err() {
                return false;
            }
        }
        let (name, client_urls) = (settings.name.clone(), to_strings(&settings.client_urls));
        let peer_urls = if settings.discovery.is_some() || self.profile.has_moved() {
            settings.advertised_peer_urls()
        } else {
            Vec::new()
        };
        let is_listed = state.members.get(identity.member).is_some_and(|me| {
            me.name == name
                && me.client_urls == client_urls
                && (peer_urls.is_empty() || me.peer_urls == peer_urls)
        });
        let publish = Operation::Publish(Publish {
            member: identity.member.0,
            name,
            client_urls,
            peer_urls,
            ..Publish::default()
        });
        (is_listed || self.client.write(publish).await.is_ok_and(|outcome| outcome.result.is_ok()))
            && self.is_seated()
    }
}
