//! Staying on, when told to stop, while another member is down.

use futures_util::future::join_all;
use quorate_consensus::{LeadershipWatch, Raft};
use quorate_machine::{Member, MemberId};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use crate::{profile::Profile, settings::Settings, survey::greet_member};

/// In election timeouts. It is longer than any election, so the quorum is lost with or without this member.
const LEADERLESS_WAIT: u32 = 5;

/// Returns once every other voter serves, or staying is of no use.
pub(crate) async fn await_turn_to_stop(
    settings: &Settings,
    profile: &Profile,
    raft: &Raft,
    leadership: &LeadershipWatch,
) {
    let (limit, mut led_at, mut reported) = (settings.timing.election_timeout, Instant::now(), Vec::new());
    profile.note_stopping();
    while raft.status().has_vote() && led_at.elapsed() < LEADERLESS_WAIT * limit {
        let ours = profile.hello();
        let greet = async |member: &Member| {
            let theirs = timeout(limit, greet_member(&settings.dialer, &ours, member)).await.ok()?.ok()?;
            (theirs.member == Some(MemberId(member.id)) && theirs.is_serving).then_some(theirs)
        };
        let others: Vec<&Member> =
            ours.members.iter().filter(|it| !it.is_learner && it.id != raft.me.member.0).collect();
        let serving = join_all(others.iter().map(|member| greet(member))).await;
        let down = others.iter().zip(&serving).filter(|(_, answer)| answer.is_none());
        let down: Vec<String> = down.map(|(member, _)| member.name.clone()).collect();
        // No rollout stops two that serve at once. Somebody wants them gone, and they would wait for ever.
        if down.is_empty() || serving.iter().flatten().any(|theirs| theirs.is_stopping) {
            return;
        }
        if down != reported {
            warn!(down = down.join(","), "not stopping until the other members are up");
            reported = down;
        }
        sleep(limit / 2).await;
        if leadership.borrow().leader.is_some() {
            led_at = Instant::now();
        }
    }
}
