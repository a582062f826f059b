//! Founding a cluster on a restored state, or on etcd's, instead of an empty one.
//!
//! Every founder puts that state into its first checkpoint and starts its log *after* it. So the log alone
//! can never bring up a member with no data, and the leader sends it a snapshot.

use std::path::PathBuf;

use quorate_disk::{Dir, Fault};
use quorate_machine::{Machine, Member, Members};
use quorate_runtime::random_id;
use quorate_store::Folder;
use quorate_wal::{Record, Vote, Wal};
use tracing::info;

use crate::{
    Error, InitialCluster, Settings,
    identity::{self, Identity, store_folder},
    membership::Heir,
    raft::{Position, Seating},
    replica::Restored,
};

/// In term 0, like the entry of an empty founding, since no leader has written it.
const SEEDED: Position = Position { term: 0, index: 1 };

type Import = Box<dyn Fn(&Folder) -> Result<Machine, String> + Send + Sync>;

/// A state to found a cluster on, and whose cluster it is. It takes the place of the `--initial-*` flags.
pub struct Seed {
    pub cluster_id: u64,
    pub member_id: u64,
    /// Sorted by id.
    pub members: Vec<Member>,
    /// Equal only for equal states, and never 0. Members whose seeds differ refuse each other.
    pub digest: u64,
    /// Leaders' terms will be above this.
    pub term: u64,
    /// Makes the state in the store's folder. It must list no members: founding does that.
    pub import: Import,
    /// Where etcd has run on the folder. The members' states then differ, and only one of them founds.
    pub estate: Option<Estate>,
    /// No other member has it, so this one founds without waiting.
    pub is_sole: bool,
}

/// What a member of etcd has left beyond its state.
pub struct Estate {
    pub log_end: quorate_wal::Position,
    /// The ids of the members that were removed.
    pub removed: Vec<u64>,
}

impl Estate {
    /// The digest of every seed that has one.
    pub const DIGEST: u64 = u64::from_be_bytes(*b"takeover");
}

/// The member whose data a folder already holds.
pub struct Occupant {
    /// The digest of its cluster's seed, or 0.
    pub restored_from: u64,
    /// Written when the folder was set up.
    pub file: PathBuf,
    /// Where etcd's log ended when this member took over from it.
    pub etcd_log_end: Option<quorate_wal::Position>,
    pub(crate) has_served: bool,
    ids: (u64, u64),
}

impl Occupant {
    pub fn of(dir: &Dir) -> Result<Option<Self>, Fault> {
        Ok(Identity::read(dir)?.map(|identity| Self {
            restored_from: identity.restored_from,
            file: dir.path().join(identity::NAME),
            has_served: identity.has_served,
            etcd_log_end: Heir::load(dir).ok().flatten().map(|heir| heir.log_end.into()),
            ids: (identity.cluster_id, identity.member_id),
        }))
    }

    pub fn grew_from(&self, seed: &Seed) -> bool {
        (self.restored_from, self.ids) == (seed.digest, (seed.cluster_id, seed.member_id))
    }
}

impl Seed {
    /// Who this member is if it founds the cluster, and its own record.
    pub(crate) fn founder(&self, settings: &Settings) -> Result<(Identity, Member), Error> {
        let me = self.members.iter().find(|member| member.id == self.member_id);
        let me = me.ok_or_else(|| Error::new("the restored cluster does not list this member".into()))?;
        let flags = settings.initial_cluster.as_ref().ok();
        let identity = Identity {
            cluster_id: self.cluster_id,
            member_id: me.id,
            raft_id: me.id,
            disk_id: random_id(),
            birth: 0,
            members: self.members.clone(),
            flags_cluster_id: flags.map_or(0, InitialCluster::cluster_id),
            token: flags.map(|flags| flags.token.clone()).unwrap_or_default(),
            restored_from: self.digest,
            ..Identity::default()
        };
        Ok((identity, me.clone()))
    }

    /// Writes a founder's store and log.
    pub(crate) fn plant(&self, identity: &Identity, settings: &Settings) -> Result<(), Error> {
        let mut machine = (self.import)(&store_folder(settings)?).map_err(Error::new)?;
        // The others have no log to learn these from, and need them to join.
        if self.is_sole || self.estate.is_some() {
            let removed = self.estate.as_ref().map(|estate| estate.removed.clone()).unwrap_or_default();
            machine.set_members(Members { birth: random_id(), list: self.members.clone(), removed });
        }
        let revision = machine.state().keys.revision();
        Restored::persist_first(machine, SEEDED, Seating::of_founders(&identity.members))?;
        // A vote for itself that it never asked others to join, so no leader has this term through it.
        let vote = Vote { term: self.term, candidate: identity.raft_id, elected: false };
        Wal::create(&settings.wal_dir, identity.disk_id)?
            .write(&[Record::Vote(vote), Record::PurgeThrough(SEEDED.into())])?;
        if settings.seed.is_some() {
            let source = if self.estate.is_some() { "etcd's data" } else { "a restored snapshot" };
            info!(revision = revision.0, "took in {source}");
        }
        Ok(())
    }
}
