//! What a cluster that is no standby does on reaching the one that its `--standby-of` names.
//!
//! Two clusters are relatives if they show the same cluster id. The one with the higher epoch was promoted later.

use quorate_machine::{Lineage, Role};
use quorate_proto::quoratepb::StandingResponse;

#[derive(Debug, PartialEq)]
pub(crate) enum Meeting {
    /// The other has succeeded this cluster, which becomes its standby.
    Follow {
        epoch: u64,
    },
    /// The other is the old primary, and must be told to take no more writes.
    Announce {
        token: u64,
    },
    /// The old primary was made this cluster's standby before it could be told.
    AlreadyFollows,
    /// The old primary has been told. That is done only once, so that an operator can go back to it.
    Settled,
    BothPromoted,
    OtherCluster,
    /// This cluster has data and was never promoted, and the other has not succeeded it.
    NoSuccessor,
}

pub(crate) fn meet(ours: &Lineage, cluster_id: u64, theirs: &StandingResponse) -> Meeting {
    let is_relative = theirs.cluster_id == cluster_id;
    if is_relative && theirs.epoch > ours.epoch && theirs.role() != Role::Superseded {
        return Meeting::Follow { epoch: theirs.epoch };
    }
    match ours.promoted {
        None => Meeting::NoSuccessor,
        Some(promoted) if promoted.is_announced => Meeting::Settled,
        Some(_) if !is_relative => Meeting::OtherCluster,
        Some(_) if theirs.epoch == ours.epoch && theirs.role() == Role::Standby => Meeting::AlreadyFollows,
        Some(_) if theirs.epoch >= ours.epoch => Meeting::BothPromoted,
        Some(promoted) => Meeting::Announce { token: promoted.attempt.token },
    }
}

#[cfg(test)]
mod tests {
    use quorate_machine::{Attempt, Promoted};

    use super::{Meeting::*, *};

    const ID: u64 = 0xc1;

    fn promoted(is_announced: bool) -> Lineage {
        let attempt = Attempt { token: 7, force: true, overrule: false };
        Lineage {
            epoch: 1,
            promoted: Some(Promoted { attempt, is_announced, ..Promoted::default() }),
            ..Lineage::default()
        }
    }

    fn relative(role: Role, epoch: u64) -> StandingResponse {
        StandingResponse { role: role.into(), cluster_id: ID, epoch, ..Default::default() }
    }

    #[test]
    fn the_old_primary_is_told_once_and_followed_when_it_is_promoted_back() {
        assert_eq!(meet(&promoted(false), ID, &relative(Role::Primary, 0)), Announce { token: 7 });
        assert_eq!(meet(&promoted(true), ID, &relative(Role::Primary, 0)), Settled);
        assert_eq!(meet(&promoted(true), ID, &relative(Role::Standby, 1)), Settled);
        assert_eq!(meet(&promoted(true), ID, &relative(Role::Primary, 2)), Follow { epoch: 2 });
    }

    #[test]
    fn an_old_primary_that_already_follows_needs_no_telling() {
        assert_eq!(meet(&promoted(false), ID, &relative(Role::Standby, 1)), AlreadyFollows);
    }

    #[test]
    fn of_two_that_were_promoted_to_one_epoch_neither_fences_the_other() {
        assert_eq!(meet(&promoted(false), ID, &relative(Role::Primary, 1)), BothPromoted);
    }

    #[test]
    fn a_cluster_gives_up_its_data_only_for_a_successor_that_still_counts() {
        let primary = Lineage::default();
        assert_eq!(meet(&primary, ID, &relative(Role::Standby, 0)), NoSuccessor);
        assert_eq!(meet(&primary, ID, &relative(Role::Superseded, 1)), NoSuccessor);
        assert_eq!(meet(&primary, ID, &relative(Role::Primary, 1)), Follow { epoch: 1 });
    }

    #[test]
    fn a_stranger_is_neither_followed_nor_fenced() {
        let stranger = |epoch| StandingResponse { cluster_id: 0xc2, ..relative(Role::Primary, epoch) };
        assert_eq!(meet(&Lineage::default(), ID, &stranger(5)), NoSuccessor);
        assert_eq!(meet(&promoted(false), ID, &stranger(0)), OtherCluster);
    }
}
