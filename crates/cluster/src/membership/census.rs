//! Finding out, before this member runs, who else is there.

use std::{collections::BTreeMap, io};

use futures_util::future::join_all;
use quorate_machine::Member;
use quorate_net::Dialer;
use quorate_planted::planted;
use quorate_runtime::random_id;

use crate::{
    Settings,
    identity::Identity,
    peer::{Callers, Host, SILENT, greet, wire::Hello},
};

/// The greeting of each of these members, or why there was none.
pub(super) async fn greet_all<'a>(
    settings: &Settings,
    ours: &Hello,
    members: impl Iterator<Item = &'a Member>,
) -> Vec<io::Result<Hello>> {
    let ask = async |member: &Member| {
        let mut failure = io::Error::other("it has no peer URL");
        for url in &member.peer_urls {
            match greet(&settings.dialer, url, ours.clone()).await {
                Ok((_, theirs)) => return Ok(theirs),
                Err(error) => failure = io::Error::new(error.kind(), format!("{url}: {error}")),
            }
        }
        Err(failure)
    };
    let asked: Vec<_> = members.map(ask).collect();
    join_all(asked).await
}

/// Whether a member takes a connection to this peer URL, with the credentials of `dialer`.
pub async fn check_peer_port(dialer: &Dialer, url: &str) -> io::Result<()> {
    greet(dialer, url, Hello::default()).await.map(drop)
}

#[derive(Default)]
pub(crate) struct Census {
    /// Those who were asked, and are not of another cluster.
    pub(crate) answers: Vec<Hello>,
    /// Other members of the cluster, who have called lately and are believed.
    callers: Vec<Hello>,
    /// Those who have called and may be anybody. They are reason enough not to found a cluster.
    pub(crate) claims: Vec<Hello>,
    /// Those that answered as members of another cluster.
    pub(crate) strangers: Vec<Hello>,
    pub(crate) obstacles: Vec<String>,
    /// A process that is there but says nothing may be a survivor that is paused or overloaded.
    pub(crate) any_silent: bool,
}

impl Census {
    /// Callers count only if they have this `cluster_id`.
    pub(crate) async fn take(settings: &Settings, host: &Host, cluster_id: u64, others: &[Member]) -> Self {
        let (ours, mut census) = (&host.hello_while_starting(), Self::default());
        for answer in greet_all(settings, ours, others.iter()).await {
            match answer.map(|theirs| (ours.mismatch(&theirs), theirs)) {
                Ok((None, theirs)) => census.answers.push(theirs),
                Ok((Some(mismatch), theirs)) => {
                    census.obstacles.push(format!("{:?}: {mismatch}", theirs.peer_urls));
                    census.strangers.push(theirs);
                }
                Err(failure) => {
                    census.any_silent |= failure.kind() == SILENT;
                    census.obstacles.push(failure.to_string());
                }
            }
        }
        let lately = |callers: &Callers| {
            let mut callers = callers.within(settings.listening_time());
            callers.retain(|theirs| theirs.cluster_id == cluster_id);
            callers
        };
        (census.callers, census.claims) = (lately(&host.callers), lately(&host.claims));
        // A claim to be a member that an answer lists is checked at that member's URLs.
        let listed = census.answers.iter().flat_map(|theirs| &theirs.members);
        let vouched: BTreeMap<_, _> = listed
            .filter(|member| others.iter().all(|asked| asked.peer_urls != member.peer_urls))
            .filter(|member| census.claims.iter().any(|claim| claim.peer_urls == member.peer_urls))
            .map(|member| (&member.peer_urls, member))
            .collect();
        let answers = greet_all(settings, ours, vouched.into_values()).await.into_iter().flatten();
        census.callers.extend(
            answers.filter(|theirs| theirs.cluster_id == cluster_id && ours.mismatch(theirs).is_none()),
        );
        if census.all().next().is_none() {
            let unvouched = |claim: &Hello| {
                format!("{:.200}: it calls, but no known member vouches for it", claim.peer_urls.join(","))
            };
            census.obstacles.extend(census.claims.iter().map(unvouched));
        }
        census
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Hello> {
        self.answers.iter().chain(&self.callers)
    }

    /// The running member with the newest list, since an older one may hold a removed member with the same URLs.
    pub(crate) fn newest(&self) -> Option<&Hello> {
        newest_of(self.all())
    }

    /// For an empty member whose flags name no running member, as those of a cluster's first often do. It can only
    /// take the word of a caller that lists it, and has no data to give away.
    pub(crate) fn newest_claim_on(&self, peer_urls: &[String]) -> Option<&Hello> {
        newest_of(
            self.claims.iter().filter(|theirs| theirs.members.iter().any(|it| it.peer_urls == peer_urls)),
        )
    }
}

fn newest_of<'a>(greetings: impl Iterator<Item = &'a Hello>) -> Option<&'a Hello> {
    greetings
        .filter(|theirs| theirs.birth != 0 && !theirs.members.is_empty())
        .max_by_key(|theirs| theirs.applied)
}

impl Hello {
    /// Like [`Hello::admit`], for a member that has never had a disk in this cluster.
    pub(crate) fn seat(&self, member: &Member, flags: &Identity) -> Identity {
        let identity = self.admit(member.id, flags);
        // Until there has been a leader, only the seats that a sole founder has laid out can elect one.
        let takes_first_seat = !self.founded && !member.is_learner;
        Identity { raft_id: if takes_first_seat { member.id } else { identity.raft_id }, ..identity }
    }

    /// The identity of a new disk for one of this greeting's members. Of `flags`, only what they said is kept.
    pub(crate) fn admit(&self, member_id: u64, flags: &Identity) -> Identity {
        Identity {
            cluster_id: self.cluster_id,
            member_id,
            raft_id: if planted!("vote-again-after-wipe") { member_id } else { random_id() },
            disk_id: random_id(),
            birth: self.birth,
            members: self.members.clone(),
            restored_from: self.restored_from,
            flags_cluster_id: flags.flags_cluster_id,
            token: flags.token.clone(),
            recoveries: self.recoveries.clone(),
            ..Identity::default()
        }
    }
}
