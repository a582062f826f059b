//! The Lock and Election services.
//!
//! Both are recipes over ordinary keys, which clients also run by themselves. The keys must stay exactly
//! as those clients make them, since the two kinds of caller contend with each other.

pub(super) mod election;
pub(super) mod lock;
mod observer;
mod place;
mod queue;

use quorate_machine::{Grant, Operation};

use super::Call;
use crate::status::{Code, Status};

/// For a caller that brings no lease. Nobody renews it.
const DEFAULT_TTL_SECONDS: i64 = 60;

async fn lease_or_new(call: &Call, lease: i64) -> Result<i64, Status> {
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
fn relayed(status: Status) -> Status {
    if status.code == Code::Unavailable || status.is_overload() {
        status
    } else {
        Status { code: Code::Unknown, ..status }
    }
}
