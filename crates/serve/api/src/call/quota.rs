//! Refusing writes for which there is no room.

use quorate_machine::{Operation, Refusal};
use quorate_proto::etcdserverpb::{AlarmMember, AlarmType};

use crate::{api::Api, status::Status};

/// Refuses an operation that would add to a full disk or memory, or take the store past `--quota-backend-bytes`. The
/// last also raises the NOSPACE alarm.
pub(super) async fn check_quota(api: &Api, operation: &Operation) -> Result<(), Status> {
    if api.node.lacks_space() && operation.growth_bytes() > 0 {
        return Err(Refusal::NoSpace.into());
    }
    let Some(quota) = api.options.quota_bytes else { return Ok(()) };
    let (state, growth) = (api.node.state(), operation.growth_bytes());
    if growth == 0 || state.keys.size().stored_bytes + growth < quota {
        return Ok(());
    }
    let alarm = AlarmMember { member_id: api.node.member_id().0, alarm: AlarmType::Nospace.into() };
    if !state.alarms.raised.contains(&alarm) || state.alarms.full_disks.contains(&alarm.member_id) {
        tracing::warn!(
            quota,
            "the store has reached --quota-backend-bytes; compact it, then run `etcdctl alarm disarm`"
        );
        Box::pin(api.client.write(Operation::RaiseAlarm(alarm))).await?;
    }
    Err(Refusal::NoSpace.into())
}
