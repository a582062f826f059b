//! The hosts and their network, on a runtime of their own.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use quorate_harness::Client;
use quorate_planted::PLANTED;
use tokio::{
    runtime::{Builder, RngSeed},
    time::{Instant, sleep},
};

use crate::{
    host::Host,
    member::{Flags, Tuning},
    network::{Address, CLIENT_PORT, CLIENTS, Network},
};

/// In simulated time. A healed cluster that takes longer is stuck.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `work` with all time, scheduling and randomness drawn from `seed`. An `Err` is a panic's message.
pub fn simulate<T>(
    seed: u64,
    planted: Option<&'static str>,
    work: impl Future<Output = T>,
) -> Result<T, String> {
    fastrand::seed(seed);
    PLANTED.set(planted);
    let mut builder = Builder::new_current_thread();
    builder.enable_time().start_paused(true).rng_seed(RngSeed::from_bytes(&seed.to_le_bytes()));
    let runtime = builder.build().expect("a runtime without sockets");
    crate::log::BEGAN.set(Some(runtime.block_on(async { Instant::now() })));
    std::panic::catch_unwind(AssertUnwindSafe(|| runtime.block_on(work))).map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        text.unwrap_or("a panic").into()
    })
}

#[derive(Clone)]
pub struct World {
    pub network: Network,
    pub tuning: Tuning,
    hosts: Arc<Mutex<Hosts>>,
}

#[derive(Default)]
struct Hosts {
    all: Vec<Arc<Host>>,
    /// Those that are members, or about to be.
    current: Vec<Address>,
}

impl World {
    /// With founders that have not been started.
    pub fn new(founders: usize, tuning: Tuning) -> Self {
        let world =
            Self { network: Network::new(tuning.longest_network_delay), tuning, hosts: Arc::default() };
        for _ in 0..founders {
            world.add_host(Flags { initial_cluster: (0..founders).collect(), ..Flags::default() });
        }
        world
    }

    pub fn next_address(&self) -> Address {
        self.hosts.lock().all.len()
    }

    pub fn add_host(&self, flags: Flags) -> Arc<Host> {
        let host = Host::new(self.next_address(), flags, self.tuning, &self.network);
        let mut hosts = self.hosts.lock();
        hosts.current.push(host.address);
        hosts.all.push(host.clone());
        host
    }

    /// It may go on running, but is no longer expected to serve.
    pub fn retire(&self, address: Address) {
        self.hosts.lock().current.retain(|other| *other != address);
    }

    pub fn host(&self, address: Address) -> Arc<Host> {
        self.hosts.lock().all[address].clone()
    }

    pub fn all_hosts(&self) -> Vec<Arc<Host>> {
        self.hosts.lock().all.clone()
    }

    pub fn addresses(&self) -> Vec<Address> {
        self.hosts.lock().current.clone()
    }

    pub fn hosts(&self) -> Vec<Arc<Host>> {
        self.addresses().into_iter().map(|address| self.host(address)).collect()
    }

    /// The host that believes it leads in the highest term.
    pub fn leader(&self) -> Option<Address> {
        let claim = |host: Arc<Host>| {
            let node = host.node()?;
            let leadership = *node.leadership().borrow();
            (leadership.leader == Some(node.member_id())).then_some((leadership.term, host.address))
        };
        self.hosts().into_iter().filter_map(claim).max().map(|(_, address)| address)
    }

    pub fn client(&self, address: Address) -> Client {
        let network = self.network.clone();
        Client::over(CLIENT_PORT, move || {
            let connected = network.clone().connect(CLIENTS, address, CLIENT_PORT);
            async { connected.await.map(TokioIo::new) }
        })
    }

    /// Cuts a host off from all others. Clients still reach it.
    pub fn isolate(&self, address: Address) {
        for other in (0..self.next_address()).filter(|other| *other != address) {
            self.network.cut(address, other);
            self.network.cut(other, address);
        }
    }

    pub fn heal(&self) {
        self.network.heal();
        self.all_hosts().iter().for_each(|host| host.heal());
    }

    pub async fn all_ready(&self) {
        until("all members are ready", || self.hosts().iter().all(|host| host.is_ready())).await;
    }
}

pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "Stuck: gave up waiting until {what}");
        sleep(Duration::from_millis(10)).await;
    }
}
