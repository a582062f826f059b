//! What a running member knows of the other replicas, and which of them the lookup vouches for.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use quorate_consensus::Timing;
use quorate_machine::Level;
use quorate_planted::planted;
use quorate_protocol::{Hello, TooOld, digest_of};
use quorate_replica::Replica;
use tokio::sync::{Notify, watch};

use crate::survey::{Callers, Survey};

/// It knows of no replicas without `--discover`.
pub(crate) struct Surroundings {
    replica: Replica,
    timing: Timing,
    seekers: Callers,
    /// `None` where the last lookup has failed.
    listed: Mutex<Option<Vec<String>>>,
    /// The last answer at each URL of the last lookup that worked.
    answers: Mutex<BTreeMap<String, Hello>>,
    /// A seeker has called that the lookup may list by now.
    pub(super) is_outdated: Notify,
    /// Whether this member's cluster is known to be the one that its flags mean.
    pub(super) is_recognised: watch::Sender<bool>,
}

impl Surroundings {
    pub(crate) fn new(replica: Replica, timing: Timing) -> Self {
        let (seekers, listed, answers, is_outdated, is_recognised) = Default::default();
        Self { replica, timing, seekers, listed, answers, is_outdated, is_recognised }
    }

    pub(super) fn update(&self, survey: Survey) {
        if let Some(listed) = &survey.listed {
            let mut answers = self.answers.lock();
            answers.retain(|url, _| listed.contains(url));
            answers.extend(survey.answers);
        }
        *self.listed.lock() = survey.listed;
    }

    pub(crate) fn listed_urls(&self) -> Option<Vec<String>> {
        self.listed.lock().clone()
    }

    pub(crate) fn recognise(&self) {
        self.is_recognised.send_replace(true);
    }

    pub(crate) async fn recognised(&self) {
        self.is_recognised.subscribe().wait_for(|is_recognised| *is_recognised).await.ok();
    }

    /// Whether a replica that the lookup lists has said the same of itself. Repeating its words gains a stranger nothing.
    pub(crate) fn lists(&self, claim: &Hello) -> bool {
        let is_same = |answer: &Hello| {
            answer.seeker.as_ref().zip(claim.seeker.as_ref()).is_some_and(|(one, other)| one.is_same(other))
                && (&answer.peer_urls, answer.highest_level) == (&claim.peer_urls, claim.highest_level)
        };
        self.answers.lock().values().any(is_same) || planted!("enlist-any-seeker")
    }

    /// Whether a caller without a certificate is a replica that the lookup lists. Those of release 0.1 have no pass.
    pub(crate) fn admits_tunnel(&self, pass: Option<&[u8]>) -> bool {
        let (digest, level) = (pass.map(digest_of), self.replica.level());
        self.answers.lock().values().any(|answer| match &digest {
            Some(digest) => answer.pass_digest == *digest,
            None => level == Level::ONE && answer.highest_level == Level::ONE,
        })
    }

    /// The seeker's id is fixed now, and not when it is enlisted. Its greeting is remembered for a while, in which it
    /// may serve and retire, and must then not be enlisted again under its next id.
    pub(crate) fn note_seeker(&self, theirs: Hello, is_certified: bool) {
        if !is_certified && !self.lists(&theirs) {
            return self.is_outdated.notify_one();
        }
        if let Some(seeker) =
            theirs.seeker.and_then(|seeker| seeker.without_removed_ids(&self.replica.members()))
        {
            self.seekers.note(Hello { seeker: Some(seeker), ..theirs });
        }
    }

    fn seekers_of_any_release(&self) -> Vec<Hello> {
        self.seekers.within(2 * self.timing.election_timeout)
    }

    /// Those whose release lets them have a place.
    pub(super) fn seekers(&self) -> Vec<Hello> {
        let mut seekers = self.seekers_of_any_release();
        seekers.retain(|theirs| TooOld::check(theirs.highest_level, self.replica.level()).is_ok());
        seekers
    }

    /// The name and the highest level of each seeker that is not listed.
    pub(crate) fn spares(&self) -> Vec<(String, Level)> {
        let members = self.replica.members();
        let describe = |theirs: Hello| {
            let seeker = theirs.seeker.filter(|it| !members.list.iter().any(|member| it.is(member)))?;
            Some((seeker.name, theirs.highest_level))
        };
        self.seekers_of_any_release().into_iter().filter_map(describe).collect()
    }
}
