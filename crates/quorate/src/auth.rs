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
