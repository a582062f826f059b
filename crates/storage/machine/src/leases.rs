//! Leases, timed by a replicated clock.
//!
//! The clock moves only by steps that a leader logs. So it stands still while there is no leader, a deposed
//! leader can neither renew nor revoke, and an election restarts nobody's time.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytes::Bytes;
use imbl::{OrdMap, OrdSet};
use prost::Message;
use quorate_planted::planted;
use quorate_store::LeaseId;

use crate::Refusal;

pub const LONGEST_TTL_SECONDS: i64 = 9_000_000_000;
/// A lease's time starts when its renewal is logged, but its holder counts from the acknowledgement. This
/// covers a quick commit and the way back to the holder. A slow commit is logged, and added. The same goes for a
/// v2 key with a TTL.
pub(crate) const GRACE_MS: u64 = 250;
/// For a copied key whose lease had ended by the time that it was looked up.
const UNKNOWN_TTL_SECONDS: i64 = 60;
/// How many steps a leader may log before the first of them is committed.
pub const STEPS_IN_FLIGHT: usize = 2;
/// About the memory that a lease takes, with its part of a checkpoint, and that a key on it takes beyond its length.
const TERM_BYTES: usize = 256;
const KEY_BYTES: usize = 80;

/// Clones share their nodes, so readers take one and never wait for the applier, nor it for them.
#[derive(Clone, Default)]
pub struct Leases {
    clock_ms: u64,
    terms: OrdMap<LeaseId, Term>,
    /// By deadline and serial number.
    by_deadline: OrdMap<(u64, u64), LeaseId>,
    last_serial: u64,
    keys: OrdSet<(LeaseId, Arc<[u8]>)>,
    /// The lengths of `keys`, added up.
    key_bytes: usize,
    /// Changes with the set of leases and their TTLs, and not with renewals.
    digest: u64,
    /// The leases whose time started in each of the last steps, newest first.
    fresh: [Vec<LeaseId>; STEPS_IN_FLIGHT],
}

#[derive(Clone, Copy)]
struct Term {
    ttl_seconds: i64,
    deadline_ms: u64,
    /// Orders the leases whose time started in the same millisecond.
    serial: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Grant {
    #[prost(int64, tag = 1)]
    pub id: i64,
    /// Already raised to the minimum, which depends on a member's flags.
    #[prost(int64, tag = 2)]
    pub ttl_seconds: i64,
}

pub struct LeaseInfo {
    pub ttl_seconds: i64,
    /// As of the lease clock's last step.
    pub remaining: Duration,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SavedLeases {
    #[prost(uint64, tag = 1)]
    clock_ms: u64,
    #[prost(message, repeated, tag = 2)]
    leases: Vec<SavedLease>,
    #[prost(message, repeated, tag = 3)]
    fresh: Vec<SavedIds>,
}

#[derive(Clone, PartialEq, Message)]
struct SavedIds {
    #[prost(sfixed64, repeated, tag = 1)]
    ids: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
struct SavedLease {
    #[prost(sfixed64, tag = 1)]
    id: i64,
    #[prost(int64, tag = 2)]
    ttl_seconds: i64,
    #[prost(uint64, tag = 3)]
    deadline_ms: u64,
}

impl Leases {
    pub fn info(&self, id: LeaseId) -> Option<LeaseInfo> {
        let Term { ttl_seconds, deadline_ms, .. } = *self.terms.get(&id)?;
        Some(LeaseInfo {
            ttl_seconds,
            remaining: Duration::from_millis(deadline_ms.saturating_sub(self.clock_ms)),
        })
    }

    /// The soonest to end first.
    pub fn ids(&self) -> impl Iterator<Item = LeaseId> {
        self.by_deadline.values().copied()
    }

    pub fn grants(&self) -> Vec<Grant> {
        let grant = |(id, term): (&LeaseId, &Term)| Grant {
            id: LeaseId::to_wire(*id),
            ttl_seconds: term.ttl_seconds,
        };
        self.terms.iter().map(grant).collect()
    }

    pub fn memory_bytes(&self) -> u64 {
        (self.terms.len() * TERM_BYTES + self.keys.len() * KEY_BYTES + self.key_bytes) as u64
    }

    pub(crate) fn digest(&self) -> u64 {
        self.digest
    }

    /// In key order.
    pub fn keys(&self, id: LeaseId) -> Vec<Bytes> {
        self.keys_from(id, &[]).map(Bytes::copy_from_slice).collect()
    }

    /// Those that are not below `start`, in key order.
    pub(crate) fn keys_from(&self, id: LeaseId, start: &[u8]) -> impl Iterator<Item = &[u8]> + use<'_> {
        let start: (LeaseId, Arc<[u8]>) = (id, start.into());
        self.keys.range(start..).take_while(move |(holder, _)| *holder == id).map(|(_, key)| &**key)
    }

    /// The lease that ends next, and how far the clock has to move until then.
    pub(crate) fn next_expiry(&self) -> Option<(LeaseId, Duration)> {
        let ((deadline_ms, _), id) = self.by_deadline.get_min()?;
        Some((*id, Duration::from_millis((deadline_ms + GRACE_MS).saturating_sub(self.clock_ms))))
    }

    /// Numbers that differ sooner or later where any lease does.
    pub(crate) fn outline(&self) -> [u64; 4] {
        let soonest = self.by_deadline.get_min().map_or(0, |((deadline_ms, _), _)| *deadline_ms);
        [self.clock_ms, self.terms.len() as u64, self.keys.len() as u64, soonest]
    }

    pub(crate) fn advance_clock(&mut self, step_ms: u64, commit_ms: u64) {
        self.clock_ms += if planted!("leases-never-end") { 0 } else { step_ms };
        let mut seen = BTreeSet::new();
        let oldest_first = self.fresh.iter().rev().flatten().copied();
        let fresh: Vec<LeaseId> = oldest_first.filter(|id| commit_ms > 0 && seen.insert(*id)).collect();
        for id in fresh {
            if let Some(term) = self.take(id) {
                self.insert(id, term.ttl_seconds, term.deadline_ms + commit_ms);
            }
        }
        self.fresh.rotate_right(1);
        self.fresh[0].clear();
    }

    /// The lease with this wire id, if it exists.
    pub(crate) fn find(&self, id: i64) -> Result<LeaseId, Refusal> {
        LeaseId::from_wire(id).filter(|id| self.terms.contains_key(id)).ok_or(Refusal::LeaseNotFound)
    }

    pub(crate) fn grant(&mut self, id: i64, ttl_seconds: i64) -> Result<(), Refusal> {
        let id = LeaseId::from_wire(id).ok_or(Refusal::LeaseNotFound)?;
        if ttl_seconds > LONGEST_TTL_SECONDS {
            return Err(Refusal::LeaseTtlTooLarge);
        }
        if self.terms.contains_key(&id) {
            return Err(Refusal::LeaseExists);
        }
        self.start_term(id, ttl_seconds);
        Ok(())
    }

    /// Returns the lease's TTL in seconds.
    pub(crate) fn renew(&mut self, id: i64) -> Result<i64, Refusal> {
        let id = self.find(id)?;
        let ttl_seconds = self.terms[&id].ttl_seconds;
        if !planted!("ignore-renewal") {
            self.remove(id);
            self.start_term(id, ttl_seconds);
        }
        Ok(ttl_seconds)
    }

    /// Takes another cluster's lease. A TTL of 0 is one that is not known.
    pub(crate) fn copy(&mut self, Grant { id, ttl_seconds }: Grant) {
        let Some(id) = LeaseId::from_wire(id) else { return };
        let held = self.terms.get(&id).map(|term| term.ttl_seconds);
        let known = Some(ttl_seconds.min(LONGEST_TTL_SECONDS)).filter(|seconds| *seconds > 0);
        self.restart(id, known.or(held).unwrap_or(UNKNOWN_TTL_SECONDS));
    }

    /// One that still has keys stays, since their deletions are yet to be copied and may never be.
    pub(crate) fn copy_end(&mut self, id: LeaseId) {
        if self.keys_from(id, &[]).next().is_none() {
            self.remove(id);
        }
    }

    /// For holders who have had no way to renew here.
    pub(crate) fn restart_all(&mut self) {
        for (id, term) in self.terms.clone() {
            self.restart(id, term.ttl_seconds);
            self.fresh[0].push(id);
        }
    }

    fn restart(&mut self, id: LeaseId, ttl_seconds: i64) {
        self.remove(id);
        self.insert(id, ttl_seconds, self.clock_ms + ttl_seconds.max(0) as u64 * 1000);
    }

    /// Leaves the lease's keys attached: deleting each one detaches it.
    pub(crate) fn remove(&mut self, id: LeaseId) {
        self.take(id);
    }

    fn take(&mut self, id: LeaseId) -> Option<Term> {
        let term = self.terms.remove(&id)?;
        self.by_deadline.remove(&(term.deadline_ms, term.serial));
        self.digest ^= mix(id, term.ttl_seconds);
        Some(term)
    }

    pub(crate) fn move_key(&mut self, key: &[u8], from: Option<LeaseId>, to: Option<LeaseId>) {
        if from == to {
            return;
        }
        if from.is_some_and(|from| self.keys.remove(&(from, Arc::from(key))).is_some()) {
            self.key_bytes -= key.len();
        }
        if to.is_some_and(|to| self.keys.insert((to, key.into())).is_none()) {
            self.key_bytes += key.len();
        }
    }

    fn start_term(&mut self, id: LeaseId, ttl_seconds: i64) {
        self.fresh[0].push(id);
        self.insert(id, ttl_seconds, self.clock_ms + ttl_seconds.max(0) as u64 * 1000);
    }

    fn insert(&mut self, id: LeaseId, ttl_seconds: i64, deadline_ms: u64) {
        self.last_serial += 1;
        self.digest ^= mix(id, ttl_seconds);
        self.terms.insert(id, Term { ttl_seconds, deadline_ms, serial: self.last_serial });
        self.by_deadline.insert((deadline_ms, self.last_serial), id);
    }

    /// Leaves out the attached keys, which the store knows. The order stands in for the serial numbers.
    pub(crate) fn save(&self) -> SavedLeases {
        let saved = |id: LeaseId| {
            let Term { ttl_seconds, deadline_ms, .. } = self.terms[&id];
            SavedLease { id: LeaseId::to_wire(id), ttl_seconds, deadline_ms }
        };
        let fresh = self
            .fresh
            .iter()
            .map(|ids| SavedIds { ids: ids.iter().map(|id| LeaseId::to_wire(*id)).collect() });
        SavedLeases {
            clock_ms: self.clock_ms,
            leases: self.ids().skip(planted!("checkpoint-drops-a-lease").into()).map(saved).collect(),
            fresh: fresh.collect(),
        }
    }

    pub(crate) fn restore(saved: SavedLeases) -> Self {
        let mut leases = Self { clock_ms: saved.clock_ms, ..Self::default() };
        for (fresh, saved) in leases.fresh.iter_mut().zip(saved.fresh) {
            fresh.extend(saved.ids.into_iter().filter_map(LeaseId::from_wire));
        }
        for SavedLease { id, ttl_seconds, deadline_ms } in saved.leases {
            if let Some(id) = LeaseId::from_wire(id) {
                leases.insert(id, ttl_seconds, deadline_ms);
            }
        }
        leases
    }
}

/// Not linear, since ids are often consecutive and must not cancel each other.
fn mix(id: LeaseId, ttl_seconds: i64) -> u64 {
    let stir = |bits: u64| (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    stir(stir(stir(LeaseId::to_wire(id) as u64) ^ ttl_seconds as u64))
}
