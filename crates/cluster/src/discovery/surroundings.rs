//! What a running member knows of the other replicas, and which of them the lookup vouches for.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use quorate_machine::Level;
use quorate_planted::planted;
use tokio::sync::{Notify, watch};

use super::survey::Survey;
use crate::{
    Node,
    peer::{Callers, pass::digest_of, wire::Hello},
};

#[derive(Default)]
pub(crate) struct Surroundings {
    pub(super) seekers: Callers,
    /// `None` where the last lookup has failed.
    pub(super) listed: Mutex<Option<Vec<String>>>,
    /// The last answer at each URL of the last lookup that worked.
    answers: Mutex<BTreeMap<String, Hello>>,
    /// A seeker has called that the lookup may list by now.
    pub(super) is_outdated: Notify,
    /// Whether its cluster is known to be the one that they share.
    pub(super) is_recognised: watch::Sender<bool>,
}

impl Surroundings {
    pub(super) fn update(&self, survey: Survey) {
        if let Some(listed) = &survey.listed {
            let mut answers = self.answers.lock();
            answers.retain(|url, _| listed.contains(url));
            answers.extend(survey.answers);
        }
        *self.listed.lock() = survey.listed;
    }

    pub(crate) fn listed_urls(&self) -> Vec<String> {
        self.listed.lock().clone().unwrap_or_default()
    }

    /// Whether a replica that the lookup lists has said the same of itself. Repeating its words gains a stranger nothing.
    pub(crate) fn lists(&self, claim: &Hello) -> bool {
        let is_same = |answer: &Hello| {
            answer.seeker.as_ref().zip(claim.seeker.as_ref()).is_some_and(|(one, other)| one.is_same(other))
                && (&answer.peer_urls, answer.highest_level) == (&claim.peer_urls, claim.highest_level)
        };
        self.answers.lock().values().any(is_same) || planted!("enlist-any-seeker")
    }
}

impl Node {
    /// Whether a caller without a certificate is a replica that the lookup lists. Those of release 0.1 have no pass.
    pub fn admits_tunnel(&self, pass: Option<&[u8]>) -> bool {
        let (digest, level) = (pass.map(digest_of), self.core.level());
        self.core.surroundings.answers.lock().values().any(|answer| match &digest {
            Some(digest) => answer.pass_digest == *digest,
            None => level == Level::ONE && answer.highest_level() == Level::ONE,
        })
    }
}
