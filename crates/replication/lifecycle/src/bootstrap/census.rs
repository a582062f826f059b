//! One round of finding out who else is there, by greeting them and by who has called.

use std::{collections::BTreeMap, io};

use quorate_consensus::{SILENT, greet};
use quorate_machine::Member;
use quorate_net::{Dialer, Endpoint};
use quorate_protocol::{ClusterId, Hello};

use super::starting::Starting;
use crate::{
    settings::Settings,
    survey::{Callers, greet_all},
};

/// Whether a member takes a connection to this peer URL, with the credentials of `dialer`.
pub async fn check_peer_port(dialer: &Dialer, url: &str) -> io::Result<()> {
    greet(dialer, url, Hello::default()).await.map(drop)
}

/// Greets as nobody, which changes nothing there. Returns the id of the cluster that it has or would found.
pub async fn sound_peer(dialer: &Dialer, url: &Endpoint) -> io::Result<Option<u64>> {
    let (_, theirs) = greet(dialer, &url.to_string(), Hello::default()).await?;
    Ok(theirs.cluster_id.map(|id| id.0))
}

#[derive(Default)]
pub(super) struct Census {
    /// From those who were asked, and are not of another cluster.
    pub(super) answers: Vec<Hello>,
    /// From other members of the cluster, who have called lately and are believed.
    pub(super) callers: Vec<Hello>,
    /// From those who have called and may be anybody. They are reason enough not to found a cluster.
    pub(super) claims: Vec<Hello>,
    /// From those that answered as members of another cluster.
    pub(super) foreign: Vec<Hello>,
    pub(super) obstacles: Vec<String>,
    /// A process that is there but says nothing may be a survivor that is paused or overloaded.
    pub(super) any_silent: bool,
}

impl Census {
    /// Callers count only if they have this `cluster_id`.
    pub(super) async fn take(
        settings: &Settings,
        starting: &Starting,
        cluster_id: Option<ClusterId>,
        others: &[Member],
    ) -> Self {
        let (ours, mut census) = (&starting.hello(), Self::default());
        for answer in greet_all(&settings.dialer, ours, others.iter()).await {
            match answer.map(|theirs| (ours.mismatch(&theirs), theirs)) {
                Ok((None, theirs)) => census.answers.push(theirs),
                Ok((Some(mismatch), theirs)) => {
                    census.obstacles.push(format!("{}: {mismatch}", theirs.address()));
                    census.foreign.push(theirs);
                }
                Err(failure) => {
                    census.any_silent |= failure.kind() == SILENT;
                    census.obstacles.push(failure.to_string());
                }
            }
        }
        let lately = |callers: &Callers| {
            let mut callers = callers.within(settings.timing.listening_time());
            callers.retain(|theirs| theirs.cluster_id == cluster_id);
            callers
        };
        (census.callers, census.claims) = (lately(&starting.callers), lately(&starting.claims));
        let vouched =
            greet_all(&settings.dialer, ours, census.vouched_for(others)).await.into_iter().flatten();
        census.callers.extend(
            vouched.filter(|theirs| theirs.cluster_id == cluster_id && ours.mismatch(theirs).is_none()),
        );
        if census.all().next().is_none() {
            let unvouched =
                |claim: &Hello| format!("{}: it calls, but no known member vouches for it", claim.address());
            census.obstacles.extend(census.claims.iter().map(unvouched));
        }
        census
    }

    /// The members that an answer lists, that a caller claims to be, and that have not been `asked` yet.
    fn vouched_for<'a>(&'a self, asked: &[Member]) -> impl Iterator<Item = &'a Member> + use<'a> {
        let listed = self.answers.iter().flat_map(|theirs| &theirs.members);
        let by_urls: BTreeMap<_, _> = listed
            .filter(|member| asked.iter().all(|asked| asked.peer_urls != member.peer_urls))
            .filter(|member| self.claims.iter().any(|claim| claim.peer_urls == member.peer_urls))
            .map(|member| (&member.peer_urls, member))
            .collect();
        by_urls.into_values()
    }

    /// All that are believed.
    pub(super) fn all(&self) -> impl Iterator<Item = &Hello> {
        self.answers.iter().chain(&self.callers)
    }

    /// The running member with the newest list, since an older one may hold a removed member with the same URLs.
    pub(super) fn newest(&self) -> Option<&Hello> {
        newest_of(self.all())
    }

    /// For a member without usable data that knows of no running member, as is usual for a cluster's first. It can
    /// only take the word of a caller that lists it.
    pub(super) fn newest_claim_on(&self, peer_urls: &[String]) -> Option<&Hello> {
        newest_of(self.claims.iter().filter(|theirs| theirs.listed_at(peer_urls).is_some()))
    }
}

fn newest_of<'a>(greetings: impl Iterator<Item = &'a Hello>) -> Option<&'a Hello> {
    greetings
        .filter(|theirs| theirs.birth.is_some() && !theirs.members.is_empty())
        .max_by_key(|theirs| theirs.applied)
}
