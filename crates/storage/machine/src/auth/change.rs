//! Changes to users and roles, as the log holds them. Tags are part of the stored format.

use std::sync::Arc;

use bytes::Bytes;
use prost::{Message, Oneof};
use quorate_proto::{
    authpb::{Permission, Role, User, UserAddOptions},
    etcdserverpb::{
        AuthRoleGrantPermissionRequest, AuthRoleRevokePermissionRequest, AuthUserGrantRoleRequest,
        AuthUserRevokeRoleRequest,
    },
};

use super::{Auth, AuthRefusal, AuthRefusal::*, ROOT, has_no_password, has_role};
use crate::refusal::require;

#[derive(Clone, PartialEq, Message)]
pub struct AuthCommand {
    /// `None` where a newer release wrote a change that this one does not know.
    #[prost(oneof = "AuthChange", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12")]
    pub change: Option<AuthChange>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum AuthChange {
    #[prost(message, tag = 1)]
    Enable(()),
    #[prost(message, tag = 2)]
    Disable(()),
    #[prost(message, tag = 3)]
    AddUser(NewUser),
    #[prost(string, tag = 4)]
    DeleteUser(String),
    #[prost(message, tag = 5)]
    SetPassword(NewPassword),
    #[prost(message, tag = 6)]
    GrantRole(AuthUserGrantRoleRequest),
    #[prost(message, tag = 7)]
    RevokeRole(AuthUserRevokeRoleRequest),
    #[prost(string, tag = 8)]
    AddRole(String),
    #[prost(string, tag = 9)]
    DeleteRole(String),
    #[prost(message, tag = 10)]
    GrantPermission(AuthRoleGrantPermissionRequest),
    #[prost(message, tag = 11)]
    RevokePermission(AuthRoleRevokePermissionRequest),
    /// Only the first since auth was enabled counts.
    #[prost(bytes = "bytes", tag = 12)]
    OfferTokenKey(Bytes),
}

#[derive(Clone, PartialEq, Message)]
pub struct NewUser {
    #[prost(string, tag = 1)]
    pub name: String,
    /// `None` for a user who has no password and can never be given one.
    #[prost(bytes = "bytes", optional, tag = 2)]
    pub hash: Option<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NewPassword {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(bytes = "bytes", tag = 2)]
    pub hash: Bytes,
}

impl Auth {
    pub(crate) fn apply(&mut self, change: AuthChange) -> Result<(), AuthRefusal> {
        let next = self.revision.saturating_add(1);
        match change {
            // As in etcd, these leave the revision alone.
            AuthChange::Enable(()) => return self.enable(),
            AuthChange::Disable(()) if !self.enabled => return Ok(()),
            AuthChange::GrantRole(grant) if self.holds(&grant.user, &grant.role) => return Ok(()),
            AuthChange::OfferTokenKey(key) => return self.offer_token_key(key),

            AuthChange::Disable(()) => self.disable(next),
            AuthChange::AddUser(user) => self.add_user(user, next)?,
            AuthChange::DeleteUser(name) => self.delete_user(&name)?,
            AuthChange::SetPassword(password) => self.set_password(password, next)?,
            AuthChange::GrantRole(grant) => self.grant_role(grant.user, grant.role)?,
            AuthChange::RevokeRole(revoke) => self.revoke_role(revoke.name, &revoke.role)?,
            AuthChange::AddRole(name) => self.add_role(name)?,
            AuthChange::DeleteRole(name) => self.delete_role(&name)?,
            AuthChange::GrantPermission(grant) => {
                self.grant_permission(&grant.name, grant.perm.ok_or(PermissionNotGiven)?)?
            }
            AuthChange::RevokePermission(revoke) => self.revoke_permission(revoke)?,
        }
        self.revision = next;
        Ok(())
    }

    pub(super) fn holds(&self, user: &str, role: &str) -> bool {
        self.user(user).is_ok_and(|user| has_role(user, role))
    }

    fn enable(&mut self) -> Result<(), AuthRefusal> {
        require(self.account(ROOT).map_err(|_| NoRootUser)?.is_root, NoRootRole)?;
        self.enabled = true;
        Ok(())
    }

    fn disable(&mut self, revision: u64) {
        (self.enabled, self.token_key) = (false, Bytes::new());
        for (name, account) in std::mem::take(&mut self.accounts) {
            self.put_account(name, account.user.clone(), revision);
        }
    }

    fn offer_token_key(&mut self, key: Bytes) -> Result<(), AuthRefusal> {
        require(self.enabled, NotEnabled)?;
        if self.token_key.is_empty() {
            self.token_key = detached(&key);
        }
        Ok(())
    }

    fn add_user(&mut self, NewUser { name, hash }: NewUser, revision: u64) -> Result<(), AuthRefusal> {
        require(!name.is_empty(), UserEmpty)?;
        require(!self.accounts.contains_key(&name), UserExists)?;
        let user = User {
            name: name.clone().into(),
            options: Some(UserAddOptions { no_password: hash.is_none() }),
            password: detached(&hash.unwrap_or_default()),
            roles: Vec::new(),
        };
        self.put_account(name, user, revision);
        Ok(())
    }

    fn delete_user(&mut self, name: &str) -> Result<(), AuthRefusal> {
        require(!(self.enabled && name == ROOT), InvalidManagement)?;
        self.accounts.remove(name).map(drop).ok_or(UserNotFound)
    }

    fn set_password(&mut self, new: NewPassword, revision: u64) -> Result<(), AuthRefusal> {
        let mut user = self.user(&new.name)?.clone();
        if !has_no_password(&user) {
            user.password = detached(&new.hash);
        }
        self.put_account(new.name, user, revision);
        Ok(())
    }

    fn grant_role(&mut self, name: String, role: String) -> Result<(), AuthRefusal> {
        self.account(&name)?;
        // The root role need not have been added.
        require(role == ROOT || self.roles.contains_key(&role), RoleNotFound)?;
        self.edit_roles(name, |roles| roles.insert(roles.partition_point(|held| *held < role), role))
    }

    fn revoke_role(&mut self, name: String, role: &str) -> Result<(), AuthRefusal> {
        require(!(self.enabled && name == ROOT && role == ROOT), InvalidManagement)?;
        require(has_role(self.user(&name)?, role), RoleNotGranted)?;
        self.edit_roles(name, |roles| roles.retain(|held| held != role))
    }

    fn add_role(&mut self, name: String) -> Result<(), AuthRefusal> {
        require(!name.is_empty(), RoleEmpty)?;
        require(!self.roles.contains_key(&name), RoleExists)?;
        self.roles.insert(name.clone(), Arc::new(Role { name: name.into(), key_permission: Vec::new() }));
        Ok(())
    }

    fn delete_role(&mut self, role: &str) -> Result<(), AuthRefusal> {
        require(!(self.enabled && role == ROOT), InvalidManagement)?;
        self.roles.remove(role).ok_or(RoleNotFound)?;
        let revoke = |roles: &mut Vec<String>| roles.retain(|held| held != role);
        self.holders(role).into_iter().try_for_each(|name| self.edit_roles(name, revoke))
    }

    fn grant_permission(&mut self, role: &str, new: Permission) -> Result<(), AuthRefusal> {
        let Permission { key, range_end, perm_type } = new;
        let is_range = matches!(range_end[..], [] | [0]) || key < range_end;
        require(!key.is_empty() && is_range, InvalidManagement)?;
        self.edit_permissions(role, |permissions| {
            permissions.iter_mut().for_each(|held| {
                if held.key == key && held.range_end == range_end {
                    held.perm_type = perm_type;
                }
            });
            if !permissions.iter().any(|held| held.key == key && held.range_end == range_end) {
                let new = Permission { perm_type, key: detached(&key), range_end: detached(&range_end) };
                permissions.insert(permissions.partition_point(|held| held.key <= key), new);
            }
        })
    }

    fn revoke_permission(&mut self, revoke: AuthRoleRevokePermissionRequest) -> Result<(), AuthRefusal> {
        let is_meant = |held: &Permission| held.key == revoke.key && held.range_end == revoke.range_end;
        require(self.role(&revoke.role)?.key_permission.iter().any(is_meant), PermissionNotGranted)?;
        self.edit_permissions(&revoke.role, |permissions| permissions.retain(|held| !is_meant(held)))
    }

    fn edit_permissions(
        &mut self,
        role: &str,
        edit: impl FnOnce(&mut Vec<Permission>),
    ) -> Result<(), AuthRefusal> {
        edit(&mut Arc::make_mut(self.roles.get_mut(role).ok_or(RoleNotFound)?).key_permission);
        // Their roles stay the same, but not what those allow.
        self.holders(role).into_iter().try_for_each(|name| self.edit_roles(name, |_| ()))
    }

    fn edit_roles(&mut self, name: String, edit: impl FnOnce(&mut Vec<String>)) -> Result<(), AuthRefusal> {
        let account = self.account(&name)?;
        let (mut user, tokens_since) = (account.user.clone(), account.tokens_since);
        edit(&mut user.roles);
        self.put_account(name, user, tokens_since);
        Ok(())
    }

    fn holders(&self, role: &str) -> Vec<String> {
        let holders = self.accounts.iter().filter(|(_, account)| has_role(&account.user, role));
        holders.map(|(name, _)| name.clone()).collect()
    }
}

/// A slice of a log entry would keep the whole entry in memory.
fn detached(bytes: &[u8]) -> Bytes {
    Bytes::copy_from_slice(bytes)
}
