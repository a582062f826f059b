//! Staying on, when told to stop, while another member is down.

use std::sync::atomic::Ordering;

use futures_util::future::join_all;
use quorate_machine::Member;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::census::greet_all;
use crate::Node;

/// In election timeouts. Longer than any election, so the quorum is lost with or without this member.
const LEADERLESS_WAIT: u32 = 5;

impl Node {
    /// Returns once every other voter serves, or staying is of no use. A StatefulSet's rollout stops its first pod
    /// whatever the state of the rest.
    pub async fn await_turn_to_stop(&self) {
        let (core, mut led_at, mut reported) = (&self.core, Instant::now(), Vec::new());
        let (settings, me) = (&core.settings, self.member_id());
        core.is_stopping.store(true, Ordering::Relaxed);
        while core.has_vote() && led_at.elapsed() < LEADERLESS_WAIT * settings.election_timeout {
            let (members, ours) = (self.state().members, core.hello());
            let greet = async |member: &Member| {
                let greeted =
                    timeout(settings.election_timeout, greet_all(settings, &ours, [member].into_iter()));
                greeted.await.ok()?.pop()?.ok().filter(|theirs| theirs.member_id == member.id)
            };
            let others: Vec<&Member> = members.voters().filter(|member| member.id != me.0).collect();
            let answers = join_all(others.iter().map(|member| greet(member))).await;
            let down: Vec<String> = (others.iter().zip(&answers))
                .filter(|(_, answer)| !answer.as_ref().is_some_and(|theirs| theirs.is_serving))
                .map(|(member, _)| member.name.clone())
                .collect();
            // No rollout stops two that serve at once. Somebody wants them gone, and they would wait for ever.
            if down.is_empty()
                || answers.iter().flatten().any(|theirs| theirs.is_stopping && theirs.is_serving)
            {
                return;
            }
            if down != reported {
                warn!(down = down.join(","), "not stopping until the other members are up");
                reported = down;
            }
            sleep(settings.election_timeout / 2).await;
            if core.leadership.borrow().leader.is_some() {
                led_at = Instant::now();
            }
        }
    }
}
