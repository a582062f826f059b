//! Using the Lease and KV services for a caller, as etcd's Lock and Election services do.

use quorate_machine::{Grant, Operation};

use crate::{
    call::Call,
    status::{Code, Status},
};

/// The TTL of the lease that is granted for a caller that brings none. Nobody renews that lease.
const DEFAULT_TTL_SECONDS: i64 = 60;

pub(super) async fn lease_or_new(call: &Call, lease: i64) -> Result<i64, Status> {
    if lease != 0 {
        return Ok(lease);
    }
    let id = fastrand::i64(1..);
    let grant = Operation::GrantLease(Grant { id, ttl_seconds: DEFAULT_TTL_SECONDS });
    call.write(grant).await.map_err(relayed)?;
    Ok(id)
}

/// In etcd these services are clients of the others, and pass on an error's text without its code.
/// Unavailable and overload are kept, since they tell a client to try again or elsewhere.
pub(super) fn relayed(status: Status) -> Status {
    if status.code == Code::Unavailable || status.is_overload() {
        status
    } else {
        Status { code: Code::Unknown, ..status }
    }
}
