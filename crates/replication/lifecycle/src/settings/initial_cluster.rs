//! `--initial-cluster`, and the member and cluster ids that follow from it, which equal etcd's.

use std::collections::BTreeMap;

use quorate_machine::Member;
use quorate_net::Endpoint;
use sha1::{Digest, Sha1};

pub struct InitialCluster {
    /// Peer URLs by member name.
    pub members: BTreeMap<String, Vec<Endpoint>>,
    pub token: String,
    /// The member may only join, and never found.
    pub existing: bool,
}

/// URLs as members compare them.
pub(crate) fn to_strings(urls: &[Endpoint]) -> Vec<String> {
    let mut strings: Vec<String> = urls.iter().map(Endpoint::to_string).collect();
    strings.sort();
    strings
}

pub(super) fn hash(bytes: &[u8]) -> u64 {
    Sha1::digest(bytes).iter().take(8).fold(0, |id, byte| id << 8 | u64::from(*byte))
}

impl InitialCluster {
    pub fn member_id(peer_urls: &[Endpoint], token: &str) -> u64 {
        hash((to_strings(peer_urls).concat() + token).as_bytes())
    }

    /// Sorted by id.
    pub(crate) fn founders(&self) -> Vec<Member> {
        let founder = |(name, urls): (&String, &Vec<_>)| {
            let (id, peer_urls) = (Self::member_id(urls, &self.token), to_strings(urls));
            Member { id, name: name.clone(), peer_urls, ..Member::default() }
        };
        let mut founders: Vec<Member> = self.members.iter().map(founder).collect();
        founders.sort_by_key(|member| member.id);
        founders
    }

    pub fn cluster_id(&self) -> u64 {
        hash(&self.founders().iter().flat_map(|member| member.id.to_be_bytes()).collect::<Vec<u8>>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_member_has_etcds_well_known_ids() {
        let members = [("default".into(), vec!["http://localhost:2380".parse().unwrap()])].into();
        let cluster = InitialCluster { members, token: "etcd-cluster".into(), existing: false };
        assert_eq!(
            (cluster.founders()[0].id, cluster.cluster_id()),
            (0x8e9e05c52164694d, 0xcdf818194e3a8c32)
        );
    }
}
