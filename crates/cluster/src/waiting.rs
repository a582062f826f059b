//! Why a member does not serve yet, for its log and its probes.

use std::sync::Arc;

use parking_lot::Mutex;
use tracing::warn;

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

    /// Logs it too.
    pub fn report(&self, reason: &str, obstacles: &[String]) {
        warn!(?obstacles, "{reason}");
        match obstacles {
            [] => self.set(reason),
            _ => self.set(&format!("{reason} ({})", obstacles.join("; "))),
        }
    }
}
