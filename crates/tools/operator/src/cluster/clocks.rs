//! How long things have been wrong. A new operator starts these clocks from zero, which only makes it wait longer.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// A trouble that no pass has seen for this long may have ended meanwhile, so its clock starts again.
const LONGEST_GAP: Duration = Duration::from_secs(45);

struct Trouble {
    symptom: String,
    first_seen: Instant,
    last_seen: Instant,
}

#[derive(Default)]
pub(crate) struct Clocks(Mutex<HashMap<String, Trouble>>);

impl Clocks {
    /// How long `subject` has had this very symptom, without a break.
    pub(super) fn time(&self, subject: &str, symptom: Option<&str>, now: Instant) -> Option<Duration> {
        let mut all = self.0.lock();
        all.retain(|key, it| {
            now - it.last_seen < LONGEST_GAP && (key != subject || symptom == Some(&it.symptom))
        });
        let new = Trouble { symptom: symptom?.into(), first_seen: now, last_seen: now };
        let trouble = all.entry(subject.into()).or_insert(new);
        trouble.last_seen = now;
        Some(now - trouble.first_seen)
    }

    /// True once in each `interval`.
    pub(super) fn is_due(&self, subject: &str, interval: Duration, now: Instant) -> bool {
        let is_due = self.time(subject, Some(""), now) >= Some(interval);
        if is_due {
            self.time(subject, None, now);
            self.time(subject, Some(""), now);
        }
        is_due
    }

    /// Whether `subject` has this symptom now, and did not when it was last looked at.
    pub(super) fn is_new(&self, subject: &str, symptom: Option<&str>, now: Instant) -> bool {
        self.time(subject, symptom, now) == Some(Duration::ZERO)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chore_is_due_once_in_each_interval() {
        let (clocks, start, interval) = (Clocks::default(), Instant::now(), Duration::from_secs(10));
        let is_due = |at| clocks.is_due("x", interval, start + Duration::from_secs(at));
        assert_eq!([0, 9, 10, 11, 19, 20].map(is_due), [false, false, true, false, false, true]);
    }

    #[test]
    fn a_clock_starts_again_after_a_recovery_a_change_or_a_gap() {
        let (clocks, start, a, b) = (Clocks::default(), Instant::now(), Some("a"), Some("b"));
        let time =
            |(at, symptom)| clocks.time("x", symptom, start + Duration::from_secs(at)).map(|it| it.as_secs());
        let seen = [(0, a), (30, a), (60, a), (61, None), (62, a), (70, a), (71, b), (72, a), (200, a)];
        assert_eq!(
            seen.map(time),
            [Some(0), Some(30), Some(60), None, Some(0), Some(8), Some(0), Some(0), Some(0)]
        );
    }
}
