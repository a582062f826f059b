//! Why a member does not serve yet, for its log and its probes.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tracing::warn;

/// How often a member that waits says why.
pub(crate) const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Waiting(Arc<Mutex<String>>);

impl Default for Waiting {
    fn default() -> Self {
        Self(Arc::new(Mutex::new("starting".into())))
    }
}

impl Waiting {
    pub fn reason(&self) -> String {
        self.0.lock().clone()
    }

    /// For a wait that is no cause for a warning.
    pub fn set(&self, reason: &str) {
        *self.0.lock() = reason.into();
    }

    /// Sets the reason, and logs it as a warning.
    pub fn report(&self, reason: &str, obstacles: &[String]) {
        let obstacles = obstacles.join("; ");
        warn!(obstacles, "{reason}");
        if obstacles.is_empty() { self.set(reason) } else { self.set(&format!("{reason} ({obstacles})")) }
    }
}
