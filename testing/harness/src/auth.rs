//! Setting up users, and logging in. Every user's password is [`password_of`] its name.

use quorate_proto::{
    authpb::{Permission, permission::Type},
    etcdserverpb::*,
};

use crate::{Client, request};

pub fn password_of(user: &str) -> String {
    format!("password-of-{user}")
}

pub fn login(user: &str) -> AuthenticateRequest {
    AuthenticateRequest { name: user.into(), password: password_of(user) }
}

impl Client {
    /// Adds the root user, turns auth on and returns a client that is logged in as root.
    pub async fn enable_auth(&self) -> Self {
        self.add_user("root").await;
        self.call(AuthEnableRequest {}).await;
        self.log_in("root").await
    }

    /// Adds a user with a role of the same name.
    pub async fn add_user(&self, name: &str) {
        self.call(AuthUserAddRequest {
            name: name.into(),
            password: password_of(name),
            ..Default::default()
        })
        .await;
        self.call(AuthRoleAddRequest { name: name.into() }).await;
        self.call(AuthUserGrantRoleRequest { user: name.into(), role: name.into() }).await;
    }

    pub async fn grant_prefix(&self, role: &str, kind: Type, prefix: &str) {
        let RangeRequest { key, range_end, .. } = request::get_prefix(prefix);
        let perm = Some(Permission { perm_type: kind.into(), key, range_end });
        self.call(AuthRoleGrantPermissionRequest { name: role.into(), perm }).await;
    }

    pub async fn token_of(&self, user: &str) -> String {
        self.call(login(user)).await.token
    }

    pub async fn log_in(&self, user: &str) -> Self {
        self.with_token(&self.token_of(user).await)
    }
}
