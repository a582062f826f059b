//! `--initial-cluster`, which matters only to a member that has no data yet.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{SocketAddr, ToSocketAddrs};

use quorate_net::Endpoint;

use crate::config::Config;
use crate::error::Error;

type Members = BTreeMap<String, Vec<Endpoint>>;

impl Config {
    /// Each member's name and sorted peer URLs.
    ///
    /// Call it only when there is no data: a member that has some must start whatever these flags say.
    /// It may block on DNS, if this member's two sets of peer URLs are spelled differently.
    pub fn initial_cluster(&self) -> Result<BTreeMap<String, Vec<Endpoint>>, Error> {
        let Self { name, advertise_peer_urls: advertised, .. } = self;
        if self.initial_members.is_empty() {
            return Ok(Members::from([(name.clone(), advertised.clone())]));
        }
        let members = parse_members(&self.initial_members)?;
        let listed = members.get(name).ok_or_else(|| {
            Error::new(format!(
                "couldn't find local name {name:?} in the initial cluster configuration: \
                 add it to --initial-cluster or correct --name"
            ))
        })?;
        // The cluster already knows the URLs of a member that joins.
        if !self.join_existing {
            check_listed_as_advertised(name, listed, advertised)?;
        }
        Ok(members)
    }

    /// Names the founders that SRV records list. This member's own URLs get its name. Each other URL is named by its
    /// host and port, until that member announces its real name. It may block on DNS.
    pub fn name_founders(&self, urls: Vec<Endpoint>) -> Result<BTreeMap<String, Vec<Endpoint>>, Error> {
        let mut members = Members::new();
        for url in &urls {
            let is_own = first_missing(std::slice::from_ref(url), &self.advertise_peer_urls).is_none();
            let name = if is_own {
                self.name.clone()
            } else {
                format!("{}:{}", url.host(), url.port().unwrap_or_default())
            };
            members.entry(name).or_default().push(url.clone());
        }
        match members.contains_key(&self.name) {
            true => Ok(members),
            false => Err(Error::new(format!(
                "cannot find local etcd member {:?} in SRV records, which name {}: publish its --initial-advertise-peer-urls there",
                self.name,
                Vec::from_iter(urls.iter().map(Endpoint::to_string)).join(",")
            ))),
        }
    }
}

/// Groups pairs of `NAME=URL` by name.
pub fn parse_members(pairs: &[String]) -> Result<Members, Error> {
    let mut members = Members::new();
    let mut seen = BTreeSet::new();
    for pair in pairs {
        let invalid =
            |problem: String| Error::new(format!("invalid member {pair:?} in --initial-cluster: {problem}"));
        let (name, url) = pair.split_once('=').ok_or_else(|| invalid("write it as NAME=URL".into()))?;
        let url = url.parse::<Endpoint>().map_err(|error| invalid(error.to_string()))?;
        if !seen.insert(url.clone()) {
            return Err(Error::new(format!(
                "--initial-cluster has duplicate url {url}: give each member peer URLs of its own"
            )));
        }
        members.entry(name.to_owned()).or_default().push(url);
    }
    members.values_mut().for_each(|urls| urls.sort());
    Ok(members)
}

fn check_listed_as_advertised(name: &str, listed: &[Endpoint], advertised: &[Endpoint]) -> Result<(), Error> {
    let name = name.escape_debug();
    if let Some(url) = first_missing(listed, advertised) {
        let advertised = advertised.iter().map(Endpoint::to_string).collect::<Vec<_>>().join(",");
        return Err(Error::new(format!(
            "--initial-cluster has {name}={url} but missing from --initial-advertise-peer-urls={advertised}: \
             give both the same URLs"
        )));
    }
    if let Some(url) = first_missing(advertised, listed) {
        return Err(Error::new(format!(
            "--initial-advertise-peer-urls has {url} but missing from --initial-cluster: add {name}={url} there"
        )));
    }
    Ok(())
}

fn first_missing<'a>(urls: &'a [Endpoint], from: &[Endpoint]) -> Option<&'a Endpoint> {
    urls.iter().find(|url| !from.contains(url) && !from.iter().any(|other| resolve_alike(url, other)))
}

/// etcd lets one flag have a host's name where the other has its address.
fn resolve_alike(one: &Endpoint, other: &Endpoint) -> bool {
    one.is_tls() == other.is_tls()
        && one.port() == other.port()
        && !addresses(one).is_disjoint(&addresses(other))
}

fn addresses(url: &Endpoint) -> BTreeSet<SocketAddr> {
    match url.port() {
        Some(port) if !url.is_unix() => (url.host(), port).to_socket_addrs().into_iter().flatten().collect(),
        _ => BTreeSet::new(),
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::config;

    fn members(args: &str) -> Result<Vec<String>, String> {
        let members =
            config(&format!("--name=a {args}")).initial_cluster().map_err(|error| error.to_string())?;
        Ok(members
            .iter()
            .flat_map(|(name, urls)| urls.iter().map(move |url| format!("{name}={url}")))
            .collect())
    }

    #[test]
    fn a_member_is_alone_by_default() {
        assert_eq!(
            members("--initial-advertise-peer-urls=http://127.0.0.1:1").unwrap(),
            ["a=http://127.0.0.1:1"]
        );
    }

    #[test]
    fn urls_are_grouped_sorted_and_matched_by_address() {
        assert_eq!(
            members("--initial-cluster=b=http://b:2,a=http://127.0.0.1:2380,b=http://b:1,").unwrap(),
            ["a=http://127.0.0.1:2380", "b=http://b:1", "b=http://b:2"]
        );
    }

    #[test]
    fn a_joining_member_need_not_match() {
        members("--initial-cluster=a=http://127.0.0.1:1 --initial-cluster-state=existing").unwrap();
    }

    #[test]
    fn mistakes() {
        for (cluster, start) in [
            ("b=http://b:1", "couldn't find local name \"a\" in the initial cluster configuration"),
            ("http://b:1", "invalid member \"http://b:1\" in --initial-cluster: write it as NAME=URL"),
            ("a=b:1", "invalid member \"a=b:1\" in --initial-cluster: URL"),
            ("a=http://b:1,b=http://b:1", "--initial-cluster has duplicate url http://b:1"),
            (
                "a=https://localhost:2380",
                "--initial-cluster has a=https://localhost:2380 but missing from \
                 --initial-advertise-peer-urls=http://localhost:2380",
            ),
            (
                "a=http://[::1]:1 --initial-advertise-peer-urls=http://[::1]:1,http://[::1]:2",
                "--initial-advertise-peer-urls has http://[::1]:2 but missing from --initial-cluster",
            ),
        ] {
            let error = members(&format!("--initial-cluster={cluster}")).unwrap_err();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
