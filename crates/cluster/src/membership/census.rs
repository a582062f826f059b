//! Finding out, before this member runs, who else is there.

use std::io;

use futures_util::future::join_all;
use quorate_machine::Member;
use quorate_net::Dialer;
use quorate_planted::planted;
use quorate_runtime::random_id;

use crate::{
    Settings,
    identity::Identity,
    peer::{Host, SILENT, greet, wire::Hello},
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
    /// Other members of the cluster, who have called lately.
    callers: Vec<Hello>,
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
        census.callers = host.callers.within(settings.listening_time());
        census.callers.retain(|theirs| theirs.cluster_id == cluster_id);
        census
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Hello> {
        self.answers.iter().chain(&self.callers)
    }

    /// The running member with the newest list, since an older one may hold a removed member with the same URLs.
    pub(crate) fn newest(&self) -> Option<&Hello> {
        let running = self.all().filter(|theirs| theirs.birth != 0 && !theirs.members.is_empty());
        running.max_by_key(|theirs| theirs.applied)
    }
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
