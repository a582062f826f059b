//! The messages of a call, as handlers take and return them.

use bytes::Bytes;
use futures_util::stream::BoxStream;

use crate::{
    message::Message,
    metrics::METRICS,
    status::{Code, Status},
};

pub(crate) type Requests = BoxStream<'static, Result<Bytes, Status>>;
pub(crate) type Responses = BoxStream<'static, Result<Message, Status>>;

pub(crate) fn decode<M: prost::Message + Default>(request: Bytes) -> Result<M, Status> {
    METRICS.received_bytes.inc_by(request.len() as u64);
    M::decode(request)
        .map_err(|error| Status::new(Code::Internal, format!("grpc: error unmarshalling request: {error}")))
}
