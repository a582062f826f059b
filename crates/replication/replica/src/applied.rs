//! The machine together with its place in the log, and the two forms in which others get it: published and durable.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use prost::Message;
use quorate_disk::Fault;
use quorate_machine::{Leases, Machine, State};
use quorate_protocol::{Birth, Configuration, LogIndex, Position, Term};
use quorate_store::{Checkpoint, Store};
use tokio::time::Instant;

/// The state after a whole number of entries, for readers.
pub struct Published {
    pub state: State,
    pub applied: Option<Position>,
    pub leases: Leases,
    pub lease_clock_moved: Instant,
}

impl Published {
    pub fn has_applied(&self, index: LogIndex) -> bool {
        self.applied.is_some_and(|applied| applied.index >= index)
    }

    pub fn birth(&self) -> Option<Birth> {
        Birth::known(self.state.members.birth)
    }

    /// Whether the leader of `term` knows the whole list of members by this state: it has applied an entry of its own.
    pub fn is_current_in(&self, term: Term) -> bool {
        self.applied.is_some_and(|applied| applied.term == term) && self.birth().is_some()
    }
}

/// How much of the log a state stands for.
#[derive(Clone, Default)]
pub struct Coverage {
    pub applied: Option<Position>,
    /// Raft's last configuration in that part, and its entry.
    pub configuration: Option<(Position, Configuration)>,
}

/// A checkpoint that is on disk.
#[derive(Clone)]
pub struct Durable {
    pub checkpoint: Arc<Checkpoint>,
    pub coverage: Coverage,
}

/// All that a checkpoint holds.
pub struct AppliedState {
    pub(crate) machine: Machine,
    pub(crate) coverage: Coverage,
    /// By session, the highest batch number in the term of the last entry.
    pub(crate) batch_numbers: BTreeMap<u64, u64>,
    pub(crate) fingerprint: u32,
}

/// What is attached to the machine's checkpoint.
#[derive(Clone, PartialEq, Message)]
struct Saved {
    #[prost(message, optional, tag = 1)]
    applied: Option<Position>,
    #[prost(message, optional, tag = 2)]
    configured_at: Option<Position>,
    #[prost(message, required, tag = 3)]
    configuration: Configuration,
    #[prost(btree_map = "fixed64, uint64", tag = 4)]
    batch_numbers: BTreeMap<u64, u64>,
    #[prost(fixed32, required, tag = 5)]
    fingerprint: u32,
}

impl AppliedState {
    /// From a store and its checkpoint's attachment.
    pub fn new(opened: (Store, Bytes)) -> Result<Self, Fault> {
        let folder = opened.0.folder().clone();
        let (machine, saved) = Machine::restore(opened)?;
        let Saved { applied, configured_at, configuration, batch_numbers, fingerprint } =
            Saved::decode(saved).map_err(|error| folder.damaged(error))?;
        if configured_at.is_some() && !configuration.is_valid() {
            return Err(folder.damaged("its membership is not valid"));
        }
        let coverage = Coverage { applied, configuration: configured_at.map(|at| (at, configuration)) };
        Ok(Self { machine, coverage, batch_numbers, fingerprint })
    }

    /// Makes `machine` the first checkpoint of a member whose log starts after `at`.
    pub fn persist_first(
        mut machine: Machine,
        at: Position,
        configuration: Configuration,
    ) -> Result<(), Fault> {
        let saved = Saved { applied: Some(at), configured_at: Some(at), configuration, ..Saved::default() };
        machine.checkpoint(saved.encode_to_vec().into())?.persist()
    }

    pub fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    pub fn birth(&self) -> Option<Birth> {
        Birth::known(self.machine.state().members.birth)
    }

    pub(crate) fn term(&self) -> Term {
        self.coverage.applied.unwrap_or_default().term
    }

    pub(crate) fn published(&self, lease_clock_moved: Instant) -> Published {
        let (state, leases) = (self.machine.state(), self.machine.leases().clone());
        Published { state, applied: self.coverage.applied, leases, lease_clock_moved }
    }

    /// The result is durable only once its checkpoint has been persisted.
    pub(crate) fn checkpoint(&mut self) -> Result<Durable, Fault> {
        let (configured_at, configuration) = self.coverage.configuration.clone().unzip();
        let saved = Saved {
            applied: self.coverage.applied,
            configured_at,
            configuration: configuration.unwrap_or_default(),
            batch_numbers: self.batch_numbers.clone(),
            fingerprint: self.fingerprint,
        };
        let checkpoint = self.machine.checkpoint(saved.encode_to_vec().into())?.into();
        Ok(Durable { checkpoint, coverage: self.coverage.clone() })
    }
}
