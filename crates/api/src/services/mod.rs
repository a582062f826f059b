//! Every call that is served, by its gRPC path and its JSON routes.

mod archive;
mod cluster;
mod health;
mod kv;
mod lease;
mod maintenance;
mod watch;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use quorate_machine::{Operation, Reply};
use quorate_store::Revision;

use crate::{
    Api,
    message::Message,
    metrics::METRICS,
    status::{Code, Status},
};

pub(crate) type Requests = BoxStream<'static, Result<Bytes, Status>>;
pub(crate) type Responses = BoxStream<'static, Result<Message, Status>>;

/// One request or stream, and who makes it.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) api: Arc<Api>,
}

#[derive(Clone, Copy)]
pub(crate) enum Handler {
    Unary(fn(Call, Bytes) -> BoxFuture<'static, Result<Message, Status>>),
    ServerStream(fn(Call, Bytes) -> BoxFuture<'static, Result<Responses, Status>>),
    BothStreams(fn(Call, Requests) -> Responses),
}

pub(crate) struct Method {
    pub(crate) service: &'static str,
    pub(crate) name: &'static str,
    /// With `Request` and `Response` after it, the full names of its messages.
    pub(crate) messages: &'static str,
    /// Below `/v3/`.
    pub(crate) json_routes: &'static [&'static str],
    pub(crate) handler: Handler,
}

impl Method {
    /// A learner serves ranges only if they are serializable.
    pub(crate) fn is_served_by_learners(&self) -> bool {
        matches!(self.name, "Range" | "RangeStream" | "Status" | "Snapshot")
            || self.service == "grpc.health.v1.Health"
    }
}

fn decode<M: prost::Message + Default>(request: Bytes) -> Result<M, Status> {
    METRICS.received_bytes.inc_by(request.len() as u64);
    M::decode(request)
        .map_err(|error| Status::new(Code::Internal, format!("grpc: error unmarshalling request: {error}")))
}

macro_rules! unary {
    ($handler:path) => {
        Handler::Unary(|call, request| async move { $handler(&call, decode(request)?).await }.boxed())
    };
}

macro_rules! server_stream {
    ($handler:path) => {
        Handler::ServerStream(|call, request| async move { $handler(call, decode(request)?).await }.boxed())
    };
}

macro_rules! both_streams {
    ($handler:path) => {
        Handler::BothStreams(|call, requests| {
            $handler(call, requests.map(|request| decode(request?)).boxed())
        })
    };
}

macro_rules! methods {
    ($($service:literal in $package:literal { $($name:literal $messages:literal $routes:tt => $handler:expr,)* })*) => {
        &[$($(Method {
            service: concat!($package, ".", $service),
            name: $name,
            messages: concat!($package, ".", $messages),
            json_routes: &$routes,
            handler: $handler,
        },)*)*]
    };
}

pub(crate) static METHODS: &[Method] = methods! {
    "KV" in "etcdserverpb" {
        "Range" "Range" ["kv/range"] => unary!(kv::range),
        "Txn" "Txn" ["kv/txn"] => unary!(kv::txn),
        "Put" "Put" ["kv/put"] => unary!(kv::put),
        "DeleteRange" "DeleteRange" ["kv/deleterange"] => unary!(kv::delete),
        "Compact" "Compaction" ["kv/compaction"] => unary!(kv::compact),
        "RangeStream" "Range" [] => server_stream!(kv::range_stream),
    }
    "Watch" in "etcdserverpb" {
        "Watch" "Watch" ["watch"] => both_streams!(watch::watch),
    }
    "Lease" in "etcdserverpb" {
        "LeaseGrant" "LeaseGrant" ["lease/grant"] => unary!(lease::grant),
        "LeaseRevoke" "LeaseRevoke" ["lease/revoke", "kv/lease/revoke"] => unary!(lease::revoke),
        "LeaseKeepAlive" "LeaseKeepAlive" ["lease/keepalive"] => both_streams!(lease::keep_alive),
        "LeaseTimeToLive" "LeaseTimeToLive" ["lease/timetolive", "kv/lease/timetolive"] => unary!(lease::time_to_live),
        "LeaseLeases" "LeaseLeases" ["lease/leases", "kv/lease/leases"] => unary!(lease::list),
    }
    "Cluster" in "etcdserverpb" {
        "MemberList" "MemberList" ["cluster/member/list"] => unary!(cluster::list),
        "MemberAdd" "MemberAdd" ["cluster/member/add"] => unary!(cluster::add),
        "MemberRemove" "MemberRemove" ["cluster/member/remove"] => unary!(cluster::remove),
        "MemberUpdate" "MemberUpdate" ["cluster/member/update"] => unary!(cluster::update),
        "MemberPromote" "MemberPromote" ["cluster/member/promote"] => unary!(cluster::promote),
    }
    "Maintenance" in "etcdserverpb" {
        "Snapshot" "Snapshot" ["maintenance/snapshot"] => server_stream!(archive::snapshot),
        "Hash" "Hash" ["maintenance/hash"] => unary!(archive::hash),
        "HashKV" "HashKV" ["maintenance/hashkv"] => unary!(archive::hash_kv),
        "Status" "Status" ["maintenance/status"] => unary!(maintenance::status),
        "Alarm" "Alarm" ["maintenance/alarm"] => unary!(maintenance::alarm),
        "Defragment" "Defragment" ["maintenance/defragment"] => unary!(maintenance::defragment),
        "MoveLeader" "MoveLeader" ["maintenance/transfer-leadership"] => unary!(maintenance::move_leader),
        "Downgrade" "Downgrade" ["maintenance/downgrade"] => unary!(maintenance::downgrade),
    }
    "Health" in "grpc.health.v1" {
        "Check" "HealthCheck" [] => unary!(health::check),
        "Watch" "HealthCheck" [] => server_stream!(health::watch),
    }
};

impl Call {
    /// Logs an operation, and returns the revision after it with its reply.
    async fn write(&self, operation: Operation) -> Result<(Revision, Reply), Status> {
        if operation.encoded_len() > self.api.options.max_request_bytes {
            return Err(Status::TOO_LARGE);
        }
        maintenance::check_quota(&self.api, &operation).await?;
        let outcome = self.api.client.write(operation).await?;
        Ok((outcome.revision, outcome.result?))
    }

    async fn state(&self, serializable: bool) -> Result<quorate_machine::State, Status> {
        Ok(if serializable { self.api.node.state() } else { self.api.client.linearize().await? })
    }
}
