//! The machine together with its place in the log: all that a checkpoint holds.

use std::collections::BTreeMap;

use bytes::Bytes;
use openraft::{SnapshotMeta, type_config::alias::SnapshotMetaOf};
use prost::Message;
use quorate_disk::Fault;
use quorate_machine::Machine;
use quorate_store::Store;
use tokio::time::Instant;

use super::{Durable, Published};
use crate::raft::{Position, Seating, StoredMembership, Types};

pub(crate) struct Restored {
    pub(super) machine: Machine,
    pub(super) applied: Option<Position>,
    pub(super) membership: StoredMembership,
    /// Each session's highest batch number in the term of `applied`.
    pub(super) batch_numbers: BTreeMap<u64, u64>,
    /// Of all that has been applied.
    pub(super) fingerprint: u32,
}

/// The machine's checkpoint attachment.
#[derive(Clone, PartialEq, Message)]
struct Saved {
    #[prost(message, optional, tag = 1)]
    applied: Option<Position>,
    #[prost(message, optional, tag = 2)]
    seated_at: Option<Position>,
    #[prost(message, required, tag = 3)]
    seating: Seating,
    #[prost(btree_map = "fixed64, uint64", tag = 4)]
    batch_numbers: BTreeMap<u64, u64>,
    #[prost(fixed32, required, tag = 5)]
    fingerprint: u32,
}

impl Restored {
    pub(crate) fn new(opened: (Store, Bytes)) -> Result<Self, Fault> {
        let folder = opened.0.folder().clone();
        let (machine, saved) = Machine::restore(opened)?;
        let saved = Saved::decode(saved).map_err(|error| folder.damaged(error))?;
        let membership = match saved.seated_at {
            Some(at) => {
                let membership = saved
                    .seating
                    .into_membership()
                    .ok_or_else(|| folder.damaged("its membership is not valid"))?;
                StoredMembership::new(Some(at.into()), membership)
            }
            None => StoredMembership::default(),
        };
        Ok(Self {
            machine,
            applied: saved.applied,
            membership,
            batch_numbers: saved.batch_numbers,
            fingerprint: saved.fingerprint,
        })
    }

    /// Makes `machine` the first checkpoint of a member whose log starts after `at`.
    pub(crate) fn persist_first(mut machine: Machine, at: Position, seating: Seating) -> Result<(), Fault> {
        let saved = Saved { applied: Some(at), seated_at: Some(at), seating, ..Saved::default() };
        machine.checkpoint(saved.encode_to_vec().into())?.persist()
    }

    pub(crate) fn meta(&self) -> SnapshotMetaOf<Types> {
        SnapshotMeta { last_log_id: self.applied.map(Into::into), last_membership: self.membership.clone() }
    }

    pub(crate) fn birth(&self) -> u64 {
        self.machine.state().members.birth
    }

    pub(super) fn term(&self) -> u64 {
        self.applied.map_or(0, |applied| applied.term)
    }

    pub(super) fn published(&self, lease_clock_moved: Instant) -> Published {
        let (state, leases) = (self.machine.state(), self.machine.leases().clone());
        Published { state, applied: self.applied, leases, lease_clock_moved }
    }

    /// Durable once its checkpoint has been persisted.
    pub(super) fn checkpoint(&mut self) -> Result<Durable, Fault> {
        let saved = Saved {
            applied: self.applied,
            seated_at: self.membership.log_id().map(Into::into),
            seating: self.membership.membership().into(),
            batch_numbers: self.batch_numbers.clone(),
            fingerprint: self.fingerprint,
        };
        Ok(Durable {
            checkpoint: self.machine.checkpoint(saved.encode_to_vec().into())?.into(),
            meta: self.meta(),
        })
    }
}
