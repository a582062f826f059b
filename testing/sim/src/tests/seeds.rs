//! The random runs, of which `scripts/simulate` does many more.

use crate::{
    faults::Fault,
    run::{Report, run_seed},
};

const LEAST_SEEDS: u64 = 30;
/// Some outcomes, such as a repair of a running member, come only once in tens of seeds.
const MOST_SEEDS: u64 = 150;

#[test]
fn the_first_seeds_break_no_invariant_and_reach_every_fault() {
    let mut total = Report::default();
    for seed in 0..MOST_SEEDS {
        if seed >= LEAST_SEEDS && !outcomes(&total).contains(&0) {
            break;
        }
        total += run_seed(seed, None).unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
    }
    assert!(!outcomes(&total).contains(&0), "{:?}", outcomes(&total));
    assert_eq!(Vec::from_iter(total.faults.into_keys()), Fault::ALL);
}

fn outcomes(total: &Report) -> [u64; 9] {
    let seen = &total.history;
    [
        seen.acknowledged_writes,
        seen.unknown_writes_applied,
        seen.declined,
        seen.compacted_reads,
        seen.notices,
        seen.expiries,
        total.repairs,
        total.membership_changes,
        total.upgrades,
    ]
}

#[test]
fn a_seed_replays_exactly_on_any_thread() {
    let digests = [100, 101, 102].map(|seed| {
        let (first, again) =
            (run_seed(seed, None), std::thread::spawn(move || run_seed(seed, None)).join().unwrap());
        assert_eq!(first, again);
        first.unwrap().digest
    });
    assert!(digests[0] != digests[1] && digests[1] != digests[2]);
}
