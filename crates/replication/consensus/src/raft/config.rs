//! openraft's options, each with its reason.

use std::sync::Arc;

use openraft::SnapshotPolicy;

use super::error::RaftError;
use crate::settings::Timing;

pub(super) fn config(timing: Timing) -> Result<Arc<openraft::Config>, RaftError> {
    let tenths = |count: u64| (timing.election_timeout.as_millis() as u64).max(10) * count / 10;
    let config = openraft::Config {
        // A follower waits for the maximum, then for a random time between the two: 1.1 to 1.4 timeouts.
        election_timeout_min: tenths(4),
        election_timeout_max: tenths(7),
        // openraft takes the interval as the time limit of a heartbeat too, so the monitor in `leadership.rs` sends them.
        enable_heartbeat: false,
        heartbeat_interval: tenths(3),
        heartbeat_min_interval: Some(0),
        enable_pre_vote: Some(true),
        // A restarted leader has forgotten which forwarded writes it had, so it needs a new term.
        enable_leader_restore: Some(false),
        // Refill a follower that has lost the end of its log, rather than stall on it.
        allow_log_reversion: Some(true),
        // The replica decides when to checkpoint, and `trim.rs` what to purge, both by bytes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        max_payload_entries: 1024,
        // Raft answers no heartbeat while this is full, so it must outlast a long apply. It holds only positions.
        state_machine_channel_size: Some(1 << 16),
        backoff: Some(format!("{0}ms {0}ms {0}ms", timing.retry_interval().as_millis().max(1))),
        ..Default::default()
    };
    Ok(Arc::new(config.validate().map_err(|error| RaftError::Timing(error.to_string()))?))
}
