//! What a replica without data does: wait to be enlisted, or agree with others on a founding.
//!
//! Each seeker that finds only seekers *backs* the lowest in rank. One that has enough backers founds a cluster with
//! seats for them, under the ids that they showed. A seeker draws a new id when it turns to another, and takes only the
//! seat of its present one. So it sits in one founding at most, and one that its backers have left can elect nobody.

use std::{collections::BTreeSet, slice};

use prost::Message;
use quorate_machine::{Level, Machine, Member, MemberId, Members};
use quorate_planted::planted;
use quorate_runtime::random_id;
use tokio::time::{Instant, sleep};
use tracing::info;

use super::{Discovery, Route, survey::Survey};
use crate::{
    Error, Seed, Settings,
    identity::Identity,
    membership::COMPLAINT_INTERVAL,
    peer::{Host, pass::Passes, wire::Hello},
    settings::to_strings,
};

/// How many times one seeker can be enlisted, and dropped for not showing up.
const IDS_PER_SEEKER: u64 = 1 << 16;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Seeker {
    /// Random, and the same for as long as the process runs.
    #[prost(fixed64, tag = 1)]
    pub(crate) rank: u64,
    /// The first of the member ids that it answers to.
    #[prost(fixed64, tag = 2)]
    pub(super) id: u64,
    #[prost(string, tag = 3)]
    pub(super) name: String,
    /// The rank of the one that it would found a cluster with, or 0.
    #[prost(fixed64, tag = 4)]
    backs: u64,
    /// It would be a second cluster, whatever has become of the first.
    #[prost(bool, tag = 5)]
    has_seen_cluster: bool,
}

impl Seeker {
    pub(super) fn without_removed_ids(self, members: &Members) -> Option<Self> {
        let mut ids = (0..IDS_PER_SEEKER).map(|offset| self.id.wrapping_add(offset));
        Some(Self { id: ids.find(|id| !members.removed.contains(id))?, ..self })
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        (self.rank, self.id, &self.name) == (other.rank, other.id, &other.name)
    }

    pub(super) fn is(&self, member: &Member) -> bool {
        member.id.wrapping_sub(self.id) < IDS_PER_SEEKER
    }
}

impl Discovery {
    /// Waits for as long as it takes. A founder also gets the seed to make its disk from.
    pub(crate) async fn seek(
        &self,
        settings: &Settings,
        host: &Host,
        has_seen_cluster: bool,
    ) -> Result<(Identity, Option<Seed>), Error> {
        let mut me = Seeker {
            rank: random_id(),
            id: random_id(),
            name: settings.name.clone(),
            backs: 0,
            has_seen_cluster,
        };
        let (mut hearsay, mut backed, mut backers_before, mut is_spare) = (BTreeSet::new(), 0, None, false);
        let (started, mut next_complaint) = (Instant::now(), Instant::now() + COMPLAINT_INTERVAL);
        loop {
            let ours = host.seek_as(me.clone(), settings);
            let mut survey = self.survey(settings, &ours, std::mem::take(&mut hearsay)).await;
            let is_other =
                |theirs: &Hello| theirs.seeker.as_ref().is_none_or(|seeker| seeker.rank != me.rank);
            survey.answers.retain(|(_, theirs)| is_other(theirs));
            survey.answers.iter().try_for_each(|(_, theirs)| ours.check_own_release(theirs))?;
            let mut callers = host.callers.within(2 * settings.election_timeout);
            callers.retain(|theirs| theirs.flock == ours.flock && is_other(theirs));
            let all = || survey.answers.iter().map(|(_, theirs)| theirs).chain(&callers);

            let seats = all()
                .filter_map(|theirs| Some((theirs, theirs.members.iter().rfind(|member| me.is(member))?)));
            if let Some((theirs, listed)) = seats.max_by_key(|(theirs, _)| theirs.applied) {
                info!("taking a place in the cluster");
                return Ok((theirs.seat(listed, &Identity::default()), None));
            }
            // One that nobody vouches for is not believed. But if it speaks the truth, founding makes a second cluster.
            let mut claims = host.claims.within(2 * settings.election_timeout);
            claims.retain(|theirs| theirs.flock == ours.flock && theirs.seeker.is_none());
            me.has_seen_cluster |= all().chain(&claims).any(Hello::has_been_led);
            hearsay.extend(callers.iter().flat_map(|theirs| theirs.peer_urls.clone()));
            hearsay
                .extend(all().flat_map(|theirs| &theirs.members).flat_map(|member| member.peer_urls.clone()));
            is_spare = self.publish_serving(&survey, &host.passes, is_spare);

            let is_newcomer = |theirs: &Hello| theirs.seeker.as_ref().is_some_and(|it| !it.has_seen_cluster);
            let is_all_heard = survey.obstacles.is_empty() || planted!("found-despite-silence");
            let seems_free = is_all_heard && !me.has_seen_cluster && all().chain(&claims).all(is_newcomer);
            let bar = match &self.record {
                Some(record) if seems_free && survey.answers.len() + 1 >= self.size => {
                    record.obstacle(settings).await
                }
                _ => None,
            };
            let bar = host.objection().filter(|_| seems_free).or(bar);
            let is_free = seems_free && bar.is_none();
            let ranks = all().filter_map(|theirs| theirs.seeker.as_ref()).map(|seeker| seeker.rank);
            me.backs = if is_free { ranks.fold(me.rank, u64::min) } else { 0 };
            if me.backs != 0 && std::mem::replace(&mut backed, me.backs) != me.backs {
                me.id = random_id();
            }
            let founders = self.founders(&me, &survey, settings);
            // Twice, so that there was an instant at which all backed it. And late, so that members can call first.
            match founders {
                Some(founders)
                    if backers_before.as_ref() == Some(&founders)
                        && started.elapsed() > settings.listening_time() =>
                {
                    info!(members = founders.len(), "founding a new cluster");
                    let seed = empty_seed(me.id, founders);
                    return Ok((seed.founder(settings)?.0, Some(seed)));
                }
                founders => backers_before = founders,
            }

            let is_served = !self.serving.borrow().is_empty();
            if Instant::now() >= next_complaint && !is_served {
                match &bar {
                    Some(problem) => {
                        settings.waiting.report("not founding a cluster", slice::from_ref(problem))
                    }
                    None => self.complain(settings, &me, &survey, all().any(|theirs| !is_newcomer(theirs))),
                }
                next_complaint = Instant::now() + COMPLAINT_INTERVAL;
            }
            sleep(settings.election_timeout / if is_served || bar.is_some() { 2 } else { 10 }).await;
        }
    }

    /// For a restored replica: whether another has been restored from the same data, and founds in its place.
    pub(crate) async fn finds_an_earlier_restore(&self, settings: &Settings, host: &Host) -> bool {
        let (ours, started) = (host.hello_while_starting(), Instant::now());
        loop {
            let survey = self.survey(settings, &ours, BTreeSet::new()).await;
            // One that has founded is about to serve, since it needs no other's vote.
            let as_serving =
                |theirs: Hello| Hello { is_serving: theirs.founded || theirs.member_id != 0, ..theirs };
            if survey.answers.into_iter().any(|(_, theirs)| ours.comes_after(&as_serving(theirs))) {
                return true;
            }
            let patience = if survey.obstacles.is_empty() {
                settings.listening_time()
            } else {
                settings.request_timeout()
            };
            if started.elapsed() > patience {
                return false;
            }
            sleep(settings.election_timeout / 10).await;
        }
    }

    /// Returns whether it is a spare. One that the cluster needs must not look ready, or the next member is stopped.
    fn publish_serving(&self, survey: &Survey, passes: &Passes, was_spare: bool) -> bool {
        let serving = || survey.answers.iter().filter(|(_, theirs)| theirs.is_serving);
        let is_full =
            serving().map(|(_, theirs)| theirs.member_id).collect::<BTreeSet<_>>().len() >= self.size;
        if is_full && !was_spare {
            info!("the cluster has all its members, so this replica forwards its clients to them");
        }
        let route = |(url, theirs): &(String, Hello)| Route {
            peer_url: url.clone(),
            pass: (theirs.highest_level() > Level::ONE).then(|| passes.pass_for(MemberId(theirs.member_id))),
        };
        let routes: Vec<_> = serving().map(route).filter(|_| is_full || was_spare).collect();
        self.serving.send_if_modified(|old| std::mem::replace(old, routes.clone()) != routes);
        is_full || was_spare
    }

    /// Sorted by id, if it has enough backers. All that answer must back it: one that the lookup hides it from does
    /// not believe its calls, and may be about to found with others.
    fn founders(&self, me: &Seeker, survey: &Survey, settings: &Settings) -> Option<Vec<Member>> {
        let own_urls = to_strings(&settings.peer_urls);
        let others = survey
            .answers
            .iter()
            .filter_map(|(_, theirs)| Some((theirs.seeker.as_ref()?, &theirs.peer_urls)));
        let mut founders: Vec<Member> = Vec::new();
        for (seeker, peer_urls) in [(me, &own_urls)].into_iter().chain(others) {
            if seeker.backs != me.rank {
                return None;
            }
            if founders.iter().all(|other| other.name != seeker.name) {
                let (name, peer_urls) = (seeker.name.clone(), peer_urls.clone());
                founders.push(Member { id: seeker.id, name, peer_urls, ..Member::default() });
            }
        }
        founders.truncate(self.size);
        founders.sort_by_key(|member| member.id);
        (founders.len() == self.size).then_some(founders)
    }

    fn complain(&self, settings: &Settings, me: &Seeker, survey: &Survey, sees_cluster: bool) {
        let seekers = survey.answers.iter().filter_map(|(_, theirs)| theirs.seeker.as_ref()).chain([me]);
        let found: BTreeSet<&str> = seekers.clone().map(|seeker| &seeker.name[..]).collect();
        let reason = if me.has_seen_cluster || sees_cluster {
            "waiting for a place in the cluster, whose members must find this replica by --discover; if it has lost a \
             majority for good, run `quorate recover`"
                .into()
        } else if found.len() >= self.size && survey.obstacles.is_empty() {
            let hesitant =
                Vec::from_iter(seekers.filter(|it| it.backs == 0).map(|it| &it.name[..])).join(", ");
            format!("waiting for the replicas to agree; those that hesitate log why: {hesitant}")
        } else {
            let (size, found) = (self.size, Vec::from_iter(found).join(", "));
            format!(
                "waiting for more replicas, each with a name of its own; it wants {size} and has found {found}"
            )
        };
        settings.waiting.report(&reason, &survey.obstacles);
    }
}

/// Only the founder has it, so only the founder can become the first leader.
fn empty_seed(member_id: u64, members: Vec<Member>) -> Seed {
    Seed {
        cluster_id: random_id(),
        member_id,
        members,
        digest: random_id(),
        term: 0,
        import: Box::new(|folder| Machine::empty(folder).map_err(|fault| fault.to_string())),
        estate: None,
        is_sole: true,
    }
}
