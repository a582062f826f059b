//! What must be compacted by a given time, and what may be. Unknown compactions lie between the two.

use crate::{
    History, Violation,
    history::{Call, Moment, Outcome, Refusal, Request, Step},
    keys::Revision,
};

/// Those that were not refused.
pub(super) struct Compactions<'a>(Vec<(Revision, &'a Call)>);

impl<'a> Compactions<'a> {
    pub(super) fn of(history: &'a History) -> Self {
        let compaction = |call: &'a Call| match call.request {
            Request::Compact(revision) if !call.is_refused() => Some((revision, call)),
            _ => None,
        };
        Self(history.calls.iter().filter_map(compaction).collect())
    }

    pub(super) fn asked_before(&self, moment: Moment) -> impl Iterator<Item = Revision> {
        self.0.iter().filter(move |(_, call)| call.sent < moment).map(|(revision, _)| *revision)
    }

    /// What any member has compacted once it is at `revision`, however far behind the others that is.
    pub(super) fn done_at(&self, revision: Revision) -> Revision {
        let done =
            self.0.iter().filter(|(_, call)| call.reply().is_some_and(|reply| reply.revision < revision));
        done.map(|(compacted, _)| *compacted).max().unwrap_or(0)
    }

    pub(super) fn check_calls(&self, history: &History) -> Result<(), Violation> {
        // When it became known that all before a revision is gone.
        let mut floors: Vec<(Moment, Revision)> = Vec::new();
        for call in &history.calls {
            let Some(oldest) = oldest_needed(call) else { continue };
            let floor = match (&call.outcome, &call.request) {
                (Outcome::Refused(Refusal::Compacted), _) => {
                    let is_due = self.asked_before(call.ended).any(|compacted| compacted > oldest);
                    ensure!(is_due, Compaction, "nobody had compacted that far\n{call}");
                    oldest + 1
                }
                (Outcome::Refused(Refusal::FutureRevision), Request::Compact(_)) => {
                    return Err(violation!(RevisionWentBack, "the recorder had seen this revision\n{call}"));
                }
                (Outcome::Answered { reply, .. }, request) => {
                    let known = floors.iter().filter(|(at, _)| call.is_linearizable() && *at < call.sent);
                    let gone =
                        known.map(|(_, floor)| *floor).fold(self.done_at(reply.revision), Revision::max);
                    ensure!(
                        oldest >= gone,
                        Compaction,
                        "all before revision {gone} was compacted, and then came\n{call}"
                    );
                    if let Request::Compact(revision) = request { *revision } else { continue }
                }
                _ => continue,
            };
            if floors.last().is_none_or(|(_, highest)| floor > *highest) {
                floors.push((call.ended, floor));
            }
        }
        Ok(())
    }
}

/// The call must be refused if this revision is gone, and only then.
fn oldest_needed(call: &Call) -> Option<Revision> {
    match (&call.request, call.reply()) {
        (Request::Compact(revision), _) => Some(revision - 1),
        (Request::Keys(txn), Some(reply)) => {
            txn.branch(!reply.guard_failed).iter().filter_map(Step::revision_read).min()
        }
        // A request that reads no old revision needs only the newest, which is never gone.
        (Request::Keys(txn), None) => {
            txn.steps().filter_map(Step::revision_read).min().or(Some(Revision::MAX))
        }
        _ => None,
    }
}
