//! From objects and answers to the facts that a plan is made of.

use std::time::{Duration, Instant};

use quorate_client::{Hindrance, most_advanced};

use super::{
    clocks::Clocks,
    context::Cluster,
    objects::SERVES,
    plan::{Listing, MemberState, Quorum, Situation, Survival, Volume},
    record::{Entry, Stage},
    replies::Replies,
    restore::Orders,
};
use crate::{
    Error,
    api::{digest, is_deleted},
    owner::DIGEST,
    pod::Condition,
};

/// Pulling an image or attaching a volume may take this long, however low `spec.lostAfterSeconds` is.
const LEAST_START_TIME: Duration = Duration::from_secs(300);

impl Cluster {
    pub(super) fn assess(&self, replies: &Replies, orders: &Orders, clocks: &Clocks) -> Situation {
        // No clock runs during a pause, since the operator is not allowed to mend anything then.
        let has_lasted = |subject: &str, symptom: Option<&str>, least: Duration| {
            let (subject, symptom) =
                (format!("{}/{subject}", self.owner.uid()), symptom.filter(|_| !self.is_paused()));
            clocks
                .time(&subject, symptom, Instant::now())
                .is_some_and(|time| time >= least.max(self.spec.lost_after()))
        };
        let mut members =
            Vec::from_iter(self.record.members.iter().map(|entry| self.member_state(entry, replies)));
        let has_quorum = replies.has_leader()
            || members.iter().any(|member| member.stage.is_current() && member.is_ready());
        for member in &mut members {
            let is_listed = replies.list.is_some();
            // A large store takes as long as it takes to be restored, or to catch up.
            let (is_wrong, patience) = match member.stage {
                Stage::Restoring => (
                    !member.answers && !member.pod.as_ref().is_some_and(|it| it.is_preparing),
                    LEAST_START_TIME,
                ),
                Stage::Joining if member.listing != Listing::Voter => {
                    (is_listed && !member.is_running(), LEAST_START_TIME)
                }
                _ => (is_listed && !member.is_healthy, Duration::ZERO),
            };
            member.is_lost = has_lasted(&member.name, is_wrong.then_some(""), patience);
        }
        // The wait for a lost quorum starts again whenever the set of survivors changes: more members may be about to
        // return.
        let survivors = Vec::from_iter(replies.answering.keys().map(String::as_str));
        let is_restarting = self.record.recovering.as_deref().is_some_and(|name| !survivors.contains(&name));
        let patience = if is_restarting { LEAST_START_TIME } else { Duration::ZERO };
        let is_overdue = has_lasted("", (!has_quorum).then_some(&survivors.join(" ")), patience);
        let quorum = match &replies.list {
            Some((list, _)) => {
                let names = list.iter().filter_map(|it| {
                    self.record.addressing.member_at(it.peer_ur_ls.first()?).zip(Some(it.id))
                });
                let is_stray =
                    |name: &str| self.record.get(name).is_none_or(|entry| !entry.stage.is_current());
                let strays =
                    names.filter(|(name, _)| is_stray(name)).map(|(name, id)| (name.into(), id)).collect();
                Quorum::Seen { voters: list.iter().filter(|it| !it.is_learner).count(), strays }
            }
            None if has_quorum => Quorum::Hidden(replies.hindrance.clone().or(replies.silence.clone())),
            None => Quorum::Lost { is_overdue, survival: survival(replies) },
        };
        Situation {
            size: self.spec.size,
            is_founded: self.record.is_founded || has_quorum,
            recovery: self.spec.recovery(),
            members,
            quorum,
            restore: self.record.restore.clone(),
            order: orders.next(),
            first_source: self.first_source().ok().flatten(),
            backup: self.latest_backup(),
            failed_order: orders.failed(),
        }
    }

    fn member_state(&self, entry: &Entry, replies: &Replies) -> MemberState {
        let (name, pod) = (&entry.name, self.objects.pods.get(&entry.name));
        let (list, leader) = replies.list.as_ref().map_or((None, 0), |(list, leader)| (Some(list), *leader));
        let url = self.record.addressing.peer_url(name);
        let listed = list.map(|list| list.iter().find(|member| member.peer_ur_ls.contains(&url)));
        let listing = match listed {
            None => Listing::Unknown,
            Some(None) => Listing::Absent,
            Some(Some(member)) if member.is_learner => Listing::Learner,
            Some(Some(_)) => Listing::Voter,
        };
        let wanted_claim = digest(&self.spec.pod.persistent_volume_claim_spec);
        let volume = match self.objects.claims.get(name) {
            _ if !entry.has_claim => Volume::Ephemeral { is_wanted: !self.spec.has_claims() },
            None => Volume::Missing,
            Some(claim) if is_deleted(claim) => Volume::Terminating,
            Some(claim) if claim["metadata"]["annotations"][DIGEST] != wanted_claim => Volume::Outdated,
            Some(_) => Volume::Sound,
        };
        let (condition, survey) =
            (pod.map(Condition::of), replies.answering.get(name).map(|(_, survey)| survey));
        let is_vouched_for =
            list.is_none() || (listing == Listing::Voter && survey.is_some_and(|it| it.has_leader));
        let wanted_pod = self.pod(entry)["metadata"]["annotations"][DIGEST].take();
        MemberState {
            name: name.clone(),
            stage: entry.stage,
            is_healthy: is_vouched_for && condition.as_ref().is_some_and(|it| it.is_ready),
            pod: condition,
            is_hidden: pod.is_some_and(|pod| pod["metadata"]["labels"][SERVES].is_null()),
            is_outdated: pod.is_some_and(|pod| pod["metadata"]["annotations"][DIGEST] != wanted_pod),
            volume,
            listing,
            is_leader: listed.flatten().is_some_and(|member| member.id == leader),
            answers: survey.is_some()
                || (entry.stage == Stage::Restoring && replies.restored == Some(Ok(()))),
            is_dead: replies.is_known_dead(name),
            is_lost: false,
        }
    }

    /// Writes into the record what follows from the facts alone, and is no step of the plan.
    pub(super) async fn note(&mut self, situation: &Situation) -> Result<(), Error> {
        self.record.is_founded = situation.is_founded;
        self.record.recovering.take_if(|_| situation.has_quorum());
        if self.record.version.is_empty() || situation.is_settled() {
            self.record.version = self.spec.version().into();
        }
        self.save().await
    }
}

fn survival(replies: &Replies) -> Survival {
    if let Some(hindrance) = &replies.hindrance {
        return Survival::Unclear(hindrance.clone());
    }
    let surveys = Vec::from_iter(replies.answering.values().map(|(_, survey)| survey));
    match most_advanced(&surveys) {
        Ok(None) => Survival::None,
        Ok(Some(best)) => Survival::Best(replies.answering.keys().nth(best).cloned().unwrap_or_default()),
        Err(Hindrance::TwoClusters(_)) => Survival::Unclear("the survivors are of two clusters".into()),
        Err(Hindrance::Majority(_)) => {
            Survival::Unclear("a majority runs, and its logs say why it has no leader".into())
        }
        Err(Hindrance::Unasked(name)) => {
            Survival::Unclear(format!("{name} has survived, and does not answer the operator"))
        }
    }
}
