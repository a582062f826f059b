//! The methods that quorate's programs call.

use prost::Message;
use quorate_proto::{etcdserverpb::*, otlp, quoratepb::*};

/// A request, and the method that takes it.
pub trait Rpc: Message {
    const PATH: &str;
    type Response: Message + Default;
}

macro_rules! methods {
    ($($service:literal { $($name:literal $request:ty => $response:ty,)* })*) => {$($(
        impl Rpc for $request {
            const PATH: &str = concat!("/", $service, "/", $name);
            type Response = $response;
        }
    )*)*};
}

methods! {
    "etcdserverpb.KV" {
        "Range" RangeRequest => RangeResponse,
        "Put" PutRequest => PutResponse,
        "DeleteRange" DeleteRangeRequest => DeleteRangeResponse,
        "Txn" TxnRequest => TxnResponse,
    }
    "etcdserverpb.Watch" {
        "Watch" WatchRequest => WatchResponse,
    }
    "etcdserverpb.Lease" {
        "LeaseGrant" LeaseGrantRequest => LeaseGrantResponse,
        "LeaseRevoke" LeaseRevokeRequest => LeaseRevokeResponse,
        "LeaseKeepAlive" LeaseKeepAliveRequest => LeaseKeepAliveResponse,
        "LeaseTimeToLive" LeaseTimeToLiveRequest => LeaseTimeToLiveResponse,
        "LeaseLeases" LeaseLeasesRequest => LeaseLeasesResponse,
    }
    "etcdserverpb.Auth" {
        "Authenticate" AuthenticateRequest => AuthenticateResponse,
        "AuthStatus" AuthStatusRequest => AuthStatusResponse,
        "UserList" AuthUserListRequest => AuthUserListResponse,
        "RoleList" AuthRoleListRequest => AuthRoleListResponse,
    }
    "etcdserverpb.Cluster" {
        "MemberList" MemberListRequest => MemberListResponse,
    }
    "etcdserverpb.Maintenance" {
        "Status" StatusRequest => StatusResponse,
        "Alarm" AlarmRequest => AlarmResponse,
        "Snapshot" SnapshotRequest => SnapshotResponse,
    }
    "opentelemetry.proto.collector.trace.v1.TraceService" {
        "Export" otlp::ExportRequest => otlp::ExportResponse,
    }
    "quoratepb.Insight" {
        "Overview" OverviewRequest => OverviewResponse,
        "History" HistoryRequest => HistoryResponse,
        "Moment" MomentRequest => MomentResponse,
        "Trace" TraceRequest => TraceResponse,
        "Usage" UsageRequest => UsageResponse,
    }
    "quoratepb.Roster" {
        "Join" JoinRequest => JoinResponse,
        "Replace" ReplaceRequest => ReplaceResponse,
        "Dismiss" DismissRequest => DismissResponse,
        "Survey" SurveyRequest => SurveyResponse,
        "Recover" RecoverRequest => RecoverResponse,
    }
    "quoratepb.Succession" {
        "Standing" StandingRequest => StandingResponse,
        "Report" ReportRequest => ReportResponse,
        "Promote" PromoteRequest => PromoteResponse,
        "Fence" FenceRequest => FenceResponse,
        "Tables" TablesRequest => TablesResponse,
    }
}
