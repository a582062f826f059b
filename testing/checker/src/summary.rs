//! Counts of what a history holds, to show that a run was not empty.

use std::ops::AddAssign;

use crate::history::{History, News, Outcome, Refusal, Request};

macro_rules! summary {
    ($($(#[$doc:meta])* $count:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Summary {
            $($(#[$doc])* pub $count: u64,)*
        }

        impl AddAssign for Summary {
            fn add_assign(&mut self, other: Self) {
                $(self.$count += other.$count;)*
            }
        }
    };
}

summary! {
    calls,
    acknowledged_writes,
    unknown_writes,
    /// Those of the unknown writes that turned out to have changed keys.
    unknown_writes_applied,
    /// For reasons such as a full disk or too many requests.
    declined,
    /// Answered, as are the next two, which it includes.
    reads,
    serializable_reads,
    past_reads,
    /// Refused because their revision was compacted.
    compacted_reads,
    compactions,
    watches,
    compacted_watches,
    events,
    notices,
    renewals,
    revocations,
    expiries,
}

impl Summary {
    /// Leaves out what only the checks can tell.
    pub(crate) fn of(history: &History) -> Self {
        let (calls, watches) = (history.calls.len() as u64, history.watches.len() as u64);
        let mut summary = Self { calls, watches, ..Self::default() };
        for call in &history.calls {
            match (&call.request, &call.outcome) {
                (_, Outcome::Refused(Refusal::Declined(_))) => summary.declined += 1,
                (Request::Keys(_), Outcome::Refused(Refusal::Compacted)) => summary.compacted_reads += 1,
                (Request::Keys(txn), Outcome::Unknown(_)) if txn.may_write() => summary.unknown_writes += 1,
                (Request::Keys(_), Outcome::Answered { reply, .. }) if reply.made_revision() => {
                    summary.acknowledged_writes += 1;
                }
                (Request::Keys(txn), Outcome::Answered { .. }) => {
                    summary.reads += 1;
                    summary.serializable_reads += u64::from(txn.is_serializable());
                    summary.past_reads += u64::from(txn.steps().any(|step| step.revision_read().is_some()));
                }
                (Request::Compact(_), Outcome::Answered { .. }) => summary.compactions += 1,
                (Request::Renew(_), Outcome::Answered { .. }) => summary.renewals += 1,
                (Request::Revoke(_), Outcome::Answered { .. }) => summary.revocations += 1,
                _ => {}
            }
        }
        for (_, news) in history.watches.iter().flat_map(|watch| &watch.news) {
            match news {
                News::Events(events) => summary.events += events.len() as u64,
                News::Progress(_) => summary.notices += 1,
                News::Compacted(_) => summary.compacted_watches += 1,
            }
        }
        summary
    }
}
