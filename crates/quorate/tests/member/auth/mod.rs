//! Users, permissions and tokens.

mod permissions;
mod revocation;
mod tokens;
mod transports;

use std::fmt::Debug;

use quorate_harness::{Client, Code, Plan, Status};
use quorate_proto::authpb::permission::Type;

use crate::support::{assert_refused, plan};

fn quick_plan(size: u16) -> Plan {
    plan(size).flag("bcrypt-cost", 4)
}

/// Turns auth on and returns root's client. `ann` may read and write `own/`, read `shown/` and write `drop/`.
async fn set_up(client: &Client) -> Client {
    client.add_user("ann").await;
    for (kind, prefix) in [(Type::Readwrite, "own/"), (Type::Read, "shown/"), (Type::Write, "drop/")] {
        client.grant_prefix("ann", kind, prefix).await;
    }
    client.enable_auth().await
}

#[track_caller]
fn assert_denied<T: Debug>(answer: Result<T, Status>) {
    assert_refused(answer, Code::PermissionDenied, "etcdserver: permission denied");
}

#[track_caller]
fn assert_nobody<T: Debug>(answer: Result<T, Status>) {
    assert_refused(answer, Code::InvalidArgument, "etcdserver: user name is empty");
}

#[track_caller]
fn assert_invalid_token<T: Debug>(answer: Result<T, Status>) {
    assert_refused(answer, Code::Unauthenticated, "etcdserver: invalid auth token");
}
