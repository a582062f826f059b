//! The flags of the v2 API.

use quorate_net::Endpoint;

use crate::error::Error;
use crate::settings::Settings;

/// Where etcd 2 took clients, which old manifests still name.
const OLD_CLIENT_URL: &str = "http://localhost:4001";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum V2 {
    Served,
    Off,
    /// The member must not start with any v2 data. Holds the value of `--v2-deprecation`.
    Forbidden(String),
}

pub(crate) fn read(settings: &Settings) -> Result<V2, Error> {
    let stage = settings.text("v2-deprecation");
    match (settings.is_on("enable-v2"), stage.as_str()) {
        (true, "not-yet") => Ok(V2::Served),
        (true, _) => Err(Error::new(format!(
            "--enable-v2 and --v2-deprecation={stage} are mutually exclusive: remove one"
        ))),
        (false, "not-yet" | "write-only-skip-check") => Ok(V2::Off),
        (false, _) => Ok(V2::Forbidden(stage)),
    }
}

pub(crate) fn with_old_port(settings: &Settings, mut listen_client_urls: Vec<Endpoint>) -> Vec<Endpoint> {
    const FLAG: &str = "listen-client-urls";
    if settings.is_on("enable-v2") && (settings.origin(FLAG).is_none() || settings.is_given_empty(FLAG)) {
        listen_client_urls.push(OLD_CLIENT_URL.parse().expect("a valid URL"));
    }
    listen_client_urls
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{config, error};

    #[test]
    fn the_old_port_is_only_a_default() {
        let ports = |args| Vec::from_iter(config(args).listen_client_urls.iter().filter_map(Endpoint::port));
        assert_eq!(ports("--enable-v2"), [2379, 4001]);
        assert_eq!(ports(""), [2379]);
        assert_eq!(
            ports("--enable-v2 --listen-client-urls=http://[::1]:1 --advertise-client-urls=http://a:1"),
            [1]
        );
    }

    #[test]
    fn deprecation_stages() {
        assert_eq!(config("--enable-v2 --v2-deprecation=not-yet").v2, V2::Served);
        assert_eq!(config("--v2-deprecation=write-only-skip-check").v2, V2::Off);
        assert_eq!(config("--v2-deprecation=gone").v2, V2::Forbidden("gone".into()));
        assert!(error("--enable-v2 --v2-deprecation=write-only").contains("are mutually exclusive"));
    }
}
