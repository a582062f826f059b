//! quorate's only door to tasks, threads, the wall clock and ids that must not repeat.
//!
//! In the product each function is a thin call to tokio or std. With the feature `simulated`, it first looks whether
//! the calling task belongs to a simulated process, and if so leaves the work to that. The simulation can then
//! schedule, pause and kill a whole member, and replay the run from its random seed.
//!
//! tokio's timers and `fastrand` may be used directly, since the simulation controls those as they are.

mod pace;
#[cfg(feature = "simulated")]
mod simulated;
mod threads;

use std::{
    hash::{BuildHasher, RandomState},
    io,
    time::{Duration, SystemTime},
};

pub use pace::Pace;
#[cfg(feature = "simulated")]
pub use simulated::Process;
pub use threads::{block_on, new_runtime, start_thread};
use tokio::{runtime::Handle, task::JoinHandle};

/// Gives freed memory back to the system. The allocator would otherwise keep what a burst has freed until the next.
pub fn return_free_memory() {
    mimalloc::collect(true);
}

/// Starts a task on the calling runtime.
pub fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    #[cfg(feature = "simulated")]
    if let Some(process) = Process::current() {
        return process.spawn(task);
    }
    tokio::spawn(task)
}

/// Starts tasks on one runtime from any thread.
pub struct Spawner(Handle);

impl Spawner {
    pub fn current() -> Self {
        Self(Handle::current())
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let _entered = self.0.enter();
        spawn(task);
    }
}

/// Gives a thread of its own to a loop that waits on channels and blocks on the disk.
pub fn dedicated(name: &str, work: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
    #[cfg(feature = "simulated")]
    if let Some(process) = Process::current() {
        process.spawn_on_disk(work);
        return Ok(());
    }
    let runtime = Handle::current();
    std::thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(work)).map(drop)
}

/// The time to the next multiple of `period`. Tasks that look at something regularly wait this long, so that they share
/// their wake-ups.
pub fn until_tick(period: Duration) -> Duration {
    period - Duration::from_nanos((unix_time().as_nanos() % period.as_nanos().max(1)) as u64)
}

pub async fn next_tick(period: Duration) {
    tokio::time::sleep(until_tick(period)).await;
}

/// Runs one piece of work on the runtime's bounded pool, where it cannot delay a heartbeat.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and this task with it.
        Err(Err(_)) => std::future::pending().await,
    }
}

fn spawn_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    #[cfg(feature = "simulated")]
    if let Some(process) = Process::current() {
        return process.spawn_on_disk(async { work() });
    }
    tokio::task::spawn_blocking(work)
}

/// The time since 1970, by a clock that may jump. Measure spans with tokio's `Instant` instead.
pub fn unix_time() -> Duration {
    #[cfg(feature = "simulated")]
    if let Some(process) = Process::current() {
        return process.unix_time();
    }
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn unix_ms() -> u64 {
    unix_time().as_millis() as u64
}

/// A number that is not zero and that no member will draw twice: std keys it from the operating system's randomness.
pub fn random_id() -> u64 {
    #[cfg(feature = "simulated")]
    if Process::current().is_some() {
        return fastrand::u64(1..);
    }
    RandomState::new().hash_one(0).max(1)
}
