//! One member's settings.

use std::time::Duration;

use futures_util::future::BoxFuture;
use quorate_consensus::Timing;
use quorate_folder::{InitialState, Places};
use quorate_machine::Level;
use quorate_net::{Dialer, Endpoint};
use quorate_protocol::ReplicaSetId;

use super::{
    discovery::Discovery,
    initial_cluster::{InitialCluster, to_strings},
};
use crate::waiting::Waiting;

/// Gives the reason, if there is one, why an empty member must found no cluster beside its backup.
pub type BackupCheck = Box<dyn Fn() -> BoxFuture<'static, Option<String>> + Send + Sync>;

pub struct Settings {
    pub name: String,
    pub places: Places,
    pub peer_urls: Vec<Endpoint>,
    /// `peer_urls` were asked for, and are no mere default.
    pub are_peer_urls_given: bool,
    pub client_urls: Vec<Endpoint>,
    /// An error in these flags matters only to a member that has no data yet.
    pub initial_cluster: Result<InitialCluster, String>,
    /// For a member with no data, the restored state, or etcd's, that its cluster starts from.
    pub initial_state: Option<InitialState>,
    /// For a member with no data it takes the place of `initial_cluster`.
    pub discovery: Option<Discovery>,
    pub backup_check: Option<BackupCheck>,
    pub dialer: Dialer,
    pub waiting: Waiting,
    pub timing: Timing,
    /// Checkpoint at least every this many commands.
    pub snapshot_count: Option<u64>,
    /// An entry that takes longer to apply is logged.
    pub slow_apply: Duration,
    /// Log entries kept behind a checkpoint, for members that are briefly away.
    pub catch_up_entries: Option<u64>,
    /// Check every stored record, and compare the history with the peers', before starting.
    pub verify_everything: bool,
    /// How often the leader compares the members' hashes of their history.
    pub history_check_interval: Option<Duration>,
    /// How often it compares their hashes of the last compaction.
    pub compaction_check_interval: Option<Duration>,
    /// The rest between two readings of all files.
    pub scrub_interval: Duration,
    /// The memory that keys, their revisions and leases may take before writes that add data are refused.
    pub most_index_bytes: u64,
    /// All that this process may use. It bounds what peers can make it hold.
    pub memory_bytes: u64,
    /// Drop all other members, and go on alone.
    pub force_new_cluster: bool,
    pub auto_compaction: Option<AutoCompaction>,
    /// This member was told to be a standby.
    pub has_source: bool,
    /// [`Level::HIGHEST`], except where the simulation has this member stand for another release.
    pub highest_level: Level,
}

#[derive(Clone, Copy)]
pub enum AutoCompaction {
    /// Keep the history of this long.
    Periodic(Duration),
    /// Keep this many revisions.
    Revision(i64),
}

impl Settings {
    pub(crate) fn replica_set(&self) -> Option<ReplicaSetId> {
        self.discovery.as_ref().map(Discovery::replica_set)
    }

    /// The peer URLs that `--initial-cluster` gives for that name.
    pub(crate) fn urls_named(&self, name: &str) -> Vec<String> {
        let flags = self.initial_cluster.as_ref().ok().filter(|_| self.discovery.is_none());
        flags.and_then(|flags| flags.members.get(name)).map_or_else(Vec::new, |urls| to_strings(urls))
    }

    /// Those that it gives for all other names.
    pub(crate) fn others_urls(&self) -> Vec<String> {
        let names = self.initial_cluster.iter().flat_map(|flags| flags.members.keys());
        names.filter(|name| **name != self.name).flat_map(|name| self.urls_named(name)).collect()
    }

    pub(crate) fn advertised_peer_urls(&self) -> Vec<String> {
        to_strings(&self.peer_urls)
    }
}
