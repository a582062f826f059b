//! Whether a source's history goes on from this standby's, and so whether to follow it.
//!
//! A source that has lost its disks starts empty under the same cluster id. The standby then has the only copy, and
//! must not take the source's state in its place.

use quorate_machine::{Ancestor, Lineage, Role};
use quorate_proto::quoratepb::StandingResponse;

/// This standby.
#[derive(Clone, Copy)]
pub(crate) struct Ours<'a> {
    pub(crate) lineage: &'a Lineage,
    /// The id that clients are shown, which is the source's once this standby holds a copy.
    pub(crate) cluster_id: u64,
    pub(crate) birth: u64,
}

/// Why a cluster cannot be the source, whatever its keys.
#[derive(Debug, PartialEq)]
pub(crate) enum Unfit {
    ThisCluster,
    Superseded,
    OtherCluster { theirs: u64, ours: u64 },
    OlderEpoch { theirs: u64, ours: u64 },
}

/// How the source's keys compare with this standby's, at the standby's revision.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Likeness {
    Same,
    Different,
    /// The source has compacted that revision, or this standby has no copy to compare.
    Unknown,
}

/// What to do with a source that is fit.
#[derive(Debug, PartialEq)]
pub(crate) enum Course {
    /// Watch it from this standby's revision on.
    Resume,
    /// Replace this standby's data with a snapshot of it.
    Seed,
    /// Keep this standby's data, and record that the source's history is another.
    Estrange,
}

impl Ours<'_> {
    /// The epoch of a standby that has taken over from the source, if this one has not heard of it.
    pub(crate) fn new_rival(self, theirs: &StandingResponse) -> Option<u64> {
        let is_news = theirs.role() == Role::Superseded
            && theirs.cluster_id == self.cluster_id
            && theirs.rival_epoch > self.lineage.highest_epoch();
        is_news.then_some(theirs.rival_epoch)
    }

    pub(crate) fn check_source(self, theirs: &StandingResponse) -> Result<(), Unfit> {
        let epoch = self.lineage.highest_epoch();
        if theirs.birth == self.birth {
            Err(Unfit::ThisCluster)
        } else if theirs.role() == Role::Superseded {
            Err(Unfit::Superseded)
        } else if self.lineage.lacks_copy {
            Ok(())
        } else if theirs.cluster_id != self.cluster_id {
            Err(Unfit::OtherCluster { theirs: theirs.cluster_id, ours: self.cluster_id })
        } else if theirs.epoch < epoch {
            Err(Unfit::OlderEpoch { theirs: theirs.epoch, ours: epoch })
        } else {
            Ok(())
        }
    }
}

/// `needs_seed` says that an earlier watch could not go on from this standby's revision.
pub(crate) fn course(ours: &Lineage, source: Ancestor, likeness: Likeness, needs_seed: bool) -> Course {
    // A promotion has decided that the source's history is the one that counts.
    let is_successor = source.epoch > ours.epoch;
    let is_refounded = ![0, source.birth].contains(&ours.source_birth);
    match likeness {
        Likeness::Same if !needs_seed => Course::Resume,
        Likeness::Different if !is_successor => Course::Estrange,
        Likeness::Unknown if !is_successor && (ours.is_estranged || is_refounded) => Course::Estrange,
        _ => Course::Seed,
    }
}

/// Whether the lineage already records all that the source shows its clients.
pub(crate) fn is_recorded(ours: &Lineage, source: Ancestor) -> bool {
    (ours.cluster_id, ours.epoch, ours.source_birth) == (source.cluster_id, source.epoch, source.birth)
        && ours.term_offset >= source.term
        && !ours.is_estranged
}

#[cfg(test)]
mod tests {
    use super::{Course::*, Likeness::*, *};

    const SOURCE: Ancestor = Ancestor { cluster_id: 0xc1, epoch: 1, term: 4, birth: 0xb1 };
    const OWN_BIRTH: u64 = 0xb2;

    fn in_step() -> Lineage {
        let Ancestor { cluster_id, epoch, term, birth } = SOURCE;
        Lineage {
            role: Role::Standby.into(),
            cluster_id,
            epoch,
            term_offset: term,
            source_birth: birth,
            ..Lineage::default()
        }
    }

    fn standby(lineage: &Lineage) -> Ours<'_> {
        Ours { lineage, cluster_id: lineage.cluster_id, birth: OWN_BIRTH }
    }

    fn source() -> StandingResponse {
        let Ancestor { cluster_id, epoch, birth, .. } = SOURCE;
        StandingResponse { role: Role::Primary.into(), cluster_id, epoch, birth, ..Default::default() }
    }

    #[test]
    fn a_new_standby_is_seeded_by_any_cluster_but_its_own_and_then_keeps_to_that_one() {
        let new = Lineage { lacks_copy: true, ..Lineage::default() };
        let itself = StandingResponse { birth: OWN_BIRTH, ..source() };
        assert_eq!(standby(&new).check_source(&itself), Err(Unfit::ThisCluster));
        assert_eq!(standby(&new).check_source(&source()), Ok(()));
        assert_eq!(course(&new, SOURCE, Unknown, false), Seed);

        let (seeded, stranger) = (in_step(), StandingResponse { cluster_id: 0xc2, ..source() });
        assert_eq!(course(&seeded, SOURCE, Same, false), Resume);
        assert_eq!(
            standby(&seeded).check_source(&stranger),
            Err(Unfit::OtherCluster { theirs: 0xc2, ours: 0xc1 })
        );
    }

    #[test]
    fn a_standby_that_cannot_watch_on_is_seeded_again() {
        assert_eq!(course(&in_step(), SOURCE, Unknown, false), Seed);
        assert_eq!(course(&in_step(), SOURCE, Same, true), Seed);
    }

    #[test]
    fn a_source_that_has_lost_its_data_never_replaces_the_copy() {
        assert_eq!(course(&in_step(), SOURCE, Different, false), Estrange);

        // It then compacts the revision that showed the difference.
        let estranged = Lineage { is_estranged: true, ..in_step() };
        assert_eq!(course(&estranged, SOURCE, Unknown, false), Estrange);

        // Its old disks come back.
        assert_eq!(course(&estranged, SOURCE, Same, false), Resume);
        assert!(!is_recorded(&estranged, SOURCE));
    }

    #[test]
    fn a_refounded_source_is_followed_only_if_its_keys_prove_the_same() {
        let refounded = Ancestor { birth: 0xb3, ..SOURCE };
        assert_eq!(course(&in_step(), refounded, Unknown, false), Estrange);
        assert_eq!(course(&in_step(), refounded, Same, false), Resume);
    }

    #[test]
    fn after_a_rivals_promotion_only_that_rival_is_followed() {
        let superseded = StandingResponse { role: Role::Superseded.into(), rival_epoch: 2, ..source() };
        assert_eq!(standby(&in_step()).new_rival(&superseded), Some(2));

        let told = Lineage { rival_epoch: 2, ..in_step() };
        assert_eq!(standby(&told).new_rival(&superseded), None);
        assert_eq!(standby(&told).check_source(&superseded), Err(Unfit::Superseded));
        assert_eq!(standby(&told).check_source(&source()), Err(Unfit::OlderEpoch { theirs: 1, ours: 2 }));

        // The rival was forced, and lacks this standby's last revisions.
        let rival = Ancestor { epoch: 2, birth: 0xb3, ..SOURCE };
        assert_eq!(
            standby(&told).check_source(&StandingResponse { epoch: 2, birth: 0xb3, ..source() }),
            Ok(())
        );
        assert_eq!(course(&told, rival, Different, false), Seed);
    }

    #[test]
    fn an_election_at_the_source_is_recorded_so_that_clients_never_see_the_term_fall() {
        assert!(is_recorded(&in_step(), SOURCE));
        assert!(!is_recorded(&in_step(), Ancestor { term: 5, ..SOURCE }));
        assert!(is_recorded(&in_step(), Ancestor { term: 3, ..SOURCE }));
    }
}
