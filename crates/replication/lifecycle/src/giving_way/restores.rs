//! Bringing members into one cluster after `quorate restore`, whichever were restored and in whatever order they start.
//!
//! Each restored member founds at once, so there may be several foundings, and one of the empty members too. A founding
//! gives way only to one of the same data, or, if it began empty, to any restore. Its members set their files aside, and
//! take their seats in the other as empty ones would.

use quorate_machine::MemberId;
use quorate_planted::planted;
use quorate_protocol::Hello;

use super::situation::Situation;

/// Whether `theirs` is of another restore of the same data, which goes first: it serves, or its digest is lower.
pub(crate) fn comes_after(ours: &Hello, theirs: &Hello) -> bool {
    let Some((ours, other)) = ours.founded_on.zip(theirs.founded_on) else { return false };
    ours != other && ours.is_of_same_data(other) && (theirs.is_serving || other < ours)
}

/// Whether they have a place for `member` that has never been filled. If that member has served there, then restoring
/// the same data again is meant to undo the later writes, and must not seem to have worked.
pub(crate) fn awaits(theirs: &Hello, member: MemberId) -> bool {
    theirs.listed(member).is_some_and(|listed| listed.client_urls.is_empty())
}

/// Why this member gives way to the sender of `theirs`, if it does.
pub(super) fn reason_to_give_way(own: Situation, ours: &Hello, theirs: &Hello) -> Option<&'static str> {
    let me = ours.member.filter(|me| theirs.listed(*me).is_some())?;
    if theirs.cluster_id != ours.cluster_id || theirs.founded_on.is_none() || planted!("ignore-a-restore") {
        None
    } else if ours.founded_on.is_none() && is_accident(own, ours, theirs) {
        Some("this cluster began empty, and a restore has started since")
    } else if comes_after(ours, theirs) && awaits(theirs, me) && has_nothing_to_lose(own, theirs) {
        Some("the same data has been restored on another member too")
    } else {
        None
    }
}

/// Whether this empty cluster exists only because the restored member started late.
fn is_accident(own: Situation, ours: &Hello, theirs: &Hello) -> bool {
    // One that has been led and has no majority is no new restore, but a survivor of a cluster that began with one.
    let can_go_on = !theirs.founded || theirs.is_serving;
    let was_awaited =
        own.is_young() && own.is_founder && theirs.member.is_some_and(|late| awaits(ours, late));
    can_go_on && (!own.has_taken_writes || was_awaited)
}

/// A founding that has had a leader may have acknowledged writes, unless the other has got a majority all the same.
fn has_nothing_to_lose(own: Situation, theirs: &Hello) -> bool {
    !own.has_leader && (!own.has_been_led || (theirs.is_serving && !own.has_served))
}

#[cfg(test)]
mod tests {
    use quorate_protocol::StateDigest;

    use super::*;
    use crate::samples::running;

    /// From a founder of three, none of which has told its client URLs yet.
    fn founder(id: u64, founded_on: Option<StateDigest>) -> Hello {
        let mut hello = Hello { founded: false, founded_on, ..running(id, &[1, 2, 3]) };
        hello.members.iter_mut().for_each(|member| member.client_urls.clear());
        hello
    }

    fn restored(id: u64, data: u32) -> Hello {
        founder(id, Some(StateDigest::of_restore(data, id << 32)))
    }

    #[test]
    fn of_two_restores_of_the_same_data_exactly_one_gives_way() {
        let (fresh, one, two) = (Situation::default(), restored(1, 7), restored(2, 7));
        // They greet each other before either has a leader, and the lower digest stays.
        assert!(
            reason_to_give_way(fresh, &one, &two).is_none()
                && reason_to_give_way(fresh, &two, &one).is_some()
        );
        // Had m2 been elected by m3 first, it would stay instead.
        let (led, serving) =
            (Situation { has_leader: true, has_been_led: true, ..fresh }, Hello { is_serving: true, ..two });
        assert!(
            reason_to_give_way(fresh, &one, &serving).is_some()
                && reason_to_give_way(led, &serving, &one).is_none()
        );
        // Restores of different data are left to a person.
        assert!(reason_to_give_way(fresh, &restored(2, 8), &one).is_none());
    }

    #[test]
    fn an_empty_cluster_gives_way_to_a_late_restore_unless_it_is_in_use() {
        let (ours, late) = (founder(1, None), restored(3, 7));
        let written =
            Situation { is_founder: true, has_leader: true, has_taken_writes: true, ..Situation::default() };
        assert!(reason_to_give_way(written, &ours, &late).is_some());
        // It has been through a restart since, or m3 has served in it.
        assert!(reason_to_give_way(Situation { has_served: true, ..written }, &ours, &late).is_none());
        assert!(reason_to_give_way(written, &running(1, &[1, 2, 3]), &late).is_none());
    }
}
