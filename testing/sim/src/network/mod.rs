//! The network between the hosts, and from the clients to them.

mod pipe;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use pipe::{Pipe, Socket};
use quorate_net::{Connection, Dialer, Handshake};
use tokio::{sync::mpsc, time::sleep};

/// A host's number, or [`CLIENTS`].
pub type Address = usize;
pub const CLIENTS: Address = usize::MAX;
pub const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;
const RETRANSMISSION: Duration = Duration::from_millis(200);

pub fn url(host: Address, port: u16) -> String {
    format!("http://m{host}:{port}")
}

#[derive(Clone)]
pub struct Network(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    longest_delay: Duration,
    listeners: BTreeMap<(Address, u16), mpsc::UnboundedSender<Socket>>,
    pipes: Vec<Weak<Mutex<Pipe>>>,
    /// From and to, here and below.
    cut: BTreeSet<(Address, Address)>,
    refused: BTreeSet<(Address, Address)>,
    to_garble: BTreeSet<(Address, Address)>,
    powerless: BTreeSet<Address>,
}

impl Network {
    pub fn new(longest_delay: Duration) -> Self {
        Self(Arc::new(Mutex::new(State { longest_delay, ..State::default() })))
    }

    pub fn listen(&self, host: Address, port: u16) -> Port {
        let (sender, callers) = mpsc::unbounded_channel();
        self.0.lock().listeners.insert((host, port), sender);
        Port(callers)
    }

    pub fn dialer(&self, from: Address) -> Dialer {
        let network = self.clone();
        Dialer::simulated(Arc::new(move |endpoint| {
            let to = endpoint.host()[1..].parse().expect("a host that `url` named");
            let connected = network.clone().connect(from, to, PEER_PORT);
            Box::pin(async { connected.await.map(Connection::simulated) })
        }))
    }

    pub async fn connect(self, from: Address, to: Address, port: u16) -> io::Result<Socket> {
        sleep(self.delay()).await;
        while !(self.carries((from, to)) && self.carries((to, from))) {
            sleep(RETRANSMISSION).await;
        }
        let (there, back) = (Pipe::new((from, to)), Pipe::new((to, from)));
        let listener = {
            let mut state = self.0.lock();
            state.pipes.retain(|pipe| pipe.strong_count() > 0);
            state.pipes.extend([&there, &back].map(Arc::downgrade));
            state.listeners.get(&(to, port)).filter(|_| !state.refused.contains(&(from, to))).cloned()
        };
        let end = |incoming, outgoing| Socket { network: self.clone(), incoming, outgoing, arrival: None };
        match listener.is_some_and(|listener| listener.send(end(there.clone(), back.clone())).is_ok()) {
            true => Ok(end(back, there)),
            false => Err(io::ErrorKind::ConnectionRefused.into()),
        }
    }

    /// Drops packets in one direction.
    pub fn cut(&self, from: Address, to: Address) {
        self.0.lock().cut.insert((from, to));
    }

    /// As a firewall would: `from` cannot call `to`, and their connections are reset.
    pub fn refuse(&self, from: Address, to: Address) {
        self.0.lock().refused.insert((from, to));
        self.reset(from, to);
    }

    pub fn reset(&self, one: Address, other: Address) {
        self.for_each_pipe(|pipe| {
            if [(one, other), (other, one)].contains(&pipe.route) {
                pipe.reset();
            }
        });
    }

    /// Flips a bit in the next bytes that go this way.
    pub fn garble_next(&self, from: Address, to: Address) {
        self.0.lock().to_garble.insert((from, to));
    }

    pub fn heal(&self) {
        let mut state = self.0.lock();
        (state.cut, state.refused, state.to_garble) = Default::default();
        drop(state);
        self.for_each_pipe(Pipe::wake);
    }

    /// A host without power closes no connection and refuses none.
    pub fn set_powered(&self, host: Address, powered: bool) {
        match powered {
            true => self.0.lock().powerless.remove(&host),
            false => self.0.lock().powerless.insert(host),
        };
        self.for_each_pipe(Pipe::wake);
    }

    fn for_each_pipe(&self, mut visit: impl FnMut(&mut Pipe)) {
        let pipes: Vec<_> = self.0.lock().pipes.iter().filter_map(Weak::upgrade).collect();
        pipes.iter().for_each(|pipe| visit(&mut pipe.lock()));
    }

    fn carries(&self, (from, to): (Address, Address)) -> bool {
        let state = self.0.lock();
        !state.cut.contains(&(from, to)) && !state.powerless.contains(&from) && !state.powerless.contains(&to)
    }

    /// Mostly short, at times long.
    fn delay(&self) -> Duration {
        self.0.lock().longest_delay.mul_f64(fastrand::f64().powi(8))
    }

    fn garble(&self, route: (Address, Address), mut bytes: Vec<u8>) -> Vec<u8> {
        if self.0.lock().to_garble.remove(&route) {
            let at = fastrand::usize(..bytes.len());
            bytes[at] ^= 1 << fastrand::u8(..8);
        }
        bytes
    }
}

pub struct Port(mpsc::UnboundedReceiver<Socket>);

impl quorate_net::Port for Port {
    async fn next_caller(&mut self) -> Handshake {
        match self.0.recv().await {
            Some(socket) => Box::pin(async { Ok(Connection::simulated(socket)) }),
            None => std::future::pending().await,
        }
    }
}
