//! What the `QUORATE_TEST_*` variables ask of a test.

use std::{env, path::PathBuf};

/// The program to test: `QUORATE_TEST_SERVER` if set, so that a test can be tried on etcd itself.
pub fn server_or(built: &str) -> PathBuf {
    env::var_os("QUORATE_TEST_SERVER").map_or_else(|| built.into(), PathBuf::from)
}

/// The number in this variable, if it is set.
pub fn setting(name: &str) -> Option<u64> {
    Some(env::var(name).ok()?.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
