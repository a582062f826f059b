//! Telling this member's sessions what became of their batches, in the order of the log.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use quorate_machine::Outcome;
use quorate_protocol::{Nonce, Term};
use tokio::sync::mpsc;

pub enum Fate {
    /// Earlier batches that have not been applied never will be.
    Applied { number: u64, outcomes: Vec<Outcome> },
    /// The log has moved on to this term. No batch of an earlier one can still be applied.
    NewTerm(Term),
    /// A snapshot replaced part of the log. It ends in `term`, with the session's batches up to `number`.
    Skipped { term: Term, number: u64 },
}

/// The queues need no bound, since a session has only a few batches in flight.
#[derive(Default)]
pub struct Sessions(Mutex<BTreeMap<Nonce, mpsc::UnboundedSender<Fate>>>);

impl Sessions {
    pub fn register(&self, session: Nonce) -> mpsc::UnboundedReceiver<Fate> {
        let (sender, fates) = mpsc::unbounded_channel();
        let mut sessions = self.0.lock();
        sessions.retain(|_, sender| !sender.is_closed());
        sessions.insert(session, sender);
        fates
    }

    pub(crate) fn ids(&self) -> Vec<Nonce> {
        self.0.lock().keys().copied().collect()
    }

    pub(crate) fn tell(&self, session: Nonce, fate: Fate) {
        if let Some(sender) = self.0.lock().get(&session) {
            sender.send(fate).ok();
        }
    }

    pub(crate) fn tell_all(&self, fate: impl Fn(Nonce) -> Fate) {
        for (session, sender) in self.0.lock().iter() {
            sender.send(fate(*session)).ok();
        }
    }
}
