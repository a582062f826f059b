//! The real member and its real API, wired to a simulated disk and network instead of to flags and sockets.

use std::{sync::Arc, time::Duration};

use quorate_api::{Authenticator, Limits, Options, Server, Surface, Worker};
use quorate_consensus::Timing;
use quorate_credentials::{SimpleTokens, Tokens};
use quorate_disk::Dir;
use quorate_folder::Places;
use quorate_lifecycle::{Discovery, Error, FoundingRecord, InitialCluster, Node, Settings, restored_state};
use quorate_machine::Level;
use quorate_net::{Endpoint, Port};
use quorate_runtime::spawn;
use tokio::time::sleep;

use crate::network::{Address, CLIENT_PORT, Network, PEER_PORT, url};

/// What all members of a run share.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub election_timeout: Duration,
    pub snapshot_count: u64,
    pub catch_up_entries: u64,
    pub scrub_interval: Duration,
    pub longest_network_delay: Duration,
    pub longest_disk_delay: Duration,
}

/// Which hosts the DNS names just now, if it answers.
pub type Dns = Arc<dyn Fn() -> Option<Vec<Address>> + Send + Sync>;

/// Is offered a cluster id, and gives the first that it has been offered, if it answers.
pub type Record = Arc<dyn Fn(Option<u64>) -> Result<Option<u64>, String> + Send + Sync>;

/// How a member is told to find its cluster.
#[derive(Clone, Default)]
pub struct Flags {
    pub initial_cluster: Vec<Address>,
    pub existing: bool,
    /// With the cluster's size.
    pub discovery: Option<(Dns, usize)>,
    pub founding_record: Option<Record>,
}

pub struct Member {
    pub host: Address,
    pub flags: Flags,
    pub tuning: Tuning,
    pub network: Network,
    pub data_dir: Dir,
    pub release: Level,
}

impl Member {
    /// Returns why it stopped. `started` is given the node, for checks that look inside.
    pub async fn run(self, started: impl FnOnce(Node)) -> Error {
        let (peers, mut clients) =
            (self.network.listen(self.host, PEER_PORT), self.network.listen(self.host, CLIENT_PORT));
        let start = async {
            let settings = self.settings();
            Node::start(Settings { initial_state: restored_state(&settings)?, ..settings }, vec![peers]).await
        };
        let node = match start.await {
            Ok(node) => node,
            Err(error) => return error,
        };
        started(node.clone());
        let api = Worker::new(&Server::new(node.clone(), api_options()));
        let serve = async {
            tokio::select! {
                () = node.ready() => {}
                () = sleep(3 * self.tuning.election_timeout), if node.has_served_before() => {}
            }
            loop {
                let connection = clients.next_caller().await.await.expect("no handshake to fail");
                spawn(api.clone().serve(connection, Surface::Everything));
            }
        };
        tokio::select! {
            never = serve => never,
            error = node.halted() => error,
        }
    }

    fn settings(&self) -> Settings {
        let urls = |host: Address, port: u16| vec![url(host, port).parse::<Endpoint>().expect("a valid URL")];
        let members = self
            .flags
            .initial_cluster
            .iter()
            .map(|host| (format!("m{host}"), urls(*host, PEER_PORT)))
            .collect();
        Settings {
            name: format!("m{}", self.host),
            backup_check: None,
            waiting: Default::default(),
            places: Places {
                member: self.data_dir.clone(),
                wal: self.data_dir.child("wal").expect("simulated folders always exist"),
            },
            peer_urls: urls(self.host, PEER_PORT),
            are_peer_urls_given: true,
            slow_apply: Duration::MAX,
            client_urls: urls(self.host, CLIENT_PORT),
            initial_cluster: Ok(InitialCluster {
                members,
                token: "simulated".into(),
                existing: self.flags.existing,
            }),
            initial_state: None,
            discovery: self.flags.discovery.clone().map(|(dns, size)| Discovery {
                name: "simulated".into(),
                size,
                lookup: Box::new(move || {
                    let urls =
                        dns().map(|hosts| hosts.into_iter().map(|host| url(host, PEER_PORT)).collect());
                    Box::pin(std::future::ready(urls.ok_or_else(|| "no answer".into())))
                }),
                record: self.flags.founding_record.clone().map(|record| FoundingRecord {
                    name: "the record".into(),
                    settle: Box::new(move |offer| Box::pin(std::future::ready(record(offer)))),
                }),
                serving: Default::default(),
            }),
            dialer: self.network.dialer(self.host),
            timing: Timing {
                heartbeat_interval: self.tuning.election_timeout / 10,
                election_timeout: self.tuning.election_timeout,
            },
            snapshot_count: Some(self.tuning.snapshot_count),
            catch_up_entries: Some(self.tuning.catch_up_entries),
            verify_everything: false,
            history_check_interval: None,
            compaction_check_interval: None,
            scrub_interval: self.tuning.scrub_interval,
            most_index_bytes: u64::MAX,
            memory_bytes: u64::MAX,
            force_new_cluster: false,
            auto_compaction: None,
            has_source: false,
            highest_level: self.release,
        }
    }
}

fn api_options() -> Options {
    const CHEAPEST_BCRYPT: u32 = 4;
    Options {
        certificates: Vec::new(),
        spans: None,
        max_request_bytes: 1536 << 10,
        max_txn_ops: 128,
        quota_bytes: None,
        limits: Limits {
            connections: 1000,
            calls: 10_000,
            watchers: 1000,
            buffer_bytes: 256 << 20,
            timeout: Duration::from_secs(30),
        },
        strict_reconfig: true,
        max_learners: 1,
        max_concurrent_streams: u32::MAX,
        keepalive: None,
        slow_apply: Duration::MAX,
        slow_call: Duration::MAX,
        progress_notify_interval: Duration::from_millis(700),
        json_gateway: false,
        v2: false,
        browsers: Default::default(),
        authenticator: Authenticator::new(
            Tokens::Simple(SimpleTokens::new(Duration::from_secs(300))),
            CHEAPEST_BCRYPT,
            false,
        ),
    }
}
