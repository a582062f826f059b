//! Drives every fuzz target with inputs drawn from a seed.

mod targets;

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use fastrand::Rng;
use quorate_fuzz::{Choices, Target, damage, setting};

const INPUTS: u64 = 1000;
/// For one input, which takes milliseconds.
const HANG: Duration = Duration::from_secs(120);

/// Random choices, or one of the `starts` with some edits and with lines of the others.
fn draw(starts: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut noise = vec![0; 160];
    random.fill(&mut noise);
    let Some(mut input) = random.choice(starts).cloned() else { return noise };
    Choices::new(&noise).edits(|choices| match choices.below(4) {
        0 => damage(&mut input, choices),
        1 => input.extend(choices.pick(starts)),
        2 => {
            let number = choices.number().to_string();
            let digits: Vec<usize> = (0..input.len()).filter(|at| input[*at].is_ascii_digit()).collect();
            let at = random.choice(digits).unwrap_or(0);
            input.splice(at..input.len().min(at + 1), number.bytes());
        }
        _ => {
            let other = choices.pick(starts);
            let (from, at) = (choices.below(other.len()), choices.below(input.len()));
            input.splice(at..at, other[from..].iter().take(1 + choices.below(12)).copied());
        }
    });
    input
}

fn drive(name: &str) {
    let target: &Target = targets::ALL.into_iter().find(|target| target.name == name).unwrap();
    let (seed, inputs) =
        (setting("QUORATE_TEST_SEED").unwrap_or(0), setting("QUORATE_TEST_STEPS").unwrap_or(INPUTS));
    let (announce, announced) = mpsc::channel();
    let worker = thread::spawn(move || {
        let (starts, mut random, mut reached) = ((target.starts)(), Rng::with_seed(seed), BTreeMap::new());
        targets::prepare(target);
        for _ in 0..inputs {
            let input = draw(&starts, &mut random);
            announce.send(input.clone()).unwrap();
            *reached.entry(targets::run(target, &input)).or_insert(0) += 1;
        }
        reached
    });
    let mut last = Vec::new();
    let finished = loop {
        match announced.recv_timeout(HANG) {
            Ok(input) => last = input,
            Err(RecvTimeoutError::Timeout) => break Err("hangs"),
            Err(RecvTimeoutError::Disconnected) => break worker.join().map_err(|_| "fails"),
        }
    };
    let reached = finished.unwrap_or_else(|problem| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{name}"));
        fs::write(&path, last).unwrap();
        panic!("with QUORATE_TEST_SEED={seed}, {name} {problem} on the input in {path:?}")
    });
    println!("{name}: {reached:?}");
    let missed: Vec<_> = target.outcomes.iter().filter(|outcome| !reached.contains_key(outcome)).collect();
    assert!(missed.is_empty() || inputs < INPUTS, "{name} never reached {missed:?}");
}

macro_rules! tests {
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            drive(stringify!($name));
        })*

        const _: () = assert!([$(stringify!($name)),*].len() == targets::ALL.len(), "a target has no test");
    };
}

tests! {
    wal store_files store_transfer saved_state peer_frames log_payloads bbolt etcd_log etcd_journal
    v2_forms flags config_file
}
