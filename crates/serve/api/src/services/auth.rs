//! The Auth service.

use bytes::Bytes;
use quorate_machine::{Auth, AuthChange, NewPassword, NewUser, State};
use quorate_proto::etcdserverpb::*;
use tracing::{info, warn};

use crate::{
    call::Call,
    message::Message,
    status::{Code, Status},
};

type Answer = Result<Message, Status>;

pub(crate) async fn authenticate(call: &Call, request: AuthenticateRequest) -> Answer {
    // A token sent with this call is ignored: clients log in because theirs is no longer valid.
    let state = call.api.client.linearize().await?;
    let (header, auth) = (header(call, &state), state.auth.clone());
    // A state pins the store's files, which a login that waits for bcrypt must not do.
    drop(state);
    let AuthenticateRequest { name, password } = request;
    let token =
        call.api.options.authenticator.log_in(&call.api.node, &call.api.client, &auth, &name, password).await;
    if let Err(status) = &token
        && auth.is_enabled()
    {
        // An unknown name may be a password typed in the wrong place.
        let user = if auth.user(&name).is_ok() { &name[..] } else { "(unknown)" };
        warn!(user, reason = &*status.message, "refused a login");
    }
    Ok(Message::of(&AuthenticateResponse { header, token: token? }))
}

pub(crate) async fn enable(call: &Call, _: AuthEnableRequest) -> Answer {
    change(call, AuthChange::Enable(())).await.inspect(|_| info!("enabled authentication"))
}

pub(crate) async fn disable(call: &Call, _: AuthDisableRequest) -> Answer {
    change(call, AuthChange::Disable(())).await.inspect(|_| info!("disabled authentication"))
}

/// As in etcd 3.7, a client may ask whether it has to log in. A token that it does send must be valid.
pub(crate) async fn status(call: &Call, _: AuthStatusRequest) -> Answer {
    let state = call.read(false, |_, _| Ok(())).await?;
    Ok(Message::of(&AuthStatusResponse {
        header: header(call, &state),
        enabled: state.auth.is_enabled(),
        auth_revision: state.auth.revision(),
    }))
}

pub(crate) async fn add_user(call: &Call, request: AuthUserAddRequest) -> Answer {
    let AuthUserAddRequest { name, password, options, hashed_password } = request;
    let hash = if options.is_some_and(|options| options.no_password) {
        None
    } else if password.is_empty() && !hashed_password.is_empty() {
        // etcd drops the hash here, and makes a user whose password is empty.
        Some(given_hash(&hashed_password)?)
    } else {
        Some(call.api.options.authenticator.hash(password).await?)
    };
    let added = change(call, AuthChange::AddUser(NewUser { name: name.clone(), hash })).await;
    added.inspect(|_| info!(user = name, "added a user"))
}

/// As in etcd, with neither a password nor a hash it leaves the user unable to log in.
pub(crate) async fn change_password(call: &Call, request: AuthUserChangePasswordRequest) -> Answer {
    let AuthUserChangePasswordRequest { name, password, hashed_password } = request;
    let hash = match password.is_empty() {
        true => given_hash(&hashed_password)?,
        false => call.api.options.authenticator.hash(password).await?,
    };
    let changed = change(call, AuthChange::SetPassword(NewPassword { name: name.clone(), hash })).await;
    changed.inspect(|_| info!(user = name, "changed a user's password"))
}

fn given_hash(text: &str) -> Result<Bytes, Status> {
    let problem = "hashedPassword is not base64: send the base64 of a bcrypt hash, or a password instead";
    quorate_credentials::decode_hash(text)
        .map(Bytes::from)
        .ok_or(Status::fixed(Code::InvalidArgument, problem))
}

pub(crate) async fn delete_user(
    call: &Call,
    AuthUserDeleteRequest { name }: AuthUserDeleteRequest,
) -> Answer {
    change(call, AuthChange::DeleteUser(name.clone())).await.inspect(|_| info!(user = name, "deleted a user"))
}

pub(crate) async fn grant_role(call: &Call, request: AuthUserGrantRoleRequest) -> Answer {
    let granted = change(call, AuthChange::GrantRole(request.clone())).await;
    granted.inspect(|_| info!(user = request.user, role = request.role, "granted a role"))
}

pub(crate) async fn revoke_role(call: &Call, request: AuthUserRevokeRoleRequest) -> Answer {
    let revoked = change(call, AuthChange::RevokeRole(request.clone())).await;
    revoked.inspect(|_| info!(user = request.name, role = request.role, "revoked a role"))
}

pub(crate) async fn get_user(call: &Call, AuthUserGetRequest { name }: AuthUserGetRequest) -> Answer {
    let state = call.read(false, |auth, caller| auth.check_user_lookup(caller, &name)).await?;
    let roles = state.auth.user(&name)?.roles.clone();
    Ok(Message::of(&AuthUserGetResponse { header: header(call, &state), roles }))
}

pub(crate) async fn list_users(call: &Call, _: AuthUserListRequest) -> Answer {
    let state = call.read(false, Auth::check_root).await?;
    Ok(Message::of(&AuthUserListResponse { header: header(call, &state), users: state.auth.user_names() }))
}

pub(crate) async fn add_role(call: &Call, AuthRoleAddRequest { name }: AuthRoleAddRequest) -> Answer {
    change(call, AuthChange::AddRole(name.clone())).await.inspect(|_| info!(role = name, "added a role"))
}

pub(crate) async fn delete_role(
    call: &Call,
    AuthRoleDeleteRequest { role }: AuthRoleDeleteRequest,
) -> Answer {
    change(call, AuthChange::DeleteRole(role.clone())).await.inspect(|_| info!(role, "deleted a role"))
}

pub(crate) async fn grant_permission(call: &Call, request: AuthRoleGrantPermissionRequest) -> Answer {
    let role = request.name.clone();
    change(call, AuthChange::GrantPermission(request)).await.inspect(|_| info!(role, "granted a permission"))
}

pub(crate) async fn revoke_permission(call: &Call, request: AuthRoleRevokePermissionRequest) -> Answer {
    let role = request.role.clone();
    change(call, AuthChange::RevokePermission(request)).await.inspect(|_| info!(role, "revoked a permission"))
}

pub(crate) async fn get_role(call: &Call, AuthRoleGetRequest { role }: AuthRoleGetRequest) -> Answer {
    let state = call.read(false, |auth, caller| auth.check_role_lookup(caller, &role)).await?;
    let perm = state.auth.role(&role)?.key_permission.clone();
    Ok(Message::of(&AuthRoleGetResponse { header: header(call, &state), perm }))
}

pub(crate) async fn list_roles(call: &Call, _: AuthRoleListRequest) -> Answer {
    let state = call.read(false, Auth::check_root).await?;
    Ok(Message::of(&AuthRoleListResponse { header: header(call, &state), roles: state.auth.role_names() }))
}

fn header(call: &Call, state: &State) -> Option<ResponseHeader> {
    Some(call.api.header(state.keys.revision()))
}

/// The response to every change is a header alone, so one message stands for them all.
async fn change(call: &Call, change: AuthChange) -> Answer {
    let (revision, _) = call.write(change.into()).await?;
    Ok(Message::of(&AuthEnableResponse { header: Some(call.api.header(revision)) }))
}
