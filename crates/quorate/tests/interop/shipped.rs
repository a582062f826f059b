//! The binary that ships holds none of the simulation, and none of the bugs that are planted for it.

use std::fs;

use crate::programs;

/// Each is in the program exactly where a `simulated` feature is on.
const TRACES: [&str; 4] = [
    "acknowledge-before-sync",
    "skip-read-index",
    "drop-delete-at-compaction",
    "a task spins without waiting",
];

#[test]
fn it_has_no_planted_bug() {
    let traces_in = |program| {
        let text = String::from_utf8_lossy(&fs::read(program).unwrap()).into_owned();
        TRACES.into_iter().filter(|trace| text.contains(trace)).count()
    };
    // Built beside the simulation, this one has them all, which shows that the search finds them.
    assert_eq!(traces_in(env!("CARGO_BIN_EXE_quorate").into()), TRACES.len());
    assert_eq!(traces_in(programs::quorate()), 0);
}
