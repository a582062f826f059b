//! A restored state, or etcd's, that a cluster is founded on in place of an empty one.

use quorate_machine::{Machine, Member, MemberId};
use quorate_protocol::{ClusterId, Position, StateDigest, Term};
use quorate_store::Folder;

type Import = Box<dyn Fn(&Folder) -> Result<Machine, String> + Send + Sync>;

/// It says whose cluster that is too, and so takes the place of the `--initial-*` flags.
pub struct InitialState {
    pub cluster_id: ClusterId,
    pub member: MemberId,
    /// Sorted by id.
    pub members: Vec<Member>,
    /// Members whose digests differ refuse each other.
    pub digest: StateDigest,
    /// Leaders' terms will be above this.
    pub term: Term,
    /// Makes the state in the store's folder. It must list no members: founding does that.
    pub import: Import,
    /// Where etcd has run on the folder. The members' states then differ, and only one of them founds.
    pub etcd_log: Option<EtcdLog>,
    /// No other member has this state, so this one founds without waiting.
    pub is_sole: bool,
}

/// What a member of etcd has left beyond its state.
pub struct EtcdLog {
    pub end: Position,
    /// The ids of the members that were removed.
    pub removed: Vec<u64>,
}
