//! Every method that is served: its gRPC name, its JSON routes, who may call it, and its handler.

use futures_util::{FutureExt, StreamExt};

use super::method::{Handler, Method};
use crate::{
    call::{Access, decode},
    services::{
        archive, auth, cluster, concurrency, health, insight, kv, lease, maintenance, roster, succession,
        txn_weight, watch,
    },
};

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
    ($($service:literal in $package:literal { $($name:literal $messages:literal $routes:tt $access:ident => $handler:expr,)* })*) => {
        &[$($(Method {
            service: concat!($package, ".", $service),
            name: $name,
            messages: concat!($package, ".", $messages),
            json_routes: &$routes,
            access: Access::$access,
            handler: $handler,
        },)*)*]
    };
}

pub(crate) static METHODS: &[Method] = methods! {
    "KV" in "etcdserverpb" {
        "Range" "Range" ["kv/range"] Keys => unary!(kv::range),
        "Txn" "Txn" ["kv/txn"] Keys => Handler::Unary(|call, request| txn_weight::weighed(call, request).boxed()),
        "Put" "Put" ["kv/put"] Keys => unary!(kv::put),
        "DeleteRange" "DeleteRange" ["kv/deleterange"] Keys => unary!(kv::delete),
        "Compact" "Compaction" ["kv/compaction"] Root => unary!(kv::compact),
        "RangeStream" "Range" [] Keys => server_stream!(kv::range_stream),
    }
    "Watch" in "etcdserverpb" {
        "Watch" "Watch" ["watch"] Keys => both_streams!(watch::watch),
    }
    "Lease" in "etcdserverpb" {
        "LeaseGrant" "LeaseGrant" ["lease/grant"] User => unary!(lease::grant),
        "LeaseRevoke" "LeaseRevoke" ["lease/revoke", "kv/lease/revoke"] User => unary!(lease::revoke),
        "LeaseKeepAlive" "LeaseKeepAlive" ["lease/keepalive"] Keys => both_streams!(lease::keep_alive),
        "LeaseTimeToLive" "LeaseTimeToLive" ["lease/timetolive", "kv/lease/timetolive"] User => unary!(lease::time_to_live),
        "LeaseLeases" "LeaseLeases" ["lease/leases", "kv/lease/leases"] User => unary!(lease::list),
    }
    "Auth" in "etcdserverpb" {
        "Authenticate" "Authenticate" ["auth/authenticate"] Anyone => unary!(auth::authenticate),
        "AuthEnable" "AuthEnable" ["auth/enable"] Root => unary!(auth::enable),
        "AuthDisable" "AuthDisable" ["auth/disable"] Root => unary!(auth::disable),
        "AuthStatus" "AuthStatus" ["auth/status"] Anyone => unary!(auth::status),
        "UserAdd" "AuthUserAdd" ["auth/user/add"] Root => unary!(auth::add_user),
        "UserGet" "AuthUserGet" ["auth/user/get"] User => unary!(auth::get_user),
        "UserList" "AuthUserList" ["auth/user/list"] Root => unary!(auth::list_users),
        "UserDelete" "AuthUserDelete" ["auth/user/delete"] Root => unary!(auth::delete_user),
        "UserChangePassword" "AuthUserChangePassword" ["auth/user/changepw"] Root => unary!(auth::change_password),
        "UserGrantRole" "AuthUserGrantRole" ["auth/user/grant"] Root => unary!(auth::grant_role),
        "UserRevokeRole" "AuthUserRevokeRole" ["auth/user/revoke"] Root => unary!(auth::revoke_role),
        "RoleAdd" "AuthRoleAdd" ["auth/role/add"] Root => unary!(auth::add_role),
        "RoleGet" "AuthRoleGet" ["auth/role/get"] User => unary!(auth::get_role),
        "RoleList" "AuthRoleList" ["auth/role/list"] Root => unary!(auth::list_roles),
        "RoleDelete" "AuthRoleDelete" ["auth/role/delete"] Root => unary!(auth::delete_role),
        "RoleGrantPermission" "AuthRoleGrantPermission" ["auth/role/grant"] Root => unary!(auth::grant_permission),
        "RoleRevokePermission" "AuthRoleRevokePermission" ["auth/role/revoke"] Root => unary!(auth::revoke_permission),
    }
    "Cluster" in "etcdserverpb" {
        "MemberList" "MemberList" ["cluster/member/list"] User => unary!(cluster::list),
        "MemberAdd" "MemberAdd" ["cluster/member/add"] Root => unary!(cluster::add),
        "MemberRemove" "MemberRemove" ["cluster/member/remove"] Root => unary!(cluster::remove),
        "MemberUpdate" "MemberUpdate" ["cluster/member/update"] Root => unary!(cluster::update),
        "MemberPromote" "MemberPromote" ["cluster/member/promote"] Root => unary!(cluster::promote),
    }
    "Maintenance" in "etcdserverpb" {
        "Status" "Status" ["maintenance/status"] User => unary!(maintenance::status),
        "Alarm" "Alarm" ["maintenance/alarm"] User => unary!(maintenance::alarm),
        "Snapshot" "Snapshot" ["maintenance/snapshot"] Root => server_stream!(archive::snapshot),
        "Hash" "Hash" ["maintenance/hash"] Root => unary!(archive::hash),
        "HashKV" "HashKV" ["maintenance/hashkv"] Root => unary!(archive::hash_kv),
        "Defragment" "Defragment" ["maintenance/defragment"] Root => unary!(maintenance::defragment),
        "MoveLeader" "MoveLeader" ["maintenance/transfer-leadership"] Root => unary!(maintenance::move_leader),
        "Downgrade" "Downgrade" ["maintenance/downgrade"] Root => unary!(maintenance::downgrade),
    }
    "Lock" in "v3lockpb" {
        "Lock" "Lock" ["lock/lock"] Keys => unary!(concurrency::lock::lock),
        "Unlock" "Unlock" ["lock/unlock"] Keys => unary!(concurrency::lock::unlock),
    }
    "Election" in "v3electionpb" {
        "Campaign" "Campaign" ["election/campaign"] Keys => unary!(concurrency::election::campaign),
        "Proclaim" "Proclaim" ["election/proclaim"] Keys => unary!(concurrency::election::proclaim),
        "Leader" "Leader" ["election/leader"] Keys => unary!(concurrency::election::leader),
        "Observe" "Leader" ["election/observe"] Keys => server_stream!(concurrency::election::observe),
        "Resign" "Resign" ["election/resign"] Keys => unary!(concurrency::election::resign),
    }
    "Insight" in "quoratepb" {
        "Overview" "Overview" [] User => unary!(insight::overview::overview),
        "History" "History" [] Keys => unary!(insight::history::history),
        "Moment" "Moment" [] User => unary!(insight::moment::moment),
        "Trace" "Trace" [] User => unary!(insight::trace::trace),
        "Usage" "Usage" [] User => unary!(insight::usage::usage),
    }
    "Roster" in "quoratepb" {
        "Join" "Join" [] Root => unary!(roster::join),
        "Replace" "Replace" [] Root => unary!(roster::replace),
        "Dismiss" "Dismiss" [] Root => unary!(roster::dismiss),
        "Survey" "Survey" [] Root => unary!(roster::survey),
        "Recover" "Recover" [] Root => unary!(roster::recover),
    }
    "Succession" in "quoratepb" {
        "Standing" "Standing" [] Anyone => unary!(succession::standing),
        "Report" "Report" [] User => unary!(succession::report),
        "Promote" "Promote" [] Root => unary!(succession::promote),
        "Fence" "Fence" [] Root => unary!(succession::fence),
        "Tables" "Tables" [] Root => unary!(succession::tables),
    }
    "Health" in "grpc.health.v1" {
        "Check" "HealthCheck" [] Anyone => unary!(health::check),
        "Watch" "HealthCheck" [] Anyone => server_stream!(health::watch),
    }
};
