//! Auth in a checkpoint, and in the buckets of etcd's snapshot file.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use quorate_proto::authpb::{Role, User};

use super::Auth;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SavedAuth {
    #[prost(bool, tag = 1)]
    enabled: bool,
    #[prost(uint64, tag = 2)]
    revision: u64,
    #[prost(message, repeated, tag = 3)]
    accounts: Vec<SavedAccount>,
    #[prost(message, repeated, tag = 4)]
    roles: Vec<Role>,
    #[prost(bytes = "bytes", tag = 5)]
    token_key: Bytes,
}

#[derive(Clone, PartialEq, Message)]
struct SavedAccount {
    #[prost(message, required, tag = 1)]
    user: User,
    #[prost(uint64, tag = 2)]
    tokens_since: u64,
}

/// Whether auth is on, its revision, the users and the roles. Each of those is a name with an encoded
/// `authpb.User` or `authpb.Role`, in the order of the names.
pub type AuthExport = (bool, u64, Vec<(Bytes, Bytes)>, Vec<(Bytes, Bytes)>);

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot read the {kind} {name:?}: {problem}; delete it in the source cluster and take a new snapshot"
)]
pub struct AuthImportError {
    kind: &'static str,
    name: String,
    problem: String,
}

impl Auth {
    pub(crate) fn save(&self) -> SavedAuth {
        let accounts = self.accounts.values();
        SavedAuth {
            enabled: self.enabled,
            revision: self.revision,
            accounts: accounts
                .map(|account| SavedAccount {
                    user: account.user.clone(),
                    tokens_since: account.tokens_since,
                })
                .collect(),
            roles: self.roles.values().map(|role| Role::clone(role)).collect(),
            token_key: self.token_key.clone(),
        }
    }

    /// Every name was text when it was saved.
    pub(crate) fn restore(saved: SavedAuth) -> Self {
        let mut auth = Self {
            enabled: saved.enabled,
            revision: saved.revision.max(1),
            roles: saved.roles.into_iter().map(|role| (text(&role.name), Arc::new(role))).collect(),
            token_key: saved.token_key,
            ..Self::default()
        };
        for SavedAccount { user, tokens_since } in saved.accounts {
            auth.put_account(text(&user.name), user, tokens_since);
        }
        auth
    }

    /// For another cluster, which has tokens of its own.
    pub(crate) fn to_copy(&self) -> SavedAuth {
        SavedAuth { token_key: Bytes::new(), ..self.save() }
    }

    /// Takes another cluster's users and roles. Tokens issued here last for as long as their passwords do.
    pub(crate) fn copy(&self, mut theirs: SavedAuth) -> Self {
        let is_continued = theirs.enabled && theirs.revision >= self.revision;
        theirs.token_key = if is_continued { self.token_key.clone() } else { Bytes::new() };
        for SavedAccount { user, tokens_since } in &mut theirs.accounts {
            let ours = self.accounts.get(&text(&user.name));
            let unchanged = ours.filter(|ours| is_continued && ours.user.password == user.password);
            *tokens_since = unchanged.map_or(theirs.revision, |ours| ours.tokens_since);
        }
        Self::restore(theirs)
    }

    /// Leaves out the key of simple tokens, so that a backup cannot be used to make one.
    pub fn export(&self) -> AuthExport {
        let users = self.accounts.values().map(|account| &account.user);
        (
            self.enabled,
            self.revision,
            users.map(|user| (user.name.clone(), user.encode_to_vec().into())).collect(),
            self.roles.values().map(|role| (role.name.clone(), role.encode_to_vec().into())).collect(),
        )
    }

    /// The reverse of [`Auth::export`], in any order. A revision of 0 stands for a file that has none.
    pub fn import((enabled, revision, users, roles): AuthExport) -> Result<Self, AuthImportError> {
        let mut saved = SavedAuth { enabled, revision, ..SavedAuth::default() };
        for (name, encoded) in users {
            let mut user = User { name: name.clone(), ..decode("user", &name, encoded)? };
            user.roles.sort();
            saved.accounts.push(SavedAccount { user, tokens_since: 0 });
        }
        for (name, encoded) in roles {
            let mut role = Role { name: name.clone(), ..decode("role", &name, encoded)? };
            role.key_permission.sort_by(|a, b| a.key.cmp(&b.key));
            saved.roles.push(role);
        }
        Ok(Self::restore(saved))
    }
}

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into()
}

fn decode<M: Message + Default>(
    kind: &'static str,
    name: &[u8],
    encoded: Bytes,
) -> Result<M, AuthImportError> {
    let failure = |problem| AuthImportError { kind, name: text(name), problem };
    if name.is_empty() || str::from_utf8(name).is_err() {
        return Err(failure("its name is empty or not UTF-8".into()));
    }
    M::decode(encoded).map_err(|error| failure(error.to_string()))
}
