//! `--auth-token`, `--auth-token-ttl` and `--bcrypt-cost`.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use crate::{error::Error, go_syntax, settings::Settings};

const DEFAULT_TTL: Duration = Duration::from_secs(300);
const DEFAULT_COST: u32 = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AuthToken {
    Simple { longest_idle: Duration },
    Jwt { sign_method: String, public_key: Option<PathBuf>, private_key: Option<PathBuf>, lifetime: Duration },
}

pub(crate) fn token(settings: &Settings, notices: &mut Vec<String>) -> Result<AuthToken, Error> {
    let invalid =
        |problem: String| settings.invalid("auth-token", &format!("auth: invalid auth options: {problem}"));
    let text = settings.text("auth-token");
    let mut parts = text.split(',');
    let kind = parts.next().unwrap_or_default();
    let mut options = BTreeMap::new();
    for part in parts {
        let (name, value) =
            part.split_once('=').ok_or_else(|| invalid(format!("write {part:?} as NAME=VALUE")))?;
        if options.insert(name, value).is_some() {
            return Err(invalid(format!("{name:?} is given twice; remove one")));
        }
    }
    let mut take = |name| options.remove(name).filter(|value| !value.is_empty());
    let token = match kind {
        "simple" => AuthToken::Simple {
            longest_idle: settings.positive("auth-token-ttl")?.map_or(DEFAULT_TTL, Duration::from_secs),
        },
        "jwt" => AuthToken::Jwt {
            sign_method: take("sign-method").unwrap_or_default().into(),
            public_key: take("pub-key").map(PathBuf::from),
            private_key: take("priv-key").map(PathBuf::from),
            lifetime: match take("ttl") {
                None => DEFAULT_TTL,
                Some(ttl) => go_syntax::nanoseconds(ttl)
                    .filter(|nanoseconds| *nanoseconds > 0)
                    .map(go_syntax::duration)
                    .ok_or_else(|| {
                        invalid(format!("ttl={ttl} is no positive duration; write one like 10m"))
                    })?,
            },
        },
        _ => return Err(invalid(format!("unknown token type {kind:?}; use simple or jwt"))),
    };
    notices
        .extend(options.keys().map(|name| format!("ignoring the unknown option {name:?} of --auth-token")));
    Ok(token)
}

/// As in etcd, a cost that bcrypt does not have only warns.
pub(crate) fn bcrypt_cost(settings: &Settings, notices: &mut Vec<String>) -> Result<u32, Error> {
    Ok(match settings.number::<i128>("bcrypt-cost")? {
        cost @ 4..=31 => cost as u32,
        cost => {
            notices.push(format!("using --bcrypt-cost={DEFAULT_COST}, since {cost} is not from 4 to 31"));
            DEFAULT_COST
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{config, error};

    #[test]
    fn token_options() {
        assert_eq!(config("--auth-token-ttl=0").auth_token, AuthToken::Simple { longest_idle: DEFAULT_TTL });
        let jwt = config("--auth-token=jwt,priv-key=k,sign-method=RS256,ttl=1m30s,odd=1 --bcrypt-cost=3");
        let expected = AuthToken::Jwt {
            sign_method: "RS256".into(),
            public_key: None,
            private_key: Some("k".into()),
            lifetime: Duration::from_secs(90),
        };
        assert_eq!((jwt.auth_token, jwt.bcrypt_cost, jwt.notices.len()), (expected, 10, 2));
        for (value, phrase) in [
            ("plain", "use simple or jwt"),
            ("jwt,ttl", "as NAME=VALUE"),
            ("jwt,ttl=1s,ttl=2s", "given twice"),
            ("jwt,ttl=soon", "no positive duration"),
        ] {
            assert!(error(&format!("--auth-token={value}")).contains(phrase), "{value}");
        }
    }
}
