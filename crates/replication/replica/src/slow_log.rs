//! Keeping warnings about slowness few, since they come when the member is busiest.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const INTERVAL: Duration = Duration::from_millis(200);

/// For one kind of warning: when the last was logged, and how many have been left out since.
#[derive(Default)]
pub struct SlowLog(Mutex<(Option<Instant>, u64)>);

impl SlowLog {
    pub const fn new() -> Self {
        Self(Mutex::new((None, 0)))
    }

    /// If this warning is to be logged, how many have been left out before it.
    pub fn admit(&self) -> Option<u64> {
        let (last, left_out) = &mut *self.0.lock();
        if last.is_some_and(|last| last.elapsed() < INTERVAL) {
            *left_out += 1;
            return None;
        }
        *last = Some(Instant::now());
        Some(std::mem::take(left_out))
    }
}
