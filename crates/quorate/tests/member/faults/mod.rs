//! Clients' histories stay sound while real members are killed, paused, cut off and wiped.

mod fault;
mod nemesis;
mod partition;
mod round;

use std::{env, sync::Mutex, thread, time::Instant};

use fault::Fault;
use quorate_checker::Summary;
use quorate_harness::setting;
use round::{FAULTS_PER_ROUND, Tally};

/// One round for each size of cluster.
const USUAL_FAULTS: u64 = 3 * FAULTS_PER_ROUND;
const USUAL_CLUSTERS: u64 = 3;

/// All but those that `QUORATE_TEST_SPARE` names, for a server that cannot take them.
fn chosen_faults() -> Vec<Fault> {
    let (mut faults, spared) = (Fault::ALL.to_vec(), env::var("QUORATE_TEST_SPARE").unwrap_or_default());
    for name in spared.split_terminator(',') {
        let place = faults.iter().position(|fault| format!("{fault:?}") == name);
        faults.remove(
            place.unwrap_or_else(|| panic!("QUORATE_TEST_SPARE names {name}, which is not in {faults:?}")),
        );
    }
    faults
}

#[test]
fn histories_are_sound_under_faults() {
    let first_seed = setting("QUORATE_TEST_SEED").unwrap_or(0);
    let rounds = setting("QUORATE_TEST_FAULTS").unwrap_or(USUAL_FAULTS).div_ceil(FAULTS_PER_ROUND);
    let (faults, start) = (chosen_faults(), Instant::now());
    let (seeds, total) = (Mutex::new(first_seed..first_seed + rounds), Mutex::new(Tally::default()));
    let next_seed = || seeds.lock().unwrap().next();
    let run_rounds = || {
        while let Some(seed) = next_seed() {
            let tally = round::run(seed, &faults).inspect_err(|_| *seeds.lock().unwrap() = 0..0)?;
            let mut total = total.lock().unwrap();
            total.add(&tally);
            let (done, all, writes) = (
                total.faults.values().sum::<u64>(),
                rounds * FAULTS_PER_ROUND,
                tally.seen.acknowledged_writes,
            );
            println!(
                "{:.0?}: {done} of {all} faults; seed {seed} is sound, with {writes} writes",
                start.elapsed()
            );
        }
        Ok(())
    };
    let failures: Vec<String> = thread::scope(|scope| {
        let clusters = setting("QUORATE_TEST_CLUSTERS").unwrap_or(USUAL_CLUSTERS);
        let lanes: Vec<_> = (0..clusters).map(|_| scope.spawn(run_rounds)).collect();
        lanes.into_iter().filter_map(|lane| lane.join().unwrap().err()).collect()
    });
    let total = total.into_inner().unwrap();
    println!("{total:#?}");
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));

    let Summary {
        acknowledged_writes, unknown_writes, reads, events, notices, compactions, expiries, ..
    } = total.seen;
    let counts = [acknowledged_writes, unknown_writes, reads, events, notices, compactions, expiries];
    assert!(!counts.contains(&0), "the run showed too little: {total:?}");
    assert!(total.snapshots > 0 || !total.faults.contains_key(&Fault::Wipe), "no snapshot was sent");
}
