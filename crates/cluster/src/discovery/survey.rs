//! Looking up the replicas, and greeting each.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::Discovery;
use crate::{
    Settings,
    peer::{greet, wire::Hello},
};

pub(super) struct Survey {
    /// `None` where the lookup has failed.
    pub(super) listed: Option<Vec<String>>,
    /// Of replicas of this flock, which may include this one, with the URL that each has answered at.
    pub(super) answers: Vec<(String, Hello)>,
    /// Empty only if the lookup has named some replicas, and all of those have answered.
    pub(super) obstacles: Vec<String>,
}

impl Discovery {
    /// It also greets those at the URLs in `hearsay`, whose silence is no obstacle.
    pub(super) async fn survey(
        &self,
        settings: &Settings,
        ours: &Hello,
        hearsay: BTreeSet<String>,
    ) -> Survey {
        let looked_up = timeout(settings.request_timeout(), (self.lookup)()).await;
        let (listed, mut obstacles) =
            match looked_up.unwrap_or_else(|_| Err("the lookup gets no answer".into())) {
                Ok(listed) if !listed.is_empty() => (Some(listed), Vec::new()),
                Ok(_) => (None, vec!["the lookup names no replica".into()]),
                Err(problem) => (None, vec![problem]),
            };
        let ask = async |url: String| {
            let greeted =
                timeout(settings.election_timeout, greet(&settings.dialer, &url, ours.clone())).await;
            let answer = match greeted {
                Ok(Ok((_, theirs))) if theirs.flock == ours.flock => Ok(theirs),
                Ok(Ok(_)) => Err("it has another --discover or --initial-cluster-token".into()),
                Ok(Err(error)) => Err(error.to_string()),
                Err(_) => Err("it does not answer".into()),
            };
            (url, answer)
        };
        let mut urls = hearsay;
        urls.extend(listed.iter().flatten().cloned());
        let (asked, mut answers): (Vec<_>, _) = (urls.into_iter().map(ask).collect(), Vec::new());
        for (url, answer) in join_all(asked).await {
            match answer {
                Ok(theirs) => answers.push((url, theirs)),
                Err(why) if listed.iter().flatten().any(|it| *it == url) => {
                    obstacles.push(format!("{url}: {why}"))
                }
                Err(_) => {}
            }
        }
        Survey { listed, answers, obstacles }
    }
}

impl Hello {
    /// Whether it is of a cluster that has had a leader. One that has only taken its seat has no list yet.
    pub(super) fn has_been_led(&self) -> bool {
        self.founded && !self.members.is_empty()
    }
}
