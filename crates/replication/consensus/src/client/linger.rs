//! A batch's linger: when many requests are under way, the first waits briefly for the rest, so that they share a round.
//!
//! A round costs as much as dozens of requests, and the first few of a crowd would otherwise start one by themselves.

use std::time::Duration;

use tokio::time::Instant;

/// Fewer than this never wait for each other.
const SMALLEST_CROWD: usize = 8;
/// With this many, a round is a small part of the cost.
const ENOUGH: usize = 128;
/// About what serving one takes, so the wait is about what the crowd would spend in line anyway.
const WAIT_FOR_EACH: Duration = Duration::from_micros(50);
const LONGEST_WAIT: Duration = Duration::from_millis(3);
/// A crowd that has not come back by then has gone.
const REMEMBERED_FOR: Duration = Duration::from_millis(50);

/// How many requests were under way when the last round ended.
#[derive(Clone, Copy, Default)]
pub(super) struct Linger {
    size: usize,
    /// Only a crowd is timed.
    seen: Option<Instant>,
}

impl Linger {
    pub(super) fn of(size: usize) -> Self {
        Self { size, seen: (size >= SMALLEST_CROWD).then(Instant::now) }
    }

    pub(super) fn is_crowd(self) -> bool {
        self.seen.is_some_and(|seen| seen.elapsed() < REMEMBERED_FOR)
    }

    /// How much longer than the first of them `waiting` requests should wait for the rest.
    pub(super) fn patience(self, waiting: usize) -> Option<Duration> {
        let expected = self.size.min(ENOUGH);
        (waiting < expected && self.is_crowd()).then(|| (WAIT_FOR_EACH * expected as u32).min(LONGEST_WAIT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_part_of_a_crowd_waits_and_only_briefly() {
        assert_eq!(Linger::of(1).patience(1), None);
        assert_eq!(Linger::of(7).patience(1), None);
        assert_eq!(Linger::of(20).patience(19), Some(Duration::from_millis(1)));
        assert_eq!(Linger::of(20).patience(20), None);
        assert_eq!(Linger::of(10_000).patience(1), Some(LONGEST_WAIT));
        assert_eq!(Linger::of(10_000).patience(ENOUGH), None);

        let crowd = Linger::of(20);
        tokio::time::sleep(REMEMBERED_FOR).await;
        assert_eq!(crowd.patience(1), None);
    }
}
