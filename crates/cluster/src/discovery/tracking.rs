//! How a running member follows the others to their new addresses, and gives up a founding that has failed.

use quorate_machine::MemberId;
use tokio::time::{Instant, sleep, timeout};

use super::{Discovery, survey::Survey};
use crate::{
    Error,
    error::Kind,
    membership::yield_to_recovered,
    node::Core,
    peer::wire::{Hello, Inquiry},
};

/// In election timeouts.
const FOUNDING_TIME: u32 = 5;

/// Its greetings also keep new replicas from founding where their own lookups are behind.
pub(super) async fn track(core: &Core, discovery: &Discovery) {
    let mut hopeless_since = None;
    loop {
        let inquiry = Some(Inquiry { asker: core.identity.member_id, subject: 0 });
        let ours = Hello { inquiry, ..core.hello() };
        let survey = discovery.survey(&core.settings, &ours, Default::default()).await;
        for (url, theirs) in &survey.answers {
            yield_to_recovered(core, theirs);
            if ![0, ours.member_id].contains(&theirs.member_id) && ours.mismatch(theirs).is_none() {
                let urls: Vec<_> = theirs.peer_urls.iter().chain([url]).cloned().collect();
                core.links.suggest(MemberId(theirs.member_id), &urls);
            }
        }
        hopeless_since = is_hopeless(core, &survey).then(|| hopeless_since.unwrap_or_else(Instant::now));
        if hopeless_since
            .is_some_and(|since| since.elapsed() > FOUNDING_TIME * core.settings.election_timeout)
        {
            let problem = "the cluster that this replica has helped to found has never had a leader";
            return core.halt.report(Error::of_kind(Kind::Stillborn, problem.into()));
        }
        core.surroundings.update(survey);
        let pause = core.settings.election_timeout / 4;
        sleep(pause).await;
        if core.leadership.borrow().leader.is_some() {
            timeout(3 * pause, core.surroundings.is_outdated.notified()).await.ok();
        }
    }
}

/// Whether this disk has a founder's seat and holds nothing, and no replica anywhere may hold more.
fn is_hopeless(core: &Core, survey: &Survey) -> bool {
    let holds_nothing = core.identity.raft_id == core.identity.member_id
        && core.log.last().is_none_or(|last| last.term == 0)
        && !core.replica.published().state.has_taken_writes();
    let is_starting = |theirs: &Hello| theirs.member_id == 0 && theirs.seeker.is_none();
    holds_nothing
        && survey.obstacles.is_empty()
        && !survey.answers.iter().any(|(_, theirs)| theirs.has_been_led() || is_starting(theirs))
}
