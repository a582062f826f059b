//! Greeting others, to find out how they are: the members of a list, or the replicas that a lookup gives.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use quorate_consensus::greet;
use quorate_machine::Member;
use quorate_net::Dialer;
use quorate_protocol::Hello;
use tokio::time::{Instant, timeout};

use crate::settings::{Discovery, Settings};

const MOST_CALLERS: usize = 64;

/// The greeting of each of these members, or why there was none.
pub(crate) async fn greet_all<'a>(
    dialer: &Dialer,
    ours: &Hello,
    members: impl Iterator<Item = &'a Member>,
) -> Vec<io::Result<Hello>> {
    let asked: Vec<_> = members.map(|member| greet_member(dialer, ours, member)).collect();
    join_all(asked).await
}

pub(crate) async fn greet_member(dialer: &Dialer, ours: &Hello, member: &Member) -> io::Result<Hello> {
    let mut failure = io::Error::other("it has no peer URL");
    for url in &member.peer_urls {
        match greet(dialer, url, ours.clone()).await {
            Ok((_, theirs)) => return Ok(theirs),
            Err(error) => failure = io::Error::new(error.kind(), format!("{url}: {error}")),
        }
    }
    Err(failure)
}

/// The greeting of whoever is at that URL. It claims nothing, so a stranger has no reason to log it.
pub(crate) async fn glance(settings: &Settings, url: &str) -> Option<Hello> {
    let ours = Hello { highest_level: settings.highest_level, ..Hello::default() };
    Some(timeout(settings.timing.election_timeout, greet(&settings.dialer, url, ours)).await.ok()?.ok()?.1)
}

/// The latest greeting of each of those who have called.
#[derive(Default)]
pub(crate) struct Callers(Mutex<BTreeMap<u64, (Instant, Hello)>>);

impl Callers {
    pub(crate) fn within(&self, span: Duration) -> Vec<Hello> {
        let mut callers = self.0.lock();
        callers.retain(|_, (called, _)| called.elapsed() < span);
        callers.values().map(|(_, theirs)| theirs.clone()).collect()
    }

    pub(crate) fn note(&self, theirs: Hello) {
        let member = theirs.takeover_vote.map(|vote| vote.member).or(theirs.member).unwrap_or_default();
        let id = theirs.seeker.as_ref().map_or(member.0, |seeker| seeker.rank.0);
        let mut callers = self.0.lock();
        if callers.len() < MOST_CALLERS || callers.contains_key(&id) {
            callers.insert(id, (Instant::now(), theirs));
        }
    }
}

/// One lookup under `--discover`, and the answers at its URLs.
#[derive(Default)]
pub(crate) struct Survey {
    /// `None` where the lookup has failed.
    pub(crate) listed: Option<Vec<String>>,
    /// From the replicas of this set, which may include this one, with the URL that each has answered at.
    pub(crate) answers: Vec<(String, Hello)>,
    /// Empty only if the lookup has named some replicas, and all of those have answered.
    pub(crate) obstacles: Vec<String>,
}

impl Survey {
    /// It also greets those at the URLs in `hearsay`, whose silence is no obstacle.
    pub(crate) async fn take(
        settings: &Settings,
        discovery: &Discovery,
        ours: &Hello,
        hearsay: BTreeSet<String>,
    ) -> Self {
        let looked_up = timeout(settings.timing.request_timeout(), (discovery.lookup)()).await;
        let (listed, mut obstacles) =
            match looked_up.unwrap_or_else(|_| Err("the lookup gets no answer".into())) {
                Ok(listed) if !listed.is_empty() => (Some(listed), Vec::new()),
                Ok(_) => (None, vec!["the lookup names no replica".into()]),
                Err(problem) => (None, vec![problem]),
            };
        let ask = async |url: String| {
            let greeted =
                timeout(settings.timing.election_timeout, greet(&settings.dialer, &url, ours.clone())).await;
            let answer = match greeted {
                Ok(Ok((_, theirs))) if theirs.replica_set == ours.replica_set => Ok(theirs),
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
        Self { listed, answers, obstacles }
    }

    pub(crate) fn greetings(&self) -> impl Iterator<Item = &Hello> {
        self.answers.iter().map(|(_, theirs)| theirs)
    }
}
