//! The checks bite: each bug that is planted in the product, one at a time, is caught for what it is.

use super::{
    bad_disks::a_deletion_is_dropped_before_its_value,
    lost_copies::{LONG_LOG, a_holder_is_wiped, a_majority_is_wiped, a_synced_frame_looks_torn},
    partitions::{SLOW_NETWORK, the_leader_dies_and_all_stand_at_once},
    try_scenario,
};
use crate::run::run_seed;

const MOST_SEEDS: u64 = 200;

/// Other violations may come first, since one bug breaks several guarantees.
fn caught_by_random_runs(bug: &'static str, kinds: &[&str]) {
    let is_caught = |seed| {
        run_seed(seed, Some(bug)).is_err_and(|violation| kinds.iter().any(|kind| violation.starts_with(kind)))
    };
    assert!((0..MOST_SEEDS).any(is_caught), "{bug} was not caught");
}

macro_rules! planted {
    ($($bug:ident => $($kind:ident)|+,)*) => {$(
        #[test]
        fn $bug() {
            caught_by_random_runs(stringify!($bug).replace('_', "-").leak(), &[$(stringify!($kind)),+]);
        }
    )*};
}

planted! {
    apply_a_resent_write_twice => PhantomWrite,
    checkpoint_drops_a_lease => MembersDiffer | LeaseOutlived,
    acknowledge_before_sync => LostWrite | RevisionWentBack,
    // Members find their own files damaged, on disks that did nothing wrong.
    checkpoint_unsynced_segments => Exit,
    drop_delete_at_compaction => WatchEvents,
    future_watch_gets_old_events => WatchEvents,
    progress_ahead_of_events => WatchProgress,
    ignore_renewal => LeaseEndedEarly,
    leases_never_end => LeaseOutlived,
    read_a_compacted_revision => Compaction | WrongRead,
    skip_read_index => RevisionWentBack | NotLinearizable,
    join_a_read_round_in_flight => RevisionWentBack | NotLinearizable,
    leader_reads_without_a_majority => RevisionWentBack | NotLinearizable,
}

/// These need several faults at just the right moments, which a script brings about sooner.
#[test]
fn vote_with_a_torn_log() {
    let outcome = try_scenario(LONG_LOG, 3, 20, Some("vote-with-a-torn-log"), a_synced_frame_looks_torn);
    assert!(outcome.unwrap_err().starts_with("LostWrite"));
}

#[test]
fn vote_again_after_wipe() {
    let outcome = try_scenario(LONG_LOG, 3, 20, Some("vote-again-after-wipe"), a_holder_is_wiped);
    assert!(outcome.unwrap_err().starts_with("LostWrite"));
}

#[test]
fn forget_dead_records() {
    let outcome =
        try_scenario(LONG_LOG, 1, 3, Some("forget-dead-records"), a_deletion_is_dropped_before_its_value);
    assert!(outcome.unwrap_err().starts_with("WrongRead"));
}

#[test]
fn found_over_a_survivor() {
    let outcome = try_scenario(LONG_LOG, 3, 10, Some("found-over-a-survivor"), a_majority_is_wiped);
    assert!(outcome.unwrap_err().starts_with("TwoClusters"));
}

#[test]
fn grant_every_vote() {
    let outcome =
        try_scenario(SLOW_NETWORK, 5, 20, Some("grant-every-vote"), the_leader_dies_and_all_stand_at_once);
    assert!(outcome.unwrap_err().starts_with("TwoLeaders"));
}
