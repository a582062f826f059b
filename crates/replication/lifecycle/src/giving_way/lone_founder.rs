//! A wiped member whose flags name only itself founds its cluster a second time, unless the first calls in time.

use quorate_machine::MemberId;
use quorate_protocol::Hello;

use super::situation::Situation;

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    GoOn,
    GiveWay,
    /// Anybody could have made the claim, so it leaves no mark. A true caller stops the next start too.
    Stop,
}

/// `claim` is from a caller of another cluster with the same id.
pub(super) fn decide(own: Situation, ours: &Hello, claim: &Hello, is_certified: bool) -> Step {
    let is_listed = ours.member.and_then(|me| place_in(claim, me, &ours.peer_urls)).is_some();
    match own.is_lone_founder && is_listed {
        false => Step::GoOn,
        true if is_certified || own.is_young() => Step::GiveWay,
        true => Step::Stop,
    }
}

/// The id under which they list this member. `quorate member replace` gives it a new one.
pub(crate) fn place_in(theirs: &Hello, me: MemberId, peer_urls: &[String]) -> Option<MemberId> {
    theirs.listed(me).or_else(|| theirs.listed_at(peer_urls)).map(|member| MemberId(member.id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::running;

    #[test]
    fn a_mere_claim_is_followed_only_by_a_member_that_has_just_founded() {
        let (new, ours) = (Situation { is_lone_founder: true, ..Situation::default() }, running(1, &[1]));
        let (old, elder) = (Situation { has_served: true, ..new }, running(2, &[1, 2, 3]));
        assert_eq!(decide(new, &ours, &elder, false), Step::GiveWay);
        assert_eq!(decide(old, &ours, &elder, true), Step::GiveWay);
        assert_eq!(decide(old, &ours, &elder, false), Step::Stop);
        assert_eq!(decide(new, &ours, &running(2, &[2, 3]), true), Step::GoOn);
        assert_eq!(decide(Situation::default(), &ours, &elder, true), Step::GoOn);
    }
}
