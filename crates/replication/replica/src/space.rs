//! Outlasting a full disk: writers wait and try again, and ask the log to give up room meanwhile.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use quorate_disk::{Fault, unless_full};
use tokio::{sync::Notify, time::sleep};

const PAUSE_WHEN_FULL: Duration = Duration::from_millis(125);
/// A fast disk could fill the whole reserve between two regular measurements.
const BYTES_BETWEEN_MEASUREMENTS: usize = 2 << 20;

/// What the threads that write share with the task that measures the free space.
#[derive(Clone, Default)]
pub struct Space(Arc<Flags>);

#[derive(Default)]
struct Flags {
    /// A write has failed since the last measurement, whatever the file system says is free.
    write_has_failed: AtomicBool,
    is_full: AtomicBool,
    logged_since_measurement: AtomicUsize,
    measurement_is_due: Notify,
    room_is_wanted: Notify,
}

impl Space {
    pub fn is_full(&self) -> bool {
        self.0.is_full.load(Relaxed)
    }

    pub fn count_logged(&self, bytes: usize) {
        if self.0.logged_since_measurement.fetch_add(bytes, Relaxed) >= BYTES_BETWEEN_MEASUREMENTS {
            self.0.measurement_is_due.notify_one();
        }
    }

    /// Returns once so much has been logged that the next measurement must not wait for its time.
    pub async fn measurement_due(&self) {
        self.0.measurement_is_due.notified().await;
    }

    pub fn begin_measurement(&self) {
        self.0.logged_since_measurement.store(0, Relaxed);
    }

    /// Returns whether the disk counts as full from now on.
    pub fn end_measurement(&self, is_low: bool) -> bool {
        let is_full = self.0.write_has_failed.swap(false, Relaxed) || is_low;
        self.0.is_full.store(is_full, Relaxed);
        is_full
    }

    /// Returning space takes some first, and only the log has any to spare.
    pub(crate) fn ask_for_room(&self) {
        self.0.room_is_wanted.notify_one();
    }

    pub async fn room_wanted(&self) {
        self.0.room_is_wanted.notified().await;
    }

    /// Repeats `work` for as long as the disk is full.
    pub async fn insist<T>(&self, mut work: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        loop {
            if let Some(done) = unless_full(work())? {
                return Ok(done);
            }
            self.wait_for_room().await;
        }
    }

    /// Takes note that a write has failed for lack of space, and returns when that is worth trying again.
    pub async fn wait_for_room(&self) {
        self.0.write_has_failed.store(true, Relaxed);
        self.0.is_full.store(true, Relaxed);
        self.ask_for_room();
        sleep(PAUSE_WHEN_FULL).await;
    }
}
