//! How a running member follows the others to their new addresses, and gives up a founding that has failed.

use std::sync::Arc;

use quorate_consensus::{LeadershipWatch, Links};
use quorate_protocol::{Hello, Inquiry, RaftId};
use quorate_replica::{Halt, Replica};
use tokio::time::{Instant, sleep, timeout};

use super::surroundings::Surroundings;
use crate::{
    error::{Error, Kind},
    giving_way::GivingWay,
    profile::Profile,
    settings::{Discovery, Settings},
    survey::Survey,
};

/// In election timeouts.
const FOUNDING_TIME: u32 = 5;

pub(crate) struct Tracker {
    pub(crate) profile: Arc<Profile>,
    pub(crate) replica: Replica,
    pub(crate) links: Arc<Links>,
    pub(crate) leadership: LeadershipWatch,
    pub(crate) surroundings: Arc<Surroundings>,
    pub(crate) giving_way: Arc<GivingWay>,
    pub(crate) halt: Halt,
}

impl Tracker {
    /// Its greetings also keep new replicas from founding where their own lookups are behind.
    pub(crate) async fn run(&self, settings: &Settings, discovery: &Discovery) {
        let (me, election_timeout, mut hopeless_since) =
            (self.profile.identity.member, settings.timing.election_timeout, None);
        loop {
            // The answers then hold the digests of the passes that spares show for their tunnels.
            let ours = Hello { inquiry: Some(Inquiry { asker: me, subject: None }), ..self.profile.hello() };
            let survey = Survey::take(settings, discovery, &ours, Default::default()).await;
            for (url, theirs) in &survey.answers {
                self.giving_way.heed_recovery(theirs);
                if let Some(member) =
                    theirs.member.filter(|member| *member != me && ours.mismatch(theirs).is_none())
                {
                    self.links
                        .suggest(member, &Vec::from_iter(theirs.peer_urls.iter().chain([url]).cloned()));
                }
            }
            let is_hopeless = self.holds_nothing() && nobody_may_hold_more(&survey);
            hopeless_since = is_hopeless.then(|| hopeless_since.unwrap_or_else(Instant::now));
            if hopeless_since.is_some_and(|since| since.elapsed() > FOUNDING_TIME * election_timeout) {
                let problem = "the cluster that this replica has helped to found has never had a leader";
                return self.halt.report(Error::of_kind(Kind::FailedFounding, problem.into()));
            }
            self.surroundings.update(survey);
            let pause = election_timeout / 4;
            sleep(pause).await;
            if self.leadership.borrow().leader.is_some() {
                timeout(3 * pause, self.surroundings.is_outdated.notified()).await.ok();
            }
        }
    }

    /// Whether this disk has a founder's seat, and nothing from a leader.
    fn holds_nothing(&self) -> bool {
        let identity = &self.profile.identity;
        identity.raft_id == RaftId::of_founder(identity.member)
            && !self.profile.has_been_led()
            && !self.replica.published().state.has_taken_writes()
    }
}

fn nobody_may_hold_more(survey: &Survey) -> bool {
    let is_starting = |theirs: &Hello| theirs.member.is_none() && theirs.seeker.is_none();
    survey.obstacles.is_empty()
        && !survey.greetings().any(|theirs| theirs.has_been_led() || is_starting(theirs))
}
