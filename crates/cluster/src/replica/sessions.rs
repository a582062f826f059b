//! Telling this member's sessions what became of their batches, in the order of the log.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use quorate_machine::Outcome;
use tokio::sync::mpsc;

pub(crate) enum Fate {
    /// Earlier batches that have not been applied never will be.
    Applied { number: u64, outcomes: Vec<Outcome> },
    /// The log has moved on to this term. No batch of an earlier one can still be applied.
    NewTerm(u64),
    /// A snapshot replaced part of the log. It ends in `term`, with the session's batches up to `number`.
    Skipped { term: u64, number: u64 },
}

/// The queues are bounded by the sessions' own windows.
#[derive(Default)]
pub(crate) struct Sessions(Mutex<BTreeMap<u64, mpsc::UnboundedSender<Fate>>>);

impl Sessions {
    pub(crate) fn register(&self, session: u64) -> mpsc::UnboundedReceiver<Fate> {
        let (sender, fates) = mpsc::unbounded_channel();
        let mut sessions = self.0.lock();
        sessions.retain(|_, sender| !sender.is_closed());
        sessions.insert(session, sender);
        fates
    }

    pub(super) fn ids(&self) -> Vec<u64> {
        self.0.lock().keys().copied().collect()
    }

    pub(super) fn tell(&self, session: u64, fate: Fate) {
        if let Some(sender) = self.0.lock().get(&session) {
            sender.send(fate).ok();
        }
    }

    pub(super) fn tell_all(&self, fate: impl Fn(u64) -> Fate) {
        for (session, sender) in self.0.lock().iter() {
            sender.send(fate(*session)).ok();
        }
    }
}
