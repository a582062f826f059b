//! Keeping folders of one member each from running as several clusters, under flags that describe one.
//!
//! That comes of restoring a snapshot on each machine without the cluster's flags, of forcing each, or of starting each
//! alone at first. Clients would get different data from each. A member is a *stray* while its list has only itself and
//! its flags name others. That is harmless in a cluster that has shrunk, so it stops only on meeting a stray with the same
//! flags. The one with the higher revision goes on. Of any other lone member that its flags name, as kubeadm's would, it only
//! warns, since that machine may have been put to another use.

use std::cmp::Reverse;

use futures_util::future::join_all;
use quorate_folder::Marker;
use quorate_protocol::Hello;
use quorate_replica::Halt;
use tokio::time::{Instant, sleep};
use tracing::warn;

use crate::{error::Error, profile::Profile, settings::Settings, survey::glance};

/// `None` where the sender of `theirs` is no rival.
fn is_outranked(ours: &Hello, theirs: &Hello) -> Option<bool> {
    let (own, other) = ours.stray.zip(theirs.stray)?;
    (own.flags_cluster_id == other.flags_cluster_id && ours.peer_urls != theirs.peer_urls)
        .then(|| (own.revision, Reverse(&ours.peer_urls)) < (other.revision, Reverse(&theirs.peer_urls)))
}

/// A stray that has stopped stays stopped, or it would serve old data whenever the other restarts.
pub(crate) fn refuse_known_stray(settings: &Settings, ours: &Hello) -> Result<(), Error> {
    match Marker::STRAY.exists(&settings.places.member)? {
        true if ours.stray.is_some() => Err(refusal(settings, "another of them")),
        true => Ok(Marker::STRAY.clear(&settings.places.member)?),
        false => Ok(()),
    }
}

/// Calls `looked` after its first look, unless that has halted the member.
pub(crate) async fn keep_from_straying(
    settings: &Settings,
    profile: &Profile,
    halt: &Halt,
    looked: impl FnOnce(),
) {
    let (started, timing, mut looked) = (Instant::now(), settings.timing, Some(looked));
    // It ends for good once the cluster has several members, since removals after that are no mistake.
    while profile.hello().stray.is_some() {
        let urls = settings.others_urls();
        let asked: Vec<_> = urls.iter().map(|url| glance(settings, url)).collect();
        let (answers, ours) = (join_all(asked).await, profile.hello());
        let answers = Vec::from_iter(answers.into_iter().flatten());
        if let Some(theirs) = answers.iter().find(|theirs| is_outranked(&ours, theirs) == Some(true)) {
            let marked = Marker::STRAY.set(&settings.places.member);
            return halt.report(marked.map_or_else(Error::from, |()| refusal(settings, &theirs.address())));
        }
        let is_lone = |theirs: &&Hello| matches!(&theirs.members[..], [only] if only.name != settings.name && Some(only.id) == theirs.member.map(|it| it.0));
        let rival = answers.iter().find(is_lone).map(Hello::address);
        if let (Some(at), None) = (&rival, std::mem::replace(&mut *profile.rival.lock(), rival.clone())) {
            warn!(
                at,
                "this member is a cluster by itself, and so is another of its --initial-cluster; see `quorate doctor`"
            );
        }
        looked.take().into_iter().for_each(|looked| looked());
        sleep((started.elapsed() / 4).clamp(timing.retry_interval(), timing.request_timeout())).await;
    }
    *profile.rival.lock() = None;
    looked.into_iter().for_each(|looked| looked());
}

fn refusal(settings: &Settings, rival: &str) -> Error {
    Error::new(format!(
        "the folder {:?} holds a cluster of one member, though --initial-cluster names several, and {rival} has been found \
         running another such cluster. Their data may differ: `quorate snapshot save --data-dir` saves each. Choose the one \
         to keep, and start it with only itself in --initial-cluster. Start the others with --join in place of that flag, \
         and a new --data-dir",
        settings.places.member.path()
    ))
}

#[cfg(test)]
mod tests {
    use quorate_protocol::{ClusterId, Stray};

    use super::*;
    use crate::samples::running;

    fn stray(id: u64, flags: u64, revision: u64) -> Hello {
        Hello { stray: Some(Stray { flags_cluster_id: ClusterId(flags), revision }), ..running(id, &[id]) }
    }

    #[test]
    fn of_two_strays_under_the_same_flags_exactly_one_goes_on() {
        for (winner, loser) in [(stray(1, 7, 5), stray(2, 7, 5)), (stray(2, 7, 6), stray(1, 7, 5))] {
            assert_eq!(
                (is_outranked(&winner, &loser), is_outranked(&loser, &winner)),
                (Some(false), Some(true))
            );
        }
        // Stale flags name a machine that has been put to other use, or this very member.
        for other in [stray(2, 8, 9), running(2, &[2]), stray(1, 7, 9)] {
            assert_eq!(is_outranked(&stray(1, 7, 5), &other), None);
        }
    }
}
