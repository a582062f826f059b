//! What the table says about one method.

use bytes::Bytes;
use futures_util::future::BoxFuture;

use crate::{
    call::{Access, Call, Requests, Responses},
    message::Message,
    status::Status,
};

pub(crate) const INSIGHT: &str = "quoratepb.Insight";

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
    pub(crate) access: Access,
    pub(crate) handler: Handler,
}

impl Method {
    pub(crate) fn takes_one_request(&self) -> bool {
        !matches!(self.handler, Handler::BothStreams(_))
    }

    /// Whether it is a stream of changes, which would fall silent on a cluster that has been superseded.
    pub(crate) fn follows_changes(&self) -> bool {
        matches!((self.service, self.name), ("etcdserverpb.Watch", _) | (_, "Observe"))
    }

    /// Whether `quorate trace` shows its calls. A client stream is not one request, and Insight's own calls would fill
    /// the trace with the tracer's polls.
    pub(crate) fn is_traced(&self) -> bool {
        self.takes_one_request() && self.service != INSIGHT
    }

    /// Only what concerns the cluster itself is answered by a standby that has no copy of its source yet. A new method
    /// needs the data unless it is named here.
    pub(crate) fn needs_data(&self) -> bool {
        let services = ["etcdserverpb.Cluster", "quoratepb.Roster", "grpc.health.v1.Health"];
        !services.contains(&self.service)
            && !matches!(
                self.name,
                "Status"
                    | "Alarm"
                    | "MoveLeader"
                    | "Defragment"
                    | "Authenticate"
                    | "Overview"
                    | "Trace"
                    | "Standing"
                    | "Report"
                    | "Promote"
            )
    }

    /// A learner serves ranges only if they are serializable.
    pub(crate) fn is_served_by_learners(&self) -> bool {
        matches!(
            self.name,
            "Range" | "RangeStream" | "Status" | "Snapshot" | "Standing" | "Report" | "Survey" | "Recover"
        ) || ["grpc.health.v1.Health", INSIGHT].contains(&self.service)
    }
}
