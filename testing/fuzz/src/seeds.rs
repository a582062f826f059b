//! Which seeds a seeded test runs.

use std::{
    env,
    panic::{self, AssertUnwindSafe},
};

/// The number in a variable, if that is set.
pub fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// Runs `QUORATE_TEST_SEEDS` seeds from `QUORATE_TEST_SEED` on, and returns how many. By default that is the
/// `usual` number from 0, or just the seed that is given.
pub fn for_each_seed(usual: u64, mut test: impl FnMut(u64)) -> u64 {
    let first = setting("QUORATE_TEST_SEED");
    let count = setting("QUORATE_TEST_SEEDS").unwrap_or(if first.is_some() { 1 } else { usual });
    for seed in (0..count).map(|step| first.unwrap_or(0).wrapping_add(step)) {
        let passed = panic::catch_unwind(AssertUnwindSafe(|| test(seed))).is_ok();
        assert!(passed, "replay this failure with QUORATE_TEST_SEED={seed}");
    }
    count
}
