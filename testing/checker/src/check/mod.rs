//! The checks. The recorder's events give the store as of every revision, and all else is held against that.

/// Ends a check with a violation of this kind, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($text:tt)*) => {
        if !$condition {
            return Err(violation!($kind, $($text)*));
        }
    };
}

macro_rules! violation {
    ($kind:ident, $($text:tt)*) => {
        $crate::Violation { kind: $crate::Kind::$kind, text: format!($($text)*) }
    };
}

mod compactions;
mod endings;
mod leases;
mod linearizability;
mod log;
mod reads;
mod sightings;
#[cfg(test)]
mod tests;
mod watches;
mod writes;

use compactions::Compactions;
use log::Log;
use sightings::Sightings;

use crate::{History, Summary};

/// The guarantee that was broken. One bug often breaks several, and the first that is found is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// An acknowledged write is not there, or only in part.
    LostWrite,
    /// A change that no request accounts for: made twice, in part, after a refusal, or never asked for.
    PhantomWrite,
    RevisionWentBack,
    NotLinearizable,
    /// A serializable read, or one at a revision, differs from the store at that revision.
    WrongRead,
    /// What was compacted was served, or what was not was refused.
    Compaction,
    /// An event is missing, repeated, out of order, wrong, or parted from its revision.
    WatchEvents,
    WatchProgress,
    LeaseEndedEarly,
    /// A lease or its keys went on after its end, or it never ended.
    LeaseOutlived,
    MembersDiffer,
    /// The healed cluster did not serve.
    Stuck,
    /// The linearizability checker ran out of time.
    Undecided,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{kind:?}: {text}")]
pub struct Violation {
    pub kind: Kind,
    pub text: String,
}

impl History {
    pub fn check(&self) -> Result<Summary, Violation> {
        let (sightings, compactions) = (Sightings::of(self), Compactions::of(self));
        // First what needs no log, since a cluster that lost revisions also leaves the recorder stuck.
        sightings.check_order(self)?;
        let log = Log::of(self)?;
        endings::check_reached(self, &log)?;
        let unacknowledged = writes::settle(self, &log, &sightings)?;
        reads::check(self, &log)?;
        compactions.check_calls(self)?;
        linearizability::check(self, &log, &sightings, &unacknowledged)?;
        self.watches.iter().try_for_each(|watch| watches::check(watch, &log, &compactions))?;
        let expiries = leases::check(self, &log, &sightings)?;
        endings::check_agreement(self, &log, &compactions)?;
        let applied =
            unacknowledged.iter().filter(|(_, cause)| matches!(cause, writes::Cause::Call(_))).count();
        Ok(Summary { expiries, unknown_writes_applied: applied as u64, ..Summary::of(self) })
    }
}
