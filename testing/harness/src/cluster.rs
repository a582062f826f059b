//! Lays out the members of a cluster and starts them together.

use std::{
    collections::BTreeMap,
    fmt::Display,
    ops::{Index, IndexMut},
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::{
    Authority, Client, Credentials, Endpoint, Member, Ports, Proxy, READY_LINE, eventually, ports::loopback,
};

/// Client, advertised peer, proxied peer and probes.
const PORTS_PER_MEMBER: u16 = 4;

pub struct Plan {
    server: PathBuf,
    size: u16,
    token: String,
    flags: BTreeMap<String, String>,
    client_credentials: Option<Credentials>,
    peer_proxies: bool,
}

impl Plan {
    pub fn new(server: PathBuf, size: u16) -> Self {
        let token = "test".to_owned();
        Self { server, size, token, flags: BTreeMap::new(), client_credentials: None, peer_proxies: false }
    }

    /// Sets a flag on every member.
    pub fn flag(mut self, name: &str, value: impl Display) -> Self {
        self.flags.insert(name.to_owned(), value.to_string());
        self
    }

    /// Sets the cluster token, and names the members after it.
    pub fn token(mut self, token: &str) -> Self {
        self.token = token.to_owned();
        self.flag("initial-cluster-token", token)
    }

    /// Makes client and peer URLs https. Each member still needs credentials of its own.
    pub fn https(self, client: &Credentials) -> Self {
        Self { client_credentials: Some(client.clone()), ..self }
    }

    /// Puts a [`Proxy`] between each member's advertised peer URL and the one it listens on.
    pub fn peer_proxies(self) -> Self {
        Self { peer_proxies: true, ..self }
    }

    pub async fn start(self) -> Cluster {
        let mut cluster = self.lay_out();
        cluster.start_all().await;
        cluster
    }

    /// A cluster with no member started.
    pub fn lay_out(self) -> Cluster {
        let folder = tempfile::Builder::new().prefix("quorate-test-").tempdir().unwrap();
        let ports = Ports::reserve(self.size * PORTS_PER_MEMBER);
        let mut members: Vec<_> = (0..self.size).map(|index| self.member(index, &ports, &folder)).collect();
        let founders: Vec<_> =
            members.iter().map(|member| format!("{}={}", member.name, member.peer_url)).collect();
        for member in &mut members {
            member.set_flag("initial-cluster", founders.join(","));
        }
        Cluster { members, _ports: ports, folder }
    }

    fn member(&self, index: u16, ports: &Ports, folder: &TempDir) -> Member {
        let [client_port, peer_port, proxied_port, probe_port] =
            [0, 1, 2, 3].map(|offset| ports.get(index * PORTS_PER_MEMBER + offset));
        let (scheme, endpoint) = match &self.client_credentials {
            Some(credentials) => ("https", Endpoint::mutual_tls(client_port, credentials)),
            None => ("http", Endpoint::plain(client_port)),
        };
        let url = |port| format!("{scheme}://{}", loopback(port));
        let name = format!("{}-{index}", self.token);
        let data_dir = folder.path().join(&name);
        let probes = Endpoint::plain(probe_port);
        let addressing = [
            ("name", name.clone()),
            ("data-dir", data_dir.display().to_string()),
            ("listen-client-urls", url(client_port)),
            ("advertise-client-urls", url(client_port)),
            ("listen-peer-urls", url(if self.peer_proxies { proxied_port } else { peer_port })),
            ("initial-advertise-peer-urls", url(peer_port)),
            ("listen-metrics-urls", probes.url()),
        ];
        Member {
            server: self.server.clone(),
            flags: addressing
                .map(|(flag, value)| (flag.to_owned(), value))
                .into_iter()
                .chain(self.flags.clone())
                .collect(),
            peer_url: url(peer_port),
            peer_proxy: self.peer_proxies.then(|| Proxy::start(peer_port, proxied_port)),
            logs: folder.path().join(&name),
            variables: Vec::new(),
            process: None,
            name,
            data_dir,
            endpoint,
            probes,
        }
    }
}

pub struct Cluster {
    // Dropped in this order: processes end, and show their logs, before their ports and files go.
    pub members: Vec<Member>,
    _ports: Ports,
    folder: TempDir,
}

impl Cluster {
    /// Gives each member credentials in its own name.
    pub fn certify(&mut self, authority: &Authority) {
        self.members.iter_mut().for_each(|member| member.set_credentials(&authority.issue(&member.name)));
    }

    pub async fn start_all(&mut self) {
        self.start(0..self.members.len()).await;
    }

    /// Starts these members at once and waits until each serves.
    pub async fn start(&mut self, indexes: impl IntoIterator<Item = usize> + Clone) {
        for index in indexes.clone() {
            self[index].spawn();
        }
        for index in indexes {
            self[index].process().wait_for(READY_LINE).await;
        }
    }

    pub fn kill_all(&mut self) {
        self.kill(0..self.members.len());
    }

    /// kill -9 of these members, too quickly for any to react to another's death.
    pub fn kill(&mut self, indexes: impl IntoIterator<Item = usize> + Clone) {
        indexes.clone().into_iter().for_each(|index| self[index].process().send_kill());
        indexes.into_iter().for_each(|index| self[index].process().reap());
    }

    /// Holds the members' logs and data.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Whether the folder outlives the cluster.
    pub fn keep_folder(&mut self, keep: bool) {
        self.folder.disable_cleanup(keep);
    }

    pub fn urls(&self) -> Vec<String> {
        self.members.iter().map(|member| member.endpoint.url()).collect()
    }

    pub fn clients(&self) -> Vec<Client> {
        self.members.iter().map(Member::client).collect()
    }

    /// Waits until the running members agree that one of them leads, and returns its index.
    pub async fn leader(&mut self) -> usize {
        eventually("one leader", async || {
            let mut views = Vec::new();
            for (index, member) in self.members.iter_mut().enumerate() {
                if member.is_running() {
                    let status = member.status().await;
                    views.push((index, status.header.unwrap().member_id, status.leader));
                }
            }
            let leader = views.iter().find(|(_, id, _)| views.iter().all(|(_, _, leader)| leader == id));
            leader.map(|&(index, ..)| index).ok_or(views)
        })
        .await
    }

    /// The leader of three members, then the two followers.
    pub async fn roles(&mut self) -> [usize; 3] {
        assert_eq!(self.members.len(), 3);
        let leader = self.leader().await;
        [leader, (leader + 1) % 3, (leader + 2) % 3]
    }
}

impl Index<usize> for Cluster {
    type Output = Member;

    fn index(&self, index: usize) -> &Member {
        &self.members[index]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, index: usize) -> &mut Member {
        &mut self.members[index]
    }
}
