//! gRPC's standard health service. As in etcd, the only service name it knows is the empty one.

use futures_util::{StreamExt, stream};
use quorate_proto::health::{HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus};

use super::{Call, Responses};
use crate::{
    message::Message,
    status::{Code, Status},
};

fn response(status: ServingStatus) -> Message {
    Message::of(&HealthCheckResponse { status: status.into() })
}

pub(super) async fn check(_: &Call, request: HealthCheckRequest) -> Result<Message, Status> {
    match request.service.is_empty() {
        true => Ok(response(ServingStatus::Serving)),
        false => Err(Status::fixed(Code::NotFound, "unknown service")),
    }
}

pub(super) async fn watch(_: Call, request: HealthCheckRequest) -> Result<Responses, Status> {
    let status =
        if request.service.is_empty() { ServingStatus::Serving } else { ServingStatus::ServiceUnknown };
    Ok(stream::iter([Ok(response(status))]).chain(stream::pending()).boxed())
}
