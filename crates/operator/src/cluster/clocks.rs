//! How long things have been wrong. A new operator starts them again, which only makes it wait longer.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// What has not been seen for this long may have been right meanwhile.
const LONGEST_GAP: Duration = Duration::from_secs(45);

/// When each trouble was first and last seen.
#[derive(Default)]
pub(crate) struct Clocks(Mutex<HashMap<String, (Instant, Instant)>>);

impl Clocks {
    /// How long `is_wrong` has been true of `subject`, without a break.
    pub(super) fn time(&self, subject: &str, is_wrong: bool, now: Instant) -> Option<Duration> {
        let mut all = self.0.lock();
        all.retain(|key, (_, last)| now.duration_since(*last) < LONGEST_GAP && (is_wrong || key != subject));
        is_wrong.then(|| {
            let (first, last) = all.entry(subject.into()).or_insert((now, now));
            *last = now;
            now.duration_since(*first)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_starts_again_after_a_recovery_or_a_gap() {
        let (clocks, start) = (Clocks::default(), Instant::now());
        let time = |(at, is_wrong)| {
            clocks.time("a", is_wrong, start + Duration::from_secs(at)).map(|it| it.as_secs())
        };
        let seen = [(0, true), (30, true), (60, true), (61, false), (62, true), (70, true), (200, true)];
        assert_eq!(seen.map(time), [Some(0), Some(30), Some(60), None, Some(0), Some(8), Some(0)]);
    }
}
