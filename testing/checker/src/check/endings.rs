//! The healed cluster serves, and its members hold the same.

use super::{Compactions, Log};
use crate::{History, Violation, keys::Span};

/// Without this the log may be incomplete, and nothing can be held against it.
pub(super) fn check_reached(history: &History, log: &Log) -> Result<(), Violation> {
    ensure!(history.unfinished.is_empty(), Stuck, "{}", history.unfinished.join("\n"));
    let end = history.endings.iter().map(|ending| ending.revision).max();
    let end = end.ok_or_else(|| violation!(Stuck, "no member's final state was read"))?;
    ensure!(end <= log.last(), Stuck, "the recorder came to revision {} of {end}", log.last());
    Ok(())
}

pub(super) fn check_agreement(
    history: &History,
    log: &Log,
    compactions: &Compactions,
) -> Result<(), Violation> {
    for (index, ending) in history.endings.iter().enumerate() {
        ensure!(
            !ending.is_leased(),
            LeaseOutlived,
            "abandoned leases never ended on member {index}: {ending:?}"
        );
    }
    for (index, ending) in history.endings.iter().enumerate() {
        let due = log.store(ending.revision).map(|store| store.range(Span::All));
        ensure!(
            due.as_ref() == Some(&ending.entries),
            MembersDiffer,
            "member {index} has {ending:?}\nin place of {due:?}"
        );
        let gone = compactions.done_at(ending.revision);
        ensure!(
            ending.compacted.max(0) >= gone,
            Compaction,
            "member {index} forgot the compaction at {gone}: {ending:?}"
        );
        let [first, this] =
            [&history.endings[0], ending].map(|ending| (ending.revision, ending.compacted, ending.hash));
        ensure!(
            first == this,
            MembersDiffer,
            "revision, compaction and hash are {first:?} on member 0, {this:?} on {index}"
        );
    }
    Ok(())
}
