//! Drives the target that `QUORATE_FUZZ_TARGET` names with libFuzzer, after writing its first inputs to
//! `QUORATE_FUZZ_CORPUS`. With no target it lists them. `scripts/fuzz` builds and runs it.

#![no_main]

#[path = "../tests/seeded/targets.rs"]
mod targets;

use std::{env, fs, path::Path, process, sync::LazyLock};

use quorate_fuzz::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let names = targets::ALL.map(|target| target.name).join(" ");
    let Ok(name) = env::var("QUORATE_FUZZ_TARGET") else {
        println!("{names}");
        process::exit(0);
    };
    targets::ALL.into_iter().find(|target| target.name == name).unwrap_or_else(|| {
        eprintln!("there is no target {name:?}; use one of: {names}");
        process::exit(2);
    })
});

fn start() {
    targets::prepare(&TARGET);
    let Some(corpus) = env::var_os("QUORATE_FUZZ_CORPUS") else { return };
    for (number, input) in (TARGET.starts)().into_iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("start-{number}")), input).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    targets::run(&TARGET, input);
});
