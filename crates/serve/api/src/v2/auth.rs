//! `/v2/auth`: users, roles and the switch.

use http::{Method, StatusCode, request::Parts};
use quorate_machine::v2::{
    Answer, Auth, AuthReply, Change, Names, Permissions, RoleChange, User, UserChange,
};
use serde_json::{Value, json};

use super::{
    access::{latest_auth, require_root},
    api::{V2Api, submit},
    error::Error,
    request::{Upload, allow, field, invalid_json, read_json},
};
use crate::http::{Body, Response, json_line};

pub(super) async fn enable(api: &V2Api, head: &Parts) -> Result<Response, Error> {
    allow(head, "GET,PUT,DELETE")?;
    if head.method == Method::GET {
        return Ok(json_line(StatusCode::OK, json!({"enabled": latest_auth(api).await.is_enabled})));
    }
    require_root(api, head).await?;
    change(api, "", Change::EnableAuth(head.method == Method::PUT)).await
}

pub(super) async fn users(
    api: &V2Api,
    head: &Parts,
    name: String,
    body: Upload<'_>,
) -> Result<Response, Error> {
    admit(api, head, &name).await?;
    let shown = match head.method {
        Method::PUT => {
            return change(api, &name, user_change(api, &name, read_json(body).await?).await?).await;
        }
        Method::DELETE => return change(api, &name, Change::DeleteUser(name.clone())).await,
        _ if name.is_empty() => {
            let auth = latest_auth(api).await;
            let users = Vec::from_iter(auth.users().iter().map(|(name, user)| show_user(&auth, name, user)));
            json!({"users": (!users.is_empty()).then_some(users)})
        }
        _ => {
            let auth = latest_auth(api).await;
            let user = auth.user(&name)?;
            // As in etcd, a role that is missing fails this, though not the list.
            user.role_names().iter().try_for_each(|role| auth.role(role).map(drop))?;
            show_user(&auth, &name, user)
        }
    };
    Ok(json_line(StatusCode::OK, shown))
}

pub(super) async fn roles(
    api: &V2Api,
    head: &Parts,
    name: String,
    body: Upload<'_>,
) -> Result<Response, Error> {
    admit(api, head, &name).await?;
    let shown = match head.method {
        Method::PUT => return change(api, &name, role_change(&name, read_json(body).await?)?).await,
        Method::DELETE => return change(api, &name, Change::DeleteRole(name.clone())).await,
        _ if name.is_empty() => {
            let auth = latest_auth(api).await;
            json!({"roles": show_roles(&auth, auth.role_names())})
        }
        _ => show_role(&name, latest_auth(api).await.role(&name)?),
    };
    Ok(json_line(StatusCode::OK, shown))
}

async fn admit(api: &V2Api, head: &Parts, name: &str) -> Result<(), Error> {
    if name.contains('/') {
        return Err(Error::bad_request("Invalid path"));
    }
    allow(head, if name.is_empty() { "GET" } else { "GET,PUT,DELETE" })?;
    require_root(api, head).await
}

async fn change(api: &V2Api, name: &str, change: Change) -> Result<Response, Error> {
    let Answer::Auth(reply) = submit(api, change).await? else {
        unreachable!("a change of auth is answered as one")
    };
    let status = |created| if created { StatusCode::CREATED } else { StatusCode::OK };
    Ok(match reply? {
        AuthReply::Done => Body::json(StatusCode::OK, ""),
        AuthReply::User { roles, created } => {
            json_line(status(created), json!({"user": name, "roles": roles.map(|roles| roles.list)}))
        }
        AuthReply::Role { permissions, created } => json_line(status(created), show_role(name, permissions)),
    })
}

fn show_user(auth: &Auth, name: &str, user: &User) -> Value {
    let roles = show_roles(auth, user.role_names().iter().map(String::as_str));
    if roles.is_empty() { json!({"user": name}) } else { json!({"user": name, "roles": roles}) }
}

fn show_roles<'a>(auth: &Auth, names: impl IntoIterator<Item = &'a str>) -> Vec<Value> {
    names.into_iter().filter_map(|name| Some(show_role(name, auth.role(name).ok()?))).collect()
}

fn show_role(name: &str, Permissions { read, write }: Permissions) -> Value {
    let [read, write] = [read, write].map(|patterns| patterns.map(|patterns| patterns.list));
    json!({"role": name, "permissions": {"kv": {"read": read, "write": write}}})
}

fn string(object: &Value, name: &str) -> Result<String, Error> {
    let text: Option<String> =
        serde_json::from_value(field(object, name).clone()).map_err(|_| invalid_json())?;
    Ok(text.unwrap_or_default())
}

fn names(object: &Value, name: &str) -> Result<Option<Names>, Error> {
    let list: Option<_> = serde_json::from_value(field(object, name).clone()).map_err(|_| invalid_json())?;
    Ok(list.map(|list| Names { list }))
}

fn permissions(object: &Value, name: &str) -> Result<Permissions, Error> {
    let (outer, kv) = (field(object, name), field(field(object, name), "kv"));
    if ![outer, kv].iter().all(|value| value.is_object() || value.is_null()) {
        return Err(invalid_json());
    }
    Ok(Permissions { read: names(kv, "read")?, write: names(kv, "write")? })
}

async fn user_change(api: &V2Api, name: &str, body: Value) -> Result<Change, Error> {
    let (password, roles) = (string(&body, "password")?, names(&body, "roles")?);
    let grant = names(&body, "grant")?.unwrap_or_default().list;
    let revoke = names(&body, "revoke")?.unwrap_or_default().list;
    if string(&body, "user")? != name {
        return Err(Error::bad_request("User JSON name does not match the name in the URL"));
    }
    if roles.as_ref().is_some_and(|roles| !roles.list.is_empty()) && !(grant.is_empty() && revoke.is_empty())
    {
        return Err(Error::bad_request("User JSON contains both roles and grant/revoke"));
    }
    let password_hash =
        if password.is_empty() { password } else { api.local.passwords.hash(password).await? };
    Ok(Change::PutUser(UserChange { name: name.into(), password_hash, roles, grant, revoke }))
}

fn role_change(name: &str, body: Value) -> Result<Change, Error> {
    let (grant, revoke) = (permissions(&body, "grant")?, permissions(&body, "revoke")?);
    let permissions = permissions(&body, "permissions")?;
    if string(&body, "role")? != name {
        return Err(Error::bad_request("Role JSON name does not match the name in the URL"));
    }
    if !(permissions.is_empty() || (grant.is_empty() && revoke.is_empty())) {
        return Err(Error::bad_request("Role JSON contains both permissions and grant/revoke"));
    }
    Ok(Change::PutRole(RoleChange { name: name.into(), permissions, grant, revoke }))
}
