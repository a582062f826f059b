//! Bringing members into one cluster after `quorate restore`, whichever were restored and in whatever order they start.
//!
//! Each restored member founds at once, so there may be several foundings, and one of the empty members too. A founding
//! gives way only to one of the same data, or, if it began empty, to any restore. Its members set their files aside, and
//! take their seats in the other as empty ones would.

use std::time::Duration;

use quorate_planted::planted;

use crate::{Error, error::Kind, node::Core, peer::wire::Hello};

/// A cluster that has run for longer without one of its founders is in use, and not an accident of the order of starts.
pub(crate) const YOUTH: Duration = Duration::from_secs(60 * 60);

/// A restore's digest. Its first half tells the data, and the second is random, since no two restores are quite equal.
pub(crate) fn digest(checksum: u32, random: u64) -> u64 {
    (u64::from(checksum) << 32 | random >> 32).max(1)
}

impl Hello {
    /// Whether `theirs` is of another restore of the same data, which goes first: it serves, or its digest is lower.
    pub(crate) fn comes_after(&self, theirs: &Self) -> bool {
        let (ours, other) = (self.restored_from, theirs.restored_from);
        ours != other
            && ours != 0
            && other != 0
            && ours >> 32 == other >> 32
            && (theirs.is_serving || other < ours)
    }

    /// Whether it has a place for this member that has never been filled. Where that has served, restoring the same
    /// data again is meant to undo the later writes, and must not seem to have worked.
    pub(crate) fn awaits(&self, member_id: u64) -> bool {
        self.members.iter().any(|member| member.id == member_id && member.client_urls.is_empty())
    }
}

pub(crate) fn yield_to_restored(core: &Core, theirs: &Hello) {
    let ours = core.hello();
    let is_listed = theirs.members.iter().any(|member| member.id == ours.member_id);
    if theirs.cluster_id != ours.cluster_id
        || theirs.restored_from == 0
        || !is_listed
        || planted!("ignore-a-restore")
    {
        return;
    }
    let problem = if ours.restored_from == 0 && is_accident(core, &ours, theirs) {
        "this cluster began empty, and a restore has started since"
    } else if ours.comes_after(theirs) && theirs.awaits(ours.member_id) && has_nothing_to_lose(core, theirs) {
        "the same data has been restored on another member too"
    } else {
        return;
    };
    let problem = format!("{problem}, at {:?}", theirs.peer_urls);
    core.halt.report(Error::of_kind(Kind::Outlived(Box::new(theirs.clone())), problem));
}

/// Whether this empty cluster exists only because the restored member started late.
fn is_accident(core: &Core, ours: &Hello, theirs: &Hello) -> bool {
    let is_young = !core.identity.has_served && core.identity.is_founder() && core.started.elapsed() < YOUTH;
    // One that has been led and has no majority is no restore, but a survivor of a cluster that began with one.
    let can_go_on = !theirs.founded || theirs.is_serving;
    can_go_on
        && (!core.replica.published().state.has_taken_writes() || (is_young && ours.awaits(theirs.member_id)))
}

/// A founding that has had a leader may have acknowledged writes, unless the other has got a majority all the same.
fn has_nothing_to_lose(core: &Core, theirs: &Hello) -> bool {
    let has_been_led = core.log.last().is_some_and(|last| last.term > 0);
    let is_free = !has_been_led || (theirs.is_serving && !core.identity.has_served);
    is_free && core.leadership.borrow().leader.is_none()
}
