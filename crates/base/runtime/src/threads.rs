//! Threads that each run their own tasks, sockets and timers.

use std::{
    io,
    pin::{Pin, pin},
    thread,
};

use tokio::runtime::{Builder, Runtime};

/// For each runtime's long scans, and its reads from the disk. They start when they are needed.
const BLOCKING_THREADS: usize = 8;

pub fn new_runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build()
}

/// It is not generic, so that the scheduler's loop is compiled here, optimised, whoever calls it.
pub fn block_on(runtime: &Runtime, work: Pin<&mut dyn Future<Output = ()>>) {
    runtime.block_on(work);
}

pub fn start_thread<T>(name: &str, work: impl AsyncFnOnce() -> T + Send + 'static) -> io::Result<()> {
    let runtime = new_runtime()?;
    let run = move || block_on(&runtime, pin!(async { drop(work().await) }));
    thread::Builder::new().name(name.into()).spawn(run).map(drop)
}
