//! What consensus is told at its start.

use std::time::Duration;

use quorate_disk::Dir;
use quorate_machine::{Member, MemberId};
use quorate_net::Dialer;
use quorate_protocol::RaftId;
use quorate_store::Folder;

/// This member and its disk.
#[derive(Clone, Copy)]
pub struct Ids {
    pub member: MemberId,
    pub raft_id: RaftId,
}

/// etcd's two timers, and the times that follow from them.
#[derive(Clone, Copy)]
pub struct Timing {
    pub heartbeat_interval: Duration,
    pub election_timeout: Duration,
}

impl Timing {
    /// As in etcd: time for queues and disks, and for an election.
    pub fn request_timeout(self) -> Duration {
        Duration::from_secs(5) + 2 * self.election_timeout
    }

    /// How long a member without usable data waits to be called. Running members call several times in this.
    pub fn listening_time(self) -> Duration {
        self.election_timeout.min(Duration::from_secs(1))
    }

    /// The pause between tries of something that waits for a peer.
    pub fn retry_interval(self) -> Duration {
        self.heartbeat_interval.min(Duration::from_millis(50))
    }

    /// A shorter lease could not outlive an election.
    pub fn shortest_lease_seconds(self) -> i64 {
        self.election_timeout.mul_f64(1.5).as_secs_f64().ceil() as i64
    }
}

pub struct Settings {
    pub me: Ids,
    pub timing: Timing,
    pub dialer: Dialer,
    /// Whom to call until the log says better.
    pub known_members: Vec<Member>,
    /// Members change their addresses, so what one says of itself is tried before what the log says.
    pub addresses_change: bool,
    /// This member has been caught up before, so a log that ends too soon has lost something.
    pub has_served: bool,
    /// This member was told to be a standby.
    pub has_source: bool,
    /// Log entries kept behind a checkpoint, for members that are briefly away.
    pub catch_up_entries: Option<u64>,
    /// All that this process may use. It bounds what peers can make it hold.
    pub memory_bytes: u64,
    /// Where a snapshot from the leader is written.
    pub store: Folder,
    pub wal_dir: Dir,
}

impl Settings {
    /// For a peer that is believed. The longest frames hold a snapshot's manifest, or an entry with the largest request.
    pub(crate) fn longest_frame_bytes(&self) -> usize {
        (self.memory_bytes / 2).clamp(64 << 20, u32::MAX.into()) as usize
    }

    /// For each queue of messages from or to peers.
    pub(crate) fn peer_queue_bytes(&self) -> usize {
        (self.memory_bytes / 16).clamp(8 << 20, 256 << 20) as usize
    }
}
