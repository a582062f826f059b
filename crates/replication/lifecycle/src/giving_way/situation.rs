//! What a member stands to lose by giving way.

use std::time::Duration;

/// A cluster that has run for longer is in use, and no accident of the order in which members were started.
const YOUTH: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy, Default)]
pub(super) struct Situation {
    pub(super) has_leader: bool,
    /// Its own log holds an entry of a leader.
    pub(super) has_been_led: bool,
    pub(super) has_taken_writes: bool,
    /// It had been ready before this start.
    pub(super) has_served: bool,
    pub(super) is_founder: bool,
    /// It founded its cluster by itself, and is still the only member.
    pub(super) is_lone_founder: bool,
    pub(super) uptime: Duration,
}

impl Situation {
    pub(super) fn is_young(self) -> bool {
        !self.has_served && self.uptime < YOUTH
    }
}
