//! Keeping background work from crowding out requests.

use std::time::{Duration, Instant};

/// The work gets a quarter of the time.
const REST_FOR_EACH: u32 = 3;
/// On a slow disk it must still come to an end.
const LONGEST_REST: Duration = Duration::from_millis(20);

/// For blocking work that is done in small pieces. The log's syncs then queue behind one piece at most.
pub struct Pace(Instant);

impl Pace {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// Blocks for a few times as long as the last piece took.
    pub fn rest(&mut self) {
        self.rest_if(true);
    }

    pub fn rest_if(&mut self, is_needed: bool) {
        #[cfg(feature = "simulated")]
        if crate::Process::current().is_some() {
            return;
        }
        if is_needed {
            std::thread::sleep((REST_FOR_EACH * self.0.elapsed()).min(LONGEST_REST));
        }
        *self = Self::start();
    }
}
