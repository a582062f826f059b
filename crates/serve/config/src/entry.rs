//! The ways in which a member without data finds its cluster.

use std::path::PathBuf;

use quorate_net::{ClientFiles, Endpoint};

use crate::error::Error;
use crate::settings::{Origin, Settings};

const MOST_MEMBERS: usize = 31;

/// How a member without data finds its cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// By etcd's `--initial-*` flags.
    Listed,
    Join {
        urls: Vec<Endpoint>,
        user: String,
        password_file: Option<PathBuf>,
    },
    Discover {
        dns_name: String,
        /// Whether to ask the Kubernetes API and not DNS. `dns_name` is then `SERVICE` or `SERVICE.NAMESPACE`.
        asks_kubernetes: bool,
        size: usize,
    },
    Srv {
        domain: String,
        suffix: String,
    },
    Registry(Box<Registry>),
}

/// etcd's v3 discovery.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registry {
    pub urls: Vec<Endpoint>,
    pub token: String,
    pub tls: ClientFiles,
    /// Empty where it needs no login.
    pub user: String,
    pub password: String,
}

impl Registry {
    fn read(settings: &Settings) -> Result<Self, Error> {
        let file = |flag: &'static str| (flag, settings.path(flag));
        let tls = ClientFiles {
            certificate: file("discovery-cert"),
            key: file("discovery-key"),
            authorities: file("discovery-cacert"),
        };
        let is_plain = settings.is_on("discovery-insecure-transport")
            && tls.certificate.1.is_none()
            && tls.authorities.1.is_none();
        let parse = |text: &String| {
            let scheme = if text.contains("://") {
                ""
            } else if is_plain {
                "http://"
            } else {
                "https://"
            };
            format!("{scheme}{text}")
                .parse::<Endpoint>()
                .map_err(|error| settings.invalid("discovery-endpoints", &error.to_string()))
        };
        Ok(Self {
            urls: settings.list("discovery-endpoints").iter().map(parse).collect::<Result<_, _>>()?,
            token: settings.text("discovery-token"),
            user: settings.text("discovery-user"),
            password: settings.text("discovery-password"),
            tls,
        })
    }
}

impl Entry {
    pub(crate) fn read(settings: &Settings) -> Result<Self, Error> {
        let ways = ["join", "discover", "discovery-srv", "discovery-endpoints", "initial-cluster"];
        if settings.is_given("discovery-token") != settings.is_given("discovery-endpoints") {
            return Err(Error::new(
                "both --discovery-token and --discovery-endpoints must be set: add the other",
            ));
        }
        match Vec::from_iter(ways.into_iter().filter(|flag| settings.is_given(flag)))[..] {
            [one, other, ..] => Err(Error::new(format!(
                "multiple discovery or bootstrap flags are set: --{one} and --{other} are two ways to find a cluster; remove one"
            ))),
            ["discover"] => Self::discover(settings),
            // Scripts around etcd may well have an ETCD_CLUSTER_SIZE of their own.
            _ if matches!(settings.origin("cluster-size"), Some(Origin::Flag(_))) => {
                Err(settings.invalid("cluster-size", "it needs --discover"))
            }
            ["join"] => Ok(Self::Join {
                urls: settings.urls("join"),
                user: settings.text("join-user"),
                password_file: settings.path("join-password-file"),
            }),
            ["discovery-srv"] => Ok(Self::Srv {
                domain: settings.text("discovery-srv"),
                suffix: settings.text("discovery-srv-name"),
            }),
            ["discovery-endpoints"] => Ok(Self::Registry(Box::new(Registry::read(settings)?))),
            _ => Ok(Self::Listed),
        }
    }

    fn discover(settings: &Settings) -> Result<Self, Error> {
        let text = settings.text("discover");
        let is_a_host = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let is_a_service = |name: &str| name.split('.').count() <= 2 && name.split('.').all(is_a_host);
        let (dns_name, asks_kubernetes) = match text.split_once(':') {
            Some(("dns", name)) if is_a_host(name) => (name.into(), false),
            Some(("kubernetes", name)) if is_a_service(name) => (name.into(), true),
            _ => {
                let forms = "write it as dns:NAME or kubernetes:SERVICE[.NAMESPACE], with no port";
                return Err(settings.invalid("discover", forms));
            }
        };
        match settings.number("cluster-size")? {
            size @ 1..=MOST_MEMBERS => Ok(Self::Discover { dns_name, asks_kubernetes, size }),
            _ => Err(settings
                .invalid("cluster-size", &format!("it must be from 1 to {MOST_MEMBERS}; 3 or 5 is usual"))),
        }
    }

    /// Whether the name and addresses default to the machine's. That is so only for the ways that etcd lacks.
    pub(crate) fn has_own_defaults(&self) -> bool {
        matches!(self, Self::Join { .. } | Self::Discover { .. })
    }

    pub(crate) fn name(&self, settings: &Settings) -> String {
        match !self.has_own_defaults() || settings.is_given("name") {
            true => settings.text("name"),
            false => rustix::system::uname().nodename().to_string_lossy().into_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::error;

    #[test]
    fn mistakes() {
        for (args, phrase) in [
            ("--join=http://a:1 --discover=dns:a", "--join and --discover are two ways"),
            (
                "--discover=dns:a --initial-cluster=a=http://a:1",
                "--discover and --initial-cluster are two ways",
            ),
            ("--discover=store", "write it as dns:NAME"),
            ("--discover=kubernetes:store.default.svc", "kubernetes:SERVICE[.NAMESPACE]"),
            ("--discover=kubernetes:store.", "kubernetes:SERVICE[.NAMESPACE]"),
            ("--discover=dns:store:2380", "with no port"),
            ("--discover=dns:store --cluster-size=0", "--cluster-size: it must be from 1"),
            ("--discovery-token=a", "both --discovery-token and --discovery-endpoints must be set"),
            ("--cluster-size=3", "it needs --discover"),
        ] {
            assert!(error(args).contains(phrase), "{}", error(args));
        }
    }
}
