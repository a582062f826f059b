//! gRPC's standard health service. As in etcd, the only service name it knows is the empty one.

use futures_util::{StreamExt, stream};
use quorate_proto::health::{HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus};
use tokio::time::{sleep, timeout};

use crate::{
    api::Api,
    call::{Call, Responses},
    message::Message,
    status::{Code, Status},
};

fn response(status: ServingStatus) -> Message {
    Message::of(&HealthCheckResponse { status: status.into() })
}

/// The time allowed covers an election, which is no reason for clients to leave a member.
async fn serving_status(api: &Api) -> ServingStatus {
    let read = timeout(3 * api.node.election_timeout(), api.client.linearize());
    match !api.node.is_stalled()
        && api.node.check_has_data().is_ok()
        && matches!(read.await, Ok(Ok(state)) if state.lineage.check_readable(false).is_ok())
    {
        true => ServingStatus::Serving,
        false => ServingStatus::NotServing,
    }
}

pub(crate) async fn check(call: &Call, request: HealthCheckRequest) -> Result<Message, Status> {
    match request.service.is_empty() {
        true => Ok(response(serving_status(&call.api).await)),
        false => Err(Status::fixed(Code::NotFound, "unknown service")),
    }
}

pub(crate) async fn watch(call: Call, request: HealthCheckRequest) -> Result<Responses, Status> {
    if !request.service.is_empty() {
        return Ok(stream::iter([Ok(response(ServingStatus::ServiceUnknown))])
            .chain(stream::pending())
            .boxed());
    }
    let changes = stream::unfold((call, None), async |(call, told)| {
        loop {
            let status = serving_status(&call.api).await;
            if told != Some(status) {
                return Some((Ok(response(status)), (call, Some(status))));
            }
            sleep(call.api.node.election_timeout()).await;
        }
    });
    Ok(changes.boxed())
}
