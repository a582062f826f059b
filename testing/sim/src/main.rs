//! Whole clusters of the real member on one thread, with all that happens to them drawn from a seed.
//!
//! See docs/internals/testing.md.

mod faults;
mod host;
mod log;
mod member;
mod network;
mod observer;
mod reshaping;
mod restoring;
mod run;
#[cfg(test)]
mod tests;
mod upgrading;
mod world;

use std::{
    num::NonZero,
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Instant,
};

use clap::Parser;
use parking_lot::Mutex;
use run::{Report, run_seed};
use tracing_subscriber::filter::Targets;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs simulated clusters under faults, and checks every invariant.
#[derive(Parser)]
struct Arguments {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 1)]
    count: u64,
    /// Threads; by default, one for each core
    #[arg(long)]
    jobs: Option<NonZero<usize>>,
    /// Print the members' logs, optionally by a filter such as `info,openraft=debug`
    #[arg(long, num_args = 0..=1, default_missing_value = "quorate=info,simulate=info")]
    log: Option<Targets>,
    /// Switch on the planted bug of this name
    #[arg(long)]
    plant: Option<String>,
}

fn main() -> ExitCode {
    let Arguments { seed: first, count, jobs, log, plant } = Arguments::parse();
    match log {
        Some(targets) => log::print(targets),
        // Each violation is printed once, with its seed.
        None => std::panic::set_hook(Box::new(|_| ())),
    }
    let planted = plant.map(|name| &*name.leak());
    let (taken, started, results) = (AtomicU64::new(0), Instant::now(), Mutex::new((Report::default(), 0)));
    let work = || {
        while let number = taken.fetch_add(1, Ordering::Relaxed)
            && number < count
        {
            let seed = first + number;
            let outcome = run_seed(seed, planted);
            let (total, failures) = &mut *results.lock();
            match outcome {
                Ok(report) => *total += report,
                Err(violation) => {
                    println!("seed {seed} fails: {violation}");
                    *failures += 1;
                }
            }
            if (number + 1) % 500 == 0 {
                eprintln!("{} of {count} seeds, {failures} failed, {:.0?}", number + 1, started.elapsed());
            }
        }
    };
    let jobs = jobs.or(thread::available_parallelism().ok()).map_or(1, NonZero::get);
    thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(work))));
    let (total, failures) = results.into_inner();
    println!("{total:?}\n{count} seeds from {first} in {:.0?}: {failures} failed", started.elapsed());
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
