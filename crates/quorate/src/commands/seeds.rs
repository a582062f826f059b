//! The members that a gateway or a proxy starts from.

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs, UdpSocket};

use clap::ArgAction;
use quorate_net::{Endpoint, srv};
use tracing::info;

use super::connection::parse_url;
use crate::Failure;

#[derive(clap::Args)]
pub struct Seeds {
    /// Members to start from, as HOST:PORT or URLs. It finds the others
    #[arg(long, value_delimiter = ',', default_value = "127.0.0.1:2379")]
    endpoints: Vec<String>,
    /// A domain whose _etcd-client-ssl._tcp SRV records take the place of --endpoints
    #[arg(long, default_value = "", hide_default_value = true)]
    discovery_srv: String,
    /// A suffix of the service's name, as in _etcd-client-ssl-NAME
    #[arg(long, default_value = "", hide_default_value = true)]
    discovery_srv_name: String,
    /// Where there are no records with TLS, use those of _etcd-client._tcp
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    insecure_discovery: bool,
}

impl Seeds {
    /// At least one. `scheme` is for those that are given without one.
    pub async fn find(&self, scheme: &str, listening: &Endpoint) -> Result<Vec<Endpoint>, Failure> {
        let urls: Vec<Endpoint> = if self.discovery_srv.is_empty() {
            let urls = self.endpoints.iter().map(|text| parse_url("--endpoints", scheme, text));
            urls.collect::<Result<_, _>>()?
        } else {
            self.discover().await?
        };
        if urls.iter().any(|url| url.is_tls() != urls[0].is_tls()) {
            return Err("only some of --endpoints have TLS; give them all the same scheme".into());
        }
        match urls.iter().find(|url| leads_to(url, listening)) {
            Some(own) => {
                Err(format!("the endpoint {own} is the gateway's own address; change it or --listen-addr")
                    .into())
            }
            None => Ok(urls),
        }
    }

    async fn discover(&self) -> Result<Vec<Endpoint>, Failure> {
        let domain = &self.discovery_srv;
        let mut urls = srv::lookup("etcd-client", &self.discovery_srv_name, domain).await?;
        if urls.iter().any(Endpoint::is_tls) {
            urls.retain(Endpoint::is_tls);
        } else if !self.insecure_discovery {
            return Err(format!(
                "the SRV records of {domain} name only members without TLS; add --insecure-discovery to use them"
            )
            .into());
        }
        let endpoints = Vec::from_iter(urls.iter().map(Endpoint::to_string)).join(",");
        info!(domain, endpoints, "found members in SRV records");
        Ok(urls)
    }
}

/// A name that does not resolve yet may be of a member that has not started.
fn leads_to(url: &Endpoint, listening: &Endpoint) -> bool {
    if url.is_unix() || listening.is_unix() {
        return url.socket_path() == listening.socket_path();
    }
    let addresses = |url: &Endpoint| -> Vec<IpAddr> {
        match url.host() {
            "" => vec![Ipv4Addr::UNSPECIFIED.into()],
            host => (host, 0).to_socket_addrs().into_iter().flatten().map(|found| found.ip()).collect(),
        }
    };
    let is_of_this_machine = |ip: IpAddr| UdpSocket::bind((ip, 0)).is_ok();
    let reaches = |ip: IpAddr| {
        addresses(listening).iter().any(|own| *own == ip || (own.is_unspecified() && is_of_this_machine(ip)))
    };
    url.port() == listening.port() && addresses(url).into_iter().any(reaches)
}
