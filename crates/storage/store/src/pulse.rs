//! Telling a writer that is busy from one that is stuck.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// Counts small steps of work, such as a record written or a key compared, for another thread to watch.
///
/// Every loop of the writer whose length a client can choose must beat it, or a long one passes for a stalled disk.
#[derive(Default)]
pub struct Pulse(AtomicU64);

impl Pulse {
    pub fn beat(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn beats(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Each call of the result tells whether there has been a beat since the one before.
    pub fn listen(self: &Arc<Self>) -> impl FnMut() -> bool + Send + use<> {
        let (pulse, mut beats) = (self.clone(), self.beats());
        move || std::mem::replace(&mut beats, pulse.beats()) != beats
    }
}
