use std::{collections::BTreeMap, time::Duration};

use futures_util::future::BoxFuture;
use quorate_disk::Dir;
use quorate_machine::Level;
use quorate_net::{Dialer, Endpoint};

use crate::{Discovery, Seed, Waiting};

/// Gives the reason, if there is one, why an empty member must found no cluster beside its backup.
pub type BackupCheck = Box<dyn Fn() -> BoxFuture<'static, Option<String>> + Send + Sync>;

pub struct Settings {
    pub name: String,
    pub data_dir: Dir,
    pub wal_dir: Dir,
    pub peer_urls: Vec<Endpoint>,
    pub client_urls: Vec<Endpoint>,
    /// An error in these flags matters only to a member that has no data yet.
    pub initial_cluster: Result<InitialCluster, String>,
    /// For a member with no data, the restored state, or etcd's, that its cluster starts from.
    pub seed: Option<Seed>,
    /// For a member with no data it takes the place of `initial_cluster`.
    pub discovery: Option<Discovery>,
    pub backup_check: Option<BackupCheck>,
    pub dialer: Dialer,
    pub waiting: Waiting,
    pub heartbeat_interval: Duration,
    pub election_timeout: Duration,
    /// Checkpoint at least every this many commands.
    pub snapshot_count: Option<u64>,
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

pub struct InitialCluster {
    /// Peer URLs by member name.
    pub members: BTreeMap<String, Vec<Endpoint>>,
    pub token: String,
    /// Join only; never found.
    pub existing: bool,
}

#[derive(Clone, Copy)]
pub enum AutoCompaction {
    /// Keep the history of this long.
    Periodic(Duration),
    /// Keep this many revisions.
    Revision(i64),
}

impl Settings {
    /// A shorter lease could not outlive an election.
    pub fn shortest_lease_seconds(&self) -> i64 {
        self.election_timeout.mul_f64(1.5).as_secs_f64().ceil() as i64
    }

    /// 0 without a seed.
    pub(crate) fn seed_digest(&self) -> u64 {
        self.seed.as_ref().map_or(0, |seed| seed.digest)
    }

    pub(crate) fn flock(&self) -> u64 {
        self.discovery.as_ref().map_or(0, Discovery::flock)
    }

    /// Of a believed peer. The longest are a snapshot's manifest, and an entry with the largest request.
    pub(crate) fn longest_frame_bytes(&self) -> usize {
        (self.memory_bytes / 2).clamp(64 << 20, u32::MAX.into()) as usize
    }

    /// For each queue of messages from or to peers.
    pub(crate) fn peer_queue_bytes(&self) -> usize {
        (self.memory_bytes / 16).clamp(8 << 20, 256 << 20) as usize
    }

    /// etcd's: time for queues and disks, and for an election.
    pub(crate) fn request_timeout(&self) -> Duration {
        Duration::from_secs(5) + 2 * self.election_timeout
    }

    /// How long a member without usable data waits to be called. Running members call several times in this.
    pub(crate) fn listening_time(&self) -> Duration {
        self.election_timeout.min(Duration::from_secs(1))
    }

    /// The pause between tries of something that waits for a peer.
    pub(crate) fn retry_interval(&self) -> Duration {
        self.heartbeat_interval.min(Duration::from_millis(50))
    }
}

pub(crate) fn to_strings(urls: &[Endpoint]) -> Vec<String> {
    let mut strings: Vec<String> = urls.iter().map(Endpoint::to_string).collect();
    strings.sort();
    strings
}
