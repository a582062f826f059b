//! The bound on what one logged txn may cost, since all other writes wait for it on every member.
//!
//! The count is part of the rules for applying. It follows from the request and the live keys alone: not from where
//! a scan stops, nor from the deleted keys that one member has swept and another has not.

use std::ops::ControlFlow;

use quorate_proto::etcdserverpb::{Compare, PutRequest};
use quorate_store::{KeyRange, Pulse, View};

use super::compare::is_of_values;
use crate::{Level, Refusal};

/// A key counts once for each comparison that covers it.
const MOST_KEYS: u64 = 10_000_000;
/// Of the values that are compared, counted in the same way, and of those that a put keeps and so writes again.
const MOST_VALUE_BYTES: u64 = 1 << 30;
/// A read costs about this much, however short its value.
const LEAST_VALUE_BYTES: usize = 1 << 10;

/// What one txn may still do.
pub(super) struct Work<'a> {
    pub(super) pulse: &'a Pulse,
    /// `None` where there is no bound.
    left: Option<Left>,
}

struct Left {
    keys: u64,
    value_bytes: u64,
}

impl<'a> Work<'a> {
    pub(super) fn unbounded(pulse: &'a Pulse) -> Self {
        Self { pulse, left: None }
    }

    /// Release 0.1 applies any txn, and so does etcd, whose log a takeover applies at the first level.
    pub(super) fn at(level: Level, pulse: &'a Pulse) -> Self {
        let left = Left { keys: MOST_KEYS, value_bytes: MOST_VALUE_BYTES };
        Self { pulse, left: (level >= Level::TWO).then_some(left) }
    }

    pub(super) fn count_comparison(&mut self, view: &View, compare: &Compare) -> Result<(), Refusal> {
        let Some(left) = &mut self.left else { return Ok(()) };
        let keys = KeyRange::from_wire(&compare.key, &compare.range_end);
        spend(
            &mut left.keys,
            if compare.range_end.is_empty() { 1 } else { view.count(&keys, view.revision()) },
        )?;
        if is_of_values(compare) { self.count_values(view, &keys) } else { Ok(()) }
    }

    pub(super) fn count_put(&mut self, view: &View, put: &PutRequest) -> Result<(), Refusal> {
        if put.ignore_value { self.count_values(view, &KeyRange::One(put.key.clone())) } else { Ok(()) }
    }

    /// Reads none of them.
    fn count_values(&mut self, view: &View, keys: &KeyRange) -> Result<(), Refusal> {
        let Some(left) = &mut self.left else { return Ok(()) };
        let refusal = view.scan(keys, view.revision(), |_, version| {
            self.pulse.beat();
            let spent = spend(&mut left.value_bytes, version.location.bytes().max(LEAST_VALUE_BYTES) as u64);
            spent.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        refusal.map_or(Ok(()), Err)
    }
}

fn spend(left: &mut u64, amount: u64) -> Result<(), Refusal> {
    *left = left.checked_sub(amount).ok_or(Refusal::TooMuchWork)?;
    Ok(())
}
