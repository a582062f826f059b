//! Users, roles and what they may do.
//!
//! `change` alters them, `permit` judges a [`Caller`] by them and `saved` stores them. Passwords arrive
//! hashed and tokens verified: no cryptography runs here.

mod caller;
mod change;
mod grants;
mod permit;
mod refusal;
mod saved;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
pub use caller::Caller;
pub use change::{AuthChange, AuthCommand, NewPassword, NewUser};
use grants::Grants;
use quorate_proto::authpb::{Role, User};
pub use refusal::AuthRefusal;
pub(crate) use saved::SavedAuth;
pub use saved::{AuthExport, AuthImportError};

/// Both the user that must exist before auth is enabled, and the role that may do everything.
const ROOT: &str = "root";

#[derive(Clone)]
pub struct Auth {
    enabled: bool,
    revision: u64,
    accounts: BTreeMap<String, Arc<Account>>,
    roles: BTreeMap<String, Arc<Role>>,
    /// Signs simple tokens. Empty until the first login after auth is enabled.
    token_key: Bytes,
}

struct Account {
    /// Its roles are sorted.
    user: User,
    /// Tokens issued before this auth revision are dead.
    tokens_since: u64,
    is_root: bool,
    grants: Grants,
}

impl Default for Auth {
    fn default() -> Self {
        Self {
            enabled: false,
            revision: 1,
            accounts: BTreeMap::new(),
            roles: BTreeMap::new(),
            token_key: Bytes::new(),
        }
    }
}

impl Auth {
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn token_key(&self) -> Option<&[u8]> {
        (!self.token_key.is_empty()).then_some(&self.token_key)
    }

    pub fn user(&self, name: &str) -> Result<&User, AuthRefusal> {
        Ok(&self.account(name)?.user)
    }

    pub fn role(&self, name: &str) -> Result<&Role, AuthRefusal> {
        self.roles.get(name).map(Arc::as_ref).ok_or(AuthRefusal::RoleNotFound)
    }

    pub fn user_names(&self) -> Vec<String> {
        self.accounts.keys().cloned().collect()
    }

    pub fn role_names(&self) -> Vec<String> {
        self.roles.keys().cloned().collect()
    }

    /// The hash that a login's password must match.
    pub fn password_hash(&self, name: &str) -> Result<Bytes, AuthRefusal> {
        if !self.enabled {
            return Err(AuthRefusal::NotEnabled);
        }
        let user = self.user(name).map_err(|_| AuthRefusal::LoginFailed)?;
        if has_no_password(user) { Err(AuthRefusal::NoPasswordUser) } else { Ok(user.password.clone()) }
    }

    fn account(&self, name: &str) -> Result<&Account, AuthRefusal> {
        self.accounts.get(name).map(Arc::as_ref).ok_or(AuthRefusal::UserNotFound)
    }

    /// Adds or replaces a user, and works out what its roles allow.
    fn put_account(&mut self, name: String, user: User, tokens_since: u64) {
        let roles = user.roles.iter().filter_map(|role| self.roles.get(role));
        let grants = Grants::of(roles.flat_map(|role| &role.key_permission));
        let account = Account { is_root: has_role(&user, ROOT), user, tokens_since, grants };
        self.accounts.insert(name, Arc::new(account));
    }
}

fn has_role(user: &User, role: &str) -> bool {
    user.roles.iter().any(|held| held == role)
}

fn has_no_password(user: &User) -> bool {
    user.options.is_some_and(|options| options.no_password)
}
