//! From the auth flags to what checks passwords and tokens.

use quorate_api::Authenticator;
use quorate_config::{AuthToken, Config};
use quorate_credentials::{Jwt, SimpleTokens, Tokens};

use crate::Failure;

pub fn authenticator(config: &Config) -> Result<Authenticator, Failure> {
    let tokens = match &config.auth_token {
        AuthToken::Simple { longest_idle } => Tokens::Simple(SimpleTokens::new(*longest_idle)),
        AuthToken::Jwt { sign_method, public_key, private_key, lifetime } => {
            let jwt = Jwt::load(sign_method, public_key.as_deref(), private_key.as_deref(), *lifetime);
            Tokens::Jwt(Box::new(jwt.map_err(|problem| format!("cannot use --auth-token: {problem}"))?))
        }
    };
    Ok(Authenticator::new(tokens, config.bcrypt_cost, config.client_tls.client_cert_auth))
}

/// From `--PURPOSE-user` and `--PURPOSE-password-file`, for calling a cluster as a client.
pub fn login(
    purpose: &str,
    user: &str,
    password_file: Option<&std::path::Path>,
) -> Result<Option<quorate_client::Login>, String> {
    let read = |path| match std::fs::read_to_string(path) {
        Ok(text) => Ok(quorate_client::Login {
            user: user.into(),
            password: text.trim_end_matches(['\r', '\n']).into(),
        }),
        Err(error) => Err(format!("--{purpose}-password-file {path:?} cannot be read: {error}")),
    };
    password_file.map(read).transpose()
}
