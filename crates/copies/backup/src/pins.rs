//! Keeping history that has not been shipped from the compactions that would take it.

use std::{cell::RefCell, collections::VecDeque, convert::Infallible, time::Duration};

use quorate_lifecycle::Node;
use quorate_store::{Revision, View};
use tokio::time::{Instant, timeout};

/// A pin keeps compacted files on the disk. It is dropped after this long, so that an object store which stays down
/// cannot fill the disk.
const LONGEST_HOLD: Duration = Duration::from_secs(600);
const MOST_PINS: usize = 64;
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

/// Views of the member's store, each taken just after a compaction and before that has freed anything. A view keeps its
/// files readable. The oldest comes first.
#[derive(Default)]
pub(crate) struct Pins(RefCell<VecDeque<(Instant, View)>>);

impl Pins {
    pub(crate) async fn keep(&self, node: &Node) -> Infallible {
        let mut compacted = Revision(-1);
        loop {
            let new =
                match timeout(REVIEW_INTERVAL, node.state_when(|state| state.keys.compacted() != compacted))
                    .await
                {
                    Ok(None) => return std::future::pending().await,
                    changed => changed.ok().flatten(),
                };
            let mut pins = self.0.borrow_mut();
            pins.retain(|(since, _)| since.elapsed() < LONGEST_HOLD);
            if let Some(state) = new {
                compacted = state.keys.compacted();
                // The new view replaces the last one if its history reaches as far back.
                pins.pop_back_if(|(_, last)| last.released() == state.keys.released());
                if pins.len() < MOST_PINS {
                    pins.push_back((Instant::now(), state.keys));
                }
            }
        }
    }

    /// A view that still holds all of the revision after `shipped`, and no revision later than those in `current`.
    pub(crate) fn view_after(&self, shipped: Revision, current: &View) -> Option<View> {
        let holds = |view: &&View| {
            view.released() <= shipped.next()
                && shipped < view.revision()
                && view.revision() <= current.revision()
        };
        [current].into_iter().chain(self.0.borrow().iter().map(|(_, view)| view)).find(holds).cloned()
    }

    pub(crate) fn release_through(&self, shipped: Revision) {
        self.0.borrow_mut().retain(|(_, view)| view.revision() > shipped);
    }
}
