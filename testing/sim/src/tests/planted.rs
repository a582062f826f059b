//! The checks bite: each bug that is planted in the product, one at a time, is caught for what it is.

use super::{
    bad_disks::a_deletion_is_dropped_before_its_value,
    discovery::{an_unlisted_replica_seeks_a_place, blind_to_each_other, split_in_two_from_the_start},
    etcd_watches::progress_is_asked_during_a_long_history,
    founding::interrupt_the_founding,
    levels::{
        a_new_command_is_written_too_early, a_new_member_leads_an_old_one, members_go_back_after_the_rise,
    },
    lost_copies::{LONG_LOG, a_holder_is_wiped, a_majority_is_wiped, a_synced_frame_looks_torn},
    partitions::{SLOW_NETWORK, a_deposed_leader_is_read, the_leader_dies_and_all_stand_at_once},
    restores::{recover_among_skewed_clocks, restore_in_any_order},
    strangers::{intrude, propose_nonsense},
    try_seed,
};
use crate::{member::Tuning, run::run_seed, world::World};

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
    ignore_renewal => LeaseEndedEarly,
    leases_never_end => LeaseOutlived,
    read_a_compacted_revision => Compaction | WrongRead,
    skip_read_index => RevisionWentBack | NotLinearizable,
    join_a_read_round_in_flight => RevisionWentBack | NotLinearizable,
}

/// For bugs that need several faults at just the right moments, which a script brings about sooner.
fn caught_by_script(
    bug: &'static str,
    kind: &str,
    tuning: Tuning,
    size: usize,
    script: impl AsyncFn(&World, u64),
) {
    let is_caught = |seed| {
        try_seed(tuning, size, seed, Some(bug), &script).is_err_and(|violation| violation.starts_with(kind))
    };
    assert!((0..20).any(is_caught), "{bug} was not caught");
}

#[test]
fn leader_reads_without_a_majority() {
    caught_by_script(
        "leader-reads-without-a-majority",
        "NotLinearizable",
        LONG_LOG,
        3,
        a_deposed_leader_is_read,
    );
}

#[test]
fn vote_with_a_torn_log() {
    caught_by_script("vote-with-a-torn-log", "LostWrite", LONG_LOG, 3, a_synced_frame_looks_torn);
}

#[test]
fn vote_again_after_wipe() {
    caught_by_script("vote-again-after-wipe", "LostWrite", LONG_LOG, 3, a_holder_is_wiped);
}

#[test]
fn forget_dead_records() {
    caught_by_script("forget-dead-records", "WrongRead", LONG_LOG, 1, a_deletion_is_dropped_before_its_value);
}

#[test]
fn found_over_a_survivor() {
    caught_by_script("found-over-a-survivor", "TwoClusters", LONG_LOG, 3, a_majority_is_wiped);
}

#[test]
fn progress_ahead_of_events() {
    let violation = progress_is_asked_during_a_long_history(Some("progress-ahead-of-events")).unwrap_err();
    assert!(violation.starts_with("WatchProgress"), "{violation}");
}

#[test]
fn serve_unrecorded() {
    let violation = blind_to_each_other(0, Some("serve-unrecorded")).unwrap_err();
    assert!(violation.starts_with("Two"), "{violation}");
}

#[test]
fn found_despite_silence() {
    let violation = split_in_two_from_the_start(Some("found-despite-silence")).unwrap_err();
    assert!(violation.starts_with("Two"), "{violation}");
}

#[test]
fn ungated_command() {
    let violation = a_new_command_is_written_too_early(Some("ungated-command")).unwrap_err();
    assert!(violation.starts_with("Exit") && violation.contains("only a newer quorate"), "{violation}");
}

#[test]
fn rise_without_asking() {
    let violation = a_new_member_leads_an_old_one(Some("rise-without-asking")).unwrap_err();
    assert!(violation.starts_with("RoseEarly"), "{violation}");
}

#[test]
fn admit_below_the_level() {
    let violation = members_go_back_after_the_rise(Some("admit-below-the-level")).unwrap_err();
    assert!(violation.starts_with("TooOld"), "{violation}");
}

#[test]
fn grant_every_vote() {
    caught_by_script(
        "grant-every-vote",
        "TwoLeaders",
        SLOW_NETWORK,
        5,
        the_leader_dies_and_all_stand_at_once,
    );
}

#[test]
fn claim_no_birth() {
    let is_caught = |seed| {
        interrupt_the_founding(seed, Some("claim-no-birth"))
            .is_err_and(|violation| violation.starts_with("Stuck"))
    };
    assert!((0..40).any(is_caught));
}

#[test]
fn ignore_a_restore() {
    let is_caught =
        |seed| restore_in_any_order(seed, Some("ignore-a-restore")).is_err_and(|it| it.starts_with("Stuck"));
    assert!((0..20).any(is_caught));
}

#[test]
fn trust_the_survivors_clock() {
    let is_caught = |seed| {
        recover_among_skewed_clocks(seed, Some("trust-the-survivors-clock"))
            .is_err_and(|it| it.starts_with("Stuck"))
    };
    assert!((0..20).any(is_caught));
}

#[test]
fn believe_any_caller() {
    let violation = intrude(0, Some("believe-any-caller")).unwrap_err();
    assert!(violation.starts_with("Intrusion"), "{violation}");
}

#[test]
fn enlist_any_seeker() {
    let violation = an_unlisted_replica_seeks_a_place(0, Some("enlist-any-seeker")).unwrap_err();
    assert!(violation.starts_with("Intrusion"), "{violation}");
}

#[test]
fn log_unchecked() {
    let violation = propose_nonsense(Some("log-unchecked")).unwrap_err();
    assert!(violation.starts_with("Exit"), "{violation}");
}
