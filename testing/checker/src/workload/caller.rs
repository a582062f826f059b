//! What every kind of client does: connect, draw, call and record.

use std::{ops::Range, sync::Arc, time::Duration};

use fastrand::Rng;
use quorate_harness::Client;
use tokio::time::{sleep, timeout};

use super::{Connect, Options, journal::Journal};
use crate::{
    history::{Call, Outcome, Refusal, Request, Step},
    keys::{Key, LeaseId, Revision, Span, Value},
    wire,
};

pub(super) struct Caller {
    pub(super) id: usize,
    pub(super) rng: Rng,
    pub(super) options: Options,
    pub(super) journal: Arc<Journal>,
    pub(super) connection: Client,
    connect: Connect,
}

impl Caller {
    pub(super) fn new(
        id: usize,
        mut rng: Rng,
        options: Options,
        connect: Connect,
        journal: Arc<Journal>,
    ) -> Self {
        Self { id, connection: connect(&mut rng), rng, options, journal, connect }
    }

    /// The same client on a new connection, drawing apart from this one.
    pub(super) fn fork(&mut self) -> Self {
        Self::new(self.id, self.rng.fork(), self.options, self.connect.clone(), self.journal.clone())
    }

    /// Moves to a new connection, and returns the old one.
    pub(super) fn reconnect(&mut self) -> Client {
        std::mem::replace(&mut self.connection, (self.connect)(&mut self.rng))
    }

    pub(super) async fn call(&mut self, request: Request) -> Outcome {
        let limit = self.time_limit();
        let outcome = self.call_on(&self.connection, request, limit).await;
        let failed = matches!(outcome, Outcome::Unknown(_) | Outcome::Refused(Refusal::Declined(_)));
        if failed {
            sleep(self.millis(1..50)).await;
        }
        // Some stay with a member that is in trouble, to see what it says when it comes round.
        if self.rng.u8(..100) < if failed { 75 } else { 2 } {
            self.reconnect();
        }
        outcome
    }

    pub(super) async fn call_on(&self, connection: &Client, request: Request, limit: Duration) -> Outcome {
        let sent = self.journal.now();
        let outcome = timeout(limit, wire::send(connection, &request)).await;
        let outcome = outcome.unwrap_or_else(|_| Outcome::Unknown("gave up".to_owned()));
        let ended = self.journal.now();
        self.journal.add_call(Call { client: self.id, sent, ended, request, outcome: outcome.clone() });
        outcome
    }

    /// From too short for any answer to long enough for an election.
    pub(super) fn time_limit(&mut self) -> Duration {
        let range = match self.rng.u8(..20) {
            0 => 1..20,
            1..12 => 100..700,
            _ => 700..4000,
        };
        self.millis(range)
    }

    pub(super) fn millis(&mut self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.rng.u64(range))
    }

    pub(super) fn one_in(&mut self, cases: u32) -> bool {
        self.rng.u32(..cases) == 0
    }

    /// One of twelve, under three prefixes.
    pub(super) fn key(&mut self) -> Key {
        Key(self.rng.u32(1..=3) * 10 + self.rng.u32(..4))
    }

    pub(super) fn span(&mut self) -> Span {
        match self.rng.u8(..3) {
            0 => Span::One(self.key()),
            1 => Span::Around(self.key()),
            _ => Span::All,
        }
    }

    /// Mostly one that can still be read, and often at either edge of those.
    pub(super) fn past_revision(&mut self) -> Revision {
        let known = self.journal.known();
        let revision = match self.rng.u8(..8) {
            0 => known.compacted - self.rng.i64(1..10),
            1 => known.compacted - 1,
            2 => known.compacted,
            3 => known.latest,
            _ => self.rng.i64(known.compacted.min(known.latest)..=known.latest),
        };
        revision.max(1)
    }

    pub(super) fn put(&mut self, key: Key, lease: Option<LeaseId>) -> Step {
        let largest =
            if self.one_in(8) { self.options.largest_value } else { self.options.largest_value.min(64) };
        let bytes = self.rng.usize(..=largest).max(Value::SMALLEST);
        Step::Put {
            key,
            value: Value { id: self.journal.unique_id(), bytes },
            lease,
            previous: self.rng.bool(),
        }
    }
}
