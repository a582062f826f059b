//! gRPC's framing over HTTP/2. It is done here rather than by a gRPC library so that a response can be sent
//! while it is still being read from disk, and many small ones can share a frame.

mod call;
mod decoder;
mod response;

pub(crate) use call::{GrpcCall, is_grpc};
pub(crate) use response::{GrpcBody, refuse};
