//! The URLs of a cluster's members.

use serde::{Deserialize, Serialize};

use crate::{
    api::Kind,
    owner::Owner,
    resources::{ClusterSpec, Party},
};

pub(super) const CLIENT_PORT: u16 = 2379;
pub(super) const PEER_PORT: u16 = 2380;
pub(super) const PROBE_PORT: u16 = 2381;

/// How members' URLs are formed. It is fixed for the life of a cluster, since members know each other by them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Addressing {
    /// The DNS name of the headless Service, below which each member has a name.
    domain: String,
    peer_tls: bool,
    client_tls: bool,
}

impl Addressing {
    /// The two kinds of resource come from two earlier operators, which formed host names differently. Users'
    /// certificates list those names, so each kind keeps its own form.
    pub(super) fn of(owner: &Owner, spec: &ClusterSpec) -> Self {
        let suffix = match spec.pod.cluster_domain.trim_start_matches('.') {
            "" if owner.kind == Kind::CLUSTER => ".cluster.local".into(),
            "" => String::new(),
            domain => format!(".{domain}"),
        };
        let has = |party| spec.secret(owner.name(), party).is_some();
        let domain = format!("{}.{}.svc{suffix}", owner.name(), owner.api.name);
        Self { domain, peer_tls: has(Party::Peer), client_tls: has(Party::Server) }
    }

    pub(super) fn host(&self, member: &str) -> String {
        format!("{member}.{}", self.domain)
    }

    pub(super) fn service_host(&self) -> String {
        self.domain.replacen('.', "-client.", 1)
    }

    pub(super) fn peer_url(&self, member: &str) -> String {
        self.peer_url_at(&self.host(member))
    }

    pub(super) fn peer_url_at(&self, host: &str) -> String {
        url(self.peer_tls, host, PEER_PORT)
    }

    pub(super) fn client_url_at(&self, host: &str) -> String {
        url(self.client_tls, host, CLIENT_PORT)
    }

    /// The name of the member with this peer URL, or `None` for a member that the user runs elsewhere.
    pub(super) fn member_at<'a>(&self, peer_url: &'a str) -> Option<&'a str> {
        let name = peer_url.split_once("://")?.1.split('.').next()?;
        (self.peer_url(name) == peer_url).then_some(name)
    }
}

fn url(is_tls: bool, host: &str, port: u16) -> String {
    format!("{}://{host}:{port}", if is_tls { "https" } else { "http" })
}
