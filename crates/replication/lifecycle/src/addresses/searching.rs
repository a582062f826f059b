//! Looking for the other members at the addresses in `--initial-cluster`, where the stored list lacks those.

use std::sync::Arc;

use futures_util::future::join_all;
use quorate_consensus::{LeadershipWatch, Links};
use quorate_machine::Member;
use quorate_protocol::{Hello, Mismatch};
use quorate_replica::{Halt, Replica};
use tokio::time::{Instant, sleep};

use crate::{bootstrap::of_another_cluster, profile::Profile, settings::Settings, survey::glance};

pub(crate) struct Search {
    pub(crate) settings: Arc<Settings>,
    pub(crate) profile: Arc<Profile>,
    pub(crate) replica: Replica,
    pub(crate) links: Arc<Links>,
    pub(crate) leadership: LeadershipWatch,
    pub(crate) halt: Halt,
}

impl Search {
    /// It looks only while there is no leader, so flags that are merely stale cost nothing.
    pub(crate) async fn run(mut self) {
        let (timing, mut leaderless_since) = (self.settings.timing, Instant::now());
        loop {
            if self.leadership.borrow().leader.is_some() {
                if self.leadership.wait_for(|now| now.leader.is_none()).await.is_err() {
                    return;
                }
                leaderless_since = Instant::now();
            }
            self.look().await;
            sleep((leaderless_since.elapsed() / 4).clamp(timing.retry_interval(), timing.request_timeout()))
                .await;
        }
    }

    async fn look(&self) {
        let (ours, members, named) =
            (self.profile.hello(), self.replica.members(), self.settings.others_urls());
        // Members may have swapped addresses, so a URL is known only under the name that the flags give it.
        let is_unlisted = |url: &&String| {
            let has_it =
                |it: &Member| it.peer_urls.contains(url) && self.settings.urls_named(&it.name).contains(url);
            members.list.len() > 1 && !members.list.iter().any(has_it)
        };
        let ask = async |url: &String| Some((url.clone(), glance(&self.settings, url).await?));
        let asked: Vec<_> = named.iter().filter(is_unlisted).map(ask).collect();
        let answers: Vec<(String, Hello)> = join_all(asked).await.into_iter().flatten().collect();
        for (url, theirs) in answers.iter().filter(|(_, theirs)| ours.mismatch(theirs).is_none()) {
            // It has moved at this start, or did while this member was away.
            let is_listed_there =
                theirs.member.and_then(|it| theirs.listed(it)).is_some_and(|it| it.peer_urls.contains(url));
            let has_moved_there = (theirs.has_moved || (is_listed_there && theirs.applied > ours.applied))
                && theirs.peer_urls.contains(url)
                && theirs.is_signed(&members).unwrap_or(true);
            if let Some(member) = theirs
                .member
                .filter(|it| has_moved_there && Some(*it) != ours.member && members.get(*it).is_some())
            {
                self.links.follow(member, std::slice::from_ref(url));
            }
        }
        // Another cluster that awaits a member at this very address shows that the folder is the wrong one.
        let is_awaiting = |theirs: &Hello| {
            theirs.is_serving
                && matches!(ours.mismatch(theirs), Some(Mismatch::Cluster { .. }))
                && theirs.listed_at(&ours.peer_urls).is_some()
        };
        if !self.profile.has_arrived() && answers.iter().any(|(_, theirs)| is_awaiting(theirs)) {
            self.halt.report(of_another_cluster(
                &self.settings,
                &self.profile.identity,
                "the members of --initial-cluster",
            ));
        }
    }
}
