//! Whether a round should wait for a second batch to share it.
//!
//! At a steady, moderate rate each write would have a round to itself, and the round is most of its cost. Waiting helps
//! only where writers are independent and frequent. A client that writes one key after another would just be slowed. So
//! the leader waits for as long as waiting pays, and tries again after it has seen writes overlap.

use std::time::Duration;

use tokio::time::Instant;

const LONGEST_WAIT: Duration = Duration::from_millis(2);
/// Each batch that overlaps with another earns one credit, and a wait needs this many. One that is in vain costs them.
const PRICE_OF_A_WAIT: u32 = 8;
const MOST_CREDIT: u32 = 4 * PRICE_OF_A_WAIT;

#[derive(Default)]
pub(crate) struct Sharing {
    credit: u32,
    waits_until: Option<Instant>,
}

impl Sharing {
    /// For a batch that finds another waiting or in flight.
    pub(crate) fn note_overlap(&mut self) {
        self.credit = (self.credit + 1).min(MOST_CREDIT);
    }

    /// Until when the `waiting` batches wait for another. After `None`, their round must start.
    pub(crate) fn wait(&mut self, waiting: usize) -> Option<Instant> {
        let now = Instant::now();
        self.waits_until = match self.waits_until {
            _ if waiting > 1 => None,
            Some(until) if now < until => Some(until),
            Some(_) => {
                self.credit = self.credit.saturating_sub(PRICE_OF_A_WAIT);
                None
            }
            None => (self.credit >= PRICE_OF_A_WAIT).then_some(now + LONGEST_WAIT),
        };
        self.waits_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_round_waits_only_after_writes_have_overlapped_and_while_that_pays() {
        let mut sharing = Sharing::default();
        assert_eq!(sharing.wait(1), None, "a lone writer never waits");

        (0..1000).for_each(|_| sharing.note_overlap());
        let until = sharing.wait(1);
        assert_eq!(until, Some(Instant::now() + LONGEST_WAIT));
        tokio::time::sleep(LONGEST_WAIT / 2).await;
        assert_eq!(sharing.wait(1), until, "the wait does not begin anew");
        assert_eq!(sharing.wait(2), None);

        let mut waits_in_vain = 0;
        while let Some(until) = sharing.wait(1) {
            tokio::time::sleep_until(until).await;
            assert_eq!(sharing.wait(1), None);
            waits_in_vain += 1;
        }
        assert_eq!(waits_in_vain, 4);
    }
}
