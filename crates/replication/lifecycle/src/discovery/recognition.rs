//! Where the replicas share a record that only one can write first, that settles which cluster is theirs.
//!
//! A founding is recorded once it has a leader, so that one which fails leaves nothing behind. Until then its members
//! serve no client and enlist nobody, so that one which comes second can be given up.

use quorate_consensus::{LeadershipWatch, Timing};
use quorate_folder::Identity;
use quorate_planted::planted;
use quorate_replica::{Halt, Replica};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::surroundings::Surroundings;
use crate::{
    error::{Error, Kind},
    settings::FoundingRecord,
    waiting::COMPLAINT_INTERVAL,
};

/// In election timeouts.
const RENEWAL_INTERVAL: u32 = 60;

/// Tells `surroundings` once this member's cluster is known to be the one, and halts a member of any other.
pub(crate) async fn keep_recognised(
    record: Option<&FoundingRecord>,
    identity: &Identity,
    timing: Timing,
    replica: &Replica,
    leadership: &LeadershipWatch,
    surroundings: &Surroundings,
    halt: &Halt,
) {
    if let Some(record) = record
        && let Err(error) = seek_recognition(record, identity, timing, replica, leadership).await
    {
        return halt.report(error);
    }
    surroundings.recognise();
    // A cluster may outlive its record, which goes when its Service is deleted.
    let Some(record) = record else { return };
    loop {
        record.ask(timing, Some(identity.cluster_id)).await.ok();
        sleep(RENEWAL_INTERVAL * timing.election_timeout).await;
    }
}

async fn seek_recognition(
    record: &FoundingRecord,
    identity: &Identity,
    timing: Timing,
    replica: &Replica,
    leadership: &LeadershipWatch,
) -> Result<(), Error> {
    // Only a recognised cluster adds members, and it adds them as learners.
    let was_added = identity.members.iter().any(|it| it.id == identity.member.0 && it.is_learner);
    let is_proven = identity.has_served || was_added;
    let mut next_complaint = Instant::now();
    while !is_proven && !replica.published().state.has_taken_writes() && !planted!("serve-unrecorded") {
        let offer = leadership.borrow().leader.map(|_| identity.cluster_id);
        match record.ask(timing, offer).await {
            Ok(Some(id)) if id == identity.cluster_id => break,
            Ok(Some(id)) => {
                let problem =
                    format!("{} says that the cluster {id} was founded before this one", record.name);
                return Err(Error::of_kind(Kind::FailedFounding, problem));
            }
            Err(problem) if Instant::now() >= next_complaint => {
                warn!(problem, "cannot record the founding, so this member does not serve yet");
                next_complaint = Instant::now() + COMPLAINT_INTERVAL;
            }
            Ok(None) | Err(_) => {}
        }
        sleep(timing.election_timeout / 4).await;
    }
    Ok(())
}
