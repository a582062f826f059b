//! A client that compacts, but never beyond what the recorder has seen.

use super::Caller;
use crate::history::Request;

pub(super) async fn run(mut caller: Caller) {
    loop {
        // Mostly long enough for members to drop what is compacted before the edge moves on.
        let pause = if caller.one_in(4) { caller.millis(10..300) } else { caller.millis(1000..3500) };
        if !caller.journal.rest(pause).await {
            return;
        }
        let revision = {
            let known = caller.journal.known();
            match caller.rng.u8(..5) {
                0 => known.recorded,
                1 => known.recorded - caller.rng.i64(1..40),
                // The event that is easiest to lose: a deletion at the very edge.
                _ => known.last_deletion,
            }
        };
        caller.call(Request::Compact(revision.max(1))).await;
    }
}
