//! v2's users and roles. Passwords arrive here already hashed.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

const ROOT: &str = "root";
const GUEST: &str = "guest";
/// Users and roles are outside the quota, and every checkpoint holds them all.
const MOST_BYTES: usize = 16 << 20;

/// Optional wherever it is used, because clients are shown `null` for a list that was never given.
#[derive(Clone, PartialEq, Message)]
pub struct Names {
    #[prost(string, repeated, tag = 1)]
    pub list: Vec<String>,
}

fn items(names: &Option<Names>) -> &[String] {
    names.as_ref().map_or(&[], |names| &names.list)
}

#[derive(Clone, PartialEq, Message)]
pub struct User {
    #[prost(string, tag = 1)]
    pub password_hash: String,
    #[prost(message, optional, tag = 2)]
    pub roles: Option<Names>,
}

impl User {
    pub fn role_names(&self) -> &[String] {
        items(&self.roles)
    }

    pub fn is_root(&self) -> bool {
        self.role_names().iter().any(|role| role == ROOT)
    }

    /// The user named root cannot lose the role.
    fn named(mut self, name: &str) -> Self {
        if name == ROOT && !self.is_root() {
            self.roles.get_or_insert_default().list.push(ROOT.into());
        }
        self
    }
}

/// Each pattern is a key, or a prefix followed by `*`.
#[derive(Clone, PartialEq, Message)]
pub struct Permissions {
    #[prost(message, optional, tag = 1)]
    pub read: Option<Names>,
    #[prost(message, optional, tag = 2)]
    pub write: Option<Names>,
}

pub struct Access<'a> {
    pub path: &'a [u8],
    pub writes: bool,
    pub recursive: bool,
}

impl Permissions {
    fn everything() -> Self {
        let all = Some(Names { list: vec!["/*".into()] });
        Self { read: all.clone(), write: all }
    }

    pub fn is_empty(&self) -> bool {
        items(&self.read).is_empty() && items(&self.write).is_empty()
    }

    fn allow(&self, access: &Access) -> bool {
        let matches = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) => access.path.starts_with(prefix.as_bytes()),
            None => !access.recursive && access.path == pattern.as_bytes(),
        };
        items(if access.writes { &self.write } else { &self.read }).iter().any(matches)
    }
}

/// With `roles` it only creates, with `grant` or `revoke` it only updates, and otherwise it does either.
#[derive(Clone, PartialEq, Message)]
pub struct UserChange {
    #[prost(string, tag = 1)]
    pub name: String,
    /// Empty keeps the password.
    #[prost(string, tag = 2)]
    pub password_hash: String,
    #[prost(message, optional, tag = 3)]
    pub roles: Option<Names>,
    #[prost(string, repeated, tag = 4)]
    pub grant: Vec<String>,
    #[prost(string, repeated, tag = 5)]
    pub revoke: Vec<String>,
}

/// It creates, unless it grants or revokes something.
#[derive(Clone, PartialEq, Message)]
pub struct RoleChange {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, required, tag = 2)]
    pub permissions: Permissions,
    #[prost(message, required, tag = 3)]
    pub grant: Permissions,
    #[prost(message, required, tag = 4)]
    pub revoke: Permissions,
}

pub enum AuthReply {
    Done,
    User { roles: Option<Names>, created: bool },
    Role { permissions: Permissions, created: bool },
}

/// Each holds etcd's text.
#[derive(Debug, PartialEq, Eq)]
pub enum AuthRefusal {
    Invalid(String),
    Forbidden(String),
    NotFound(String),
    Conflict(String),
}

use AuthRefusal::{Conflict, Forbidden, Invalid, NotFound};

type Changed = Result<AuthReply, AuthRefusal>;

#[derive(Clone, PartialEq, Message)]
pub struct Auth {
    #[prost(bool, tag = 1)]
    pub is_enabled: bool,
    #[prost(btree_map = "string, message", tag = 2)]
    users: BTreeMap<String, User>,
    /// Without root, which is built in.
    #[prost(btree_map = "string, message", tag = 3)]
    roles: BTreeMap<String, Permissions>,
}

impl Auth {
    pub fn users(&self) -> &BTreeMap<String, User> {
        &self.users
    }

    pub fn user(&self, name: &str) -> Result<&User, AuthRefusal> {
        self.users.get(name).ok_or_else(|| no_such_user(name))
    }

    pub fn role_names(&self) -> BTreeSet<&str> {
        self.roles.keys().map(String::as_str).chain([ROOT]).collect()
    }

    pub fn role(&self, name: &str) -> Result<Permissions, AuthRefusal> {
        let role = if name == ROOT { Some(Permissions::everything()) } else { self.roles.get(name).cloned() };
        role.ok_or_else(|| NotFound(format!("Role {name} does not exist.")))
    }

    /// No user means a guest.
    pub fn allows(&self, user: Option<&User>, access: &Access) -> bool {
        let allows = |role: &str| role == ROOT || self.roles.get(role).is_some_and(|role| role.allow(access));
        user.map_or_else(|| allows(GUEST), |user| user.role_names().iter().any(|role| allows(role)))
    }

    pub(super) fn enable(&mut self, on: bool) -> Changed {
        if on == self.is_enabled {
            return Err(Conflict(if on { "already enabled" } else { "already disabled" }.into()));
        }
        if on {
            self.user(ROOT).map_err(|_| Conflict("No root user available, please create one".into()))?;
            self.roles.entry(GUEST.into()).or_insert_with(Permissions::everything);
        }
        self.is_enabled = on;
        Ok(AuthReply::Done)
    }

    pub(super) fn put_user(&mut self, change: UserChange) -> Changed {
        let name = &change.name;
        let only_creates = !items(&change.roles).is_empty();
        let only_updates = !(change.grant.is_empty() && change.revoke.is_empty());
        let (user, created) = match self.users.get(name) {
            Some(old) if !only_creates => (updated_user(old, &change)?, false),
            None if only_updates => return Err(no_such_user(name)),
            _ if change.password_hash.is_empty() => {
                return Err(Invalid(format!("Cannot create user {name} with an empty password")));
            }
            Some(_) => return Err(Conflict(format!("User {name} already exists."))),
            // etcd does not say "created" of a user who came with roles.
            None => (User { password_hash: change.password_hash, roles: change.roles }, !only_creates),
        };
        let user = user.named(name);
        self.check_room(
            name.len() + user.encoded_len(),
            self.users.get(name).map_or(0, |old| name.len() + old.encoded_len()),
        )?;
        let roles = user.roles.clone();
        self.users.insert(change.name, user);
        Ok(AuthReply::User { roles, created })
    }

    pub(super) fn delete_user(&mut self, name: String) -> Changed {
        if self.is_enabled && name == ROOT {
            return Err(Forbidden("Cannot delete root user while auth is enabled.".into()));
        }
        self.users.remove(&name).ok_or_else(|| NotFound(format!("User {name} does not exist")))?;
        Ok(AuthReply::Done)
    }

    pub(super) fn put_role(&mut self, change: RoleChange) -> Changed {
        let RoleChange { name, permissions, grant, revoke } = change;
        check_not_root(&name)?;
        let created = grant.is_empty() && revoke.is_empty();
        let permissions = if created {
            if self.roles.contains_key(&name) {
                return Err(Conflict(format!("Role {name} already exists.")));
            }
            permissions
        } else {
            let old = self.role(&name)?;
            let new = Permissions {
                read: updated_patterns("read", &old.read, &grant.read, &revoke.read)?,
                write: updated_patterns("write", &old.write, &grant.write, &revoke.write)?,
            };
            if new == old {
                return Err(Invalid("Role not updated. Use grant/revoke to update the role.".into()));
            }
            new
        };
        self.check_room(
            name.len() + permissions.encoded_len(),
            self.roles.get(&name).map_or(0, |old| name.len() + old.encoded_len()),
        )?;
        self.roles.insert(name, permissions.clone());
        Ok(AuthReply::Role { permissions, created })
    }

    fn check_room(&self, added_bytes: usize, replaced_bytes: usize) -> Result<(), AuthRefusal> {
        if self.encoded_len() + added_bytes > MOST_BYTES + replaced_bytes {
            return Err(Forbidden(format!(
                "Users and roles hold at most {} MiB; delete some.",
                MOST_BYTES >> 20
            )));
        }
        Ok(())
    }

    pub(super) fn delete_role(&mut self, name: String) -> Changed {
        check_not_root(&name)?;
        self.roles.remove(&name).ok_or_else(|| NotFound(format!("Role {name} doesn't exist.")))?;
        Ok(AuthReply::Done)
    }
}

fn no_such_user(name: &str) -> AuthRefusal {
    NotFound(format!("User {name} does not exist."))
}

fn check_not_root(role: &str) -> Result<(), AuthRefusal> {
    if role == ROOT { Err(Forbidden(format!("Cannot modify role {role}: is root role."))) } else { Ok(()) }
}

fn to_names(set: BTreeSet<&String>) -> Option<Names> {
    Some(Names { list: set.into_iter().cloned().collect() })
}

fn updated_user(old: &User, change: &UserChange) -> Result<User, AuthRefusal> {
    let (name, mut roles) = (&change.name, BTreeSet::from_iter(old.role_names()));
    if let Some(role) = change.grant.iter().find(|role| !roles.insert(role)) {
        return Err(Conflict(format!("Granting duplicate role {role} for user {name}")));
    }
    if let Some(role) = change.revoke.iter().find(|role| !roles.remove(role)) {
        return Err(Conflict(format!("Revoking ungranted role {role} for user {name}")));
    }
    let password_hash =
        if change.password_hash.is_empty() { &old.password_hash } else { &change.password_hash };
    let new = User { password_hash: password_hash.clone(), roles: to_names(roles) };
    if new == *old {
        return Err(Invalid("User not updated. Use grant/revoke/password to update the user.".into()));
    }
    Ok(new)
}

fn updated_patterns(
    kind: &str,
    old: &Option<Names>,
    grant: &Option<Names>,
    revoke: &Option<Names>,
) -> Result<Option<Names>, AuthRefusal> {
    let mut patterns = BTreeSet::from_iter(items(old));
    if let Some(pattern) = items(grant).iter().find(|pattern| !patterns.insert(pattern)) {
        return Err(Conflict(format!("Granting duplicate {kind} permission {pattern}")));
    }
    for pattern in items(revoke) {
        patterns.remove(pattern);
    }
    Ok(to_names(patterns))
}
